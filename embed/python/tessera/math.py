"""Elementwise ops, reductions and products, with TensorFlow's names and arguments."""

from collections.abc import Callable, Sequence
from typing import Any, NamedTuple, Protocol

from tessera import _native
from tessera._convert import (
    DTypeLike,
    TensorLike,
    as_dtype,
    convert_to_tensor,
    integers,
    is_floating,
    operands,
)
from tessera._native import DType, Tensor


class _Unary(Protocol):
    def __call__(self, x: TensorLike, name: Any = None) -> Tensor: ...


class _Binary(Protocol):
    def __call__(self, x: TensorLike, y: TensorLike, name: Any = None) -> Tensor: ...


class _Reduction(Protocol):
    def __call__(
        self, input_tensor: TensorLike, axis: Any = None, keepdims: bool = False, name: Any = None
    ) -> Tensor: ...


def _unary(op: str, doc: str) -> _Unary:
    def function(x: TensorLike, name: Any = None) -> Tensor:
        return _native.execute(op, [convert_to_tensor(x)], {})[0]

    function.__name__, function.__doc__ = op.lower(), doc
    return function


def _binary(op: Callable[[Any, Any], Tensor], doc: str) -> _Binary:
    def function(x: TensorLike, y: TensorLike, name: Any = None) -> Tensor:
        are_numbers = isinstance(x, (int, float)) and isinstance(y, (int, float))
        return op(convert_to_tensor(x) if are_numbers else x, y)

    function.__name__, function.__doc__ = op.__name__, doc + " The operands broadcast."
    return function


def _reduction(op: Callable[[Tensor, list[int], bool], Tensor], doc: str) -> _Reduction:
    def function(
        input_tensor: TensorLike, axis: Any = None, keepdims: bool = False, name: Any = None
    ) -> Tensor:
        x = convert_to_tensor(input_tensor)
        return op(x, integers(range(len(x._dims)) if axis is None else axis), keepdims)

    function.__doc__ = doc + " Without `axis`, it is over all axes."
    return function


abs: _Unary = _unary("Abs", "The absolute value.")
acos: _Unary = _unary("Acos", "The inverse cosine.")
acosh: _Unary = _unary("Acosh", "The inverse hyperbolic cosine.")
asin: _Unary = _unary("Asin", "The inverse sine.")
asinh: _Unary = _unary("Asinh", "The inverse hyperbolic sine.")
atan: _Unary = _unary("Atan", "The inverse tangent.")
atanh: _Unary = _unary("Atanh", "The inverse hyperbolic tangent.")
ceil: _Unary = _unary("Ceil", "Rounds up.")
cos: _Unary = _unary("Cos", "The cosine.")
cosh: _Unary = _unary("Cosh", "The hyperbolic cosine.")
erf: _Unary = _unary("Erf", "The error function.")
exp: _Unary = _unary("Exp", "The exponential.")
expm1: _Unary = _unary("Expm1", "The exponential minus 1.")
floor: _Unary = _unary("Floor", "Rounds down.")
identity: _Unary = _unary(
    "Identity", "The same value, on the current scope's device if there is one."
)
is_finite: _Unary = _unary("IsFinite", "Whether each element is neither infinite nor NaN.")
is_inf: _Unary = _unary("IsInf", "Whether each element is infinite.")
is_nan: _Unary = _unary("IsNan", "Whether each element is NaN.")
log: _Unary = _unary("Log", "The natural logarithm.")
log1p: _Unary = _unary("Log1p", "The natural logarithm of 1 plus each element.")
logical_not: _Unary = _unary("LogicalNot", "The opposite of each boolean.")
negative: _Unary = _unary("Neg", "Changes each sign.")
round: _Unary = _unary("Round", "Rounds to the nearest integer, and a tie to the even one.")
rsqrt: _Unary = _unary("Rsqrt", "One over the square root.")
sigmoid: _Unary = _unary("Sigmoid", "1 / (1 + exp(-x)).")
sign: _Unary = _unary("Sign", "-1, 0 or 1.")
sin: _Unary = _unary("Sin", "The sine.")
sinh: _Unary = _unary("Sinh", "The hyperbolic sine.")
softplus: _Unary = _unary("Softplus", "log(1 + exp(x)).")
sqrt: _Unary = _unary("Sqrt", "The square root.")
square: _Unary = _unary("Square", "Each element times itself.")
stop_gradient: _Unary = _unary("StopGradient", "The same value, through which no gradient flows.")
tan: _Unary = _unary("Tan", "The tangent.")
tanh: _Unary = _unary("Tanh", "The hyperbolic tangent.")

