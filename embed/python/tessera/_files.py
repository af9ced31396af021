"""ONNX models, safetensors files and profiles."""

import os
from collections.abc import Mapping
from typing import Any, NamedTuple, Self

from tessera import _native
from tessera._context import current_context, device_name, native
from tessera._context import device as device_scope
from tessera._convert import DTypeLike, TensorLike, as_dtype, convert_to_tensor, current_device
from tessera._native import DType, Tensor

Path = str | os.PathLike[str]


class ValueInfo(NamedTuple):
    """A model input or output. A dynamic axis is its name or None; an unranked shape is None."""

    name: str
    dtype: DType
    shape: tuple[int | str | None, ...] | None


def _described(values: list[Any]) -> list[ValueInfo]:
    def shape(axes: Any) -> Any:
        return None if axes is None else tuple(name or None if n < 0 else n for n, name in axes)

    return [ValueInfo(name, dtype, shape(axes)) for name, dtype, axes in values]


class OnnxModel:
    """A model whose weights are in one slice, and count against it. It serves several threads.

    Args:
        device: by default the current one.
        dtype: float16 or bfloat16, to take the place of the model's float32.
    """

    def __init__(self, path: Path, device: Any = None, dtype: DTypeLike = None) -> None:
        self._context = current_context()
        place = "" if device is None else device_name(device)
        chosen = as_dtype(dtype or DType.float32)
        self._model = _native.OnnxModel.load(native(), os.fspath(path), place, chosen)
        self.device = self._model.device
        self.inputs = _described(self._model.inputs)
        self.outputs = _described(self._model.outputs)
        self._dtypes = {info.name: info.dtype for info in self.inputs}
        self._output_names = [info.name for info in self.outputs]

    def _tensor(self, name: str, value: TensorLike) -> Tensor:
        if isinstance(value, Tensor):
            return value
        with self._context, device_scope(self.device):
            dtype = None if hasattr(value, "dtype") else self._dtypes.get(name)
            return convert_to_tensor(value, dtype)

    def __call__(
        self, inputs: Mapping[str, TensorLike] | None = None, /, **named: TensorLike
    ) -> dict[str, Tensor]:
        """Takes the inputs by name, and gives every output, in order and without waiting."""
        given = {**(inputs or {}), **named}
        outputs = self._model({name: self._tensor(name, value) for name, value in given.items()})
        return dict(zip(self._output_names, outputs))


def load_safetensors(path: Path, device: Any = None) -> dict[str, Tensor]:
    """Loads a file, or a .json index of several, onto a device: by default the current one."""
    place = current_device() if device is None else device_name(device)
    return _native.load_safetensors(native(), os.fspath(path), place)


def save_safetensors(
    tensors: Mapping[str, TensorLike], path: Path, metadata: Mapping[str, str] | None = None
) -> None:
    """Saves the tensors. The file is replaced atomically."""
    values = {name: convert_to_tensor(value) for name, value in tensors.items()}
    _native.save_safetensors(values, os.fspath(path), dict(metadata or {}))


class Profiler:
    """Records the ops, copies and memory of its `with` block, and writes a trace for Perfetto."""

    def __init__(self, path: Path) -> None:
        self._path = os.fspath(path)

    def __enter__(self) -> Self:
        self._profiler = _native.Profiler.start(native())
        return self

    def __exit__(self, *_: object) -> None:
        try:
            self._profiler.save(self._path)
        finally:
            del self._profiler
