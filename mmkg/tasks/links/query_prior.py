"""Which queries make sense for an entity, and how likely each is to have a missing answer."""

from collections.abc import Iterator

import torch
import torch.nn.functional as F
from torch import Tensor

from mmkg.graph.facts import as_queries, cell_counts
from mmkg.runtime.fitting import argmin

CELLS_PER_PASS = 1_000_000
LEAST_AFFINITY = 0.02
LEAST_CONTINUATION = 0.1
COUNTED_ANSWERS = 3
NEIGHBOURS = 5
FITTED_ENTITIES = 20_000
FITTED_UNASKED = 100_000
HELD_OUT_SHARE = 0.1
# A relation that so many entities of one kind have is taken to hold for all of that kind.
MOST, NEARLY_ALL, DOUBTING_ENTITIES = 0.6, 0.85, 5


class QueryPrior:
    """Counted on `facts`. A query makes sense if entities with like relations have this one, and
    if entities that have as many answers often have another.

    An entity without facts is taken to have the relations of its neighbours among the `features`.
    """

    def __init__(
        self, facts: Tensor, size: int, num_relations: int, features: Tensor | None = None
    ) -> None:
        self.shape, self.features = (size, num_relations), features
        self.answers = _counts(facts, self.shape)
        together = torch.zeros(num_relations, num_relations)
        at_least = torch.zeros(COUNTED_ANSWERS + 1, num_relations)
        for rows in self.passes(torch.arange(size)):
            counts = _dense(self.answers, rows)
            has = counts.sign()
            together += has.T @ has
            at_least += (counts > torch.arange(COUNTED_ANSWERS + 1).view(-1, 1, 1)).sum(1)
        self.holders = together.diagonal().clamp(min=1)
        self.given_other = together / self.holders.unsqueeze(1)
        others = (together / (self.holders + DOUBTING_ENTITIES).unsqueeze(1)).fill_diagonal_(0)
        self.usual = others.amax(0).clamp(max=NEARLY_ALL)
        # Row n: of the entities with n answers or more, the share that have more than n.
        going_on = at_least[1:] / at_least[:-1].clamp(min=1)
        self.continuation = F.pad(going_on, (0, 0, 1, 0), value=1)
        self.sizes = torch.bincount(as_queries(facts)[:, 1], minlength=num_relations).float()
        self.placed = self.answers.indices()[0].unique()
        self.supplied = self.answers

    def also_count(self, facts: Tensor) -> None:
        """All the `facts` that the user has: a held-out birthplace rules out a second one too."""
        self.supplied = _counts(facts, self.shape)

    def counts(self, entity: Tensor, relation: Tensor) -> Tensor:
        """How many supplied answers each query has."""
        return _dense(self.supplied, entity)[torch.arange(len(entity)), relation]

    def passes(self, entities: Tensor) -> Iterator[Tensor]:
        yield from entities.split(max(1, CELLS_PER_PASS // self.shape[1]))

    def allows(self, entities: Tensor) -> Tensor:
        """[entities, query relations]."""
        counts = _dense(self.supplied, entities)
        fits = self._profile(entities) @ self.given_other >= LEAST_AFFINITY
        return (fits | (counts > 0)) & (self._going_on(counts) >= LEAST_CONTINUATION)

    def is_lacking(self, entities: Tensor) -> Tensor:
        """[entities, query relations]: for a query without an answer, the chance that it has one,
        from the share of like entities that do."""
        share = (self._profile(entities) @ self.given_other).clamp(max=NEARLY_ALL)
        chance = (share.logit() - self.usual.logit(1e-6)).exp().clamp(max=1)
        return chance * (self.usual >= MOST) * (_dense(self.answers, entities) == 0)

    def inputs(self, entities: Tensor) -> Tensor:
        """[entities, query relations, inputs], for the chance that an answer is missing."""
        counts, profile = _dense(self.answers, entities), self._profile(entities)
        none, facts = (counts == 0).float(), counts.sum(1, keepdim=True).log1p().expand_as(counts)
        affinity = (profile @ self.given_other + 1e-3).log()
        columns = (
            torch.ones_like(counts),
            none,
            none * affinity,
            none * (profile @ (self.given_other + 1e-3).log()),
            none * facts,
            none * self.holders.log(),
            facts,
            counts.log1p(),
            (self._going_on(counts) + 1e-2).log(),
            (self.sizes / self.holders).clamp(min=1).log().expand_as(counts),
        )
        return torch.stack(columns, 2)

    def _going_on(self, counts: Tensor) -> Tensor:
        return self.continuation.gather(0, counts.long().clamp(max=COUNTED_ANSWERS))

    def _profile(self, entities: Tensor) -> Tensor:
        has = _dense(self.answers, entities).sign()
        if self.features is not None:
            bare = (~has.any(1) & self.features[entities].any(1)).nonzero().flatten()
            for rows in bare.split(256) if len(bare) else ():
                likeness = (self.features[entities[rows]] @ self.features.T)[:, self.placed]
                near = self.placed[likeness.topk(min(NEIGHBOURS, len(self.placed))).indices]
                has[rows] = _dense(self.answers, near.flatten()).sign().view(*near.shape, -1).sum(1)
        return F.normalize(has, p=1)


def fit_chance(train: Tensor, valid: Tensor, size: int, num_relations: int) -> Tensor:
    """Logistic weights over `QueryPrior.inputs`, for whether a query has a validation answer.

    Without validation facts, a tenth of the training facts stand in.
    """
    generator = torch.Generator().manual_seed(0)
    if not len(valid):
        order = torch.randperm(len(train), generator=generator)
        valid, train = train[order].tensor_split([int(HELD_OUT_SHARE * len(train))])
    prior = QueryPrior(train, size, num_relations)
    asked = _counts(valid, prior.shape)
    entities = torch.randperm(size, generator=generator)[:FITTED_ENTITIES]
    kept_share = min(1.0, FITTED_UNASKED / (len(entities) * num_relations))
    parts = []
    for rows in prior.passes(entities):
        label = _dense(asked, rows) > 0
        kept = label | (torch.rand(label.shape, generator=generator) < kept_share)
        parts.append((prior.inputs(rows)[kept], label[kept].float()))
    x, labels = map(torch.cat, zip(*parts, strict=True))
    share = torch.where(labels > 0, 1, 1 / kept_share)

    def loss(weights: Tensor) -> Tensor:
        misfit = F.binary_cross_entropy_with_logits(x @ weights, labels, share, reduction="sum")
        return (misfit + 0.3 * weights.square().sum()) / labels.sum().clamp(min=1)

    return argmin(loss, torch.zeros(x.size(1)), iterations=200)


def _counts(facts: Tensor, shape: tuple[int, int]) -> Tensor:
    entity, relation, _ = as_queries(facts).T
    return cell_counts(entity, relation, *shape)


def _dense(counts: Tensor, rows: Tensor) -> Tensor:
    """Some rows of a coalesced matrix, found by bisection."""
    (entity, relation), found = counts.indices(), torch.zeros(len(rows), counts.size(1))
    start = torch.searchsorted(entity, rows.contiguous())
    sizes = torch.searchsorted(entity, rows.contiguous(), right=True) - start
    row = torch.repeat_interleave(sizes)
    cell = torch.arange(len(row)) + (start - sizes.cumsum(0) + sizes)[row]
    return found.index_put_((row, relation[cell]), counts.values()[cell])
