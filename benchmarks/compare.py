#!/usr/bin/env python3
"""Runs tessera beside its peers and floors, and prints the tables of docs/performance.md."""

import argparse
import statistics
from collections.abc import Iterable, Iterator
from pathlib import Path

import measure
from measure import Figures

Row = tuple[str, str, str, str, str, bool | None]
SIZE = 256 << 20
NEIGHBOURS = ["plain streams", "stream priority", "32 SMs", "32 SMs, neighbour saturates memory"]
GUESTS = ["PyTorch on plain streams", "PyTorch in slices"]


def duration(seconds: float) -> str:
    unit, scale = next(
        u for u in [("s", 1.0), ("ms", 1e3), ("µs", 1e6), ("ns", 1e9)] if seconds * u[1] >= 1
    )
    return f"{seconds * scale:.{3 if seconds * scale < 999.5 else 4}g} {unit}"


def within(work: str, ours: float, other: str, theirs: float, limit: float) -> Row:
    ratio = ours / theirs
    beside = f"{other} {duration(theirs)}"
    return work, duration(ours), beside, f"{ratio:.2f}× the time", f"≤ {limit}×", ratio <= limit


def faster(work: str, ours: float, other: str, theirs: float, least: float) -> Row:
    ratio = theirs / ours
    beside = f"{other} {duration(theirs)}"
    return work, duration(ours), beside, f"{ratio:.2f}× as fast", f"≥ {least}×", ratio >= least


def bandwidth(work: str, ours: float, moved: int, copy: float, least: float) -> Row:
    """`moved` counts the tensors of SIZE that are read or written. A copy moves two."""
    rate, floor = moved * SIZE / ours / 1e12, 2 * SIZE / copy / 1e12
    share = rate / floor
    return (
        work,
        f"{rate:.2f} TB/s",
        f"copy {floor:.2f} TB/s",
        f"{share:.0%}",
        f"≥ {least:.0%}",
        share >= least,
    )


def gpu_op_rows(f: Figures) -> Iterator[Row]:
    tiny = f["tessera/tiny add"]
    yield within("Add of 16 floats", tiny, "bare launch", f["floor/tiny add"], 1.1)
    yield faster("Add of 16 floats", tiny, "libtorch", f["torch/tiny add"], 1)
    yield faster(
        "Function of 100 tiny ops",
        f["tessera/function"],
        "hand-captured graph",
        f["floor/function"],
        4,
    )
    yield faster("Allocate and free", f["tessera/allocate"], "libtorch", f["torch/allocate"], 5)
    moves = {
        "add": 3,
        "bias add": 2,
        "sum": 1,
        "sum of rows": 1,
        "sum of columns": 1,
        "softmax": 2,
        "transpose": 2,
    }
    for op, moved in moves.items():
        work = f"{op.capitalize()}, 8192²"
        yield bandwidth(work, f[f"tessera/{op}"], moved, f["floor/copy"], 0.85)
        yield faster(work, f[f"tessera/{op}"], "libtorch", f[f"torch/{op}"], 0.97)
    for dtype in ("float32", "bfloat16"):
        for side in (1024, 4096):
            name = f"matmul {dtype} {side}"
            yield faster(
                f"MatMul, {dtype}, {side}²",
                f[f"tessera/{name}"],
                "cuBLAS",
                f[f"floor/{name}"],
                0.98,
            )


def gpu_collective_rows(f: Figures) -> Iterator[Row]:
    small = "small all-reduce 2"
    yield within(
        "All-reduce, 2 × 1 KiB", f[f"tessera/{small}"], "hand-written", f[f"floor/{small}"], 1.5
    )
    for n in (2, 8):
        moves = {
            "all-reduce": 2 * n,
            "reduce-scatter": n + 1,
            "all-gather": n + n * n,
            "all-to-all": 2 * n,
            "broadcast": 1 + n,
        }
        for op, moved in moves.items():
            least = 0.95 if op == "all-reduce" else 0.9
            work = f"{op.capitalize()}, {n} × 256 MiB"
            yield bandwidth(work, f[f"tessera/{op} {n}"], moved, f[f"floor/copy {n}"], least)


def gpu_rows(f: Figures) -> Iterator[Row]:
    for name in NEIGHBOURS + GUESTS:
        row = within(
            f"p99 beside a neighbour: {name}",
            f[f"beside/{name}"],
            "alone",
            f[f"alone/{name}"],
            1.25,
        )
        yield row if name in ("32 SMs", "PyTorch in slices") else (*row[:4], "", None)
    yield from gpu_op_rows(f)
    yield from gpu_collective_rows(f)
    for work, key, peer, source, least in [
        ("eager", "eager step", "PyTorch", "torch", 5),
        ("traced", "traced step", "PyTorch's CUDA graph", "torch", 2.5),
        ("in the Trainer", "trainer step", "Lightning", "lightning", 10),
    ]:
        yield faster(
            f"Autoencoder step, {work}", f[f"tessera/{key}"], peer, f[f"{source}/{key}"], least
        )
    one, two = f["tessera/step on 1"], f["tessera/step on 2"]
    yield within("Autoencoder step, in the Trainer on two slices", two, "on one", one, 1.6)


