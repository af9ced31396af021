"""Variable, and the methods that it shares with Tensor and that need not be native."""

import operator
from collections.abc import Iterator
from typing import Any, Self

from tessera import _native, dlpack, errors, math
from tessera._convert import (
    DTypeLike,
    TensorLike,
    as_dtype,
    beside,
    convert_to_tensor,
    numpy_dtype,
    operand,
)
from tessera._indexing import getitem
from tessera._native import DType, Tensor


class TensorShape(tuple[int, ...]):
    """A tuple of sizes, which also equals a list of them."""

    @property
    def rank(self) -> int:
        return len(self)

    def as_list(self) -> list[int]:
        return list(self)

    def __eq__(self, other: object) -> bool:
        return isinstance(other, (tuple, list)) and tuple(self) == tuple(other)

    def __ne__(self, other: object) -> bool:
        return not self == other

    __hash__ = tuple.__hash__


class Variable(_native.Variable):
    """A tensor that can be replaced, on the device of its first value.

    An update that fails leaves it as it was. Tapes watch a trainable one without being told to.
    """

    def __init__(
        self,
        initial_value: TensorLike,
        trainable: bool = True,
        name: str | None = None,
        dtype: DTypeLike = None,
    ) -> None:
        super().__init__(math.identity(convert_to_tensor(initial_value, dtype)), trainable)
        self.name = name

    def value(self) -> Tensor:
        """A snapshot, which later updates do not change."""
        return self.read_value()

    def assign(self, value: TensorLike) -> Self:
        """The value must have the variable's dtype and shape."""
        self._assign(operand(value, self))
        return self

    def assign_add(self, delta: TensorLike) -> Self:
        """Adds `delta`, in place unless a snapshot is still held."""
        self._assign_add(delta)
        return self

    def assign_sub(self, delta: TensorLike) -> Self:
        """Subtracts `delta`, in place unless a snapshot is still held."""
        self._assign_sub(delta)
        return self

    def assign_slice(self, begin: TensorLike, value: TensorLike) -> Self:
        """Overwrites the block that starts at the index `begin`, which is read on the device."""
        self._assign_slice(beside(begin, self), operand(value, self))
        return self

    def _refuse_to_rebind(self, _: Any) -> Any:
        raise RuntimeError(
            "This would make the name a tensor. Use assign, assign_add or assign_sub."
        )

    __iadd__ = __isub__ = __imul__ = __itruediv__ = __ifloordiv__ = _refuse_to_rebind
    __imod__ = __ipow__ = __imatmul__ = __iand__ = __ior__ = _refuse_to_rebind

    def __reduce__(self) -> tuple[Any, ...]:
        return Variable, (self.value(), self.trainable, self.name)


def _numpy(self: Any) -> Any:
    """Waits for the value, and copies it to a new array. A scalar gives a scalar of NumPy's."""
    import numpy

    tensor = convert_to_tensor(self)
    array = numpy.empty(tensor._dims, numpy_dtype(tensor.dtype))
    tensor._read_into(array.reshape(-1).view("uint8"))
    return array[()]


def _array(self: Any, dtype: Any = None, copy: bool | None = None) -> Any:
    import numpy

    if copy is False:
        raise ValueError("This always copies. Use numpy.from_dlpack to share the memory.")
    return numpy.asarray(_numpy(self), dtype)


def _wait(self: Tensor) -> Tensor:
    """Waits for the value, and raises its failure if it has one."""
    self._wait()
    return self


def _repr(self: Any) -> str:
    import numpy

    try:
        ready = convert_to_tensor(self).is_ready() or "CPU" not in self._device
        values = numpy.array2string(_array(self), separator=", ") if ready else "<pending>"
    except errors.OpError as error:
        values = f"<failed: {error}>"
    facts = f"shape={self.shape}, dtype={self.dtype.name}, device={self._device}"
    gap = "\n" if "\n" in values else " "
    return f"<tessera.{type(self).__name__}: {facts}, values:{gap}{values}>"


def _len(self: Any) -> int:
    if not self._dims:
        raise TypeError("A scalar has no length.")
    return int(self._dims[0])


def _iter(self: Any) -> Iterator[Tensor]:
    return (self[i] for i in range(len(self)))


def _item(self: Any) -> Any:
    """The one element, as a number of Python's."""
    return _array(self).item()


def _equal(self: Any, other: Any) -> Any:
    return NotImplemented if other is None or isinstance(other, str) else math.equal(self, other)


def _not_equal(self: Any, other: Any) -> Any:
    return (
        NotImplemented if other is None or isinstance(other, str) else math.not_equal(self, other)
    )


def _dtype_equals(self: DType, other: Any) -> bool:
    """A dtype also equals its name, and NumPy's type."""
    try:
        return other is not None and as_dtype(other) is self
    except (TypeError, ValueError):
        return False


_SHARED: dict[str, Any] = {
    "shape": property(lambda self: TensorShape(self._dims)),
    "ndim": property(lambda self: len(self._dims)),
    "device": property(lambda self: "/job:localhost/replica:0/task:0" + self._device),
    "numpy": _numpy,
    "item": _item,
    "__array__": _array,
    # So that NumPy leaves `array + tensor` to the tensor.
    "__array_priority__": 100,
    "__repr__": _repr,
    "__len__": _len,
    "__iter__": _iter,
    "__getitem__": getitem,
    "__bool__": lambda self: bool(_array(self)),
    "__int__": lambda self: int(_item(self)),
    "__float__": lambda self: float(_item(self)),
    "__index__": lambda self: operator.index(_item(self)),
    "__format__": lambda self, spec: format(_item(self), spec) if spec else repr(self),
    "__eq__": _equal,
    "__ne__": _not_equal,
    "__hash__": None,
    "__pos__": lambda self: convert_to_tensor(self),
    "__neg__": math.negative,
    "__abs__": math.abs,
    "__invert__": math.logical_not,
    "__truediv__": math.divide,
    "__rtruediv__": lambda self, other: math.divide(other, self),
    "__matmul__": math.matmul,
    "__rmatmul__": lambda self, other: math.matmul(other, self),
}
_TENSOR_ONLY: dict[str, Any] = {
    "wait": _wait,
    "__dlpack__": dlpack._export,
    "__dlpack_device__": dlpack._device_of,
    "__reduce__": lambda self: (convert_to_tensor, (_array(self),)),
    "__copy__": lambda self: self,
    "__deepcopy__": lambda self, memo: self,
}
for _name, _member in _SHARED.items():
    setattr(_native.Variable, _name, _member)
for _name, _member in (_SHARED | _TENSOR_ONLY).items():
    setattr(Tensor, _name, _member)
for _name, _member in {"__eq__": _dtype_equals, "__hash__": lambda self: hash(self.name)}.items():
    setattr(DType, _name, _member)
