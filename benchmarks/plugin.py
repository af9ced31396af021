"""MiniLM on a PJRT plug-in, beside the same model in JAX. Usage: plugin.py PLUGIN

For a fair comparison, PLUGIN is the one that JAX uses. The weights are random, and float32.
"""

import importlib
import statistics
import sys
import tempfile
import time
from collections.abc import Callable
from typing import Any

import tessera as ts
from compare import print_rows, within

jax = importlib.import_module("jax")
numpy = importlib.import_module("numpy")
onnx = importlib.import_module("onnx")

VOCABULARY, LAYERS, WIDTH, HEADS, INNER, TOKENS = 30522, 6, 384, 12, 1536, 128
EPSILON = 1e-5


def random_weights() -> dict[str, Any]:
    shapes: dict[str, tuple[int, ...]] = {"embedding": (VOCABULARY, WIDTH)}
    for layer in range(LAYERS):
        products = dict.fromkeys(["query", "key", "value", "out"], (WIDTH, WIDTH))
        products |= {"up": (WIDTH, INNER), "down": (INNER, WIDTH)}
        for name, shape in [*products.items(), ("norm_a", (WIDTH,)), ("norm_b", (WIDTH,))]:
            shapes[f"{name}{layer}"] = shape
            shapes[f"{name}{layer}_bias"] = shape[-1:]
    generator = numpy.random.default_rng(0)
    return {
        name: generator.normal(1 if name[:4] == "norm" else 0, 0.03, shape).astype("float32")
        for name, shape in shapes.items()
    }


def in_jax(weights: dict[str, Any], tokens: Any) -> Any:
    def linear(x: Any, name: str) -> Any:
        return jax.numpy.matmul(x, weights[name], precision="highest") + weights[f"{name}_bias"]

    def norm(x: Any, name: str) -> Any:
        scaled = jax.nn.standardize(x, epsilon=EPSILON) * weights[name]
        return scaled + weights[f"{name}_bias"]

    x = weights["embedding"][tokens]
    for n in range(LAYERS):
        query, key, value = (
            linear(x, f"{name}{n}").reshape(1, TOKENS, HEADS, -1)
            for name in ("query", "key", "value")
        )
        scores = jax.numpy.einsum("bqhd,bkhd->bhqk", query, key, precision="highest")
        shares = jax.nn.softmax(scores / (WIDTH // HEADS) ** 0.5)
        attended = jax.numpy.einsum("bhqk,bkhd->bqhd", shares, value, precision="highest")
        x = norm(x + linear(attended.reshape(x.shape), f"out{n}"), f"norm_a{n}")
        hidden = jax.nn.gelu(linear(x, f"up{n}"), approximate=False)
        x = norm(x + linear(hidden, f"down{n}"), f"norm_b{n}")
    return x


def save_as_onnx(weights: dict[str, Any], path: str) -> None:
    nodes: list[Any] = []

    def op(kind: str, *inputs: str, **attributes: Any) -> str:
        output = f"node{len(nodes)}"
        nodes.append(onnx.helper.make_node(kind, inputs, [output], **attributes))
        return output

    def linear(x: str, name: str) -> str:
        return op("Add", op("MatMul", x, name), f"{name}_bias")

    def norm(x: str, name: str) -> str:
        return op("LayerNormalization", x, name, f"{name}_bias", epsilon=EPSILON)

    x = op("Gather", "embedding", "tokens")
    for n in range(LAYERS):
        heads = [linear(x, f"{name}{n}") for name in ("query", "key", "value")]
        attended = op("Attention", *heads, q_num_heads=HEADS, kv_num_heads=HEADS)
        x = norm(op("Add", x, linear(attended, f"out{n}")), f"norm_a{n}")
        hidden = op("Gelu", linear(x, f"up{n}"))
        x = norm(op("Add", x, linear(hidden, f"down{n}")), f"norm_b{n}")
    describe = onnx.helper.make_tensor_value_info
    graph = onnx.helper.make_graph(
        nodes,
        "minilm",
        [describe("tokens", onnx.TensorProto.INT32, [1, TOKENS])],
        [describe(x, onnx.TensorProto.FLOAT, [1, TOKENS, WIDTH])],
        [onnx.numpy_helper.from_array(array, name) for name, array in weights.items()],
    )
    onnx.save(onnx.helper.make_model(graph, opset_imports=[onnx.helper.make_opsetid("", 23)]), path)


def median_seconds(call: Callable[[], Any]) -> float:
    times = []
    for _ in range(20):
        start = time.perf_counter()
        call()
        times.append(time.perf_counter() - start)
    return statistics.median(times)


def main() -> None:
    weights = random_weights()
    tokens = numpy.random.default_rng(1).integers(VOCABULARY, size=(1, TOKENS), dtype="int32")
    ts.config.load_plugin("XLA_GPU", sys.argv[1])
    with tempfile.NamedTemporaryFile(suffix=".onnx") as file, ts.device("XLA_GPU:0"):
        save_as_onnx(weights, file.name)
        model = ts.OnnxModel(file.name)
        own_tokens = ts.constant(tokens)
    peer_arguments = jax.device_put((weights, tokens))
    compiled = jax.jit(in_jax)

    def own() -> Any:
        (output,) = model(tokens=own_tokens).values()
        return output.wait()

    def peer() -> Any:
        return compiled(*peer_arguments).block_until_ready()

    numpy.testing.assert_allclose(own().numpy(), peer(), atol=1e-3)
    turns = [(median_seconds(own), median_seconds(peer)) for _ in range(9)]
    ours, theirs = (statistics.median(times) for times in zip(*turns))
    print_rows([within("MiniLM-L6, 1 × 128, on a plug-in", ours, "JAX", theirs, 1.1)])


main()