add = _binary(_native.add, "x + y.")
atan2 = _binary(_native.atan2, "The angle of the point (y, x).")
equal = _binary(_native.equal, "x == y.")
floordiv = _binary(_native.floordiv, "x // y.")
floormod = _binary(_native.floormod, "x % y.")
greater = _binary(_native.greater, "x > y.")
greater_equal = _binary(_native.greater_equal, "x >= y.")
less = _binary(_native.less, "x < y.")
less_equal = _binary(_native.less_equal, "x <= y.")
logical_and = _binary(_native.logical_and, "x and y.")
logical_or = _binary(_native.logical_or, "x or y.")
maximum = _binary(_native.maximum, "The larger of each pair.")
minimum = _binary(_native.minimum, "The smaller of each pair.")
multiply = _binary(_native.multiply, "x * y.")
not_equal = _binary(_native.not_equal, "x != y.")
pow = _binary(_native.pow, "x ** y.")
realdiv = _binary(_native.realdiv, "x / y, of floating types.")
squared_difference = _binary(_native.squared_difference, "(x - y) ** 2.")
subtract = _binary(_native.subtract, "x - y.")
truncatediv = _binary(_native.truncatediv, "The quotient of integers, rounded toward zero.")
truncatemod = _binary(_native.truncatemod, "The remainder with the sign of x.")

reduce_max = _reduction(_native.max, "The largest element.")
reduce_mean = _reduction(_native.mean, "The mean.")
reduce_min = _reduction(_native.min, "The smallest element.")
reduce_prod = _reduction(_native.prod, "The product.")
reduce_sum = _reduction(_native.sum, "The sum.")
reduce_all = _reduction(
    lambda x, axes, keep: _native.min(_truth_as_bytes(x), axes, keep) > 0, "Whether all are true."
)
reduce_any = _reduction(
    lambda x, axes, keep: _native.max(_truth_as_bytes(x), axes, keep) > 0, "Whether any is true."
)


def _truth_as_bytes(x: Tensor) -> Tensor:
    return cast(cast(x, DType.bool), DType.uint8)


def cast(x: TensorLike, dtype: DTypeLike, name: Any = None) -> Tensor:
    """Converts to another dtype. A float that becomes an integer is rounded toward zero."""
    return _native.cast(convert_to_tensor(x), as_dtype(dtype))


def divide(x: TensorLike, y: TensorLike, name: Any = None) -> Tensor:
    """x / y. As in Python, integers give a floating result."""
    types = [each.dtype for each in (x, y) if isinstance(each, (Tensor, _native.Variable))]
    if types and all(map(is_floating, types)):
        return _native.realdiv(x, y)
    a, b = operands([x, y])
    if not is_floating(a.dtype):
        dtype = DType.float32 if a.dtype in (DType.int8, DType.uint8) else DType.float64
        a, b = cast(a, dtype), cast(b, dtype)
    return _native.realdiv(a, b)


def clip_by_value(
    t: TensorLike, clip_value_min: Any, clip_value_max: Any, name: Any = None
) -> Tensor:
    """Keeps each element between the two bounds."""
    return minimum(maximum(t, clip_value_min), clip_value_max)


def add_n(inputs: Sequence[TensorLike], name: Any = None) -> Tensor:
    """The sum of tensors of one shape."""
    return _native.execute("AddN", operands(inputs), {})[0]


def matmul(
    a: TensorLike,
    b: TensorLike,
    transpose_a: bool = False,
    transpose_b: bool = False,
    name: Any = None,
) -> Tensor:
    """The product of matrices, or of stacks of matrices whose leading axes broadcast."""
    first, second = operands([a, b])
    return _native.matmul(first, second, transpose_a, transpose_b)


def einsum(equation: str, *inputs: TensorLike) -> Tensor:
    """An Einstein summation, in NumPy's notation."""
    return _native.execute("Einsum", operands(inputs), {"equation": equation})[0]


def argmax(
    input: TensorLike,
    axis: int | None = None,
    output_type: DTypeLike = DType.int64,
    name: Any = None,
) -> Tensor:
    """The position of the largest element along an axis, by default the first."""
    return _native.argmax(convert_to_tensor(input), axis or 0, as_dtype(output_type))


def argmin(
    input: TensorLike,
    axis: int | None = None,
    output_type: DTypeLike = DType.int64,
    name: Any = None,
) -> Tensor:
    """The position of the smallest element along an axis, by default the first."""
    return _native.argmin(convert_to_tensor(input), axis or 0, as_dtype(output_type))


def cumsum(
    x: TensorLike, axis: int = 0, exclusive: bool = False, reverse: bool = False, name: Any = None
) -> Tensor:
    """The running sum along an axis."""
    return _native.scan(convert_to_tensor(x), axis, exclusive, reverse, False)


def cumprod(
    x: TensorLike, axis: int = 0, exclusive: bool = False, reverse: bool = False, name: Any = None
) -> Tensor:
    """The running product along an axis."""
    return _native.scan(convert_to_tensor(x), axis, exclusive, reverse, True)


class TopK(NamedTuple):
    values: Tensor
    indices: Tensor


def top_k(input: TensorLike, k: int = 1, sorted: bool = True, name: Any = None) -> TopK:
    """The k largest along the last axis, in order."""
    values, indices = _native.top_k(convert_to_tensor(input), int(k))
    return TopK(values, cast(indices, DType.int32))
