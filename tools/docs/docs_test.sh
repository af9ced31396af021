#!/usr/bin/env bash
# Checks the parts of the docs that are copies of something else.
set -euo pipefail
diff <(sed -n '/^| op | /,$p' docs/ops.md) <(tools/docs/op_table) ||
  { echo "Replace the table in docs/ops.md with the output of //tools/docs:op_table." && exit 1; }
diff <(sed -n '/^```cpp$/,/^```$/p' README.md | sed '1d;$d') examples/quickstart.cc ||
  { echo "Make the README's example a copy of examples/quickstart.cc." && exit 1; }
