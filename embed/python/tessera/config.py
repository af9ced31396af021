"""The device functions of tf.config and tf.config.experimental, for the current context."""

import os
import sys
from collections.abc import Mapping, Sequence
from typing import Any, NamedTuple

from tessera import errors
from tessera._context import ConfigLike, config_text, device_name, native

_setting = errors._as_configuration


class PhysicalDevice(NamedTuple):
    name: str
    device_type: str


class LogicalDevice(NamedTuple):
    name: str
    device_type: str


class LogicalDeviceConfiguration(NamedTuple):
    """One slice of a physical device. A size is in MiB, or is text such as "2GiB" or "25%"."""

    memory_limit: float | str | None = None
    experimental_priority: int | None = None
    experimental_device_ordinal: int | None = None
    memory_reserve: float | str | None = None
    sm_count: int | None = None
    cores: Sequence[int] | None = None
    label: str | None = None


def list_physical_devices(device_type: str | None = None) -> list[PhysicalDevice]:
    """All physical devices, visible or not. This does not initialize the context."""
    devices = native().physical_devices(device_type, False)
    return [PhysicalDevice(device["name"], device["device_type"]) for device in devices]


def get_visible_devices(device_type: str | None = None) -> list[PhysicalDevice]:
    """The physical devices that the context uses."""
    devices = native().physical_devices(device_type, True)
    return [PhysicalDevice(device["name"], device["device_type"]) for device in devices]


@_setting()
def set_visible_devices(devices: Any, device_type: str | None = None) -> None:
    """Hides all devices, or all of `device_type`, except `devices`: one device or a list."""
    listed = [devices] if isinstance(devices, (PhysicalDevice, str)) else devices
    native().set_visible_devices([device_name(device) for device in listed], device_type)


@_setting()
def list_logical_devices(device_type: str | None = None) -> list[LogicalDevice]:
    """The devices that ops run on. This initializes the context."""
    devices = native().logical_devices(device_type)
    return [LogicalDevice(device["name"], device["device_type"]) for device in devices]


def get_device_details(device: Any) -> dict[str, Any]:
    """What is known of a physical device, or of a logical one, which may be given by its label."""
    name = device_name(device)
    is_physical = name.startswith("/physical_device")
    known = (
        native().physical_devices(None, False) if is_physical else native().logical_devices(None)
    )
    if not is_physical:
        native().memory_info(name)  # Raises a helpful error if no device has that name.
        scope, name = native().enter_device(name)
        scope.end()
    for details in known:
        if name.endswith(details["name"]):
            return details
    raise errors.UnknownDeviceError(f"unknown device {name}. Give one that is listed.")


@_setting()
def get_memory_growth(device: Any) -> bool | None:
    """The GPU's memory growth setting, or None if it has never been set."""
    if device_name(device).upper().endswith("CPU:0"):
        raise KeyError("Memory growth does not apply to a CPU. Name a GPU.")
    return native().memory_growth(device_name(device))


@_setting()
def set_memory_growth(device: Any, enable: bool) -> None:
    """Whether a GPU that is not split takes its memory on demand."""
    try:
        native().set_memory_growth(device_name(device), bool(enable))
    except errors.FailedPreconditionError as error:
        if get_logical_device_configuration(device) is None:
            raise
        raise ValueError(error.message) from None


@_setting()
def get_logical_device_configuration(device: Any) -> list[LogicalDeviceConfiguration] | None:
    """The device's slices, or None if it is not split."""
    slices = native().slices(device_name(device))
    return None if slices is None else [LogicalDeviceConfiguration(**each) for each in slices]


@_setting()
def set_logical_device_configuration(
    device: Any, logical_devices: Sequence[LogicalDeviceConfiguration]
) -> None:
    """Splits a physical device. Once the context runs, use `reconfigure`."""
    native().set_slices(device_name(device), [each._asdict() for each in logical_devices])


def get_soft_device_placement() -> bool:
    """Whether an op for a device that is missing runs on another. It is off by default."""
    return native().soft_placement


def set_soft_device_placement(enabled: bool) -> None:
    """Turns soft placement on or off. This is allowed at any time."""
    native().soft_placement = bool(enabled)


def get_device_policy() -> str:
    """What happens to an operand that is on another device than its op."""
    return native().device_policy


@_setting()
def set_device_policy(device_policy: str | None) -> None:
    """One of "silent", which None also means, "warn", "silent_for_int32" and "explicit"."""
    native().device_policy = device_policy or "silent"


def get_intra_op_parallelism_threads() -> int:
    """The threads of one CPU op. 0 picks a default."""
    return native().intra_op_threads


@_setting()
def set_intra_op_parallelism_threads(num_threads: int) -> None:
    """Sets the threads of one CPU op. Call this before the context is initialized."""
    native().intra_op_threads = num_threads


def get_inter_op_parallelism_threads() -> int:
    """The threads for deferred CPU ops side by side. 0 picks a default."""
    return native().inter_op_threads


@_setting()
def set_inter_op_parallelism_threads(num_threads: int) -> None:
    """Sets the threads for deferred CPU ops. Call this before the context is initialized."""
    native().inter_op_threads = num_threads


@_setting()
def initialize() -> None:
    """Opens the devices and takes their reserves, as the first op would."""
    native().initialize()


@_setting()
def get_config() -> dict[str, Any]:
    """All settings, in the form that `reconfigure` and a config file take."""
    import json

    return dict(json.loads(native().config()))


@_setting()
def get_config_proto() -> dict[str, Any]:
    """The fields of TensorFlow's ConfigProto that these settings give."""
    return native().tf_config()


@_setting()
def reconfigure(config: ConfigLike | LogicalDeviceConfiguration) -> None:
    """Replaces all settings, or the one slice with that label, also while the context runs."""
    if isinstance(config, LogicalDeviceConfiguration):
        native().reconfigure_slice(config._asdict())
    else:
        native().reconfigure(config_text(config))


@_setting()
def load_plugin(
    device_type: str,
    path: str | os.PathLike[str],
    options: Mapping[str, bool | int | float | str] | None = None,
) -> None:
    """Makes the devices of a PJRT plug-in a type of their own, before the context runs.

    It replaces an earlier plug-in of that type. Repeating the same call is allowed at any time.
    """
    config = get_config()
    plugins = {plugin["type"]: plugin for plugin in config.get("plugins", [])}
    plugins[device_type] = {
        "type": device_type,
        "path": os.fspath(path),
        "options": dict(options or {}),
    }
    config["plugins"] = list(plugins.values())
    reconfigure(config)


def trim(device: Any = None) -> None:
    """Drops compiled graphs, and gives idle memory above the reserve back."""
    native().trim(None if device is None else device_name(device))


def get_memory_info(device: Any) -> dict[str, int]:
    """The bytes of a logical device: "current", "peak", "reserved" and "limit".

    "failed_allocations" counts the requests that it has refused.
    """
    return native().memory_info(device_name(device))


def reset_memory_stats(device: Any) -> None:
    """Sets the peaks to the current values."""
    native().reset_peak_stats(device_name(device))


def get_device_stats(device: Any) -> dict[str, float]:
    """The pool's counters, with the keys of torch.cuda.memory_stats, and the card's telemetry."""
    return native().device_stats(device_name(device))


VirtualDeviceConfiguration = LogicalDeviceConfiguration
get_virtual_device_configuration = get_logical_device_configuration
set_virtual_device_configuration = set_logical_device_configuration
# TensorFlow has some of these functions in tf.config.experimental and tf.config.threading.
experimental: Any = sys.modules[__name__]
threading: Any = sys.modules[__name__]
