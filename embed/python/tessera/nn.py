"""The ops of tf.nn. Images have their channels last, unless `data_format` says otherwise."""

from typing import Any

from tessera import _native, math
from tessera._arrays import transpose
from tessera._convert import TensorLike, beside, convert_to_tensor, integers, operands
from tessera._native import Tensor

elu = math._unary("Elu", "x above 0, and exp(x) - 1 below.")
relu = math._unary("Relu", "max(x, 0).")
relu6 = math._unary("Relu6", "x, kept between 0 and 6.")
selu = math._unary("Selu", "The scaled Elu.")
silu = math._unary("Silu", "x times its sigmoid.")
softsign = math._unary("Softsign", "x / (1 + |x|).")
sigmoid, softplus, tanh, top_k = math.sigmoid, math.softplus, math.tanh, math.top_k


def _run(op: str, inputs: list[TensorLike], **attrs: Any) -> Tensor:
    return _native.execute(op, operands(inputs), attrs)[0]


def gelu(features: TensorLike, approximate: bool = False) -> Tensor:
    """GELU, computed with erf, or with the tanh approximation if `approximate`."""
    return _run("GeluTanh" if approximate else "Gelu", [features])


def leaky_relu(features: TensorLike, alpha: float = 0.2) -> Tensor:
    """x above 0, and alpha x below."""
    return _run("LeakyRelu", [features], alpha=float(alpha))


def _along(op: str, logits: TensorLike, axis: int | None) -> Tensor:
    x = convert_to_tensor(logits)
    if axis is None or axis in (-1, x.ndim - 1):
        return _run(op, [x])
    order = list(range(x.ndim))
    order[axis], order[-1] = order[-1], order[axis]
    return transpose(_run(op, [transpose(x, order)]), order)


def softmax(logits: TensorLike, axis: int | None = None) -> Tensor:
    """The softmax, by default along the last axis."""
    return _along("Softmax", logits, axis)


def log_softmax(logits: TensorLike, axis: int | None = None) -> Tensor:
    """The logarithm of the softmax, by default along the last axis."""
    return _along("LogSoftmax", logits, axis)


def bias_add(value: TensorLike, bias: TensorLike) -> Tensor:
    """Adds a vector along the last axis."""
    return _run("BiasAdd", [value, bias])


def sparse_softmax_cross_entropy_with_logits(labels: TensorLike, logits: TensorLike) -> Tensor:
    """The loss of each row of [batch, classes] logits, given each row's class."""
    x = convert_to_tensor(logits)
    return _native.execute("SparseSoftmaxCrossEntropyWithLogits", [x, beside(labels, x)], {})[0]


def _for_each_axis(given: Any, data_format: str) -> list[int]:
    numbers = integers(given)
    numbers = numbers * 2 if len(numbers) == 1 else numbers
    if len(numbers) != 2:
        return numbers
    return [1, *numbers, 1] if data_format == "NHWC" else [1, 1, *numbers]


def _window_attrs(strides: Any, padding: Any, data_format: str) -> dict[str, Any]:
    attrs = {"strides": _for_each_axis(strides, data_format), "data_format": data_format}
    if isinstance(padding, str):
        return attrs | {"padding": padding}
    counts = [count for pair in padding for count in integers(pair)]
    return attrs | {"padding": "EXPLICIT", "explicit_paddings": counts}


def conv2d(
    input: TensorLike,
    filters: TensorLike,
    strides: Any,
    padding: Any,
    data_format: str = "NHWC",
    dilations: Any = 1,
) -> Tensor:
    """`filters` is [height, width, in, out]. `padding` is SAME, VALID, or a pair for each axis."""
    attrs = _window_attrs(strides, padding, data_format)
    return _run(
        "Conv2D", [input, filters], dilations=_for_each_axis(dilations, data_format), **attrs
    )


def max_pool2d(
    input: TensorLike, ksize: Any, strides: Any, padding: Any, data_format: str = "NHWC"
) -> Tensor:
    """The largest element of each window."""
    attrs = _window_attrs(strides, padding, data_format)
    return _run("MaxPool", [input], ksize=_for_each_axis(ksize, data_format), **attrs)


def avg_pool2d(
    input: TensorLike, ksize: Any, strides: Any, padding: Any, data_format: str = "NHWC"
) -> Tensor:
    """The mean of each window, without the padding."""
    attrs = _window_attrs(strides, padding, data_format)
    return _run("AvgPool", [input], ksize=_for_each_axis(ksize, data_format), **attrs)


def layer_norm(
    x: TensorLike, scale: TensorLike, offset: TensorLike, epsilon: float = 1e-5
) -> Tensor:
    """Layer normalization along the last axis."""
    return _run("LayerNorm", [x, scale, offset], epsilon=float(epsilon))


def rms_norm(x: TensorLike, scale: TensorLike, epsilon: float = 1e-6) -> Tensor:
    """RMS normalization along the last axis."""
    return _run("RmsNorm", [x, scale], epsilon=float(epsilon))


def attention(
    query: TensorLike,
    key: TensorLike,
    value: TensorLike,
    *,
    causal: bool = False,
    mask: TensorLike = None,
    key_length: TensorLike = None,
    scale: float | None = None,
) -> Tensor:
    """Attention over [batch, heads, sequence, width], using memory linear in the sequence length.

    The queries align with the last positions of the keys. A boolean mask is true where a key is
    attended to; any other mask is added to the scores. `key_length` says how much of a key-value
    cache is in use.
    """
    inputs = operands([query, key, value])
    inputs += [beside(extra, inputs[0]) for extra in (mask, key_length) if extra is not None]
    attrs = {"causal": causal} | ({} if scale is None else {"scale": float(scale)})
    return _native.execute("Attention", inputs, attrs)[0]
