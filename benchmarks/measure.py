"""Builds the peers and runs the benchmark programs. Every figure is in seconds unless it says so."""

import importlib.util
import json
import os
import statistics
import subprocess
import sys
import tempfile
import time
from collections.abc import Callable
from functools import partial
from pathlib import Path

Figures = dict[str, float]
PEERS = Path(__file__).parent / "peers"


def run_for_figures(*command: str | Path) -> Figures:
    """Runs a program that prints a name, a tab and a number on each line."""
    output = subprocess.run(command, check=True, stdout=subprocess.PIPE, text=True).stdout
    pairs = (line.split("\t") for line in output.splitlines() if "\t" in line)
    return {name: float(value) for name, value in pairs}


def build_peer(source: str, root: Path, flags: list[str]) -> Path:
    program = Path(tempfile.mkdtemp()) / "peer"
    include = [f"-I{root}/include", "-I/usr/local/cuda/include"]
    link = [f"-L{root}/lib", f"-Wl,-rpath,{root}/lib", "-Wl,--no-as-needed,--allow-shlib-undefined"]
    command = ["g++", "-O2", "-std=c++20", str(PEERS / source), "-o", str(program)]
    subprocess.run(command + include + link + flags, check=True)
    return program


def google_benchmark(program: Path, only: str) -> Figures:
    flags = ["--benchmark_format=json", "--benchmark_min_time=0.1s", f"--benchmark_filter={only}"]
    output = subprocess.run([str(program), *flags], check=True, stdout=subprocess.PIPE).stdout
    return {
        "tessera/" + row["run_name"].removesuffix("/real_time"): row["real_time"] * 1e-9
        for row in json.loads(output)["benchmarks"]
    }


def whole_process(name: str, *command: str | Path) -> Figures:
    times = []
    for _ in range(15):
        start = time.perf_counter()
        subprocess.run(command, check=True, stderr=subprocess.DEVNULL)
        times.append(time.perf_counter() - start)
    # A child starts with its parent's peak, so a small program in between does the measuring.
    with tempfile.NamedTemporaryFile("r") as peak:
        timed = ["/usr/bin/time", "-f", "%M", "-o", peak.name, *command]
        subprocess.run(timed, check=True, stderr=subprocess.DEVNULL)
        resident = int(peak.read()) / 1024
    return {f"{name}/first op": statistics.median(times), f"{name}/resident MiB": resident}


def runner(*command: str | Path) -> Callable[[], Figures]:
    return partial(run_for_figures, *command)


def in_turns(rounds: int, *contenders: Callable[[], Figures]) -> Figures:
    """Medians. A shared machine's speed drifts within seconds, so rivals run back to back."""
    runs = [contender() for _ in range(rounds) for contender in contenders]
    names = dict.fromkeys(name for run in runs for name in run)
    return {name: statistics.median(run[name] for run in runs if name in run) for name in names}


def cpu(programs: Path, peers: Path) -> Figures:
    torch = build_peer("torch.cc", peers, ["-ltorch_cpu", "-lc10"])
    tensorflow = build_peer("tensorflow.cc", peers, ["-ltensorflow"])
    tools = subprocess.check_output([PEERS.parent.parent / "tools/env.sh"], text=True).strip()
    ucc = build_peer("ucc.cc", Path(tools), ["-lucc"])
    os.environ.update(UCX_NET_DEVICES="lo", GLOO_SOCKET_IFNAME="lo", UCC_TLS="ucp,self")
    torchrun = [f"{peers}/bin/torchrun", "--nproc-per-node=2", "--master-addr=127.0.0.1"]
    python = peers / "bin/python"
    own = partial(google_benchmark, programs / "cpu")
    listed = subprocess.check_output([programs / "cpu", "--benchmark_list_tests"], text=True)
    figures: Figures = {}
    for name in listed.replace("/real_time", "").split():
        if name == "TinyAdd" or name.startswith("Op/"):
            rounds = 3 if name.endswith("/8192") else 9
            figures |= in_turns(rounds, partial(own, f"^{name}(/|$)"), runner(torch, name))
    return (
        figures
        | in_turns(9, runner(*torchrun, "--no-python", programs / "processes"), runner(ucc))
        | in_turns(
            3,
            runner(*torchrun, PEERS / "gloo.py"),
            partial(own, "AllReduceOf|CopyOf"),
            runner(python, PEERS / "tf_all_reduce.py"),
            runner(programs / "training", "cpu"),
            runner(python, PEERS / "training.py", "cpu"),
            runner(programs / "scaling"),
            partial(whole_process, "tessera", programs / "first_op"),
            partial(whole_process, "tensorflow", tensorflow),
        )
    )


def gpu(programs: Path) -> Figures:
    spec = importlib.util.find_spec("torch")
    if spec is None or spec.origin is None:
        raise SystemExit("The GPU comparison needs PyTorch with CUDA in this Python. Install it.")
    libraries = ["-DWITH_CUDA", "-ltorch_cpu", "-ltorch_cuda", "-lc10", "-lc10_cuda"]
    torch = build_peer("torch.cc", Path(spec.origin).parent, libraries)
    return (
        run_for_figures(programs / "gpu")
        | run_for_figures(torch, "gpu")
        | run_for_figures(programs / "training", "gpu")
        | run_for_figures(sys.executable, PEERS / "training.py", "gpu")
        | run_for_figures(sys.executable, PEERS.parent / "pytorch_slices.py")
    )
