#!/usr/bin/env bash
# Usage: node_cases_test.sh NODE_CASES FOLDER
set -euo pipefail
export TESSERA_CONFIG="$TEST_TMPDIR/config.json"
echo "{\"plugins\": [{\"type\": \"XLA_GPU\", \"path\": \"$TESSERA_TEST_PLUGIN\"}]}" >"$TESSERA_CONFIG"
exec "$1" XLA_GPU:0 "$2"
