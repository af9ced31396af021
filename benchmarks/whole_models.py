"""Whole models on the CPU in float32, beside ONNX Runtime.

Usage: tests/onnx/pretrained/python benchmarks/whole_models.py FOLDER [MODEL...]
"""

import importlib
import multiprocessing
import resource
import statistics
import sys
import time
import warnings
from collections.abc import Callable
from pathlib import Path
from typing import Any

import numpy as np
import tessera as ts

models, onnxruntime, torch, transformers = map(
    importlib.import_module, ["models", "onnxruntime", "torch", "transformers"]
)

ROUNDS = 25
Arrays = dict[str, Any]
Runner = Callable[[Arrays], list[Any]]


def mobilenet() -> Any:
    """With random weights, and batch norms that have seen a batch, so no activation vanishes."""
    config = transformers.MobileNetV2Config(num_labels=1000, tf_padding=False)
    model = transformers.MobileNetV2ForImageClassification(config).train()
    images = {"pixel_values": torch.randn(4, 3, 224, 224)}
    for module in model.modules():
        if isinstance(module, torch.nn.BatchNorm2d):
            module.momentum = 1.0
    model(**images)
    wrapped = models.Wrapped(model, list(images), "logits")
    return models.Case(wrapped, images, images, {"pixel_values": [0]})


def cases() -> list[tuple[str, str, Arrays]]:
    random = np.random.default_rng(0)
    image = {"pixel_values": random.standard_normal((1, 3, 224, 224), np.float32)}
    ones = np.ones((1, 128), np.int64)
    sentence = {"input_ids": random.integers(1000, 20000, (1, 128)), "attention_mask": ones}
    cache = {f"past_{i}": random.standard_normal((1, 12, 63, 64), np.float32) for i in range(12)}
    return [
        ("ResNet-50", "resnet", image),
        ("MobileNetV2", "mobilenet", image),
        ("MiniLM, 128 tokens", "minilm", sentence),
        ("distilgpt2, one token after 63", "distilgpt2", {"input_ids": ones[:, :1]} | cache),
    ]


def exported(folder: Path, name: str) -> str:
    path = folder / f"{name}.onnx"
    if not path.exists():
        make, *arguments = models.MODELS.get(name, (mobilenet,))
        make(*arguments).export(path, dynamo=False)
    return str(path)


def seconds(call: Callable[[], Any]) -> float:
    # The rival's threads spin for a while after their last work.
    time.sleep(0.2)
    call()
    times = []
    for _ in range(3):
        start = time.perf_counter()
        call()
        times.append(time.perf_counter() - start)
    return statistics.median(times)


def load_own(path: str, threads: int) -> Runner:
    with ts.Context({"intra_op_threads": threads}):
        model = ts.OnnxModel(path, "CPU:0")
    return lambda inputs: [output.numpy() for output in model(inputs).values()]


def load_peer(path: str, threads: int) -> Runner:
    options = onnxruntime.SessionOptions()
    options.intra_op_num_threads = threads
    session = onnxruntime.InferenceSession(path, options)
    return lambda inputs: session.run(None, inputs)


def rise_of_memory(load: Callable[[str, int], Runner], path: str, inputs: Arrays) -> int:
    """How far the resident set rises, in MiB, while a model is loaded and called."""
    before = resource.getrusage(resource.RUSAGE_SELF).ru_maxrss
    run = load(path, 1)
    for _ in range(3):
        run(inputs)
    return (resource.getrusage(resource.RUSAGE_SELF).ru_maxrss - before) >> 10


def in_new_process(function: Callable[..., Any], *arguments: Any) -> Any:
    with multiprocessing.get_context("fork").Pool(1) as pool:
        return pool.apply(function, arguments)


def compare(path: str, inputs: Arrays, threads: int) -> tuple[float, float, float]:
    """Gives both times and their ratio. That is taken turn by turn, as the machine's speed drifts."""
    ours, theirs = load_own(path, threads), load_peer(path, threads)
    for _ in range(3):
        for got, want in zip(ours(inputs), theirs(inputs), strict=True):
            np.testing.assert_allclose(got, want, rtol=0, atol=1e-3 * np.ptp(want))
    rounds = [
        (seconds(lambda: ours(inputs)), seconds(lambda: theirs(inputs))) for _ in range(ROUNDS)
    ]
    own, peer = (statistics.median(times) for times in zip(*rounds))
    return own, peer, statistics.median(peer / own for own, peer in rounds)


def main(folder: Path, names: list[str]) -> None:
    warnings.simplefilter("ignore")
    folder.mkdir(parents=True, exist_ok=True)
    chosen = [
        (label, in_new_process(exported, folder, name), inputs)
        for label, name, inputs in cases()
        if name in names or not names
    ]
    print("| model | peak memory | ONNX Runtime's |\n|---|---|---|")
    for label, path, inputs in chosen:
        peaks = [
            in_new_process(rise_of_memory, load, path, inputs) for load in (load_own, load_peer)
        ]
        print(f"| {label} | {peaks[0]} MiB | {peaks[1]} MiB |")
    print("\n| model | threads | tessera | ONNX Runtime | as fast |\n|---|---|---|---|---|")
    ratios = []
    for label, path, inputs in chosen:
        for threads in (1, 2):
            own, peer, ratio = compare(path, inputs, threads)
            ratios.append(ratio)
            times = f"{own * 1e3:.3g} ms | {peer * 1e3:.3g} ms"
            print(f"| {label} | {threads} | {times} | {ratio:.2f}× |")
    print(f"| Geometric mean | | | | {statistics.geometric_mean(ratios):.2f}× |")


main(Path(sys.argv[1]), sys.argv[2:])
