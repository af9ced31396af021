"""Collectives, with the arguments of TensorFlow's collective_ops.

Each member calls the same function on its own device, and at once gets a pending tensor, so one
thread can issue them all. If anything goes wrong, every member's result fails. A `timeout` is in
seconds, and 0 means two minutes.
"""

from typing import Any, NamedTuple

from tessera import _native
from tessera._context import device, native
from tessera._convert import DTypeLike, TensorLike, constant, convert_to_tensor, current_device
from tessera._native import Keys, Tensor


def _reduction_args(merge_op: str, final_op: str) -> tuple[int, bool]:
    merge_ops = ["Add", "Mul", "Max", "Min"]
    if merge_op not in merge_ops or final_op not in ("Id", "Div"):
        raise ValueError(
            f"The ops are {merge_op!r} and {final_op!r}. "
            "Give a merge_op of Add, Mul, Max or Min, and a final_op of Id or Div."
        )
    return merge_ops.index(merge_op), final_op == "Div"


def all_reduce(
    t: TensorLike,
    group_size: int,
    group_key: int = 0,
    instance_key: int = 0,
    merge_op: str = "Add",
    final_op: str = "Id",
    communication_hint: str = "auto",
    timeout: float = 0,
) -> Tensor:
    """Merges in rank order, so every member gets the same bits."""
    keys = Keys(group_size, group_key, instance_key, communication_hint, timeout)
    return _native.all_reduce(convert_to_tensor(t), keys, *_reduction_args(merge_op, final_op))


def reduce_scatter(
    t: TensorLike,
    group_size: int,
    group_key: int = 0,
    instance_key: int = 0,
    merge_op: str = "Add",
    final_op: str = "Id",
    communication_hint: str = "auto",
    timeout: float = 0,
) -> Tensor:
    """As `all_reduce`, but each member gets only its equal part of the first axis."""
    keys = Keys(group_size, group_key, instance_key, communication_hint, timeout)
    return _native.reduce_scatter(convert_to_tensor(t), keys, *_reduction_args(merge_op, final_op))


def all_gather(
    t: TensorLike,
    group_size: int,
    group_key: int = 0,
    instance_key: int = 0,
    communication_hint: str = "auto",
    timeout: float = 0,
) -> Tensor:
    """All inputs, joined along the first axis."""
    keys = Keys(group_size, group_key, instance_key, communication_hint, timeout)
    return _native.all_gather(convert_to_tensor(t), keys)


def all_to_all(
    t: TensorLike,
    group_size: int,
    group_key: int = 0,
    instance_key: int = 0,
    communication_hint: str = "auto",
    timeout: float = 0,
) -> Tensor:
    """Each member gets its equal part of every input, joined along the first axis."""
    keys = Keys(group_size, group_key, instance_key, communication_hint, timeout)
    return _native.all_to_all(convert_to_tensor(t), keys)


def broadcast_send(
    t: TensorLike,
    shape: Any,
    dtype: DTypeLike,
    group_size: int,
    group_key: int = 0,
    instance_key: int = 0,
    communication_hint: str = "auto",
    timeout: float = 0,
) -> Tensor:
    """Gives `t`, of that shape and dtype, to the members that call `broadcast_recv`."""
    tensor = convert_to_tensor(t, dtype)
    if tensor.shape != list(shape):
        raise ValueError(f"The tensor has the shape {tensor.shape}, not {shape}. Give its own.")
    keys = Keys(group_size, group_key, instance_key, communication_hint, timeout)
    return _native.broadcast(tensor, True, keys)


def broadcast_recv(
    shape: Any,
    dtype: DTypeLike,
    group_size: int,
    group_key: int = 0,
    instance_key: int = 0,
    communication_hint: str = "auto",
    timeout: float = 0,
) -> Tensor:
    """Receives the tensor of the member that calls `broadcast_send`."""
    keys = Keys(group_size, group_key, instance_key, communication_hint, timeout)
    return _native.broadcast(constant(0, dtype, shape), False, keys)


def barrier(
    group_size: int, group_key: int = 0, instance_key: int = 0, timeout: float = 0
) -> Tensor:
    """An empty tensor that is ready once every member has arrived."""
    with device(current_device()):
        return _native.barrier(Keys(group_size, group_key, instance_key, "auto", timeout))


def abort_group(group_key: int, reason: str) -> None:
    """Fails the members that wait under that key, and their peers."""
    _native.abort_group(native(), group_key, reason)


class Job(NamedTuple):
    rank: int
    world_size: int
    local_rank: int
    launcher: str


def join_job(timeout: float = 0) -> Job:
    """Waits for the other processes that the launcher has started. Collectives then span them."""
    return Job(*_native.join_job(native(), timeout))
