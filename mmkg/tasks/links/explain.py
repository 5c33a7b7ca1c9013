"""Why an answer got its score: what the score loses when something is taken away."""

from collections.abc import Sequence
from functools import cached_property

import numpy as np
import pandas as pd
import torch
from torch import Tensor

from mmkg.paths.index import nothing_hidden
from mmkg.rerank import Evidence, Reason
from mmkg.rerank.kinds.paths import path_reason
from mmkg.rerank.kinds.scorer import log_probabilities
from mmkg.rerank.reranker import Given, Reranker
from mmkg.rerank.stages import Stages

PATHS_SHOWN = 3
LEAST_WEIGHT = 1e-3


class PathExplanation:
    """For some `answers`, each to the `query` of that place among those `given`; by default the
    first. Each method gives a list with an item for each answer.

    Paths and evidence move no score off the shortlist, nor in a run without a mixer.
    """

    def __init__(
        self, stages: Stages, asked: str, given: Given, answers: list[int], query: Tensor | int = 0
    ) -> None:
        self.stages, self.asked, self.given, self.answers = stages, asked, given, answers
        self.trained = stages.context.trained(asked).of(*given)
        self.places: dict[int, int] = {}
        """For each answer that the mixer scored, by its row: its place on the shortlist."""
        scorer = stages.scorer(asked)
        self.reranker = scorer if isinstance(scorer, Reranker) else None
        if self.reranker:
            self.listed = listed = self.reranker.shortlist(given)
            width = listed.log_probabilities.size(1)
            cells = pd.Index((listed.query[:, None] * width + listed.candidates).flatten().numpy())
            places = cells.get_indexer((query * width + torch.tensor(answers).long()).numpy())
            # Training answers fill up the list of a small graph.
            self.is_open = ~listed.marks(self.trained).flatten()
            self.places = {row: at for row, at in enumerate(places) if at >= 0 and self.is_open[at]}

    @cached_property
    def offered(self) -> list[tuple[int, Evidence, Reason]]:
        """What each kind of evidence gives as a reason, with the row of the answer."""
        if not (self.reranker and self.places):
            return []
        links = self.reranker.as_links(self.listed.probes(torch.tensor([*self.places.values()])))
        return [
            (row, kind, reason)
            for kind in self.reranker.evidence
            for row, reasons in zip(self.places, kind.explain_all(*links), strict=True)
            for reason in reasons
        ]

    def paths(self, from_tail: Sequence[bool]) -> list[list[tuple[float, Reason]]]:
        """The paths, from head to tail, without whose facts the score is lower, each with that
        loss and the largest first. `from_tail` says for each answer whether the tail was given."""
        paths: list[list[tuple[float, Reason]]] = [[] for _ in self.answers]
        tried = dict.fromkeys(
            (row, *own.path.tolist()) for row, _, own in self.offered if own.path is not None
        )
        if not (self.reranker and tried):
            return paths

        # One probe for each answer as it is, then one for each path that is taken away.
        context, rows = self.stages.context, [*self.places, *(row for row, *_ in tried)]
        hidden = nothing_hidden(len(rows), max(map(len, tried)) - 1)
        for at, (_, *edges) in enumerate(tried, len(self.places)):
            hidden[at, : len(edges)] = context.index.fact[edges]
        places = torch.tensor([self.places[row] for row in rows])
        scores = self.reranker.mix(self.listed.probes(places, torch.from_numpy(hidden)))[
            :, 0
        ].tolist()
        whole = dict(zip(self.places, scores, strict=False))
        losses = {
            path: whole[path[0]] - own
            for path, own in zip(tried, scores[len(whole) :], strict=True)
        }
        for (row, *edges), loss in sorted(losses.items(), key=lambda item: -item[1]):
            if loss >= LEAST_WEIGHT and len(paths[row]) < PATHS_SHOWN:
                walk = context.index.inverse[edges[::-1]] if from_tail[row] else np.array(edges)
                paths[row].append((loss, path_reason(context, walk)))
        return paths


class Explanation(PathExplanation):
    """All that explains some `answers` to one query."""

    def texts(self) -> list[list[str]]:
        """The reasons that are no paths."""
        texts: list[list[str]] = [[] for _ in self.answers]
        for row, kind, reason in self.offered:
            if reason.path is None and (
                kind.shows_columns or self.evidence_weights[row].get(kind.name, 0) > 0
            ):
                texts[row].append(reason.text)
        return texts

    @cached_property
    @torch.no_grad()
    def evidence_weights(self) -> list[dict[str, float]]:
        """How much lower the score is when a kind of evidence, or each column of a kind that shows
        them, has its mean over the shortlist."""
        found: list[dict[str, float]] = [{} for _ in self.answers]
        if not (self.reranker and self.reranker.mixer and self.places):
            return found
        mixer, x, kinds = self.reranker.mixer, self._inputs.flatten(0, 1), self.reranker.evidence
        part = {n: n if k.shows_columns else k.name for k in kinds for n in k.input_names}
        rows, usual = x[[*self.places.values()]], x[self.is_open].mean(0)
        parts, group = [part[name] for name in mixer.names], self.reranker.group(self.given)
        for row, own in zip(self.places, mixer.weights_of(parts, rows, usual, group), strict=True):
            found[row] = dict.fromkeys(part.values(), 0.0) | own
        return found

    def modality_weights(self) -> list[dict[str, float]]:
        """How much lower the log-probability is when no entity has a modality."""
        others = {m: self.stages.without(m) for m in self.stages.modalities if m != "structure"}
        whole = self._log_probabilities(self.stages) if others else 0
        losses = {m: (whole - self._log_probabilities(own)).tolist() for m, own in others.items()}
        return [
            {name: own[row] for name, own in losses.items()} for row in range(len(self.answers))
        ]

    @cached_property
    def _inputs(self) -> Tensor:
        assert self.reranker
        assert self.reranker.mixer
        return self.reranker.inputs(self.listed, self.reranker.mixer.names)

    def _log_probabilities(self, stages: Stages) -> Tensor:
        scorer = stages.scorer(self.asked)
        if not isinstance(scorer, Reranker):
            logits = scorer(*(part.to(stages.device) for part in self.given)).cpu()
            return log_probabilities(logits, self.trained)[0, self.answers]
        assert scorer.mixer
        is_whole = stages is self.stages
        listed = self.listed if is_whole else scorer.shortlist(self.given, self.listed)
        x = self._inputs if is_whole else scorer.inputs(listed, scorer.mixer.names)
        mixed = scorer.mixer(x, scorer.group(listed.given)).flatten().detach()
        mixed = mixed.masked_fill(~self.is_open, -torch.inf).log_softmax(0)
        values = listed.log_probabilities[0, self.answers]
        values[[*self.places]] = mixed[[*self.places.values()]]
        return values
