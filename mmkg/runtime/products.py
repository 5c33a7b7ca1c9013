"""Float32 matrix products through oneDNN.

torch sends them to MKL, which takes twice as long on AMD processors. Only the rounding differs.
"""

from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any

import torch
import torch.nn.functional as F
from torch import Tensor
from torch.overrides import TorchFunctionMode

# oneDNN generates code for each new shape, which a smaller product would not repay.
LEAST_MULTIPLICATIONS = 20_000_000


def suits_onednn(input: Tensor, weight: Tensor) -> bool:
    backends: Any = torch.backends
    return (
        weight.dim() == 2
        and input.numel() * len(weight) >= LEAST_MULTIPLICATIONS
        and not (torch.is_grad_enabled() or torch.is_autocast_enabled("cpu"))
        and all(x.is_cpu and x.dtype == torch.float32 for x in (input, weight))
        and backends.mkldnn.is_available()
        and backends.mkldnn.enabled
        and backends.cpu.get_cpu_capability().startswith("AVX")
    )


def linear(input: Tensor, weight: Tensor, bias: Tensor | None = None) -> Tensor:
    """`F.linear`."""
    if not suits_onednn(input, weight):
        return F.linear(input, weight, bias)
    # The operator that torch.compile uses. The public way copies the input and the result.
    dense = (x if x is None else x.contiguous() for x in (input, weight, bias))
    return torch.ops.mkldnn._linear_pointwise(*dense, "none", [], "")


class _QuickLinear(TorchFunctionMode):
    def __torch_function__(self, func: Any, types: Any, args: Any = (), kwargs: Any = None) -> Any:
        return (linear if func is F.linear else func)(*args, **kwargs or {})


@contextmanager
def frozen_layers() -> Iterator[None]:
    """No gradients, and `linear` for every linear layer that this thread runs."""
    with torch.no_grad(), _QuickLinear():
        yield
