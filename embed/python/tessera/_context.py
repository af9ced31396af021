"""Contexts, and the scopes that choose a device."""

import itertools
import os
import threading
from collections.abc import Mapping, Sequence
from typing import Any, NamedTuple, Self

from tessera import _native, errors

ConfigLike = Mapping[str, Any] | str | os.PathLike[str]
"""A config: a dict, its text as JSON or text proto, or the `pathlib.Path` of its file."""


def config_text(config: ConfigLike) -> str:
    if isinstance(config, os.PathLike):
        return _native.load_config(os.fspath(config))
    if isinstance(config, str):
        return config
    import json

    return json.dumps(config)


class _Entered(threading.local):
    def __init__(self) -> None:
        self.contexts: list[Context] = []


_entered = _Entered()
_serials = itertools.count()
_default_lock = threading.Lock()
_default: "Context | None" = None


class Scopes:
    """The open `with` blocks of one context manager, which several threads may use at once."""

    def __init__(self) -> None:
        self._open: list[tuple[int, Any]] = []

    def push(self, entry: Any) -> None:
        self._open.append((threading.get_ident(), entry))

    def pop(self) -> Any:
        # A generator's block may be left on another thread than it was entered on.
        entries = list(self._open)
        own = [entry for entry in entries if entry[0] == threading.get_ident()]
        last = (own or entries)[-1]
        self._open.remove(last)
        return last[1]


class Context:
    """A machine's devices, and how they are split.

    Within `with context:`, this thread's calls use this context instead of the default one. A
    context lives while anything refers to it. After it is destroyed, its tensors can still be read,
    but ops on them fail.

    Args:
        config: its settings. Without one, `tessera.config` can set them.
        emulated_gpus: the memory of each GPU to emulate, in place of the real ones.
    """

    def __init__(
        self, config: ConfigLike | None = None, emulated_gpus: Sequence[int | str] | None = None
    ) -> None:
        if isinstance(emulated_gpus, str):
            raise TypeError('emulated_gpus is a string. Give a list, such as ["16GiB", "16GiB"].')
        sizes = None if emulated_gpus is None else [str(size) for size in emulated_gpus]
        with errors._as_configuration():
            text = None if config is None else config_text(config)
            self._start(_native.Context.create(text, sizes))

    @classmethod
    def from_environment(cls) -> Self:
        """A new context that obeys TESSERA_CONFIG and TESSERA_EMULATE_GPUS, as the default does."""
        context = cls.__new__(cls)
        with errors._as_configuration():
            context._start(_native.Context.from_environment())
        return context

    def _start(self, native: _native.Context) -> None:
        self._native = native
        self._serial = next(_serials)
        self._scopes = Scopes()
        # What other modules keep for each context.
        self._state: dict[Any, Any] = {}

    def __enter__(self) -> Self:
        # An outer context's device scope does not reach into this one.
        self._scopes.push((_entered.contexts, self._native.enter_device(None)[0]))
        _entered.contexts.append(self)
        return self

    def __exit__(self, *_: object) -> None:
        contexts, scope = self._scopes.pop()
        scope.end()
        del contexts[len(contexts) - 1 - contexts[::-1].index(self)]


def current_context() -> Context:
    """The innermost context that this thread has entered, or else the default one."""
    global _default
    if _entered.contexts:
        return _entered.contexts[-1]
    with _default_lock:
        if _default is None:
            _default = Context.from_environment()
        return _default


def native() -> _native.Context:
    return current_context()._native


def _reset_default_after_fork() -> None:
    """A child cannot use its parent's devices, so it gets a default context of its own."""
    global _default, _default_lock
    _default, _default_lock = None, threading.Lock()


os.register_at_fork(after_in_child=_reset_default_after_fork)


class DeviceSpec(NamedTuple):
    """A whole or partial device name."""

    job: str | None = None
    replica: int | None = None
    task: int | None = None
    device_type: str | None = None
    device_index: int | None = None

    @classmethod
    def from_string(cls, spec: str) -> "DeviceSpec":
        with errors._as_configuration():
            return cls(*_native.parse_device_spec(spec))

    def make_merged_spec(self, dev: "DeviceSpec") -> "DeviceSpec":
        """This spec with the fields that `dev` sets replaced."""
        fields: list[Any] = [old if new is None else new for old, new in zip(self, dev)]
        return DeviceSpec(*fields)

    def to_string(self) -> str:
        index = "*" if self.device_index is None else self.device_index
        parts = [
            ("job", self.job),
            ("replica", self.replica),
            ("task", self.task),
            ("device", self.device_type and f"{self.device_type}:{index}"),
        ]
        return "".join(f"/{key}:{value}" for key, value in parts if value is not None)


def device_name(device: Any) -> str:
    """The name of a device that is given as a name, a label, a spec, or a device object."""
    if isinstance(device, DeviceSpec):
        return device.to_string()
    name = getattr(device, "name", device)
    if not isinstance(name, str):
        raise TypeError(f"{device!r} names no device. Give a name such as 'GPU:0', or a label.")
    return name


class device:
    """Places this thread's ops on a device: `with tessera.device("GPU:1"):`.

    A partial name is merged into the outer scope's. None clears the outer scopes, so that ops run
    where their operands are. The block gets the merged name.
    """

    def __init__(self, device_name_or_spec: Any) -> None:
        self._name = None if device_name_or_spec is None else device_name(device_name_or_spec)
        self._scopes = Scopes()

    def __enter__(self) -> str:
        with errors._as_configuration():
            scope, name = native().enter_device(self._name)
        self._scopes.push(scope)
        return name

    def __exit__(self, *_: object) -> None:
        self._scopes.pop().end()


def sync(device: Any = None) -> None:
    """Waits for a device's work, or for that of all, and raises a failure that nobody has seen."""
    native().sync(None if device is None else device_name(device))
