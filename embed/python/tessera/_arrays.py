"""Ops that make, rearrange and pick from tensors, with TensorFlow's names and arguments."""

import builtins
import itertools
from collections.abc import Sequence
from typing import Any

from tessera import _native
from tessera._context import device
from tessera._convert import (
    DTypeLike,
    TensorLike,
    as_dtype,
    beside,
    constant,
    convert_to_tensor,
    current_device,
    integers,
    operand,
    operands,
)
from tessera._native import DType, Tensor


def execute(op: str, inputs: Sequence[TensorLike], **attrs: Any) -> list[Tensor]:
    """Runs any op by its name, with inputs and attrs as in tf.raw_ops.

    An attr that is None keeps its default.
    """
    given = {name: value for name, value in attrs.items() if value is not None}
    tensors = [convert_to_tensor(each) for each in inputs]
    try:
        return _native.execute(op, tensors, given)
    except TypeError:
        raise TypeError(
            f"Cannot pass the op {op!r} with the attrs {given}. Name the op with a string, and "
            "give each attr as a bool, a number, a string, a ts.DType or a list of numbers."
        ) from None


def fill(dims: Any, value: TensorLike, name: Any = None) -> Tensor:
    """A tensor whose every element is `value`."""
    return broadcast_to(value, dims)


def zeros(shape: Any, dtype: DTypeLike = DType.float32, name: Any = None) -> Tensor:
    """A tensor of zeros."""
    return constant(0, dtype, shape)


def ones(shape: Any, dtype: DTypeLike = DType.float32, name: Any = None) -> Tensor:
    """A tensor of ones."""
    return constant(1, dtype, shape)


def zeros_like(input: TensorLike, dtype: DTypeLike = None, name: Any = None) -> Tensor:
    """Zeros of the same shape, on the same device."""
    (result,) = execute("ZerosLike", [input])
    return _native.cast(result, as_dtype(dtype or result.dtype))


def ones_like(input: TensorLike, dtype: DTypeLike = None, name: Any = None) -> Tensor:
    """Ones of the same shape, on the same device."""
    (result,) = execute("OnesLike", [input])
    return _native.cast(result, as_dtype(dtype or result.dtype))


def range(
    start: float,
    limit: float | None = None,
    delta: float = 1,
    dtype: DTypeLike = None,
    name: Any = None,
) -> Tensor:
    """As Python's range, but also of floating numbers."""
    if limit is None:
        start, limit = 0, start
    numbers = [getattr(number, "item", lambda n=number: n)() for number in (start, limit, delta)]
    is_whole = all(isinstance(number, int) for number in numbers)
    with device(current_device()):
        chosen = as_dtype(dtype or (DType.int32 if is_whole else DType.float32))
        return _native.range(numbers[0], numbers[1], numbers[2], chosen)


def eye(num_rows: int, num_columns: int | None = None, dtype: DTypeLike = DType.float32) -> Tensor:
    """A matrix with ones on its diagonal."""
    return one_hot(range(num_rows), num_rows if num_columns is None else num_columns, dtype=dtype)


def one_hot(indices: TensorLike, depth: int, *, dtype: DTypeLike = DType.float32) -> Tensor:
    """A new last axis, with a 1 at each index."""
    return _native.one_hot(convert_to_tensor(indices), depth, as_dtype(dtype))


def shape(input: TensorLike, name: Any = None) -> Tensor:
    """The sizes, as a vector of int32."""
    x = convert_to_tensor(input)
    return beside(x._dims, x, DType.int32)


def reshape(tensor: TensorLike, shape: Any, name: Any = None) -> Tensor:
    """The same elements, without a copy. One size may be -1."""
    return _native.reshape(convert_to_tensor(tensor), integers(shape))


def expand_dims(input: TensorLike, axis: int, name: Any = None) -> Tensor:
    """Inserts an axis of size 1."""
    return _native.expand_dims(convert_to_tensor(input), axis)


def squeeze(input: TensorLike, axis: Any = None, name: Any = None) -> Tensor:
    """Drops some axes of size 1, or all."""
    return _native.squeeze(convert_to_tensor(input), [] if axis is None else integers(axis))


def transpose(a: TensorLike, perm: Any = None, name: Any = None) -> Tensor:
    """Permutes the axes. By default, reverses them."""
    x = convert_to_tensor(a)
    return _native.transpose(x, integers(builtins.range(x.ndim)[::-1] if perm is None else perm))


def broadcast_to(input: TensorLike, shape: Any, name: Any = None) -> Tensor:
    """Broadcasts to `shape`, by NumPy's rule."""
    return _native.broadcast_to(convert_to_tensor(input), integers(shape))


