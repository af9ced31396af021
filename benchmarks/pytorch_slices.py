"""A small PyTorch model's p99 beside a large one, in two slices and on plain streams."""

import contextlib
import importlib
import threading
import time
from collections.abc import Iterator

import tessera as ts

SLICES = [
    ts.config.LogicalDeviceConfiguration("512MiB", sm_count=32, label="small"),
    ts.config.LogicalDeviceConfiguration("3GiB", label="large"),
]
ts.config.set_logical_device_configuration("GPU:0", SLICES)
torch = importlib.import_module("torch")


class Tenant:
    """A model in the slice with this label, or else on a stream of its own."""

    def __init__(self, width: int, label: str | None = None) -> None:
        self.label = label
        self.stream = torch.cuda.Stream()
        with self.entered():
            layers = [torch.nn.Linear(width, width, device="cuda") for _ in range(4)]
            self.model = torch.nn.Sequential(*layers)
            self.input = torch.rand(width, width, device="cuda")
            self.serve()

    @contextlib.contextmanager
    def entered(self) -> Iterator[None]:
        place = ts.guest(self.label) if self.label else torch.cuda.stream(self.stream)
        with place, torch.inference_mode():
            self.current = torch.cuda.current_stream()
            yield

    def serve(self) -> None:
        self.model(self.input)
        self.current.synchronize()


def p99(tenant: Tenant) -> float:
    times = []
    end = time.perf_counter() + 3
    with tenant.entered():
        while (start := time.perf_counter()) < end:
            tenant.serve()
            times.append(time.perf_counter() - start)
    return sorted(times)[len(times) * 99 // 100]


def compare(name: str, small: Tenant, large: Tenant) -> None:
    stop = threading.Event()

    def keep_busy() -> None:
        with large.entered():
            while not stop.is_set():
                large.serve()

    print(f"alone/{name}\t{p99(small)}")
    neighbour = threading.Thread(target=keep_busy)
    neighbour.start()
    print(f"beside/{name}\t{p99(small)}")
    stop.set()
    neighbour.join()


compare("PyTorch in slices", Tenant(512, "small"), Tenant(8192, "large"))
compare("PyTorch on plain streams", Tenant(512), Tenant(8192))
