"""Other libraries' work in a slice."""

import contextlib
import os
import sys
import threading
import warnings
from collections.abc import Iterator
from typing import Any

from tessera import config
from tessera._context import current_context, native

_AFFINITY_WARNING = (
    "A library has moved this thread off the slice's cores, as LLVM's and Intel's OpenMP do."
    " For those, set KMP_AFFINITY=disabled before importing it."
)


@contextlib.contextmanager
def _on_cores(cores: list[int]) -> Iterator[None]:
    # The thread is named by its id, because a generator may leave the block on another thread.
    thread = threading.get_native_id()
    before = os.sched_getaffinity(thread)
    os.sched_setaffinity(thread, cores)
    try:
        yield
        with contextlib.suppress(ProcessLookupError):
            if not os.sched_getaffinity(thread) <= set(cores):
                warnings.warn(_AFFINITY_WARNING, RuntimeWarning, stacklevel=2)
    finally:
        with contextlib.suppress(ProcessLookupError):
            os.sched_setaffinity(thread, before)


def _stream_of(library: Any, name: str) -> Any:
    """A stream for this slice. PyTorch and CuPy cache blocks per stream, so slices stay apart."""
    state = current_context()._state
    key = (library.__name__, name)
    if key not in state:
        state.setdefault(key, library.cuda.Stream())
    return state[key]


@contextlib.contextmanager
def _pytorch_in(torch: Any, name: str) -> Iterator[None]:
    outer, stream = torch.cuda.current_stream(), _stream_of(torch, name)
    stream.wait_stream(outer)
    try:
        # The backward pass would otherwise run on a thread of PyTorch's, outside the slice.
        with torch.cuda.stream(stream), torch.autograd.set_multithreading_enabled(False):
            yield
    finally:
        outer.wait_stream(stream)


@contextlib.contextmanager
def guest(device: Any) -> Iterator[None]:
    """Puts this thread's work with other libraries into a slice: `with tessera.guest("camera"):`.

    On a GPU, its CUDA memory counts against the slice, and its kernels run on the slice's SMs. On a
    CPU, the thread and the threads that it starts keep to the slice's cores. An emulated GPU
    confines nothing, and so is refused. tessera's own ops are placed by `device`.
    """
    details = config.get_device_details(device)
    name = details["name"]
    with contextlib.ExitStack() as stack:
        if details["device_type"] == "CPU":
            stack.enter_context(_on_cores(details["cores"]))
        else:
            stack.callback(native().enter_guest(name).end)
            if "torch" in sys.modules:
                stack.enter_context(_pytorch_in(sys.modules["torch"], name))
            if "cupy" in sys.modules:
                stack.enter_context(_stream_of(sys.modules["cupy"], name))
        yield
