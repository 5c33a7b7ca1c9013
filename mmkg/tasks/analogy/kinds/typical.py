"""Evidence from the other training pairs of the inferred relation."""

from collections.abc import Iterator

import torch
import torch.nn.functional as F
from torch import Tensor

from mmkg.graph.answers import KnownAnswers
from mmkg.graph.facts import cell_counts
from mmkg.runtime.tensors import sampled
from mmkg.tasks.analogy.kinds.base import AnalogyEvidence, among, likely_relations
from mmkg.tasks.analogy.likeness import SHARPNESS, Likeness
from mmkg.tasks.analogy.terms import AnalogyQueries

MOST_PAIRS = 50_000
RIDGE = 0.3
LEAST_SHARE = 0.03


class TypicalEvidence(AnalogyEvidence):
    """What the relation's answers are like, and how they differ from their questions.

    The pairs that start at C are left out, so training pairs can weigh these columns.

    Args:
        pairs: Distinct rows of (entity, query relation, answer).
    """

    name = "relation"

    def __init__(
        self, pairs: Tensor, candidates: Tensor, likeness: Likeness, num_relations: int
    ) -> None:
        super().__init__()
        self.likeness, self.candidates, self.size = likeness, candidates, len(likeness.structure)
        self.pairs = pairs = sampled(pairs, MOST_PAIRS)
        rows = torch.stack([0 * pairs[:, 0], pairs[:, 1], torch.arange(len(pairs))], 1)
        self.of_relation = KnownAnswers(rows, ask=lambda rows: rows)
        counts = cell_counts(pairs[:, 2], pairs[:, 1], self.size, num_relations)
        # Good and Turing's estimate of the chance that a relation's next answer is a new one.
        once = torch.bincount(counts.indices()[1], counts.values().eq(1).float(), num_relations)
        self.novelty = (once + 0.5) / (torch.bincount(pairs[:, 1], minlength=num_relations) + 1)
        self.answers, known = counts.bool().float(), pairs[:, [0, 2]].unique()
        self.classifiers = {
            space: _ridge(likeness.of_entities[space], self.answers, known)
            for space in likeness.spaces
        }
        measures = ("like its answers", "offset", "offset of the like of c")
        self.columns = [
            *("share of its answers", "answers the like of c"),
            *(f"{space} {measure}" for space in likeness.spaces for measure in measures),
        ]

    def about(self, queries: AnalogyQueries) -> Iterator[Tensor]:
        chances, shape = queries.chances, (len(queries.chances), self.size)
        query, relation, chance = likely_relations(chances)
        asked, pair = self.of_relation.of(0 * relation, relation)
        row, (head, _, tail) = query[asked], self.pairs[pair].T
        is_other = ~self.likeness.is_own(queries)[row, head]
        closeness = (SHARPNESS * self.likeness.like_c(queries)[row, head]).exp()

        def by_end(weight: Tensor) -> list[Tensor]:
            """[Q, entities] for heads and for tails: a relation's chance, shared by its pairs."""
            total = torch.bincount(asked, weight * is_other, len(chance)).clamp(min=1e-20)
            share = weight * is_other * (chance / total)[asked]
            cells = (row * self.size + end for end in (head, tail))
            return [torch.bincount(own, share, shape[0] * shape[1]).view(shape) for own in cells]

        (heads, tails), (near_heads, near_tails) = by_end(1 + 0 * closeness), by_end(closeness)
        novelty, is_new = (chances @ self.novelty).unsqueeze(1), tails == 0
        yield ((1 - novelty) * tails * self.size + novelty * is_new + LEAST_SHARE).log()
        yield (50 * near_tails).log1p()
        answers = (self.answers @ chances.T).T
        for space, (weights, leverage) in self.classifiers.items():
            x = self.likeness.of_entities[space]
            fitted = chances @ weights[:, :-1] @ x.T + chances @ weights[:, -1:]
            # What the regression would say of each entity had it been fitted without it.
            yield ((fitted - leverage * answers) / (1 - leverage)).clamp(LEAST_SHARE, 1).log()
            for offset in (tails - heads, near_tails - near_heads):
                yield offset @ x @ among(x.T, self.candidates)


def _ridge(x: Tensor, answers: Tensor, known: Tensor) -> tuple[Tensor, Tensor]:
    """Ridge regression, over the `known` entities, from vectors `x` to whether an entity answers
    each relation. Gives the weights [relations, width + 1] and each entity's leverage."""
    own = F.pad(x[known], (0, 1), value=1.0)
    solved = torch.linalg.solve(own.T @ own + RIDGE * torch.eye(own.size(1)), own.T).T
    leverage = torch.zeros(len(x)).index_copy_(0, known, (solved * own).sum(1))
    return answers.index_select(0, known).T @ solved, leverage
