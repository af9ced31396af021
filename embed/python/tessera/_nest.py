"""Takes nested lists, tuples, dicts and dataclasses apart, and puts them together again."""

import copy
import weakref
from collections import defaultdict
from collections.abc import Callable, Iterator
from typing import Any

Structure = tuple[Any, ...]


class Static:
    """Wraps a value to compare by type and value, or by identity if it is unhashable."""

    def __init__(self, value: Any) -> None:
        self._value = value
        self._key = _key_of(value)

    def get(self) -> Any:
        return self._value

    def __hash__(self) -> int:
        return hash(self._key)

    def __eq__(self, other: object) -> bool:
        return isinstance(other, Static) and self._key == other._key


class StaticArgument(Static):
    """Does not keep an object alive, so a cached signature holds none of the object's variables."""

    def __init__(self, value: Any) -> None:
        super().__init__(value)
        self._is_weak = _counts_by_identity(value) and type(value).__weakrefoffset__ != 0
        if self._is_weak:
            self._value = weakref.ref(value)

    def get(self) -> Any:
        return self._value() if self._is_weak else self._value

    __hash__ = Static.__hash__

    def __eq__(self, other: object) -> bool:
        if not isinstance(other, Static) or self._key != other._key:
            return False
        # A new object may have the address of one that has died.
        return not self._is_weak or self.get() is other.get()


class StaticResult(Static):
    """Gives each call its own copy of a set or an array, which the caller may then change."""

    def get(self) -> Any:
        is_data = isinstance(self._value, (set, bytearray))
        is_array = hasattr(type(self._value), "__array_interface__")
        return copy.copy(self._value) if is_data or is_array else self._value


def flatten(
    value: Any, is_leaf: Callable[[Any], bool], leaves: list[Any], wrap: type[Static]
) -> Structure:
    """Appends the leaves to `leaves`, and returns everything else as a hashable structure."""
    if is_leaf(value):
        leaves.append(value)
        return ("leaf",)
    keys: tuple[Any, ...] | None = None
    if isinstance(value, dict):
        keys = tuple(map(wrap, value))
        items = list(value.values())
    elif hasattr(type(value), "__dataclass_fields__"):
        # __post_init__ may have added attributes that are not fields.
        names = value.__dataclass_fields__ | getattr(value, "__dict__", {})
        keys = tuple(name for name in names if hasattr(value, name))
        items = [getattr(value, key) for key in keys]
    elif isinstance(value, (list, tuple)):
        items = list(value)
    else:
        return ("other", wrap(value))
    parts = tuple(flatten(item, is_leaf, leaves, wrap) for item in items)
    factory = Static(value.default_factory) if isinstance(value, defaultdict) else None
    return ("nest", type(value), keys, parts, factory)


def unflatten(structure: Structure, leaves: Iterator[Any]) -> Any:
    if structure[0] == "leaf":
        return next(leaves)
    if structure[0] == "other":
        return structure[1].get()
    _, kind, keys, parts, factory = structure
    items = [unflatten(part, leaves) for part in parts]
    if keys is None:
        return kind(*items) if hasattr(kind, "_fields") else kind(items)
    if issubclass(kind, dict):
        result = kind()
        if factory is not None:
            result.default_factory = factory.get()
        result.update((key.get(), item) for key, item in zip(keys, items))
        return result
    result = object.__new__(kind)
    for key, item in zip(keys, items):
        object.__setattr__(result, key, item)
    return result


def _counts_by_identity(value: Any) -> bool:
    hash_method: object = type(value).__hash__
    return hash_method in (None, object.__hash__) and not isinstance(value, set)


def _key_of(value: Any) -> tuple[type, Any]:
    if _counts_by_identity(value):
        return type(value), id(value)
    if isinstance(value, float):
        # Compare floats by their hex form, because 0.0 == -0.0 and NaN != NaN.
        return type(value), value.hex()
    if isinstance(value, (set, frozenset)):
        return type(value), frozenset(map(Static, value))
    return type(value), value
