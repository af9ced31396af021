"""Takes nested lists, tuples, dicts and dataclasses apart, and puts them together again."""

from collections import defaultdict
from collections.abc import Callable, Iterator
from typing import Any

Structure = tuple[Any, ...]


def flatten(value: Any, is_leaf: Callable[[Any], bool], leaves: list[Any]) -> Structure:
    """Appends the leaves to `leaves`, and returns everything else as a hashable structure."""
    if is_leaf(value):
        leaves.append(value)
        return ("leaf",)
    keys = None
    if isinstance(value, dict):
        keys, items = tuple(value), list(value.values())
    elif hasattr(type(value), "__dataclass_fields__"):
        keys = tuple(value.__dataclass_fields__)
        items = [getattr(value, key) for key in keys]
    elif isinstance(value, (list, tuple)):
        items = list(value)
    else:
        return ("other", _Static(value))
    parts = tuple(flatten(item, is_leaf, leaves) for item in items)
    factory = _Static(value.default_factory) if isinstance(value, defaultdict) else None
    return ("nest", type(value), keys, parts, factory)


def unflatten(structure: Structure, leaves: Iterator[Any]) -> Any:
    if structure[0] == "leaf":
        return next(leaves)
    if structure[0] == "other":
        return structure[1].value
    _, kind, keys, parts, factory = structure
    items = [unflatten(part, leaves) for part in parts]
    if keys is None:
        return kind(*items) if hasattr(kind, "_fields") else kind(items)
    if issubclass(kind, dict):
        result = kind()
        if factory is not None:
            result.default_factory = factory.value
        result.update(zip(keys, items))
        return result
    result = object.__new__(kind)
    for key, item in zip(keys, items):
        object.__setattr__(result, key, item)
    return result


class _Static:
    """Wraps a value to compare by type and value, or by identity if it is unhashable."""

    def __init__(self, value: Any) -> None:
        self.value = value
        # Compare floats by their hex form, because 0.0 == -0.0 and NaN != NaN.
        content = value.hex() if isinstance(value, float) else value
        if isinstance(value, set):
            content = frozenset(value)
        self._key = (type(value), id(value) if content.__hash__ is None else content)

    def __hash__(self) -> int:
        return hash(self._key)

    def __eq__(self, other: object) -> bool:
        return isinstance(other, _Static) and self._key == other._key
