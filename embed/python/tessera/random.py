"""Random tensors. They have the same bits on every device, and are fresh in each traced call."""

import os
from typing import Any, Self

from tessera import _native
from tessera._context import current_context, device
from tessera._convert import DTypeLike, as_dtype, beside, current_device, integers
from tessera._native import DType, Tensor


class Generator:
    """A seeded source, whose counter lives on the device that is current when it is made."""

    def __init__(self, seed: int) -> None:
        with device(current_device()):
            self._native = _native.Generator(seed % 2**64)

    @classmethod
    def from_seed(cls, seed: int) -> Self:
        return cls(seed)

    def uniform(
        self, shape: Any, minval: float = 0, maxval: float = 1, dtype: DTypeLike = DType.float32
    ) -> Tensor:
        """From `minval` up to `maxval`, in a floating type."""
        unit = self._native.uniform(integers(shape), as_dtype(dtype))
        scaled = unit * (maxval - minval) + minval
        # Rounding can reach the upper bound.
        return _native.select(scaled == maxval, beside(minval, scaled, scaled.dtype), scaled)

    def normal(
        self, shape: Any, mean: float = 0, stddev: float = 1, dtype: DTypeLike = DType.float32
    ) -> Tensor:
        """Normally distributed."""
        return self._native.normal(integers(shape), as_dtype(dtype)) * stddev + mean


def set_seed(seed: int) -> None:
    """Seeds `uniform` and `normal` for the current context."""
    current_context()._state["random"] = (seed, {})


def _generator() -> Generator:
    """The current device's generator. Each has its own, so no slice is charged for another's."""
    state = current_context()._state
    seed, generators = state.setdefault("random", (int.from_bytes(os.urandom(8)), {}))
    name = current_device()
    if name not in generators:
        generators[name] = Generator(seed + (len(generators) << 48))
    generator: Generator = generators[name]
    return generator


def uniform(
    shape: Any, minval: float = 0, maxval: float = 1, dtype: DTypeLike = DType.float32
) -> Tensor:
    """From `minval` up to `maxval`, in a floating type."""
    return _generator().uniform(shape, minval, maxval, dtype)


def normal(
    shape: Any, mean: float = 0, stddev: float = 1, dtype: DTypeLike = DType.float32
) -> Tensor:
    """Normally distributed."""
    return _generator().normal(shape, mean, stddev, dtype)
