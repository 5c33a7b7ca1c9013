"""Several processes under `torchrun`. With one process, every call here changes nothing."""

import atexit
import os
import re
import signal
import threading
from collections.abc import Callable, Iterable, Iterator
from contextlib import contextmanager
from datetime import timedelta
from typing import Any, TypeVar

import torch
import torch.distributed as dist
from torch import Tensor

from mmkg.errors import InputError

Value = TypeVar("Value")
# The others wait while the first fits a mixer or writes a run. A dead peer is noticed at once.
PATIENCE = timedelta(hours=12)
STOPPED = (
    "This job stops, because another of its processes has ended or it was told to. Unless one gave "
    "an error of its own, repeat the command: with --resume, a training goes on from its last "
    "checkpoint."
)
# gloo raises plain RuntimeErrors.
_BROKEN_LINK = re.compile(r"gloo/transport|Connection (closed|reset)|Broken pipe")
_stays = False


@contextmanager
def joined(device: torch.device) -> Iterator[None]:
    """Be part of the group that `torchrun` started, if it did."""
    if not _join(device):
        yield
        return
    # Once a process has died, torchrun ends the others on its machine with this signal.
    is_handled = threading.current_thread() is threading.main_thread()
    if is_handled := is_handled and signal.getsignal(signal.SIGTERM) == signal.SIG_DFL:
        signal.signal(signal.SIGTERM, _stop)
    try:
        yield
    finally:
        if is_handled and signal.getsignal(signal.SIGTERM) is _stop:
            signal.signal(signal.SIGTERM, signal.SIG_DFL)
        if not _stays:
            _leave()


def stay(device: torch.device) -> None:
    """Be part of that group until the process ends, as a run on shards needs it for each query."""
    global _stays
    _join(device)
    if not _stays:
        atexit.register(_leave)
    _stays = True


def _join(device: torch.device) -> bool:
    """Whether there was a group still to join. Decisions always travel by gloo."""
    if launched() == 1 or dist.is_initialized():
        return False
    if device.type == "cuda":
        torch.cuda.set_device(device)
    backend = "cpu:gloo,cuda:nccl" if device.type == "cuda" else "gloo"
    with talking():
        dist.init_process_group(backend, timeout=PATIENCE)
    return True


def _leave() -> None:
    if dist.is_initialized():
        dist.destroy_process_group()


def _stop(*_: object) -> None:
    if signal.getsignal(signal.SIGTERM) is _stop:
        # The process is on its way out, and the signal must not cut its message short.
        signal.signal(signal.SIGTERM, signal.SIG_IGN)
    raise InputError(STOPPED)


@contextmanager
def talking() -> Iterator[None]:
    """Around a collective: the loss of another process becomes a plain message."""
    try:
        yield
    except RuntimeError as error:
        if isinstance(error, dist.DistNetworkError) or _BROKEN_LINK.search(str(error)):
            _stop()
        raise


def launched() -> int:
    """The number of processes, whether or not they have joined yet."""
    return max(count(), int(os.environ.get("WORLD_SIZE", 1)))


def count() -> int:
    return dist.get_world_size() if dist.is_initialized() else 1


def rank() -> int:
    return dist.get_rank() if dist.is_initialized() else 0


def own_share(items: Any) -> Any:
    return items[rank() :: count()]


def anyone(flag: bool) -> bool:
    """For decisions that rest on a clock, which all must take alike."""
    return flag if count() == 1 else bool(summed(torch.tensor(int(flag))))


def greatest(number: int) -> int:
    return -int(least(torch.tensor(-number)))


def summed(x: Tensor) -> Tensor:
    return _reduced(x, dist.ReduceOp.SUM)


def least(x: Tensor) -> Tensor:
    return _reduced(x, dist.ReduceOp.MIN)


def _reduced(x: Tensor, how: Any) -> Tensor:
    if count() > 1:
        with talking():
            dist.all_reduce(x, how)
    return x


def wait_for_all() -> None:
    anyone(False)


@talking()
def exchanged(x: Tensor, sent: list[int], received: list[int]) -> Tensor:
    """Process p gets the next `sent[p]` rows of `x`, and gives `received[p]` rows of the result."""
    result = x.new_empty(sum(received), *x.shape[1:])
    dist.all_to_all_single(result, x.contiguous(), received, sent)
    return result


def from_first(make: Callable[[], Value]) -> Value:
    """Only the first process calls `make`."""
    box: list[Any] = [None if rank() else make()]
    if count() > 1:
        with talking():
            dist.broadcast_object_list(box, device=torch.device("cpu"))
    return box[0]


@talking()
def from_all(value: Value) -> list[Value]:
    values = [value] * count()
    if count() > 1:
        dist.all_gather_object(values, value)
    return values


@talking()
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
