"""The PyTorch programs of sharing.py. Usage: sharing_workers.py NAME

Each answers a line on its standard input with one number, and ends when that input does.
"""

import contextlib
import importlib
import math
import sys
import threading
import time
from collections.abc import Callable
from typing import Any

Entered = Callable[[], contextlib.AbstractContextManager[Any]]


def load(name: str) -> Any:
    """PyTorch loads the CUDA driver, so it is imported only after tessera has stood in for that."""
    return importlib.import_module(name)


class Camera:
    """Serves ResNet-50 on one frame at a time, as a CUDA graph."""

    def __init__(self) -> None:
        torch = load("torch")
        layout = {"device": "cuda", "dtype": torch.half, "memory_format": torch.channels_last}
        model = load("torchvision").models.resnet50().eval().requires_grad_(False).to(**layout)
        self.frames = [(torch.randn(1, 3, 224, 224) * scale).to(**layout) for scale in (1, 0.1)]
        self.expected = [model(frame).cpu() for frame in self.frames]
        self.model, self.input = model, self.frames[0].clone()
        self.graph = torch.cuda.CUDAGraph()
        with torch.cuda.graph(self.graph):
            self.output = model(self.input)

    def p99(self) -> float:
        times, answers = [], []
        for request in range(400):
            time.sleep(0.004)
            start = time.perf_counter()
            self.input.copy_(self.frames[request % 2])
            self.graph.replay()
            answers.append(self.output.cpu())
            times.append(time.perf_counter() - start)
        # The frames alternate, so a missed wait gives the other frame's answer.
        for request, answer in enumerate(answers):
            right = self.expected[request % 2].float()
            if not (answer - right).norm() <= 0.02 * right.norm():
                raise RuntimeError(f"Request {request} got a wrong answer.")
        return sorted(times)[395]


class Trainer:
    """Trains GPT-2 on 16 sequences of 1024 tokens, on a thread of its own."""

    def __init__(self, entered: Entered = contextlib.nullcontext) -> None:
        torch, transformers = load("torch"), load("transformers")
        self.entered = entered
        self.stopping = threading.Event()
        self.times: list[float] = []
        self.losses: list[float] = []
        with entered(), torch.device("cuda"):
            self.model = transformers.GPT2LMHeadModel(transformers.GPT2Config()).bfloat16()
            self.tokens = torch.randint(50000, (16, 1024))
            self.optimizer = torch.optim.AdamW(self.model.parameters(), 1e-4, fused=True)
            self.step()
            self.step()

    def step(self) -> None:
        start = time.perf_counter()
        self.optimizer.zero_grad()
        loss = self.model(self.tokens, labels=self.tokens).loss
        loss.backward()
        self.optimizer.step()
        # Reading a result waits in buffers that a process's threads share, so this waits first.
        load("torch").cuda.current_stream().synchronize()
        self.losses.append(loss.item())
        self.times.append(time.perf_counter() - start)

    def train(self) -> None:
        with self.entered():
            while not self.stopping.is_set():
                self.step()

    def start(self) -> float:
        self.stopping.clear()
        self.times.clear()
        self.thread = threading.Thread(target=self.train)
        self.thread.start()
        time.sleep(0.3)
        return 0

    def stop(self) -> float:
        """Returns the median time of a step, or NaN if the training has not learnt."""
        self.stopping.set()
        self.thread.join()
        has_learnt = self.losses[-1] < self.losses[0]
        return sorted(self.times)[len(self.times) // 2] if has_learnt else math.nan


def launch_bound() -> float:
    """The time of one tiny eager op."""
    x = load("torch").zeros(16, device="cuda")
    count = 2000
    start = time.perf_counter()
    for _ in range(count):
        x = x + 1
    if x[0].item() != count:
        raise RuntimeError("An op was lost.")
    return (time.perf_counter() - start) / count


def two_guests() -> dict[str, Callable[[], float]]:
    ts = load("tessera")
    slices = [
        ts.config.LogicalDeviceConfiguration("2GiB", sm_count=32, label="camera"),
        ts.config.LogicalDeviceConfiguration("32GiB", sm_count=96, label="train"),
    ]
    ts.config.set_logical_device_configuration("GPU:0", slices)
    load("torch")
    with ts.guest("camera"):
        camera = Camera()
    trainer = Trainer(lambda: ts.guest("train"))

    def p99() -> float:
        with ts.guest("camera"):
            return camera.p99()

    return {"p99": p99, "start": trainer.start, "stop": trainer.stop}


def main() -> None:
    commands: dict[str, Callable[[], float]]
    if sys.argv[1] == "camera":
        commands = {"p99": Camera().p99}
    elif sys.argv[1] == "trainer":
        trainer = Trainer()
        commands = {"start": trainer.start, "stop": trainer.stop}
    elif sys.argv[1] == "guests":
        commands = two_guests()
    else:
        launch_bound()
        commands = {"op": launch_bound}
    for line in sys.stdin:
        print(commands.get(line.strip(), lambda: 0)(), flush=True)


if __name__ == "__main__":
    main()
