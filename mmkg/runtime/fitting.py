"""Fitting a few weights: all that needs neither validation nor checkpoints, as the trainer does."""

from collections.abc import Callable

import torch
from torch import Tensor


def minimise(
    loss: Callable[[], Tensor],
    optimizer: torch.optim.Optimizer,
    steps: int,
    decay: float = 0,
    share_left: Callable[[], float] = lambda: 1,
) -> None:
    """Take `steps` steps of the `optimizer` on a `loss`, which draws its own batch.

    The learning rate falls to nothing over the last `decay` of the steps or of the time, of which
    `share_left` tells. Only the optimizer's own weights get a gradient.
    """
    (group,) = optimizer.param_groups

    def closure() -> Tensor:
        optimizer.zero_grad()
        value = loss()
        value.backward(inputs=group["params"])
        return value.detach()

    for step in range(steps):
        if (left := min(1 - step / steps, share_left())) <= 0:
            break
        group["lr"] = optimizer.defaults["lr"] * (min(1, left / decay) if decay else 1)
        optimizer.step(closure)  # type: ignore[arg-type]
    optimizer.zero_grad()


def argmin(loss: Callable[[Tensor], Tensor], start: Tensor, iterations: int = 60) -> Tensor:
    """The weights, shaped like `start`, at which a smooth `loss` is least. By L-BFGS."""
    weights = start.clone().requires_grad_()
    optimizer = torch.optim.LBFGS([weights], max_iter=iterations, line_search_fn="strong_wolfe")
    minimise(lambda: loss(weights), optimizer, steps=1)
    return weights.detach()
