#!/usr/bin/env bash
# Puts two programs that know nothing of tessera on one card with `tessera run`. Checks that each
# sees and keeps to its own budget, that a third cannot take their shares, and that a resize reaches
# a running program.
# Needs `tessera` and python3 on PATH, and a fake CUDA driver with a card of 16 GiB and 64 SMs.
set -euo pipefail

work=$(mktemp -d)
export TESSERA_REGISTRY=$work/registry

# The programs end when their input closes.
finish() {
  exec 3>&- 5>&-
  wait
  rm -rf "$work"
}
trap finish EXIT

cat >"$work/program.py" <<'PYTHON'
"""Answers each line of its input: "card" with its MiB and SMs, a size in MiB with CUDA's code."""
import ctypes
import sys

MULTIPROCESSOR_COUNT = 16
cuda = ctypes.CDLL("libcuda.so.1")
device = ctypes.c_int()
context = ctypes.c_void_p()
assert cuda.cuInit(0) == 0
assert cuda.cuDeviceGet(ctypes.byref(device), 0) == 0
assert cuda.cuDevicePrimaryCtxRetain(ctypes.byref(context), device) == 0
assert cuda.cuCtxSetCurrent(context) == 0
for line in sys.stdin:
    if line.strip() == "card":
        free = ctypes.c_size_t()
        total = ctypes.c_size_t()
        sms = ctypes.c_int()
        assert cuda.cuMemGetInfo_v2(ctypes.byref(free), ctypes.byref(total)) == 0
        assert cuda.cuDeviceGetAttribute(ctypes.byref(sms), MULTIPROCESSOR_COUNT, device) == 0
        print(total.value >> 20, sms.value, flush=True)
    else:
        pointer = ctypes.c_uint64()
        size = ctypes.c_size_t(int(line) << 20)
        print(cuda.cuMemAlloc_v2(ctypes.byref(pointer), size), flush=True)
PYTHON

readonly success=0
readonly out_of_memory=2

# Usage: expect WHAT EXPECTED ACTUAL
expect() {
  if [[ $2 != "$3" ]]; then
    echo "FAILED: $1: expected '$2', got '$3'" >&2
    exit 1
  fi
}

ask_camera() {
  echo "$1" >&3
  head -n 1 <&4
}

ask_train() {
  echo "$1" >&5
  head -n 1 <&6
}

status_of() {
  local status=0
  "$@" >&2 || status=$?
  echo "$status"
}

# Prints each live slice as LABEL:MIB:SMS.
budgets() {
  tessera stats --json | python3 -c '
import json
import sys

rows = []
for entry in json.load(sys.stdin).get("machine_slices", []):
    stats = entry["stats"]
    rows.append("%s:%d:%d" % (entry["label"], stats["memory_limit_bytes"] >> 20, stats["sm_count"]))
print(*sorted(rows))'
}

mkfifo "$work"/{camera,train}.{in,out}
tessera run --label camera --memory 1GiB --sms 16 -- python3 "$work/program.py" \
  <"$work/camera.in" >"$work/camera.out" &
camera=$!
tessera run --label train --memory 4GiB --sms 40 -- python3 "$work/program.py" \
  <"$work/train.in" >"$work/train.out" &
train=$!
exec 3>"$work/camera.in" 4<"$work/camera.out"
exec 5>"$work/train.in" 6<"$work/train.out"

expect "camera's card" "1024 16" "$(ask_camera card)"
expect "train's card" "4096 40" "$(ask_train card)"
expect "the machine's slices" "camera:1024:16 train:4096:40" "$(budgets)"

expect "camera within its limit" $success "$(ask_camera 768)"
expect "camera beyond its limit" $out_of_memory "$(ask_camera 512)"
expect "train beside a full camera" $success "$(ask_train 3072)"
expect "train beyond its limit" $out_of_memory "$(ask_train 2048)"

expect "a run that wants their memory" 1 "$(status_of tessera run --memory 12GiB -- true)"
expect "a run that wants their SMs" 1 "$(status_of tessera run --memory 1GiB --sms 16 -- true)"
expect "a run that wants a label" 1 "$(status_of tessera run --label camera -- true)"
expect "a run's own status" 7 "$(status_of tessera run --memory 1GiB -- sh -c 'exit 7')"

expect "shrinking below what is in use" 1 "$(status_of tessera resize train --memory 2GiB)"
expect "growing" 0 "$(status_of tessera resize train --memory 6GiB)"
expect "train after growing" $success "$(ask_train 2048)"
expect "camera after train has grown" $out_of_memory "$(ask_camera 512)"

exec 3>&- 5>&-
wait "$camera"
wait "$train"
expect "a run that wants the freed shares" 0 "$(status_of tessera run --memory 12GiB --sms 64 -- true)"
echo OK
