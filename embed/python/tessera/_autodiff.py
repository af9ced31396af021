"""Gradients, and traced functions."""

import functools
import itertools
import operator
import threading
import types
from collections.abc import Callable
from typing import Any, Generic, ParamSpec, Self, TypeVar, overload

from tessera import _native, errors
from tessera._context import current_context
from tessera._convert import TensorLike, convert_to_tensor, operand
from tessera._native import Tensor
from tessera._nest import Static, StaticArgument, StaticResult, Structure, flatten, unflatten

_P = ParamSpec("_P")
_R = TypeVar("_R")


def _is_source(value: Any) -> bool:
    return isinstance(value, (Tensor, _native.Variable))


class GradientTape:
    """Records the ops of its `with` block, on the thread that entered it.

    It watches trainable variables, and the tensors that are passed to `watch`. Unless it is
    `persistent`, it gives one gradient.
    """

    def __init__(self, persistent: bool = False) -> None:
        self._persistent = persistent
        self._tape: _native.Tape | None = None
        self._is_spent = False

    def __enter__(self) -> Self:
        if self._tape is not None:
            raise RuntimeError("This tape has been entered before. Make a new one.")
        self._tape = _native.Tape(self._persistent)
        return self

    def __exit__(self, *_: object) -> None:
        self._entered().stop()

    def _entered(self) -> _native.Tape:
        if self._tape is None:
            raise RuntimeError("The tape has recorded nothing. Use it in a with block.")
        return self._tape

    def watch(self, tensor: Any) -> None:
        """Records the ops on a tensor or a variable, or on any nest of them."""
        for source in self._sources(tensor)[0]:
            self._entered().watch(source)

    @staticmethod
    def _sources(nest: Any) -> tuple[list[Any], Structure]:
        leaves: list[Any] = []
        structure = flatten(
            nest, lambda value: not isinstance(value, (list, tuple, dict)), leaves, Static
        )
        for leaf in leaves:
            if not _is_source(leaf):
                raise TypeError(
                    f"A {type(leaf).__name__} has no gradient. Give tensors or variables."
                )
        return leaves, structure

    def gradient(
        self, target: TensorLike, sources: Any, output_gradients: TensorLike = None
    ) -> Any:
        """The gradients of sum(`target`), nested like `sources`, with None where unconnected."""
        if isinstance(target, (list, tuple, dict)):
            raise TypeError("There are several targets. Add them up while the tape records.")
        if self._is_spent:
            raise RuntimeError("This tape has given its gradient. Make it with persistent=True.")
        leaves, structure = self._sources(sources)
        value = convert_to_tensor(target)
        upstream = None if output_gradients is None else operand(output_gradients, value)
        gradients = self._entered().gradient(value, leaves, upstream)
        self._is_spent = not self._persistent
        return unflatten(structure, iter(gradients))


def _is_argument(value: Any) -> bool:
    if not hasattr(value, "__array_interface__") or isinstance(value, type):
        return isinstance(value, Tensor)
    import numpy

    # NumPy's scalars have that interface too, but count by their value, as other numbers do.
    return not isinstance(value, numpy.generic)


class Function(Generic[_P, _R]):
    """A traced function, as `function` returns it."""

    def __init__(self, body: Callable[_P, _R], max_traces: int) -> None:
        functools.update_wrapper(self, body)
        self.python_function = body
        self._native = _native.Function(max_traces)
        self._max_traces = max_traces
        self._lock = threading.Lock()
        self._numbers = itertools.count()
        # Maps each structure of arguments to its number and to the result structures seen for it.
        self._known: dict[Any, tuple[int, list[Structure]]] = {}

    def __get__(self, instance: Any, owner: Any = None) -> Any:
        return self if instance is None else types.MethodType(self, instance)

    def experimental_get_tracing_count(self) -> int:
        """How often the body has been traced."""
        return self._native.trace_count()

    def _entry(self, key: Any) -> tuple[int, list[Structure]]:
        with self._lock:
            entry = self._known.pop(key, None) or (next(self._numbers), [])
            self._known[key] = entry
            if len(self._known) > self._max_traces:
                del self._known[next(iter(self._known))]
            return entry

    def _trace(self, positional: Any, named: Any) -> _R:
        try:
            return self.python_function(*positional, **named)
        except errors.OpError as error:
            if "made while tracing" in error.message:
                error.add_note(
                    "For a size, use x.shape, or pass an int. For a choice, use ts.where. An array "
                    "that is an argument has become a tensor, and needs no ts.constant."
                )
            raise

    def __call__(self, *args: _P.args, **kwargs: _P.kwargs) -> _R:
        leaves: list[Any] = []
        structure = flatten((args, kwargs), _is_argument, leaves, StaticArgument)
        number, results = self._entry((structure, current_context()._serial))

        def body(tensors: list[Tensor]) -> tuple[list[Tensor], int]:
            positional, named = unflatten(structure, iter(tensors))
            outputs: list[Any] = []
            result = flatten(self._trace(positional, named), _is_source, outputs, StaticResult)
            after: list[Any] = []
            is_same = flatten((positional, named), _is_argument, after, StaticArgument) == structure
            if not is_same or any(map(operator.is_not, after, tensors)):
                raise ValueError(
                    "The function has changed a list, dict or dataclass among its arguments, which "
                    "a replay would not do. Return the new values, or keep them in a Variable."
                )
            if result not in results:
                results.append(result)
            return [convert_to_tensor(output) for output in outputs], results.index(result)

        outputs, index = self._native(body, [convert_to_tensor(leaf) for leaf in leaves], number)
        value: _R = unflatten(results[index], iter(outputs))
        return value


@overload
def function(func: Callable[_P, _R], *, max_traces: int = 16) -> Function[_P, _R]: ...
@overload
def function(*, max_traces: int = 16) -> Callable[[Callable[_P, _R]], Function[_P, _R]]: ...
def function(func: Any = None, *, max_traces: int = 16) -> Any:
    """Traces a function once for each signature, and from then on replays its ops.

    The signature has the dtype, shape and device of each tensor or array argument, and the value of
    each number or string. Any other object is compared by identity, so a change inside it causes no
    new trace. Python side effects happen only during tracing, and the body cannot read a tensor's
    value. A call that fails changes no variable.
    """
    if func is None:
        return functools.partial(function, max_traces=max_traces)
    return Function(func, max(1, max_traces))