def cpu_rows(f: Figures) -> Iterator[Row]:
    yield faster("Add of 16 floats", f["tessera/TinyAdd"], "libtorch", f["torch/TinyAdd"], 7)
    yield faster(
        "Process start to first op",
        f["tessera/first op"],
        "TensorFlow",
        f["tensorflow/first op"],
        10,
    )
    ours, theirs = f["tessera/resident MiB"], f["tensorflow/resident MiB"]
    yield (
        "Resident at the first op",
        f"{ours:.1f} MiB",
        f"TensorFlow {theirs:.0f} MiB",
        "",
        "< 15 MiB",
        ours < 15,
    )
    ratios = [f[name] / f["tessera" + name[5:]] for name in f if name.startswith("torch/Op/")]
    for work, ratio, least in [
        (f"The slowest of the {len(ratios)} ops below", min(ratios), 0.91),
        ("Their geometric mean", statistics.geometric_mean(ratios), 1),
    ]:
        yield work, "", "libtorch", f"{ratio:.2f}× as fast", f"≥ {least}×", ratio >= least
    yield faster("Autoencoder epoch", f["tessera/epoch"], "PyTorch", f["torch/epoch"], 1.3)
    for size, name in [(1 << 10, "1 KiB"), (64 << 20, "64 MiB")]:
        work, key = f"All-reduce, 2 processes × {name}", f"processes {size}"
        yield faster(work, f[f"tessera/{key}"], "Gloo", f[f"gloo/{key}"], 1)
    yield within(work, f[f"tessera/{key}"], "bare UCC", f[f"ucc/{key}"], 1.1)
    reduce = "tessera/AllReduceOf"
    yield faster(
        "All-reduce, 2 × 1 KiB",
        f[f"{reduce}/2/1024"],
        "TensorFlow",
        f["tensorflow/all-reduce"],
        100,
    )
    yield within(
        "All-reduce, 2 × 64 MiB",
        f[f"{reduce}/2/{64 << 20}"],
        "one thread copies 128 MiB in",
        f["tessera/CopyOf128MiB"],
        1,
    )
    yield within(
        "All-reduce, 64 × 1 KiB, for each member",
        f[f"{reduce}/64/1024"] / 64,
        "among 8",
        f[f"{reduce}/8/1024"] / 8,
        2,
    )


def print_rows(rows: Iterable[Row]) -> None:
    print("| work | tessera | beside it | result | target | met |\n|---|---|---|---|---|---|")
    for *cells, met in rows:
        verdict = "" if met is None else "yes" if met else "**no**"
        print("| " + " | ".join([*map(str, cells), verdict]) + " |", flush=True)


def print_cpu_ops(f: Figures) -> None:
    print(
        "\n| op: time, and how many times as fast as libtorch | 64 KiB | 1 MiB | 16 MiB | 256 MiB |"
    )
    print("|---|---|---|---|---|")
    for op in dict.fromkeys(name.split("/")[2] for name in f if name.startswith("torch/Op/")):
        pairs = [
            (f[f"tessera/Op/{op}/{side}"], f[f"torch/Op/{op}/{side}"])
            for side in (128, 512, 2048, 8192)
        ]
        cells = " | ".join(f"{duration(ours)}, {theirs / ours:.2f}×" for ours, theirs in pairs)
        print(f"| {op.replace('_', ' ')} | {cells} |")


def print_scaling(f: Figures) -> None:
    print("\n| input | time | at ten times the size | memory | at ten times the size |")
    print("|---|---|---|---|---|")
    for what in dict.fromkeys(name.split("/")[1] for name in f if name.startswith("scaling time/")):
        time, memory = (f[f"scaling {kind}/{what}/1"] for kind in ("time", "memory"))
        more_time, more_memory = (f[f"scaling {kind}/{what}/10"] for kind in ("time", "memory"))
        print(
            f"| {what} | {duration(time)} | {duration(more_time)} "
            f"| {memory / 2**20:.2f} MiB | {more_memory / 2**20:.2f} MiB |"
        )


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("device", choices=["cpu", "gpu"])
    parser.add_argument("--programs", type=Path, default=Path("bazel-bin/benchmarks"))
    parser.add_argument("--peers", type=Path, help="for cpu: a conda prefix with the peers")
    arguments = parser.parse_args()
    on_cpu = arguments.device == "cpu"
    if on_cpu and arguments.peers is None:
        parser.error("cpu needs --peers. Run benchmarks/compare_cpu, which installs them.")
    figures = (
        measure.cpu(arguments.programs, arguments.peers)
        if on_cpu
        else measure.gpu(arguments.programs)
    )
    print_rows(cpu_rows(figures) if on_cpu else gpu_rows(figures))
    if on_cpu:
        print_cpu_ops(figures)
        print_scaling(figures)


if __name__ == "__main__":
    main()
