"""Scores for every answer: the mixer's on a shortlist, and the first stage's order below it."""

from dataclasses import dataclass
from functools import reduce
from itertools import chain

import torch
from torch import Tensor

from mmkg.rerank.context import Context
from mmkg.rerank.evidence import Evidence, inputs_of
from mmkg.rerank.kinds.scorer import FirstStage, ScorerEvidence, softmax_of
from mmkg.rerank.kinds.types import TypeEvidence
from mmkg.rerank.mixer import Mixer, fold_of
from mmkg.rerank.queries import Queries
from mmkg.training.rankers import RelationRanker

GAP = 1.0
# The last quarter of a shortlist is open to what rules and evidence propose. A rule that is always
# right then counts like this log-probability of a scorer.
RULE_LOG_PROBABILITY = -4.0
# Added to the log-probability of an entity whose types never answer the relation.
RULED_OUT = -20.0
RELATIONS_SHORTLISTED = 16
# The mixer's layers for so many stay in the cache.
CANDIDATES_PER_PASS = 4096
# A shortlist grows by so many places for each known answer, in whole rows.
PLACES_PER_ANSWER = 2
Given = tuple[Tensor, Tensor]
"""What queries give, [Q] each: an entity and a query relation, or a head and a tail."""
Cells = tuple[Tensor, Tensor]
"""Queries' places and answers, which index scores [Q, answers]."""


@dataclass(frozen=True)
class Shortlist:
    """R rows of K candidates: one for each of Q queries, then more for those with longer lists."""

    query: Tensor
    """[R]: whose row it is."""
    given: Given
    candidates: Tensor
    scored: Tensor
    """[columns, R, K]: what the scorers say of the candidates."""
    log_probabilities: Tensor
    """[Q, answers]. They order those that are not on the list."""
    trained: Cells
    """The training answers, as `KnownAnswers.of` lists them."""
    hidden: Tensor | None = None

    @property
    def cells(self) -> Cells:
        return self.query[:, None], self.candidates

    def marks(self, cells: Cells) -> Tensor:
        """[R, K]: which candidates are among these (query, answer) cells."""
        marks = torch.zeros_like(self.log_probabilities, dtype=torch.bool)
        marks[cells] = True
        return marks[self.cells]

    def probes(self, places: Tensor, hidden: Tensor | None = None) -> "Shortlist":
        """For `Reranker.mix`: a row for each of these places of the flattened candidates."""
        rows = places // self.candidates.size(1)
        given = self.given[0][rows], self.given[1][rows]
        own = self.candidates.flatten()[places, None], self.scored.flatten(1)[:, places, None]
        return Shortlist(
            self.query[rows], given, *own, self.log_probabilities, self.trained, hidden
        )


