"""Plays an operator who rescues a slice of a running app, using only the `tessera` command.

The app, a child process, has three CPU slices, one of which is too small for its requests. The
operator finds that one in `tessera stats`, gives it more with `tessera resize`, and checks that it
recovers with its state intact. Needs numpy, the wheel, and its `tessera` command on PATH.
"""

import json
import os
import subprocess
import sys
import tempfile
import time

MIB = 1 << 20
LIMITS_MIB = {"camera": 32, "search": 8, "speech": 32}
STATE_MIB = 4
REQUEST_MIB = 16


def app():
    """Serves a request in every slice for each line of input, and prints the outcomes."""
    import numpy as np
    import tessera as ts

    slices = [{"label": label, "memory_limit": f"{mib}MiB"} for label, mib in LIMITS_MIB.items()]
    config = {"machine_wide": True, "devices": [{"name": "CPU:0", "virtual_devices": slices}]}
    values = np.arange(STATE_MIB * MIB // 4, dtype=np.float32)

    def serve(label, state):
        try:
            with ts.device(label):
                request = ts.ones([REQUEST_MIB * MIB // 4])
                total = float(ts.reduce_sum(request))
        except ts.errors.ResourceExhaustedError:
            return "full"
        right = total == REQUEST_MIB * MIB // 4 and np.array_equal(state.numpy(), values)
        return "ok" if right else "wrong"

    with ts.Context(config):
        states = {}
        for label in LIMITS_MIB:
            with ts.device(label):
                states[label] = ts.constant(values)
        for _ in sys.stdin:
            outcomes = {label: serve(label, state) for label, state in states.items()}
            print(json.dumps(outcomes), flush=True)


def expect(what, expected, actual):
    if expected != actual:
        sys.exit(f"FAILED: {what}: expected {expected!r}, got {actual!r}")


def read_slices():
    report = json.loads(subprocess.check_output(["tessera", "stats", "--json"]))
    return {entry["label"]: entry["stats"] for entry in report.get("machine_slices", [])}


def await_slices(what, condition):
    """Polls, because an app publishes its figures a little after they change."""
    for _ in range(300):
        slices = read_slices()
        if condition(slices):
            return slices
        time.sleep(0.1)
    sys.exit(f"FAILED: the stats never showed {what}: {slices}")


def failing(slices):
    return [label for label, stats in slices.items() if stats["failed_allocations"] > 0]


def resize(label, size):
    return subprocess.run(["tessera", "resize", label, "--memory", size], check=False).returncode


def operate(process):
    def request():
        print(file=process.stdin, flush=True)
        return json.loads(process.stdout.readline())

    expect("the first requests", {"camera": "ok", "search": "full", "speech": "ok"}, request())
    before = await_slices("a failed allocation", failing)
    expect("the failing slices", ["search"], failing(before))
    (starved,) = failing(before)
    expect("its limit", LIMITS_MIB[starved] * MIB, before[starved]["memory_limit_bytes"])

    expect("resizing an unknown slice", 1, resize("absent", "32MiB"))
    expect("shrinking below what is in use", 1, resize(starved, "2MiB"))
    expect("growing", 0, resize(starved, "64MiB"))
    expect("the next requests", dict.fromkeys(LIMITS_MIB, "ok"), request())

    needed = (STATE_MIB + REQUEST_MIB) * MIB
    after = await_slices("the new peak", lambda now: now[starved]["memory_peak_bytes"] >= needed)
    limits = {label: stats["memory_limit_bytes"] // MIB for label, stats in after.items()}
    expect("the limits", LIMITS_MIB | {starved: 64}, limits)
    expect("failures", before[starved]["failed_allocations"], after[starved]["failed_allocations"])


def main():
    with tempfile.TemporaryDirectory() as folder:
        os.environ["TESSERA_REGISTRY"] = os.path.join(folder, "registry")
        command = [sys.executable, __file__, "app"]
        pipe = subprocess.PIPE
        with subprocess.Popen(command, stdin=pipe, stdout=pipe, text=True) as process:
            operate(process)
        expect("the app's status", 0, process.returncode)
        expect("the slices after it has ended", {}, read_slices())
    print("OK")


if __name__ == "__main__":
    if sys.argv[1:] == ["app"]:
        app()
    else:
        main()
