"""PyTorch and Lightning on the work of training.cc. Usage: training.py cpu|gpu"""

import importlib
import logging
import statistics
import sys
import time
import warnings
from collections.abc import Callable
from typing import Any

torch = importlib.import_module("torch")
nn = torch.nn


def autoencoder() -> Any:
    encoder = [nn.Linear(784, 128), nn.ReLU(), nn.Linear(128, 3)]
    return nn.Sequential(*encoder, nn.Linear(3, 128), nn.ReLU(), nn.Linear(128, 784))


def make_step(device: str, capturable: bool = False) -> Callable[[Any], None]:
    model = autoencoder().to(device)
    adam = torch.optim.Adam(model.parameters(), 1e-3, fused=True, capturable=capturable)

    def step(images: Any) -> None:
        adam.zero_grad()
        nn.functional.mse_loss(model(images), images).backward()
        adam.step()

    return step


def seconds_a_call(call: Callable[[], None], calls: int) -> float:
    rounds = []
    for _ in range(12):
        start = time.perf_counter()
        for _ in range(calls):
            call()
        torch.cuda.synchronize()
        rounds.append((time.perf_counter() - start) / calls)
    return statistics.median(rounds[1:])


def lightning_step(images: Any, steps: int = 3000) -> float:
    lightning = importlib.import_module("lightning.pytorch")
    warnings.filterwarnings("ignore")
    logging.disable(logging.WARNING)

    def training_step(self: Any, batch: Any, batch_idx: int) -> Any:
        return nn.functional.mse_loss(self.net(batch), batch)

    def configure_optimizers(self: Any) -> Any:
        return torch.optim.Adam(self.parameters(), 1e-3, fused=True)

    methods = {method.__name__: method for method in (training_step, configure_optimizers)}
    module = type("Module", (lightning.LightningModule,), methods)()
    module.net = autoencoder()
    alone = importlib.import_module("lightning.pytorch.plugins.environments").LightningEnvironment()
    start = time.perf_counter()
    trainer = lightning.Trainer(max_epochs=1, barebones=True, devices=1, plugins=[alone])
    trainer.fit(module, torch.utils.data.DataLoader([images] * steps, batch_size=None))
    return (time.perf_counter() - start) / steps


def steps() -> None:
    images = torch.rand(256, 784, device="cuda")
    eager, captured = make_step("cuda"), make_step("cuda", capturable=True)
    print(f"torch/eager step\t{seconds_a_call(lambda: eager(images), 200)}")
    with torch.cuda.stream(torch.cuda.Stream()):
        seconds_a_call(lambda: captured(images), 1)
    graph = torch.cuda.CUDAGraph()
    with torch.cuda.graph(graph):
        captured(images)
    print(f"torch/traced step\t{seconds_a_call(graph.replay, 200)}")
    print(f"lightning/trainer step\t{lightning_step(images)}")


def epochs(count: int = 5) -> None:
    images, step = torch.rand(60000, 784), make_step("cpu")
    start = time.perf_counter()
    for _ in range(count):
        for rows in torch.randperm(len(images)).split(256):
            step(images[rows])
    print(f"torch/epoch\t{(time.perf_counter() - start) / count}")


if __name__ == "__main__":
    (steps if sys.argv[1] == "gpu" else epochs)()
