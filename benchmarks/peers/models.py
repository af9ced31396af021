"""PyTorch's side of real_models.py, with random weights. Usage: models.py CASE FOLDER [SM_COUNT]

It writes the case's model, inputs and output into the folder, and prints the seconds that
torch.compile and a capture take. Then, for each line of its input, it prints the median time of a
replay and its peak memory.
"""

import contextlib
import importlib
import statistics
import sys
import time
from pathlib import Path
from typing import Any

place: Any = contextlib.nullcontext
if len(sys.argv) > 3:
    ts = importlib.import_module("tessera")
    share = ts.config.LogicalDeviceConfiguration("4GiB", sm_count=int(sys.argv[3]))
    ts.config.set_logical_device_configuration("GPU:0", [share])
    place = lambda: ts.guest("GPU:0")
torch = importlib.import_module("torch")
safetensors = importlib.import_module("safetensors.torch")
nn, functional = torch.nn, torch.nn.functional
Module: Any = nn.Module


class Layer(Module):  # type: ignore[misc]
    """A transformer's layer with its norms first. One with fewer key heads is Llama's."""

    def __init__(self, width: int, heads: int, key_heads: int, inner: int, cached: int) -> None:
        super().__init__()
        self.is_llama = key_heads < heads
        self.heads = [heads, key_heads, key_heads]
        self.head_width = width // heads
        norm, bias = (nn.RMSNorm, False) if self.is_llama else (nn.LayerNorm, True)
        self.first_norm, self.second_norm = norm(width, 1e-5), norm(width, 1e-5)
        self.qkv = nn.Linear(width, sum(self.heads) * self.head_width, bias)
        self.out = nn.Linear(width, width, bias)
        self.up = nn.Linear(width, 2 * inner if self.is_llama else inner, bias)
        self.down = nn.Linear(inner, width, bias)
        for name in ("key_cache", "value_cache"):
            cache = torch.randn(1, key_heads, cached, self.head_width) if cached else None
            self.register_buffer(name, cache)

    def rotated(self, x: Any, position: Any) -> Any:
        angles = position * 1e4 ** torch.arange(0, -1, -2 / self.head_width, device=x.device)
        first, second = x.chunk(2, -1)
        cos, sin = angles.cos(), angles.sin()
        return torch.cat([first * cos - second * sin, first * sin + second * cos], -1).to(x.dtype)

    def forward(self, x: Any, position: Any) -> Any:
        batch, length, width = x.shape
        heads = self.qkv(self.first_norm(x)).view(batch, length, -1, self.head_width)
        queries, keys, values = heads.transpose(1, 2).split(self.heads, 1)
        if self.is_llama:
            queries, keys = self.rotated(queries, position), self.rotated(keys, position)
        if self.key_cache is not None:
            keys = self.key_cache.index_copy_(2, position, keys)
            values = self.value_cache.index_copy_(2, position, values)
        is_causal = position is not None and self.key_cache is None
        attended = functional.scaled_dot_product_attention(
            queries, keys, values, is_causal=is_causal, enable_gqa=self.is_llama
        )
        x = x + self.out(attended.transpose(1, 2).reshape(batch, length, width))
        hidden = self.up(self.second_norm(x))
        if not self.is_llama:
            return x + self.down(functional.gelu(hidden))
        gate, hidden = hidden.chunk(2, -1)
        return x + self.down(functional.silu(gate) * hidden)


class Transformer(Module):  # type: ignore[misc]
    """Given a position it is a decoder, and gives the last token's logits."""

    def __init__(self, vocabulary: int, depth: int, width: int, *layer: int) -> None:
        super().__init__()
        self.embedding = nn.Embedding(vocabulary, width)
        self.layers = nn.ModuleList(Layer(width, *layer) for _ in range(depth))
        self.last_norm = nn.LayerNorm(width)

    def forward(self, tokens: Any, position: Any = None) -> Any:
        x = self.embedding(tokens)
        for layer in self.layers:
            x = layer(x, position)
        if position is None:
            return self.last_norm(x)
        return functional.linear(self.last_norm(x[:, -1]), self.embedding.weight)


def make(case: str) -> tuple[Any, dict[str, Any]]:
    name, size = case.split("-")
    count = int(size)
    if name == "resnet":
        model = importlib.import_module("torchvision").models.resnet50().eval()
        folded = importlib.import_module("torch.fx.experimental.optimization").fuse(model)
        return folded, {"images": torch.randn(count, 3, 224, 224).bfloat16()}
    if name == "minilm":
        model = Transformer(30522, 6, 384, 12, 12, 1536, 0)
        return model, {"tokens": torch.randint(30000, (count, 128))}
    cached = 512 if count == 1 else 0
    sizes = (50257, 12, 768, 12, 12, 3072) if name == "gpt2" else (128256, 16, 2048, 32, 8, 8192)
    inputs = {"tokens": torch.randint(30000, (1, count)), "position": torch.tensor([511])}
    return Transformer(*sizes, cached), inputs


def export(model: Any, inputs: dict[str, Any], folder: Path) -> None:
    safetensors.save_file(inputs, folder / "inputs.safetensors")
    if "position" in inputs:
        safetensors.save_file(model.bfloat16().state_dict(), folder / "model.safetensors")
        return
    examples = tuple(x.float() if x.is_floating_point() else x for x in inputs.values())
    torch.onnx.export(model, examples, folder / "model.onnx", input_names=[*inputs], dynamo=False)


def median_replay(graph: Any) -> float:
    stream = torch.cuda.current_stream()
    times = []
    for _ in range(200):
        start = time.perf_counter()
        graph.replay()
        stream.synchronize()
        times.append(time.perf_counter() - start)
    return statistics.median(times)


def main(case: str, folder: Path) -> None:
    torch.manual_seed(0)
    torch.backends.cudnn.benchmark = True
    settings: Any = importlib.import_module("torch._inductor.config")
    settings.coordinate_descent_tuning = case in ("gpt2-1", "llama-1")
    with torch.device("cuda"):
        model, inputs = make(case)
    export(model.eval(), inputs, folder)
    model = model.bfloat16()
    if "images" in inputs:
        model = model.to(memory_format=torch.channels_last)
        inputs["images"] = inputs["images"].to(memory_format=torch.channels_last)

    start = time.perf_counter()
    compiled = torch.compile(model, fullgraph=True)
    for _ in range(3):
        compiled(*inputs.values())
    # What it takes to try out kernels does not count as its memory.
    torch.cuda.reset_peak_memory_stats()
    graph = torch.cuda.CUDAGraph()
    with torch.cuda.graph(graph):
        output = compiled(*inputs.values())
    print(time.perf_counter() - start, flush=True)
    for _ in sys.stdin:
        seconds = median_replay(graph)
        safetensors.save_file({"output": output}, folder / "expected.safetensors")
        print(seconds, torch.cuda.max_memory_allocated(), flush=True)


with place(), torch.no_grad():
    main(sys.argv[1], Path(sys.argv[2]))
