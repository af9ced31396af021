#!/usr/bin/env bash
# Two ranks in network namespaces of their own, joined by a veth pair: `check` passes over TCP,
# and collectives fail with the cause when the link is cut.
set -euo pipefail
export PATH="$PATH:/usr/sbin:/sbin"
if [[ "${1:-}" != inside ]]; then
  if ! unshare -rnm sh -c 'mount -t sysfs sysfs /sys && ip link add v0 type veth peer name v1' 2>/dev/null; then
    echo "SKIPPED: this needs iproute2, and the right to make network namespaces."
    exit 0
  fi
  exec unshare -rnm "$0" inside
fi

# UCX lists the interfaces in /sys, so each namespace mounts its own.
mount -t sysfs sysfs /sys
unshare -n sleep 120 &
holder=$!
trap 'kill $holder' EXIT
until [[ "$(readlink /proc/$holder/ns/net)" != "$(readlink /proc/$$/ns/net)" ]]; do sleep 0.05; done
there() { nsenter -t "$holder" -n unshare -m sh -c 'mount -t sysfs sysfs /sys && exec "$@"' - "$@"; }
ip link add v0 type veth peer name v1 netns "$holder"
ip addr add 192.0.2.1/24 dev v0 && ip link set v0 up && ip link set lo up
there ip addr add 192.0.2.2/24 dev v1 && there ip link set v1 up && there ip link set lo up
until [[ "$(cat /sys/class/net/v0/operstate) $(there cat /sys/class/net/v1/operstate)" == "up up" ]]; do
  sleep 0.05
done

export TESSERA_LAUNCHER=kubeflow MASTER_ADDR=192.0.2.1 MASTER_PORT=29500 WORLD_SIZE=2
export CUDA_VISIBLE_DEVICES='' UCX_TLS=tcp,self
RANK=1 UCX_NET_DEVICES=v1 there cli/tessera check --json >"$TEST_TMPDIR/1" &
second=$!
RANK=0 UCX_NET_DEVICES=v0 cli/tessera check --json | grep '"world_size": 2'
wait "$second"
[[ ! -s "$TEST_TMPDIR/1" ]]

# The benchmark runs until it is stopped, so the link goes down while data moves.
RANK=1 UCX_NET_DEVICES=v1 there benchmarks/processes endless 2>"$TEST_TMPDIR/1" &
second=$!
RANK=0 UCX_NET_DEVICES=v0 benchmarks/processes endless >"$TEST_TMPDIR/out" 2>"$TEST_TMPDIR/0" &
first=$!
until [[ -s "$TEST_TMPDIR/out" ]]; do sleep 0.1; done
ip link set v0 down
if wait "$first" || wait "$second"; then exit 1; fi
grep -E 'link is cut|hosts reach each other' "$TEST_TMPDIR/0"
grep -E 'link is cut|hosts reach each other' "$TEST_TMPDIR/1"
