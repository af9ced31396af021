"""Runs unmodified programs in slices of a real card, and compares each with an unconfined run.

Usage: check.py BUNDLE [NAME...]. It needs nvcc and the libraries that programs.py imports.
"""

import json
import math
import os
import subprocess
import sys
import tempfile
import time
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

HERE = Path(__file__).resolve().parent
BUNDLE = Path(sys.argv[1]).resolve()
TESSERA = BUNDLE / "bin/tessera"
WORK = Path(tempfile.mkdtemp())
os.environ.update(
    HOME=str(WORK),
    TESSERA_REGISTRY=str(WORK / "registry"),
    PYTHONPATH=str(BUNDLE / "site-packages"),
    TPU_SKIP_MDS_QUERY="1",
    NCCL_SOCKET_IFNAME="lo",
    NCCL_IB_DISABLE="1",
    OMP_NUM_THREADS="1",
    TORCHINDUCTOR_COMPILE_THREADS="2",
    XLA_PYTHON_CLIENT_PREALLOCATE="false",
)


def python(name, *settings):
    return ["env", *settings, sys.executable, HERE / "programs.py", name]


def nvcc(name, source, *flags):
    subprocess.run(
        ["nvcc", "-arch=native", "-std=c++17", HERE / source, "-o", WORK / name, *flags], check=True
    )
    return [WORK / name]


def jax():
    import jax.ffi

    flags = ["-shared", "-Xcompiler=-fPIC", "-w", f"-I{jax.ffi.include_dir()}"]
    return python("jax_arrays") + nvcc("sm_ids.so", "jax_sm_ids.cu", *flags)


PROGRAMS = {
    "nvcc": lambda: nvcc("static", "plain.cu"),
    "nvcc-shared": lambda: nvcc(
        "shared", "plain.cu", "-cudart=shared", "-default-stream=per-thread"
    ),
    "eager": lambda: python("torch_eager"),
    "compiled": lambda: python("torch_compiled"),
    "graphs": lambda: python("torch_graphs"),
    "expandable": lambda: python("torch_eager", "PYTORCH_CUDA_ALLOC_CONF=expandable_segments:True"),
    "async": lambda: python("torch_graphs", "PYTORCH_CUDA_ALLOC_CONF=backend:cudaMallocAsync"),
    "lightning": lambda: python("lightning_trainer"),
    "cupy": lambda: python("cupy_arrays"),
    "jax": jax,
    "triton": lambda: python("triton_kernel"),
    "numba": lambda: python("numba_kernel"),
    "ddp": lambda: python("torch_ddp"),
    "scope": lambda: python("torch_in_scope"),
}


def reports_of(command):
    # A client must never be killed under MPS, so there is no timeout.
    ended = subprocess.run(command, capture_output=True, text=True, cwd=WORK, check=False)
    assert ended.returncode == 0 and "tessera:" not in ended.stderr, (
        command[0],
        ended.returncode,
        ended.stderr[-700:],
    )
    assert "MPS cannot" not in ended.stderr, ended.stderr
    return [
        json.loads(line[line.index("{") :])
        for line in ended.stdout.splitlines()
        if '"refused"' in line
    ]


def confine(name, command):
    """Returns the command in its slice, its number of processes, and the SMs of each."""
    budgets = ["--label", name, "--memory", "2GiB", "--sms", "8", "--"]
    if name == "scope":
        return [*command, "confined"], 1, 16
    if name == "ddp":
        return [TESSERA, "launch", "-n", "2", *budgets, *command], 2, 8
    return [TESSERA, "run", *budgets, *command], 1, 8


def check(name):
    command = PROGRAMS[name]()
    confined, processes, sm_count = confine(name, command)
    with ThreadPoolExecutor() as pool:
        (free,), reports = pool.map(reports_of, [command, confined])
    assert not free["refused"] and len(free["sms"]) > 16, free
    assert len(reports) == processes
    for report in reports:
        # Under MPS each client numbers its SMs from 0, so only their count tells anything.
        assert len(report["sms"]) == sm_count, report
        assert report["refused"]
        for ours, theirs in zip(report["result"], free["result"], strict=True):
            assert math.isclose(ours, theirs, rel_tol=1e-3, abs_tol=1e-4), (report, free)


def check_that_runs_have_separate_sms():
    """Their SM ids cannot tell, but two runs can fill all their SMs at once only if so."""
    command = [TESSERA, "run", "--sms", "56", "--", *nvcc("occupy", "occupy.cu")]
    pipes = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE, "text": True}
    with subprocess.Popen(command, **pipes) as first, subprocess.Popen(command, **pipes) as second:
        assert [run.stdout.readline() for run in (first, second)] == ["ready\n"] * 2
        for run in (first, second):
            print(file=run.stdin, flush=True)
        running = [run.stdout.readline() for run in (first, second)]
        for run in (first, second):
            run.stdin.close()
    assert running == ["56\n"] * 2 and first.returncode == second.returncode == 0, running
    print("separate SMs passed", flush=True)


def main():
    names = sys.argv[2:] or list(PROGRAMS)
    with ThreadPoolExecutor(len(names)) as pool:
        checks = {name: pool.submit(check, name) for name in names}
        for name, outcome in checks.items():
            print(
                name,
                f"FAILED: {outcome.exception()!r}" if outcome.exception() else "passed",
                flush=True,
            )
    check_that_runs_have_separate_sms()
    deadline = time.time() + 10
    while list(WORK.glob("registry/mps-*/*.pid")):
        assert time.time() < deadline, "The MPS daemon has outlived the last run."
        time.sleep(0.1)
    sys.exit(any(outcome.exception() for outcome in checks.values()))


main()