def slice(input_: TensorLike, begin: Any, size: Any, name: Any = None) -> Tensor:
    """The block of `size` that starts at `begin`. A size of -1 takes the rest of its axis."""
    return _native.slice(convert_to_tensor(input_), integers(begin), integers(size))


def reverse(tensor: TensorLike, axis: Any, name: Any = None) -> Tensor:
    """Reverses the order of the elements along each of the given axes."""
    return _native.reverse(convert_to_tensor(tensor), integers(axis))


def tile(input: TensorLike, multiples: Any, name: Any = None) -> Tensor:
    """Repeats the tensor `multiples[i]` times along each axis i."""
    return _native.tile(convert_to_tensor(input), integers(multiples))


def pad(
    tensor: TensorLike, paddings: Any, mode: str = "CONSTANT", constant_values: Any = None
) -> Tensor:
    """`paddings` has a pair of counts for each axis. The other modes are REFLECT and SYMMETRIC."""
    modes = ["CONSTANT", "REFLECT", "SYMMETRIC"]
    if mode.upper() not in modes:
        raise ValueError(f"The mode is {mode!r}. Give one of {', '.join(modes)}.")
    x = convert_to_tensor(tensor)
    before, after = ([integers(pair)[side] for pair in paddings] for side in (0, 1))
    value = None if constant_values is None else operand(constant_values, x)
    return _native.pad(x, before, after, modes.index(mode.upper()), value)


def concat(values: Sequence[TensorLike], axis: int, name: Any = None) -> Tensor:
    """Joins the tensors along an existing axis."""
    return _native.concat(operands(values), axis)


def stack(values: Sequence[TensorLike], axis: int = 0, name: Any = None) -> Tensor:
    """Joins the tensors along a new axis."""
    return _native.stack(operands(values), axis)


def split(
    value: TensorLike, num_or_size_splits: Any, axis: int = 0, name: Any = None
) -> list[Tensor]:
    """Splits into equal parts, or into parts of the given sizes, of which one may be -1."""
    x = convert_to_tensor(value)
    length = x.shape[axis]
    if isinstance(num_or_size_splits, int):
        sizes = [length // max(1, num_or_size_splits)] * num_or_size_splits
    else:
        given = integers(num_or_size_splits)
        sizes = [length - sum(given) - 1 if size == -1 else size for size in given]
    if not sizes or sum(sizes) != length or min(sizes) < 0:
        raise ValueError(f"Cannot split {length} elements into {num_or_size_splits}.")
    leading = (builtins.slice(None),) * (axis % x.ndim)
    edges = itertools.accumulate(sizes, initial=0)
    return [x[(*leading, builtins.slice(*part))] for part in itertools.pairwise(edges)]


def unstack(value: TensorLike, num: int | None = None, axis: int = 0) -> list[Tensor]:
    """The opposite of `stack`."""
    x = convert_to_tensor(value)
    return [squeeze(part, axis) for part in split(x, num or x.shape[axis], axis)]


def gather(params: TensorLike, indices: TensorLike, *, axis: int = 0, name: Any = None) -> Tensor:
    """The slices at `indices` along an axis."""
    table = convert_to_tensor(params)
    return _native.gather(table, beside(indices, table), axis)


def gather_nd(params: TensorLike, indices: TensorLike, batch_dims: int = 0) -> Tensor:
    """Each vector along the last axis of `indices` picks an element or a slice."""
    table = convert_to_tensor(params)
    return _native.gather_nd(table, beside(indices, table), batch_dims)


def _scatter(op: str, tensor: TensorLike, indices: TensorLike, updates: TensorLike) -> Tensor:
    table = convert_to_tensor(tensor)
    return _native.execute(op, [table, beside(indices, table), operand(updates, table)], {})[0]


def tensor_scatter_nd_update(
    tensor: TensorLike, indices: TensorLike, updates: TensorLike
) -> Tensor:
    """A copy of `tensor` with `updates` at the places that `gather_nd` would read."""
    return _scatter("TensorScatterUpdate", tensor, indices, updates)


def tensor_scatter_nd_add(tensor: TensorLike, indices: TensorLike, updates: TensorLike) -> Tensor:
    """A copy of `tensor` with `updates` added at the places that `gather_nd` would read."""
    return _scatter("TensorScatterAdd", tensor, indices, updates)


def scatter_nd(indices: TensorLike, updates: TensorLike, shape: Any) -> Tensor:
    """Adds `updates` to zeros."""
    values = convert_to_tensor(updates)
    return tensor_scatter_nd_add(broadcast_to(operand(0, values), shape), indices, values)


def where(condition: TensorLike, x: TensorLike, y: TensorLike, name: Any = None) -> Tensor:
    """x where the condition holds, and y elsewhere. All three broadcast."""
    return _native.select(convert_to_tensor(condition), x, y)
