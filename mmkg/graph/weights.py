"""How much each fact counts, by its weight."""

import torch
from torch import Tensor

from mmkg.graph.facts import Facts


def importance(facts: Facts) -> Tensor:
    """[n], with a mean of 1 in each relation, so that relations need no common scale.

    A relation's weights up to 1 are confidences, and count as they are. If any is larger they are
    amounts, which count by log(1 + weight), or a few would drown all others. A relation with a
    negative weight, or only zeros, is unweighted. A fact without a weight has 1.
    """
    if facts.weight is None or not len(facts):
        return torch.ones(len(facts))
    weight, relation = facts.weight.nan_to_num(1), facts.triples[:, 1]

    def of_relation(values: Tensor, how: str) -> Tensor:
        empty = values.new_zeros(int(relation.max()) + 1)
        return empty.scatter_reduce(0, relation, values, how, include_self=False)[relation]

    highest = of_relation(weight, "amax")
    is_usable = (of_relation(weight, "amin") >= 0) & (highest > 0)
    weight = weight.where(highest <= 1, weight.log1p()).where(is_usable, 1).double()
    return (weight / of_relation(weight, "mean")).float()
