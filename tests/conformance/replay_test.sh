#!/usr/bin/env bash
# Usage: replay_test.sh REPLAY ARGUMENT...
set -euo pipefail
"$@"

# The replay must also be able to fail: on a wrong expectation, and on a case that it cannot run.
cases="$TEST_TMPDIR/bad.jsonl"
scalar='{"dtype":"int32","shape":[],"values":[1]}'
cat >"$cases" <<END
{"name":"wrong","op":"Neg","attrs":{},"inputs":[$scalar],"outputs":[$scalar]}
{"name":"strange","kind":"unheard of"}
{"name":"missing","op":"NoSuchOp","attrs":{},"inputs":[],"error":{"kind":"ValueError"}}
END
if output="$("$1" "$cases")"; then exit 1; fi
[[ "$output" == *"FAIL wrong"*"FAIL strange"*"FAIL missing"*"0 passed, 3 failed" ]]
