"""Converts between tensors and Python or NumPy values. NumPy is imported on first use."""

import operator
from typing import Any

from tessera import _native
from tessera._context import device, native
from tessera._native import DType, Tensor

TensorLike = Any
"""A tensor, a variable, a number, nested lists of numbers, or an array."""
DTypeLike = Any
"""A DType, its name, or NumPy's type."""


def as_dtype(type_value: DTypeLike) -> DType:
    """The DType of a name, or of a type of NumPy's."""
    if isinstance(type_value, DType):
        return type_value
    import numpy

    is_name = isinstance(type_value, str) and type_value in DType.__members__
    name = type_value if is_name else numpy.dtype(type_value).name
    if name not in DType.__members__:
        raise TypeError(f"tessera has no {name}. Use one of {', '.join(DType.__members__)}.")
    return DType[str(name)]


def numpy_dtype(dtype: DType) -> Any:
    if dtype is DType.bfloat16:
        import importlib

        return importlib.import_module("ml_dtypes").bfloat16
    import numpy

    return numpy.dtype(dtype.name).type


def is_floating(dtype: DType) -> bool:
    return "float" in dtype.name


def _array_of(value: Any, dtype: DType | None) -> Any:
    import numpy

    array = numpy.asarray(value)
    is_typed = hasattr(value, "dtype") or (
        isinstance(value, (list, tuple)) and any(hasattr(item, "dtype") for item in value)
    )
    if array.dtype.kind not in "biufV":
        raise TypeError(f"Cannot make a tensor of {array.dtype} values. Give numbers.")
    if dtype is None and not is_typed and array.dtype.kind == "f":
        dtype = DType.float32
    if dtype is None and not is_typed and array.dtype.kind == "i":
        dtype = DType.int32 if (array.astype("int32") == array).all() else DType.int64
    dtype = dtype or as_dtype(array.dtype)
    converted = array.astype(numpy_dtype(dtype), order="C", copy=False)
    if converted is not array and not is_floating(dtype) and (converted != array).any():
        raise TypeError(
            f"Some of the values are no {dtype.name}. Cast them, or give another dtype."
        )
    return converted


def constant(value: Any, dtype: DTypeLike = None, shape: Any = None, name: Any = None) -> Tensor:
    """Copies values to the current device: by default the first GPU, or else the first CPU.

    Python's floats become float32 and its integers int32. An array keeps its dtype.
    """
    if dtype is None and isinstance(value, (list, tuple)):
        dtype = next((item.dtype for item in value if isinstance(item, Tensor)), None)
    array = _array_of(value, None if dtype is None else as_dtype(dtype))
    as_bytes = array.reshape(-1).view("uint8")
    tensor = _native.upload(native(), as_bytes, as_dtype(array.dtype), array.shape)
    if shape is None:
        return tensor
    return (_native.broadcast_to if array.ndim == 0 else _native.reshape)(tensor, integers(shape))


def _holds_tensors(value: Any) -> bool:
    if isinstance(value, (list, tuple)):
        return any(map(_holds_tensors, value))
    return isinstance(value, (Tensor, _native.Variable))


def convert_to_tensor(value: TensorLike, dtype: DTypeLike = None, name: Any = None) -> Tensor:
    """A tensor as it is, a variable's value, a list of tensors stacked, or else a constant."""
    if isinstance(value, _native.Variable):
        value = value.read_value()
    elif isinstance(value, (list, tuple)) and _holds_tensors(value):
        value = _native.stack(operands(value), 0)
    if not isinstance(value, Tensor):
        return constant(value, dtype)
    if dtype is not None and as_dtype(dtype) is not value.dtype:
        raise ValueError(f"The tensor is {value.dtype.name}. Use cast to change its dtype.")
    return value


def beside(value: TensorLike, other: Any, dtype: DType | None = None) -> Tensor:
    """Converts `value`, placing a constant on `other`'s device so no other slice is charged."""
    if _holds_tensors(value) or not isinstance(other, (Tensor, _native.Variable)):
        return convert_to_tensor(value)
    with device(other._device):
        return constant(value, dtype)


def operand(value: TensorLike, other: Any) -> Tensor:
    """As `beside`, and a constant also takes the dtype of `other`."""
    return beside(
        value, other, other.dtype if isinstance(other, (Tensor, _native.Variable)) else None
    )


def operands(values: Any) -> list[Tensor]:
    first = next((each for each in values if isinstance(each, (Tensor, _native.Variable))), None)
    return [operand(value, first) for value in values]


def integers(values: Any) -> list[int]:
    """A shape or some axes: a number, a list, or a tensor, which is read."""
    if isinstance(values, (Tensor, _native.Variable)):
        values = values.numpy().tolist()
    if not hasattr(values, "__iter__"):
        values = [values]
    return [operator.index(value) for value in values]


def current_device() -> str:
    """Where a constant would be placed."""
    return constant([])._device
