"""A pytest plug-in, which pytest discovers automatically."""

import importlib
from collections.abc import Iterator
from typing import Any

from tessera._context import Context

_pytest: Any = importlib.import_module("pytest")


def _tessera_context(request: Any) -> Iterator[Context]:
    """A fresh current context with two emulated 16 GiB GPUs, or those of an indirect parameter."""
    with Context(emulated_gpus=getattr(request, "param", ["16GiB", "16GiB"])) as context:
        yield context


tessera_context = _pytest.fixture(_tessera_context, name="tessera_context")
