#!/usr/bin/env python3
"""Real models on a card, beside torch.compile with a CUDA graph. Usage: real_models.py BUNDLE

It needs PyTorch, torchvision, onnx and safetensors. Each side of each case is a process.
"""

import importlib
import os
import statistics
import subprocess
import sys
import tempfile
import time
from collections.abc import Iterator
from dataclasses import dataclass, field
from pathlib import Path

from compare import Row, duration, faster, print_rows

BUNDLE = Path(sys.argv[1]).resolve()
ROUNDS = 5


class Contender:
    """A program that prints its time to the first result, and then two figures for each line."""

    def __init__(self, *command: str | Path) -> None:
        self.process = subprocess.Popen(
            command, stdin=subprocess.PIPE, stdout=subprocess.PIPE, text=True
        )
        self.times: list[float] = []

    def read(self) -> list[float]:
        assert self.process.stdout is not None
        return [float(word) for word in self.process.stdout.readline().split()]

    def wait_for_first_result(self) -> float:
        (self.first,) = self.read()
        return self.first

    def take_turn(self) -> None:
        print(file=self.process.stdin, flush=True)
        seconds, self.peak = self.read()
        self.times.append(seconds)

    def median(self) -> float:
        return statistics.median(self.times)


@dataclass
class Case:
    title: str
    name: str
    least: float = 0.95
    sm_count: list[str] = field(default_factory=list)

    def start_peer(self, work: Path) -> None:
        self.folder = Path(tempfile.mkdtemp(dir=work))
        script = BUNDLE / "benchmarks/peers/models.py"
        self.peer = Contender(sys.executable, script, self.name, self.folder, *self.sm_count)

    def start_own(self) -> Contender:
        (model,) = self.folder.glob("model.*")
        files = [model, self.folder / "inputs.safetensors", self.folder / "output.safetensors"]
        cache = f"TESSERA_KERNEL_CACHE={self.folder}/kernels"
        return Contender("env", cache, BUNDLE / "benchmarks/real_models", *files, *self.sm_count)

    def measure(self) -> None:
        cold = self.start_own()
        self.cold_first = cold.wait_for_first_result()
        cold.process.communicate()
        self.own = self.start_own()
        self.own.wait_for_first_result()
        for _ in range(ROUNDS):
            self.own.take_turn()
            self.peer.take_turn()
        for contender in (self.own, self.peer):
            contender.process.stdin.close()  # type: ignore[union-attr]
        load = importlib.import_module("safetensors.torch").load_file
        ours, theirs = (
            load(self.folder / f"{name}.safetensors")["output"].float()
            for name in ("output", "expected")
        )
        error = float((ours - theirs).norm() / theirs.norm())
        if not error < 0.03:
            raise RuntimeError(f"{self.title}: the outputs differ by {error:.1%}.")


CASES = [
    Case("MiniLM-L6, 1 × 128", "minilm-1"),
    Case("MiniLM-L6, 32 × 128", "minilm-32"),
    Case("GPT-2, prompt of 1024", "gpt2-1024"),
    Case("GPT-2, one token after 511", "gpt2-1", 1.7),
    Case("Llama 1B, one token after 511", "llama-1"),
    Case("ResNet-50, batch 1", "resnet-1"),
    Case("ResNet-50, batch 32", "resnet-32"),
    Case("MiniLM-L6, 1 × 128, on 32 SMs", "minilm-1", 1.2, ["32"]),
    Case("ResNet-50, batch 1, on 32 SMs", "resnet-1", 1.2, ["32"]),
]


def copy_bandwidth() -> float:
    """In bytes read plus bytes written."""
    torch = importlib.import_module("torch")
    source, target = torch.rand(2, 1 << 28, device="cuda")
    times = []
    for _ in range(11):
        start = time.perf_counter()
        for _ in range(10):
            target.copy_(source)
        torch.cuda.synchronize()
        times.append((time.perf_counter() - start) / 10)
    return float(2 * source.nbytes / statistics.median(times))


def rows() -> Iterator[Row]:
    for case in CASES:
        case.measure()
        yield faster(case.title, case.own.median(), "PyTorch", case.peer.median(), case.least)
    mean = statistics.geometric_mean(case.peer.median() / case.own.median() for case in CASES[:7])
    yield (
        "Geometric mean of the first seven",
        "",
        "",
        f"{mean:.2f}× as fast",
        "≥ 1.25×",
        mean >= 1.25,
    )
    llama = CASES[4]
    cache_bytes = 16 * 2 * 8 * 512 * 64 * 2
    rate = ((llama.folder / "model.safetensors").stat().st_size - cache_bytes) / llama.own.median()
    floor = copy_bandwidth()
    figures = f"{rate / 1e12:.2f} TB/s", f"copy {floor / 1e12:.2f} TB/s", f"{rate / floor:.0%}"
    yield "Llama 1B's weights", *figures, "≥ 70%", rate >= 0.7 * floor


def main() -> None:
    with tempfile.TemporaryDirectory() as work:
        os.environ.update(
            PYTHONPATH=str(BUNDLE / "site-packages"),
            PYTHONWARNINGS="ignore",
            OMP_NUM_THREADS="1",
            TORCHINDUCTOR_CACHE_DIR=f"{work}/inductor",
            TORCHINDUCTOR_COMPILE_THREADS="2",
        )
        for case in CASES:
            case.start_peer(Path(work))
        for case in CASES:
            case.peer.wait_for_first_result()
        print_rows(rows())
    print("\n| work | first result | with a warm cache | PyTorch's | peak memory | PyTorch's |")
    print("|---|---|---|---|---|---|")
    for case in CASES:
        firsts = [
            duration(seconds) for seconds in (case.cold_first, case.own.first, case.peer.first)
        ]
        peaks = [f"{side.peak / 2**20:.0f} MiB" for side in (case.own, case.peer)]
        print("| " + " | ".join([case.title, *firsts, *peaks]) + " |")


main()
