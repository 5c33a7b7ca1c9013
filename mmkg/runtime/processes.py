"""Several processes under `torchrun`. With one process, every call here changes nothing."""

import os
from collections.abc import Callable, Iterable, Iterator
from contextlib import contextmanager
from datetime import timedelta
from typing import Any, TypeVar

import torch
import torch.distributed as dist
from torch import Tensor

Value = TypeVar("Value")
# The others wait while the first fits a mixer or writes a run. A dead peer is noticed at once.
PATIENCE = timedelta(hours=12)


@contextmanager
def joined(device: torch.device) -> Iterator[None]:
    """Be part of the group that `torchrun` started, if it did. Decisions always travel by gloo."""
    if int(os.environ.get("WORLD_SIZE", 1)) == 1 or dist.is_initialized():
        yield
        return
    if device.type == "cuda":
        torch.cuda.set_device(device)
    backend = "cpu:gloo,cuda:nccl" if device.type == "cuda" else "gloo"
    dist.init_process_group(backend, timeout=PATIENCE)
    try:
        yield
    finally:
        dist.destroy_process_group()


def count() -> int:
    return dist.get_world_size() if dist.is_initialized() else 1


def rank() -> int:
    return dist.get_rank() if dist.is_initialized() else 0


def own_share(items: Any) -> Any:
    return items[rank() :: count()]


def anyone(flag: bool) -> bool:
    """For decisions that rest on a clock, which all must take alike."""
    return flag if count() == 1 else bool(summed(torch.tensor(int(flag))))


def summed(x: Tensor) -> Tensor:
    if count() > 1:
        dist.all_reduce(x)
    return x


def from_first(make: Callable[[], Value]) -> Value:
    """Only the first process calls `make`."""
    box: list[Any] = [None if rank() else make()]
    if count() > 1:
        dist.broadcast_object_list(box, device=torch.device("cpu"))
    return box[0]


def from_all(value: Value) -> list[Value]:
    values = [value] * count()
    if count() > 1:
        dist.all_gather_object(values, value)
    return values


def adopt_firsts(tensors: Iterable[Tensor]) -> None:
    for tensor in tensors if count() > 1 else ():
        dist.broadcast(tensor, 0)


def average_gradients(parameters: list[Tensor], by_rows: set[int]) -> None:
    """Of the tables whose `id` is in `by_rows`, only the rows that were used travel."""
    if count() == 1:
        return
    dense = [parameter for parameter in parameters if id(parameter) not in by_rows]
    pieces = [torch.zeros_like(p) if p.grad is None else p.grad.to_dense() for p in dense]
    if pieces:
        mean = summed(torch.cat([piece.flatten() for piece in pieces])) / count()
        for parameter, own in zip(dense, mean.split([p.numel() for p in dense]), strict=True):
            parameter.grad = own.view_as(parameter)
    for parameter in parameters:
        if id(parameter) in by_rows and parameter.grad is not None:
            parameter.grad = summed(parameter.grad.coalesce()) / count()
