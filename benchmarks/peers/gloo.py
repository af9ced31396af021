"""PyTorch's Gloo on the work of processes.cc. Start it with torchrun."""

import importlib
import statistics
import time

torch = importlib.import_module("torch")


def seconds_a_call(size: int, calls: int) -> float:
    tensor = torch.zeros(size // 4)
    rounds = []
    for _ in range(12):
        start = time.perf_counter()
        for _ in range(calls):
            torch.distributed.all_reduce(tensor)
        rounds.append((time.perf_counter() - start) / calls)
    return statistics.median(rounds[1:])


if __name__ == "__main__":
    torch.distributed.init_process_group("gloo")
    for size, calls in [(1 << 10, 300), (64 << 20, 3)]:
        print(f"gloo/processes {size}\t{seconds_a_call(size, calls)}\n", end="", flush=True)
    torch.distributed.destroy_process_group()
