"""Evidence from the differences between entities' numbers."""

from collections.abc import Mapping

import numpy as np
import pandas as pd
import torch
from torch import Tensor

from mmkg.graph.knowledge_graph import ENTITY, KnowledgeGraph, facts_of
from mmkg.rerank.evidence import Evidence, Reason, stacked
from mmkg.rerank.queries import Queries
from mmkg.runtime.tensors import sampled

PAIRS_TRIED, PAIRS_KEPT = 12, 4
MOST_FACTS = 3000
# In standard errors. Among many pairs, some reach three by chance.
LEAST_CORRELATION = 4.5
TIME_SHARE = 0.05
QUANTILES = 16
BINS = 2 * QUANTILES + 1
SHUFFLES = 4
PSEUDO_COUNT = 3
LEAST_SHOWN = 0.5


class NumberEvidence(Evidence):
    """Are a number of the head and one of the tail as far apart as the relation usually has them?
    An actor is born some decades before a film, and a town lies near its region.

    Each relation has up to four such pairs of columns. A pair gives the log ratio of a difference's
    frequency among the facts to that among shuffled heads and tails. A short time limit leaves
    out the relations with the fewest facts.
    """

    name = "numbers"
    columns = ("sum", "least")
    shows_columns = False
    pairs: Tensor
    bounds: Tensor
    log_ratios: Tensor

    def fit(self, graph: KnowledgeGraph) -> None:
        self._build(graph)
        numbers, facts = graph[ENTITY].numbers.double().numpy(), sampled(facts_of(graph))
        by_relation = facts[facts[:, 1].argsort(stable=True)].split(facts[:, 1].bincount().tolist())
        budget = self.context.budget.part(TIME_SHARE)
        for relation, own in sorted(enumerate(by_relation), key=lambda own: -len(own[1])):
            if not budget.in_time():
                break
            head, _, tail = own[:MOST_FACTS].numpy().T
            for at, found in enumerate(_best_pairs(numbers[head], numbers[tail])):
                for buffer, x in zip(self.buffers(), found, strict=True):
                    buffer[relation, at] = torch.tensor(x)

    def restore(self, graph: KnowledgeGraph, state: Mapping[str, Tensor]) -> None:
        self._build(graph)
        self.load_state_dict(state)

    def forward(self, queries: Queries, candidates: Tensor) -> Tensor:
        own = self._log_ratios(queries, candidates.cpu())
        return stacked([own.sum(1), own.amin(1)], candidates)

    def explain(self, query: Queries, candidate: int) -> list[Reason]:
        best, at = self._log_ratios(query, torch.tensor([[candidate]])).flatten().max(0)
        if best < LEAST_SHOWN:
            return []
        graph, (relation, is_reversed) = self.context.graph, divmod(int(query.relation), 2)
        ends = (int(query.entity), candidate)[:: -1 if is_reversed else 1]
        head, tail = (
            f"{graph.number_names[column]} of {graph.entities.names[end]}"
            for column, end in zip(self.pairs[relation, at], ends, strict=True)
        )
        return [Reason(f"{head} and {tail} differ by a usual amount")]

    def _log_ratios(self, queries: Queries, candidates: Tensor) -> Tensor:
        """[Q, pairs, K]."""
        numbers = self.context.graph[ENTITY].numbers
        if "number" not in self.context.modalities or not numbers.size(1):
            return torch.zeros(len(queries), 1, candidates.size(1))
        entity, relation = queries.entity.cpu()[:, None, None], queries.relation.cpu() // 2
        is_reversed = queries.relation.cpu()[:, None, None] % 2 == 1
        pairs = self.pairs[relation]
        of_query, of_candidate = pairs.flip(2).where(is_reversed, pairs).split(1, 2)
        difference = numbers[candidates[:, None], of_candidate] - numbers[entity, of_query]
        difference = (-difference).where(is_reversed, difference).double()
        bins = torch.searchsorted(self.bounds[relation], difference)
        return self.log_ratios[relation].gather(2, bins).where(~difference.isnan(), 0)

    def _build(self, graph: KnowledgeGraph) -> None:
        super().fit(graph)
        shape = self.context.flat.num_query_relations // 2, PAIRS_KEPT
        self.register_buffer("pairs", torch.zeros(*shape, 2, dtype=torch.long))
        self.register_buffer("bounds", torch.zeros(*shape, BINS - 1, dtype=torch.float64))
        self.register_buffer("log_ratios", torch.zeros(*shape, BINS))


def _best_pairs(head: np.ndarray, tail: np.ndarray) -> list[tuple[np.ndarray, ...]]:
    """For the numbers [facts, columns] of a relation's ends: the two columns of each pair that
    tells most, the bounds between its bins, and their log ratios."""
    ranks = [_standard_ranks(x) for x in (head, tail)]
    together = (ranks[0] != 0).T.astype(np.float32) @ (ranks[1] != 0)
    correlation = (ranks[0].T @ ranks[1] / np.sqrt(together.clip(1))).ravel()
    tried, found = np.argsort(-correlation, kind="stable")[:PAIRS_TRIED], []
    for flat in tried[correlation[tried] > LEAST_CORRELATION]:
        pair = np.array(divmod(flat, tail.shape[1]))
        x, y = head[:, pair[0]], tail[:, pair[1]]
        x, y = (own[~np.isnan(y - x)] for own in (x, y))
        real, shuffled = y - x, np.concatenate([np.roll(y, 1 + n) - x for n in range(SHUFFLES)])
        bounds = _bounds(real, shuffled)
        usual, chance = (np.bincount(bounds.searchsorted(d), None, BINS) for d in (real, shuffled))
        log_ratios = np.log((usual + PSEUDO_COUNT) / (chance / SHUFFLES + PSEUDO_COUNT))
        # Chance alone gains about a half for each quantile.
        if (gain := usual @ log_ratios) > QUANTILES:
            found.append((gain, pair, bounds, log_ratios))
    return [own[1:] for own in sorted(found, key=lambda own: -own[0])[:PAIRS_KEPT]]


def _standard_ranks(x: np.ndarray) -> np.ndarray:
    """By column, and 0 for a gap. No unit and no outlier moves them."""
    ranks = pd.DataFrame(x).rank()
    return ((ranks - ranks.mean()) / ranks.std()).fillna(0).to_numpy(np.float32)


def _bounds(real: np.ndarray, shuffled: np.ndarray) -> np.ndarray:
    """Quantiles, each twice: a common value, such as no difference at all, gets the bin between.
    And the range of the real differences, outside of which none is usual."""
    values = np.append(real.repeat(SHUFFLES), shuffled)
    upper = np.quantile(values, np.arange(1, QUANTILES) / QUANTILES, method="lower")
    is_common = (values == upper[:, None]).mean(1) > 1 / (2 * QUANTILES)
    lower = np.where(is_common, np.nextafter(upper, -np.inf), upper)
    return np.sort([*upper, *lower, np.nextafter(real.min(), -np.inf), real.max()])
