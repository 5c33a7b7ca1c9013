"""Shortlists, and all that speaks for or against each answer on them."""

from dataclasses import dataclass
from functools import cached_property
from typing import Protocol

import numpy as np
import torch
import torch.nn.functional as F
from torch import Tensor

from mmkg.evaluation.ranks import checked
from mmkg.graph.answers import KnownAnswers
from mmkg.paths import Paths, paths_between
from mmkg.rerank.counts import counts
from mmkg.rerank.likeness import likeness
from mmkg.rerank.mixer import FIRST_STAGE, kind_of
from mmkg.rerank.path_evidence import JudgedPaths, PathEvidence
from mmkg.rerank.questions import Columns, Questions
from mmkg.rerank.words import Words
from mmkg.training.rankers import Ranker, RelationRanker

# The last quarter of a shortlist is open to what rules propose. A rule that is always right then
# counts like this share of a scorer's softmax.
LOG_RULE_SHARE = -4.0
LEAST_LOG_SHARE = -30.0
RELATIONS_SHORTLISTED = 16


@dataclass(frozen=True)
class Shortlist:
    candidates: Tensor
    scored: Columns
    """What the scorers say of the candidates."""
    first_stage: Tensor
    """Log-shares of every possible answer, which order those that are not on the list."""
    trained: tuple[Tensor, Tensor]
    """The training answers, as `KnownAnswers.of` lists them."""


class Evidence(Protocol):
    """For one kind of question, which gives two things and asks for the third."""

    @property
    def paths(self) -> PathEvidence: ...

    def shortlist(
        self, first: Tensor, second: Tensor, candidates: Tensor | None = None
    ) -> Shortlist:
        """The likeliest answers that training does not have, unless `candidates` are given."""

    def columns(self, asked: Questions, scored: Columns) -> Columns: ...

    def witnesses(self, asked: Questions) -> tuple[JudgedPaths, Paths | None]:
        """The paths behind the columns: those that rules judge, and those through peers."""

    def mixing_group(self, second: Tensor) -> Tensor:
        """Questions of one group share the mixer's weights by relation."""