@dataclass(frozen=True)
class Reranker:
    """For queries (entity, query relation, ?)."""

    context: Context
    evidence: list[Evidence]
    """The scorers come first."""
    size: int
    """Of a shortlist."""
    mixer: Mixer | None = None
    cross_validated: bool = False
    """Leave each query to the member of the mixer that was not fitted on it."""
    is_thread_safe: bool = False
    growth: int = 1
    """How many times its `size` the shortlist of a query with many known answers may have."""

    @torch.no_grad()
    def __call__(self, entity: Tensor, relation: Tensor) -> Tensor:
        device, known = entity.device, self._is_known(relation.cpu())
        listed = self.shortlist((entity.cpu(), relation.cpu() * known))
        scores = _around(self.mix(listed), listed)
        scores[~known] = 0
        return scores.to(device)

    @torch.no_grad()
    def shortlist(self, given: Given, like: Shortlist | None = None) -> Shortlist:
        """The likeliest answers that training does not have, or the same as those of `like`."""
        trained, logits = self._logits(given)
        everyone, columns = zip(*(softmax_of(own, trained) for own in logits), strict=True)
        best = self._limited(given, reduce(torch.maximum, everyone))
        query, candidates = like.cells if like else self._likeliest(given, best, trained)
        scored = torch.cat([own(query, candidates).permute(2, 0, 1) for own in columns])
        rows = query[:, 0]
        return Shortlist(rows, (given[0][rows], given[1][rows]), candidates, scored, best, trained)

    def inputs(self, listed: Shortlist, names: list[str]) -> Tensor:
        """[R, K, names]: the columns of these `names`."""
        links, shape = self.as_links(listed), listed.candidates.shape
        others = (
            inputs_of(kind, *links)
            for kind in self.evidence
            if not isinstance(kind, ScorerEvidence)
        )
        rows = chain(listed.scored, *(own.reshape(len(own), *shape) for own in others))
        columns = dict(zip(self.prior(), rows, strict=True))
        return torch.stack([columns[name] for name in names]).permute(1, 2, 0).contiguous()

    def prior(self) -> dict[str, float]:
        """Each column's name, with the weight from which a mixer starts."""
        return {
            name: kind.prior.get(column, 0.0)
            for kind in self.evidence
            for name, column in zip(kind.input_names, kind.columns, strict=True)
        }

    @torch.no_grad()
    def mix(self, listed: Shortlist) -> Tensor:
        assert self.mixer
        fold = fold_of(*listed.given) if self.cross_validated else None
        given = self.inputs(listed, self.mixer.names), self.group(listed.given), fold
        step = -(-CANDIDATES_PER_PASS // listed.candidates.size(1))
        return torch.cat([*map(self.mixer, *(x.split(step) for x in given if x is not None))])

    def as_links(self, listed: Shortlist) -> tuple[Queries, Tensor]:
        """The shortlist as evidence takes it: queries, and entities as their candidates."""
        return Queries(*listed.given, listed.hidden), listed.candidates

    def group(self, given: Given) -> Tensor:
        """The mixer's group of each query."""
        return given[1]

    def _is_known(self, relation: Tensor) -> Tensor:
        return self.context.ranker(FirstStage.name).knows(relation)

    def _logits(self, given: Given) -> tuple[Cells, list[Tensor]]:
        scorers = (kind for kind in self.evidence if isinstance(kind, ScorerEvidence))
        queries = Queries(*given)
        return self.context.trained().of(*given), [kind.logits(queries) for kind in scorers]

    def _limited(self, given: Given, best: Tensor) -> Tensor:
        for kind in self.evidence:
            if isinstance(kind, TypeEvidence):
                best = best + RULED_OUT * kind.rules_out(given[1])
        return best

    def _likeliest(self, given: Given, best: Tensor, trained: Cells) -> Cells:
        size, context = min(self.size, best.size(1)), self.context
        priority = (best - RULE_LOG_PROBABILITY).index_put_(trained, torch.tensor(-torch.inf))
        priority.scatter_(1, priority.topk(size - size // 4, sorted=False).indices, torch.inf)
        entity, relation = (part.contiguous().numpy() for part in given)
        context.rules.propose(context.index, entity, relation, priority.numpy())
        for kind in self.evidence:
            kind.propose(entity, relation, priority.numpy())
        priority[trained] = -torch.inf
        first = priority.topk(size, sorted=False).indices
        query, further = self._further_rows(given, best, first)
        return torch.cat([torch.arange(len(best)), query])[:, None], torch.cat([first, further])

    def _further_rows(self, given: Given, best: Tensor, first: Tensor) -> Cells:
        """A query with many known answers lacks many too, and they alone would fill one row.
        The further rows go by the scorers alone: proposals would crowd out better answers."""
        trained, size = self.context.trained(), first.size(1)
        more = (trained.counts(*given) * PLACES_PER_ANSWER // size).clamp(max=self.growth - 1)
        query = more.nonzero()[:, 0]
        rest = best[query].scatter_(1, first[query], -torch.inf)
        rest[trained.of(given[0][query], given[1][query])] = -torch.inf
        more[query] = more[query].minimum(rest.isfinite().sum(1) // size)
        most = int(more.max())
        rows = rest.topk(most * size).indices.view(len(query), most, size)
        return query.repeat_interleave(more[query]), rows[torch.arange(most) < more[query, None]]


@dataclass(frozen=True, kw_only=True)
class RelationReranker(Reranker):
    """For queries (head, ?, tail). Evidence judges the fact that each relation would make."""

    ranker: RelationRanker

    def as_links(self, listed: Shortlist) -> tuple[Queries, Tensor]:
        width = listed.candidates.size(1)
        head, tail = (part.repeat_interleave(width) for part in listed.given)
        hidden = None if listed.hidden is None else listed.hidden.repeat_interleave(width, 0)
        return Queries(head, 2 * listed.candidates.flatten(), hidden), tail.unsqueeze(1)

    def group(self, given: Given) -> Tensor:
        return torch.zeros_like(given[1])

    def _is_known(self, relation: Tensor) -> Tensor:
        return torch.ones_like(relation, dtype=torch.bool)

    def _logits(self, given: Given) -> tuple[Cells, list[Tensor]]:
        logits = self.ranker(*(part.to(self.context.device) for part in given))
        return self.context.trained("relations").of(*given), [logits]

    def _limited(self, given: Given, best: Tensor) -> Tensor:
        return best

    def _likeliest(self, given: Given, best: Tensor, trained: Cells) -> Cells:
        priority = best.index_put(trained, torch.tensor(-torch.inf))
        return torch.arange(len(best))[:, None], priority.topk(min(self.size, best.size(1))).indices


def _around(mixed: Tensor, listed: Shortlist) -> Tensor:
    """Training answers, which are certain, go above the shortlist, and all the rest below it."""
    rows, _ = trained = listed.trained
    rest = listed.log_probabilities.index_put(trained, torch.tensor(-torch.inf))
    # A small graph has too few other answers to fill the list.
    filler = rest[listed.cells] == -torch.inf

    def greatest(x: Tensor) -> Tensor:
        of_rows = x.masked_fill(filler, -torch.inf).amax(1)
        return of_rows[: len(rest)].scatter_reduce(0, listed.query, of_rows, "amax")

    lowest, highest = -greatest(-mixed), greatest(mixed).nan_to_num(neginf=0)
    rest[listed.cells] = -torch.inf
    scores = rest.add_((lowest - GAP - rest.amax(1)).nan_to_num(0, 0, 0)[:, None])
    scores[listed.cells] = mixed
    scores[trained] = highest[rows] + GAP + listed.log_probabilities[trained].sigmoid()
    return scores
