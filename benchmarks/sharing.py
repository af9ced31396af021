#!/usr/bin/env python3
"""Measures unmodified PyTorch programs that share a card. Usage: sharing.py BUNDLE [PART...]

It needs a card with 75 GiB free, torchvision and transformers, and NVIDIA's MPS.
"""

import contextlib
import math
import os
import statistics
import subprocess
import sys
import tempfile
import time
from collections.abc import Iterator
from pathlib import Path
from typing import Self

from compare import Row, duration, print_rows, within

BUNDLE = Path(sys.argv[1]).resolve()
RUN = [str(BUNDLE / "bin/tessera"), "run"]
WORKERS = [sys.executable, str(Path(__file__).parent / "sharing_workers.py")]
ROUNDS = 5


class Worker:
    def __init__(self, prefix: list[str], *arguments: str) -> None:
        command = [*prefix, *WORKERS, *arguments]
        self.process = subprocess.Popen(
            command, stdin=subprocess.PIPE, stdout=subprocess.PIPE, text=True
        )

    def ask(self, command: str) -> float:
        assert self.process.stdin is not None and self.process.stdout is not None
        print(command, file=self.process.stdin, flush=True)
        return float(self.process.stdout.readline())

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self.process.communicate()


def take_turns(*pairs: tuple[Worker, Worker]) -> list[list[float]]:
    """For each camera and trainer: the medians of the p99 alone and beside, and of a step."""
    for pair in pairs:
        for worker in pair:
            worker.ask("ready")
    rounds: list[list[tuple[float, float, float]]] = [[] for _ in pairs]
    for _ in range(ROUNDS):
        for figures, (camera, trainer) in zip(rounds, pairs, strict=True):
            alone = camera.ask("p99")
            trainer.ask("start")
            try:
                beside = camera.ask("p99")
            finally:
                step = trainer.ask("stop")
            figures.append((alone, beside, step))
    return [
        [statistics.median(column) for column in zip(*figures, strict=True)] for figures in rounds
    ]


def step_time(seconds: float) -> str:
    return "wrong results" if math.isnan(seconds) else duration(seconds)


def time_to_end(command: list[str]) -> float:
    start = time.perf_counter()
    subprocess.run(command, check=True)
    return time.perf_counter() - start


def two_processes() -> Iterator[Row]:
    with Worker([*RUN, "--memory", "2GiB", "--sms", "32", "--"], "camera") as camera:
        camera.ask("ready")
        probe = [*RUN, "--memory", "1GiB", "--sms", "8", "--"]
        added = statistics.median(
            time_to_end([*probe, "true"]) - time_to_end(["true"]) for _ in range(21)
        )
        yield "Time that `tessera run` adds", duration(added), "", "", "< 50 ms", added < 0.05

        # The peer uses the daemon that the camera's run has started.
        folder = subprocess.check_output([*probe, "printenv", "CUDA_MPS_PIPE_DIRECTORY"], text=True)
        under_mps = ["env", f"CUDA_MPS_PIPE_DIRECTORY={folder.strip()}"]
        with (
            Worker([*RUN, "--memory", "32GiB", "--sms", "96", "--"], "trainer") as trainer,
            Worker([*under_mps, "CUDA_MPS_ACTIVE_THREAD_PERCENTAGE=25"], "camera") as peer_camera,
            Worker([*under_mps, "CUDA_MPS_ACTIVE_THREAD_PERCENTAGE=75"], "trainer") as peer_trainer,
        ):
            ours, peer = take_turns((camera, trainer), (peer_camera, peer_trainer))
    yield within("p99 beside training, two runs", ours[1], "alone", ours[0], 1.4)
    yield within("p99 beside training, two runs", ours[1], "MPS with percentages", peer[1], 1)
    yield (
        "Training step, two runs",
        step_time(ours[2]),
        f"MPS with percentages {step_time(peer[2])}",
        "",
        "",
        None,
    )


def one_process() -> Iterator[Row]:
    with Worker([], "guests") as guests:
        ((alone, beside, step),) = take_turns((guests, guests))
    yield within("p99 beside training, two guests", beside, "alone", alone, 1.4)
    yield "Training step, two guests", step_time(step), "", "", "", None


def launches() -> Iterator[Row]:
    """Processes differ by more than the target, and so do cores. So several of each share a core."""
    with contextlib.ExitStack() as stack:
        prefixes = [[*RUN, "--memory", "2GiB", "--"], []] * 8
        workers = [stack.enter_context(Worker(prefix, "eager")) for prefix in prefixes]
        for worker in workers:
            worker.ask("op")
            os.sched_setaffinity(worker.process.pid, {max(os.sched_getaffinity(0))})
        turns = [[worker.ask("op") for worker in workers] for _ in range(15)]
    times = [statistics.median(column) for column in zip(*turns, strict=True)]
    ours, theirs = statistics.median(times[::2]), statistics.median(times[1::2])
    yield within("A tiny eager op under `--memory`", ours, "unconfined", theirs, 1.02)


def main() -> None:
    parts = {part.__name__: part for part in (two_processes, one_process, launches)}
    os.environ.update(TESSERA_REGISTRY=tempfile.mkdtemp(), PYTHONPATH=str(BUNDLE / "site-packages"))
    print_rows(row for name in sys.argv[2:] or parts for row in parts[name]())


if __name__ == "__main__":
    main()
