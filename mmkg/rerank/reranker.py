"""Scores for every answer: the mixer's on the shortlist, and the first stage's order below it."""

from dataclasses import dataclass

import torch
from torch import Tensor

from mmkg.rerank.evidence import Evidence, Shortlist
from mmkg.rerank.mixer import Mixer, fold_of, stacked
from mmkg.rerank.questions import Columns, Questions

GAP = 1.0


@dataclass(frozen=True)
class Reranker:
    evidence: Evidence
    mixer: Mixer
    seconds_known: int
    """A question whose second part is not below this is about a relation without training facts."""
    cross_validated: bool = False
    """Leave each question to the member of the mixer that was not fitted on it."""

    def __call__(self, first: Tensor, second: Tensor) -> Tensor:
        device, first, second = first.device, first.cpu(), second.cpu()
        known = second < self.seconds_known
        second = second * known
        listed = self.evidence.shortlist(first, second)
        mixed = self.mix(Questions.of(first, second, listed.candidates), listed.scored)
        scores = _around(mixed, listed)
        scores[~known] = 0
        return scores.to(device)

    def mix(self, asked: Questions, scored: Columns) -> Tensor:
        first, second = torch.from_numpy(asked.first), torch.from_numpy(asked.second)
        x = stacked(self.evidence.columns(asked, scored), self.mixer.names)
        folds = fold_of(first, second) if self.cross_validated else None
        return self.mixer(x, self.evidence.mixing_group(second), folds)


def _around(mixed: Tensor, listed: Shortlist) -> Tensor:
    """Training answers, which are certain, go above the shortlist, and all the rest below it."""
    rows, _ = trained = listed.trained
    rest = listed.first_stage.index_put(trained, torch.tensor(-torch.inf))
    # A small graph has too few other answers to fill the list.
    filler = rest.gather(1, listed.candidates) == -torch.inf
    lowest = mixed.masked_fill(filler, torch.inf).amin(1, keepdim=True)
    highest = mixed.masked_fill(filler, -torch.inf).amax(1).nan_to_num(neginf=0)
    next_best = rest.scatter_(1, listed.candidates, -torch.inf).amax(1, keepdim=True)
    scores = rest.add_((lowest - GAP - next_best).nan_to_num(0, 0, 0))
    scores.scatter_(1, listed.candidates, mixed)
    scores[trained] = highest[rows] + GAP + listed.first_stage[trained].sigmoid()
    return scores
