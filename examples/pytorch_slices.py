"""Two unmodified PyTorch models in one process, each in its own slice.

Usage: pytorch_slices.py PATH/libtessera.so. It needs a GPU with 8 GiB free.
"""

import contextlib
import importlib
import sys
import threading
import time
from collections.abc import Iterator
from typing import Any

from tessera_ctypes import Context

torch = importlib.import_module("torch")
SLICES = [
    {"label": "small", "memory_limit": "512MiB", "sm_count": 32},
    {"label": "large", "memory_limit": "3GiB"},
]


class Tenant:
    """A model with a stream and, in a slice, a memory pool."""

    def __init__(self, width: int, context: Context | None = None, label: str = "") -> None:
        self.stream, self.pool = torch.cuda.Stream(), None
        if context is not None:
            self.stream = torch.cuda.ExternalStream(context.lend_stream(label))
            names = context.allocator_for_torch(label)
            self.allocator = torch.cuda.memory.CUDAPluggableAllocator(*names).allocator()
            self.pool = torch.cuda.MemPool(self.allocator)
        with self.entered():
            layers = [torch.nn.Linear(width, width, device="cuda") for _ in range(4)]
            self.model = torch.nn.Sequential(*layers)
            self.input = torch.rand(width, width, device="cuda")
            self.serve(self.input)

    @contextlib.contextmanager
    def entered(self) -> Iterator[None]:
        memory = torch.cuda.use_mem_pool(self.pool) if self.pool else contextlib.nullcontext()
        with torch.cuda.stream(self.stream), memory, torch.inference_mode():
            yield

    def serve(self, batch: Any) -> None:
        self.model(batch)
        self.stream.synchronize()


def p99(tenant: Tenant) -> float:
    times = []
    end = time.perf_counter() + 3
    with tenant.entered():
        while (start := time.perf_counter()) < end:
            tenant.serve(tenant.input)
            times.append(time.perf_counter() - start)
    return sorted(times)[len(times) * 99 // 100]


def compare(name: str, small: Tenant, large: Tenant) -> None:
    stop = threading.Event()

    def keep_busy() -> None:
        with large.entered():
            while not stop.is_set():
                large.serve(large.input)

    print(f"alone/{name}\t{p99(small)}")
    neighbour = threading.Thread(target=keep_busy)
    neighbour.start()
    print(f"beside/{name}\t{p99(small)}")
    stop.set()
    neighbour.join()


def main() -> None:
    context = Context(sys.argv[1], {"devices": [{"name": "GPU:0", "virtual_devices": SLICES}]})
    small, large = Tenant(512, context, "small"), Tenant(8192, context, "large")
    try:
        with large.entered():
            large.serve(large.input.repeat(8, 1))
        sys.exit("A batch of 2 GiB should not have fitted.")
    except torch.OutOfMemoryError:
        used = context.stat("large", "allocated_bytes.all.current") / 2**20
        print(f"The large model is out of memory, with {used:.0f} MiB of its slice in use.")
    print("Both run on. The small model's p99, in seconds:")
    compare("PyTorch in slices", small, large)
    compare("PyTorch on plain streams", Tenant(512), Tenant(8192))


if __name__ == "__main__":
    main()
