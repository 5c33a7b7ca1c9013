"""A way from the known entity's token to the answer that does not lead through the towers."""

import torch
import torch.nn.functional as F
from torch import Tensor, nn

from mmkg.nn.tables import small_embedding

# These let a shift and a self score travel as far as a gain does, under one learning rate.
SHIFT_GAIN = 4.0
SELF_SCORE_GAIN = 10.0


class Shortcut(nn.Module):
    """Adds a map of the known entity's token x, which the relation chooses, to the blank's state:

        state = w * blank + sum_r chance_r (gain_r * LayerNorm(x) + shift_r)

    It starts as plain similarity, with w = 0 and every gain 1. As in a `Scorer`, the logit of the
    known entity itself is one number for each relation.

    Args:
        width: The tokens' width.
        num_relations: Twice the graph's, as each is asked both ways.
    """

    def __init__(self, width: int, num_relations: int) -> None:
        super().__init__()
        self.relations = small_embedding(num_relations, 2 * width + 1, 0.0)
        self.blank_gain = nn.Parameter(torch.zeros(width))

    def forward(
        self, token: Tensor, chances: Tensor, blank: Tensor | float
    ) -> tuple[Tensor, Tensor]:
        """The state `[B, width]` and the self score `[B, 1]`, from the known entity's `token` and
        the `blank`, `[B, width]` each, and the `chances` `[B, num_relations]` of the relations."""
        gain, shift, self_score = (chances @ self.relations.weight).split(token.size(1), 1)
        moved = (1 + gain) * F.layer_norm(token, token.shape[1:]) + SHIFT_GAIN * shift
        return self.blank_gain * blank + moved, SELF_SCORE_GAIN * self_score
