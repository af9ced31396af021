"""NumPy's indexing: integers, slices, None, an ellipsis, and one array of integers or booleans."""

import operator
from typing import Any

from tessera import _native
from tessera._convert import beside, convert_to_tensor
from tessera._native import DType, Tensor


def _is_array(index: Any) -> bool:
    return isinstance(index, (Tensor, _native.Variable, list)) or getattr(index, "ndim", 0) > 0


def _without_ellipsis(key: tuple[Any, ...], rank: int) -> list[Any]:
    indexed = sum(index is not None and index is not ... for index in key)
    places = [place for place, index in enumerate(key) if index is ...]
    if indexed > rank or len(places) > 1:
        raise IndexError(f"There are too many indices. Give {rank} at most, and one ellipsis.")
    place = places[0] if places else len(key)
    return [*key[:place], *[slice(None)] * (rank - indexed), *key[place + 1 :]]


def _indices(index: Any, x: Tensor) -> Tensor:
    is_empty_list = isinstance(index, list) and not index
    return beside(index, x, DType.int32 if is_empty_list else None)


def _are_apart(key: tuple[Any, ...]) -> bool:
    """Whether a slice separates the array from an integer, so NumPy puts its axes first."""
    places = [
        place
        for place, index in enumerate(key)
        if not (index is None or index is ... or isinstance(index, slice))
    ]
    return places[-1] - places[0] >= len(places)


def _gather(x: Tensor, index: Any, axis: int) -> Tensor:
    indices = _indices(index, x)
    length = x._dims[axis]
    if indices.dtype is DType.bool:
        if indices._dims != [length]:
            raise IndexError(f"The mask has the shape {indices.shape}. Give a vector of {length}.")
        indices = beside(indices.numpy().nonzero()[0], x)
    return _native.gather(x, _native.select(indices < 0, indices + length, indices), axis)


def _masked(x: Tensor, mask: Tensor) -> Tensor:
    rank = len(mask._dims)
    if mask._dims != x._dims[:rank]:
        raise IndexError(f"The mask has the shape {mask.shape}. Give the start of {x.shape}.")
    flat = _native.reshape(mask, [-1])
    return _gather(_native.reshape(x, flat._dims + x._dims[rank:]), flat, 0)


def getitem(self: Any, key: Any) -> Tensor:
    x = convert_to_tensor(self)
    if _is_array(key):
        key = _indices(key, x)
        if key.dtype is DType.bool:
            return _masked(x, key)
    key = key if isinstance(key, tuple) else (key,)
    if any(isinstance(index, bool) for index in key):
        raise IndexError("True or False is no index. Give an integer, or a mask.")
    lengths = iter(x._dims)
    ranges: list[range] = []
    dims: list[int] = []
    arrays: list[tuple[Any, int]] = []
    for index in _without_ellipsis(key, len(x._dims)):
        if index is None:
            dims.append(1)
            continue
        whole = range(next(lengths))
        if _is_array(index):
            arrays.append((index, len(dims)))
            index = slice(None)
        if isinstance(index, slice):
            ranges.append(whole[index])
            dims.append(len(ranges[-1]))
        elif -len(whole) <= operator.index(index) < len(whole):
            ranges.append(range(whole[index], whole[index] + 1))
        else:
            raise IndexError(f"The index {index} is outside an axis of {len(whole)} elements.")
    if len(arrays) > 1:
        raise IndexError("There are several arrays of indices. Use gather_nd.")
    # A backward range may end at -1, which as a bound would mean the last element.
    ends = [each.stop if each.stop >= 0 else -(2**62) for each in ranges]
    starts = [each.start if each.start >= 0 else -(2**62) for each in ranges]
    steps = [max(-(2**62), min(each.step, 2**62)) for each in ranges]
    part = _native.reshape(_native.strided_slice(x, starts, ends, steps), dims)
    if not arrays:
        return part
    index, axis = arrays[0]
    if _are_apart(key):
        part = _native.transpose(part, [axis, *range(axis), *range(axis + 1, len(dims))])
        axis = 0
    return _gather(part, index, axis)
