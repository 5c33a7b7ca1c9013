"""Adagrad that touches only the rows that a step used."""

from typing import Any

import numpy as np
import torch

from mmkg.runtime.compiled import vectorised


class RowAdagrad(torch.optim.Adagrad):
    """The same updates and state as torch's. A sparse gradient takes one pass over its rows."""

    @torch.no_grad()
    def step(self, closure: Any = None) -> Any:
        for group in self.param_groups:
            for table in group["params"]:
                if table.grad is not None and table.grad.is_sparse:
                    grad, table.grad = table.grad.coalesce(), None
                    arrays = table, self.state[table]["sum"], grad.indices()[0], grad.values()
                    _update(*(x.detach().numpy() for x in arrays), group["lr"], group["eps"])
        return super().step(closure)


@vectorised
def _update(
    table: np.ndarray, sums: np.ndarray, rows: np.ndarray, grad: np.ndarray, rate: float, eps: float
) -> None:
    step, floor = np.float32(rate), np.float32(eps)
    for at in range(len(rows)):
        weights, squares, own = table[rows[at]], sums[rows[at]], grad[at]
        for channel in range(len(own)):
            squares[channel] += own[channel] * own[channel]
            weights[channel] -= step * own[channel] / (np.sqrt(squares[channel]) + floor)