@dataclass(frozen=True)
class EntityEvidence:
    """For (entity, query relation, ?)."""

    scorers: dict[str, Ranker]
    """Under "embedding" the first stage; under "features", if used, the one over features."""
    paths: PathEvidence
    words: Words | None
    trained: KnownAnswers
    kinds: tuple[str, ...]
    size: int

    def shortlist(
        self, first: Tensor, second: Tensor, candidates: Tensor | None = None
    ) -> Shortlist:
        trained = self.trained.of(first, second)
        scores = {name: _asked_of(scorer, first, second) for name, scorer in self.scorers.items()}
        shares = {name: log_shares(own, trained) for name, own in scores.items()}
        first_stage = shares["embedding"]
        if "features" in shares:
            first_stage = torch.maximum(first_stage, shares["features"])
        if candidates is None:
            size = min(self.size, first_stage.size(1))
            priority = (first_stage - LOG_RULE_SHARE).index_put_(trained, torch.tensor(-torch.inf))
            priority.scatter_(1, priority.topk(size - size // 4, sorted=False).indices, torch.inf)
            self.paths.rules.propose(
                self.paths.index, _array(first), _array(second), priority.numpy()
            )
            priority[trained] = -torch.inf
            candidates = priority.topk(size, sorted=False).indices
        scored: Columns = {}
        for name in scores:
            scored |= _scored(name, scores[name], shares[name], candidates)
        return Shortlist(candidates, scored, first_stage, trained)

    def columns(self, asked: Questions, scored: Columns) -> Columns:
        index, paths = self.paths.index, self.paths
        columns = scored | paths.columns(paths.judged(asked), asked.candidates.shape)
        if "peers" in self.kinds:
            columns |= paths.peers(asked)[0]
        if "likeness" in self.kinds:
            columns |= likeness(index, self._spaces, asked)
        if "counts" in self.kinds:
            columns |= counts(index, asked)
        if self.words:
            columns |= self.words(asked)
        return _allowed(columns, self.kinds)

    def witnesses(self, asked: Questions) -> tuple[JudgedPaths, Paths | None]:
        through_peers = self.paths.peers(asked)[1] if "peers" in self.kinds else None
        return self.paths.judged(asked), through_peers

    def mixing_group(self, second: Tensor) -> Tensor:
        return second

    @cached_property
    def _spaces(self) -> dict[str, np.ndarray]:
        return {
            name: _array(F.normalize(scorer.x.flatten(1).float()))
            for name, scorer in self.scorers.items()
        }


@dataclass(frozen=True)
class RelationEvidence:
    """For (head, ?, tail). A pair's paths are found once, and judged for each relation."""

    scorer: RelationRanker
    paths: PathEvidence
    trained: KnownAnswers
    kinds: tuple[str, ...]

    def shortlist(
        self, first: Tensor, second: Tensor, candidates: Tensor | None = None
    ) -> Shortlist:
        trained = self.trained.of(first, second)
        scores = _asked_of(self.scorer, first, second)
        shares = log_shares(scores, trained)
        if candidates is None:
            priority = shares.index_put(trained, torch.tensor(-torch.inf))
            candidates = priority.topk(min(RELATIONS_SHORTLISTED, shares.size(1))).indices
        return Shortlist(
            candidates, _scored("embedding", scores, shares, candidates), shares, trained
        )

    def columns(self, asked: Questions, scored: Columns) -> Columns:
        shape = asked.candidates.shape
        columns = scored | self.paths.columns(self.witnesses(asked)[0], shape)
        if "counts" in self.kinds:
            facts = Questions(
                asked.first.repeat(shape[1]),
                2 * asked.candidates.flatten(),
                asked.second.repeat(shape[1])[:, None],
                asked.hidden.repeat(shape[1], 0),
            )
            found = counts(self.paths.index, facts)
            columns |= {name: column.reshape(shape) for name, column in found.items()}
            columns["counts/facts relation"] = self._log_sizes[2 * asked.candidates]
        return _allowed(columns, self.kinds)

    def witnesses(self, asked: Questions) -> tuple[JudgedPaths, Paths | None]:
        found = paths_between(
            self.paths.index, asked.first, asked.second, self.paths.hops, asked.hidden
        )
        width = asked.candidates.shape[1]
        pairs = (found.pair[:, None] * width + np.arange(width, dtype=np.int32)).flatten()
        order = pairs.argsort(kind="stable")
        paths = Paths(pairs[order], found.edges[order // width])
        return self.paths.judge(paths, 2 * asked.candidates.flatten()[paths.pair]), None

    def mixing_group(self, second: Tensor) -> Tensor:
        return torch.zeros_like(second)

    @cached_property
    def _log_sizes(self) -> np.ndarray:
        return np.log1p(np.bincount(self.paths.index.relation))


def _asked_of(scorer: Ranker | RelationRanker, first: Tensor, second: Tensor) -> Tensor:
    return checked(scorer(first.to(scorer.device), second.to(scorer.device))).float().cpu()


def log_shares(scores: Tensor, trained: tuple[Tensor, Tensor]) -> Tensor:
    """Log-softmax among the answers that training does not have."""
    rest = scores.index_put(trained, scores.new_tensor(-1e9))
    peak = rest.amax(1, keepdim=True)
    return scores - (rest.sub_(peak).clamp_(min=-40).exp_().sum(1, keepdim=True).log_() + peak)


def _scored(name: str, scores: Tensor, shares: Tensor, candidates: Tensor) -> Columns:
    own = shares.gather(1, candidates).clamp(LEAST_LOG_SHARE, 0)
    columns = {
        "log share": own,
        "share": own.exp(),
        "best share": shares.amax(1, keepdim=True).clamp(max=-LEAST_LOG_SHARE).expand_as(own),
        "score": scores.gather(1, candidates).clamp(-1e3, 1e3),
    }
    return {f"{name}/{detail}": column.numpy() for detail, column in columns.items()}


def _allowed(columns: Columns, kinds: tuple[str, ...]) -> Columns:
    """`direct/rules/best` needs both `direct` and `rules`."""
    allowed = {kind_of(FIRST_STAGE), *kinds}
    return {name: x for name, x in columns.items() if allowed.issuperset(name.split("/")[:-1])}


def _array(x: Tensor) -> np.ndarray:
    return x.detach().cpu().contiguous().numpy()
