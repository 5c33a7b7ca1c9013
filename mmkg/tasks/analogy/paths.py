"""How well one relation, or two in a row, explain some example pairs of entities."""

import math
from dataclasses import dataclass

import pandas as pd
import torch
from torch import Tensor

from mmkg.graph.facts import as_queries, cell_counts
from mmkg.rerank.kinds.scorer import log_probabilities
from mmkg.rerank.stages import Stages
from mmkg.runtime.tensors import sampled

# The chance that an entity lacks a fact of a relation that suits it.
MISSING_FACT = 0.1
RELATIONS_PREDICTED = 16
LEAST_SUITED = 0.001
MOST_COMPARED = 50_000


@dataclass(frozen=True)
class Path:
    """Two query relations that join some of the examples."""

    steps: list[int]
    likelihood: float
    """The logarithm of the chance that walks by these steps lead from each A to its B."""
    middles: list[int]
    """For each example, or -1."""


class Walks:
    """Walks along the training facts, and along one fact that the link predictor finds missing."""

    def __init__(self, links: Stages) -> None:
        self.links, self.trained = links, links.context.trained()
        self.every, size = (
            torch.arange(links.first_stage.num_relations),
            len(links.data.graph.entities),
        )
        entity, relation, _ = as_queries(links.data.train).T
        self.has = cell_counts(entity, relation, size, len(self.every)).bool().float()
        some = self.has.index_select(0, sampled(torch.arange(size), MOST_COMPARED)).to_dense()
        both = some.T @ some
        self.given = both / both.diagonal().clamp(min=1).unsqueeze(1)
        """[relations, relations]: of the entities that have one, the share that has the other."""
        self.least = 1 / size

    def suited(self, entities: Tensor) -> Tensor:
        """[n, relations]: how usual each is beside those that an entity has. A town pays in no
        currency, however sure the link predictor is of which."""
        has = self.has.index_select(0, entities).to_dense()
        usual = (has @ self.given / has.sum(1, keepdim=True)).nan_to_num(1)
        return usual.maximum(has).clamp(min=LEAST_SUITED)

    def chance_to_start(self, entity: Tensor, relation: int) -> float:
        """That `entity` [1] has an answer under this relation. Any text or picture may."""
        if entity < 0 or self.trained.counts(entity, torch.tensor([relation])):
            return 1.0
        return float(self.suited(entity)[0, relation])

    def in_one_step(self, ends: Tensor, relation: Tensor) -> Tensor:
        """For each `relation`, the `Path.likelihood` of the examples `ends` [n, 2]."""
        total = torch.zeros(len(relation))
        for a, b in ends:
            row, answer = self.trained.of(a.expand_as(relation), relation)
            chance = self._missing(a, relation, b[None])[:, 0].index_fill_(0, row[answer == b], 1)
            chance /= self._choices(a.expand_as(relation), relation, chance)
            total += chance.clamp(min=self.least * MISSING_FACT * LEAST_SUITED).log()
        return total

    def in_two_steps(self, ends: Tensor) -> list[Path]:
        """For the examples `ends` [n, 2]. Those with an end of -1 say nothing."""
        walks = [
            self._between(*pair).assign(example=at)
            for at, pair in enumerate(ends)
            if min(pair) >= 0
        ]
        paths = []
        for steps, own in pd.concat(walks).groupby(["first", "second"]):
            chance = own.groupby("example").chance.sum().clip(lower=self.least**2)
            # One example that no such path joins does not rule it out.
            lacking = (len(walks) - len(chance)) * math.log(self.least * MISSING_FACT)
            middles = own.sort_values("chance", kind="stable").groupby("example").middle.last()
            middles = middles.reindex(range(len(ends)), fill_value=-1).tolist()
            paths.append(Path([*map(int, steps)], sum(map(math.log, chance)) + lacking, middles))
        return paths

    def _between(self, a: Tensor, b: Tensor) -> pd.DataFrame:
        """A row for each walk: its `first` and `second` relation, its `middle` and its `chance`."""
        stated = [self.trained.of(end.expand_as(self.every), self.every) for end in (a, b)]
        first, last = (
            self._leaving(end, *own, other[1].unique())
            for end, own, other in zip((a, b), stated, stated[::-1], strict=True)
        )
        both = first.merge(last, on="middle")
        both = both[
            ~both.middle.isin([int(a), int(b)]) & (both[["chance_x", "chance_y"]] == 1).any(axis=1)
        ]
        one, back, middle, to, fro = (
            torch.tensor(both[name].to_numpy())
            for name in ("step_x", "step_y", "middle", "chance_x", "chance_y")
        )
        choices = self._choices(a.expand_as(one), one, to) * self._choices(middle, back ^ 1, fro)
        chance = to * fro / choices
        return _frame(first=one, second=back ^ 1, middle=middle, chance=chance)

    def _leaving(
        self, entity: Tensor, step: Tensor, middle: Tensor, wanted: Tensor
    ) -> pd.DataFrame:
        """An entity's stated facts with a `chance` of 1, and those that it may lack to `wanted`."""
        tried = self.suited(entity[None])[0].topk(min(RELATIONS_PREDICTED, len(self.every))).indices
        missing = self._missing(entity, tried, wanted)
        row, column = (missing > self.least * MISSING_FACT).nonzero().T
        return _frame(
            step=torch.cat([step, tried[row]]),
            middle=torch.cat([middle, wanted[column]]),
            chance=torch.cat([torch.ones(len(step)), missing[row, column]]),
        )

    def _missing(self, entity: Tensor, relation: Tensor, answers: Tensor) -> Tensor:
        """[relations, answers]: the chance that such a fact is true, and the graph lacks it."""
        query = entity.expand_as(relation), relation
        logits = self.links.first_stage(*(part.to(self.links.device) for part in query))
        known = self.trained.of(*query)
        shares = log_probabilities(logits.float().cpu(), known).exp()
        shares[known] = 0
        suited = self.suited(entity[None])[0, relation, None] * self.suited(answers).T[relation ^ 1]
        return MISSING_FACT * suited * shares[:, answers]

    def _choices(self, entity: Tensor, relation: Tensor, chance: Tensor) -> Tensor:
        """Among how many facts a walk chooses. One with a `chance` below 1 is one more."""
        return self.trained.counts(entity, relation) + (chance < 1)


def _frame(**columns: Tensor) -> pd.DataFrame:
    return pd.DataFrame({name: column.numpy() for name, column in columns.items()})
