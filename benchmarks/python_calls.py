"""What the Python package costs, beside PyTorch. With "gpu" it measures on a card.

Usage: tests/onnx/pretrained/python benchmarks/python_calls.py [gpu]
"""

import importlib
import json
import statistics
import subprocess
import sys
import tempfile
import time
import timeit
from collections.abc import Callable, Iterator

import tessera as ts
from compare import Row, duration, faster, print_rows

torch = importlib.import_module("torch")

ROUNDS = 9
CALLS = 20_000


def add(x: object) -> float:
    return timeit.timeit("x + x", globals={"x": x}, number=CALLS) / CALLS


def first_op(module: str, constructor: str) -> float:
    """The seconds from just before the import until a sum is read, in a new interpreter."""
    program = f"""
import time
start = time.perf_counter()
import {module}
x = {module}.{constructor}([1.0] * 16)
assert float((x + x)[0]) == 2
print(time.perf_counter() - start)"""
    return float(subprocess.check_output([sys.executable, "-c", program]))


def in_turns(ours: Callable[[], float], theirs: Callable[[], float]) -> tuple[float, float]:
    rounds = [(ours(), theirs()) for _ in range(ROUNDS)]
    own, peer = (statistics.median(times) for times in zip(*rounds))
    return own, peer


def on_cpu() -> Iterator[Row]:
    with ts.device("CPU:0"):
        x = ts.constant([1.0] * 16)
    own, peer = in_turns(lambda: add(x), lambda: add(torch.ones(16)))
    yield faster("Add of 16 floats", own, "PyTorch", peer, 3)
    own, peer = in_turns(
        lambda: first_op("tessera", "constant"), lambda: first_op("torch", "tensor")
    )
    yield faster("`import` to the first op", own, "PyTorch", peer, 10)


def model_call(path: str) -> float:
    """The median of calls that are each waited for, as `tessera infer` measures it."""
    model = ts.OnnxModel(path)
    x = ts.ones([1, 256])
    times = []
    for _ in range(2000):
        start = time.perf_counter()
        model(x=x)["y"].wait()
        times.append(time.perf_counter() - start)
    return statistics.median(times)


def model_call_in_cpp(path: str) -> float:
    command = [sys.executable, "-m", "tessera", "infer", path, "--repeat", "2000", "--json"]
    report = subprocess.check_output(command, stderr=subprocess.DEVNULL)
    return float(json.loads(report)["median_us"]) * 1e-6


def on_gpu() -> Iterator[Row]:
    x = ts.constant([1.0] * 16).to("GPU:0")
    own, peer = in_turns(lambda: add(x), lambda: add(torch.ones(16, device="cuda")))
    yield faster("Add of 16 floats, on a card", own, "PyTorch", peer, 1.5)
    with tempfile.NamedTemporaryFile(suffix=".onnx") as file:
        layers = torch.nn.Sequential(*(torch.nn.Linear(256, 256) for _ in range(4)))
        names = {"input_names": ["x"], "output_names": ["y"]}
        torch.onnx.export(layers, torch.ones(1, 256), file.name, dynamo=False, **names)
        own, peer = in_turns(lambda: model_call(file.name), lambda: model_call_in_cpp(file.name))
    added = f"{(own - peer) * 1e6:.1f} µs more"
    work = "An `OnnxModel` call, on a card"
    yield work, duration(own), f"C++ {duration(peer)}", added, "≤ 10 µs", own - peer <= 10e-6


print_rows(on_gpu() if sys.argv[1:] == ["gpu"] else on_cpu())
