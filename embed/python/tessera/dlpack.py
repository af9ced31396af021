"""Tensors in and out without a copy, by the protocol of the array API standard.

Nobody may write to an array while it is shared with a tensor.
"""

from typing import Any

from tessera import _native, errors
from tessera._context import device as device_scope
from tessera._context import device_name, native
from tessera._convert import constant
from tessera._native import Tensor

_CPU = (1, 0)
_PLUGIN = (12, 0)  # DLPack has this type for devices that it does not know.
_CUDA_TYPES = (2, 13)  # Plain and managed memory.
_LEGACY_DEFAULT_STREAM = 1


def _copy(tensor: Tensor) -> Tensor:
    return _native.reverse(tensor, [])


def _device_of(self: Tensor) -> tuple[int, int]:
    """The tensor's DLPack device. An emulated GPU's memory is reported as the host's."""
    if "/device:CPU:" in self._device:
        return _CPU
    try:
        return _native.dlpack_device(self)
    except errors.UnimplementedError:
        self._wait()  # The error may be the tensor's own.
        return _PLUGIN


def _export(
    self: Tensor,
    *,
    stream: int | None = None,
    max_version: tuple[int, int] | None = None,
    dl_device: tuple[int, int] | None = None,
    copy: bool | None = None,
) -> Any:
    """Exports a capsule. The consumer must not write to it unless it holds a copy."""
    place = _device_of(self)
    wanted = place if dl_device is None else (int(dl_device[0]), dl_device[1])
    is_shared = wanted == place != _PLUGIN
    if not is_shared and (wanted != _CPU or copy is False):
        raise BufferError(f"The tensor is on {self._device}, and can only be copied to the host.")
    if wanted == _CPU and stream not in (None, -1):
        raise BufferError("The host has no streams. Give stream=None.")
    if wanted == _CPU:
        self._wait()
    is_copy = wanted != place or bool(copy)
    if is_copy:
        self = _copy(self) if wanted == place else self.to("CPU:0")
    versioned = max_version is not None and max_version[0] >= 1
    # CuPy refuses a tensor that is marked as read-only.
    read_only = not is_copy and wanted == _CPU
    waiter = 0 if stream is None or stream == -1 else stream
    return _native.to_capsule(self, waiter, versioned, is_copy, read_only)


def to_dlpack(tensor: Tensor) -> Any:
    """Exports a legacy capsule, in the format from before DLPack 1."""
    return _export(tensor)


def _capsule_of(x: Any) -> Any:
    if not hasattr(x, "__dlpack__"):
        return x
    stream = _LEGACY_DEFAULT_STREAM if x.__dlpack_device__()[0] in _CUDA_TYPES else None
    try:
        return x.__dlpack__(stream=stream, max_version=(1, 0))
    except TypeError:
        return x.__dlpack__(stream=stream)


def _share(x: Any, wanted: str | None) -> tuple[Tensor, bool]:
    """Imports `x` on the first device that can reach it, and tells whether that is `wanted`."""
    capsule = _capsule_of(x)
    names = [device["name"] for device in native().logical_devices(None)]
    reason = ""
    for name in ([wanted] if wanted else []) + names:
        try:
            return _native.from_capsule(native(), name, capsule), wanted in (None, name)
        except errors.UnknownDeviceError:
            raise
        except errors.InvalidArgumentError as error:
            # Prefer any other error to "it is on another device", which is the least useful.
            if not reason or "it is on" in reason:
                reason = error.message
    raise BufferError(reason)


def from_dlpack(x: Any, /, *, device: Any = None, copy: bool | None = None) -> Tensor:
    """An array, or a capsule, as a tensor. Shared memory counts against no slice.

    Args:
        device: by default the first that can reach the array's memory.
        copy: True always copies. False raises BufferError where a copy is needed, as it is for
            another device, or for an array on the host that is not dense.
    """
    wanted = None if device is None else device_name(device)
    try:
        tensor, is_there = _share(x, wanted)
    except BufferError:
        if copy is False or not hasattr(x, "__dlpack__") or x.__dlpack_device__()[0] != _CPU[0]:
            raise
        with device_scope(wanted or "CPU:0"):
            return constant(x)
    if is_there or wanted is None:
        return _copy(tensor) if copy else tensor
    if copy is False:
        raise BufferError(f"The array is not on {wanted}. Allow a copy, or name its own device.")
    return tensor.to(wanted)
