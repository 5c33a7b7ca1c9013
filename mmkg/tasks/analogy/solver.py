"""Scores for analogies: a former's alone, or mixed with what the link predictor and pairs say."""

from collections.abc import Callable
from dataclasses import replace
from typing import NamedTuple

import numpy as np
import torch
from torch import Tensor
from torch_geometric.data import Data

from mmkg.graph.answers import query_keys
from mmkg.graph.nodes import some_nodes
from mmkg.models.former_links import FormerLinks
from mmkg.rerank.stages import Stages
from mmkg.runtime.budget import Budget
from mmkg.runtime.console import progress
from mmkg.tasks.analogy.evidence import Evidence
from mmkg.tasks.analogy.mart import FormerScorer
from mmkg.tasks.analogy.metrics import QUESTIONS_PER_PASS, Score
from mmkg.tasks.analogy.mixer import Columns, Examples, Prior, fit_weights, fold_of, mixed
from mmkg.tasks.analogy.questions import ENTITY, FORMS, PICTURE, TEXT, Analogies, Questions
from mmkg.tasks.analogy.terms import Posed, pose
from mmkg.training.link_predictor import prepared

UNPAIRED = len(FORMS)
MOST_TRAINING_PAIRS = 1280
RESEMBLANCE = Prior({"text/like c": 2, "name/like c": 2, "picture/like c": 2, "is c": -3}, 1, 0.1)
_GIVEN = {"given/repeats the example": 8}
_LINKS = {"links/embedding": 0.3, "links/features": 0.3, "former": 0.2, "resemblance": 0.4}
# A mixer for each form of C, and one for an entity that starts no training pair. Each has its
# prior, and the most validation questions that it is fitted on.
GROUPS = {
    TEXT: (Prior(_LINKS, 10, 0.5), 384),
    UNPAIRED: (Prior(_GIVEN | {"resemblance": 1, "links/features": 0.1}, 10, 0.5), 1024),
    PICTURE: (Prior(_LINKS, 10, 0.5), 640),
    ENTITY: (Prior(_GIVEN | _LINKS | {"pairs/paired": 3}, 10, 0.5), 1024),
}


class Solution(NamedTuple):
    scores: Tensor
    relations: Tensor | None
    """The chance of each query relation, where the model infers it."""


def candidate_nodes(model: FormerLinks, graph: Data, analogies: Analogies) -> Data:
    return prepared(model, some_nodes(graph, analogies.candidates.to(graph.n_id.device)))


class Solver:
    """Without `links` it is the paper's model alone."""

    def __init__(
        self,
        analogies: Analogies,
        graph: Data,
        model: FormerLinks,
        links: Stages | None,
        names: Tensor,
    ) -> None:
        self.analogies, self.graph, self.model, self.links = analogies, graph, model, links
        self.former = FormerScorer(model, candidate_nodes(model, graph, analogies))
        self.evidence = links and Evidence(analogies, self.former, links, names)
        self.names = names
        self.weights: dict[str, Tensor] = {}
        """Of the resemblance [forms, columns], and of the mixer [groups, folds + 1, columns]."""
        self.inputs: dict[str, list[str]] = {}
        """The names of those columns."""

    def __call__(self, posed: Posed, folds: Tensor | None = None) -> Solution:
        if not self.evidence:
            return Solution(self.former(posed), None)
        columns, chances = self.evidence(posed, self.weights["resemblance"], folds is not None)
        weights = self.weights["mixer"][self._groups(posed), -1 if folds is None else folds]
        return Solution(mixed(columns, weights), chances)

    def scorer(self, cross_validated: bool) -> Score:
        def score(asked: Questions) -> Tensor:
            folds = fold_of(asked.given[:, 2]) if cross_validated else None
            return self(pose(self.graph, asked), folds).scores

        return score

    def fit(self, budget: Budget) -> None:
        """The resemblances are weighed on training pairs, and then all else on validation ones."""
        evidence, questions = self.evidence, self.analogies.questions
        assert evidence
        first, train = pose(self.graph, questions["train"][:1]), _one_per_pair(questions["train"])
        self.inputs["resemblance"] = names = list(evidence.resemblances(first))
        rows = []
        for form in range(len(FORMS)):
            asked = self._in_group(train, form, unpaired_too=True).sample(MOST_TRAINING_PAIRS)
            parts = self._examples(asked, evidence.resemblances, RESEMBLANCE, budget.part(0.1))
            rows.append(fit_weights(parts, names, RESEMBLANCE, without_folds=False))
        self.weights["resemblance"] = torch.cat(rows)

        def columns(posed: Posed) -> Columns:
            return evidence(posed, self.weights["resemblance"], cross_validated=True)[0]

        self.inputs["mixer"], found = list(columns(first)), {}
        for done, (group, (prior, most)) in enumerate(GROUPS.items()):
            asked = self._in_group(questions["valid"], group).sample(most)
            parts = self._examples(asked, columns, prior, budget.part(1 / (len(GROUPS) - done)))
            found[group] = fit_weights(parts, self.inputs["mixer"], prior, without_folds=True)
        self.weights["mixer"] = torch.stack([found[group] for group in sorted(found)])

    def _groups(self, posed: Posed) -> Tensor:
        assert self.evidence
        c, form = posed[2].entity.cpu(), posed[2].form.cpu()
        return form.where((c < 0) | (self.evidence.pairs.as_first[c] > 0), UNPAIRED)

    def _in_group(self, asked: Questions, group: int, unpaired_too: bool = False) -> Questions:
        """Those that fall in this group once their C is given in its form."""
        assert self.evidence
        form, c = ENTITY if group == UNPAIRED else group, asked.given[:, 2]
        if form == ENTITY:
            fits = unpaired_too | ((self.evidence.pairs.as_first[c] > 0) == (group == ENTITY))
        else:
            mask = "has_text" if form == TEXT else "has_image"
            fits = self.graph[mask].cpu()[c] if mask in self.graph else c < 0
        return replace(asked, forms=asked.forms.index_fill(1, torch.tensor(2), form))[fits]

    def _examples(
        self, asked: Questions, columns: Callable[[Posed], Columns], prior: Prior, budget: Budget
    ) -> list[Examples]:
        analogies, parts = self.analogies, []
        others = analogies.other_answers("train", *["valid"] * (prior is not RESEMBLANCE))
        with progress("Weighing evidence", len(asked), unit=" questions", delay=2) as bar:
            for start in range(0, len(asked), QUESTIONS_PER_PASS):
                if not budget.in_time():
                    break
                some = asked[start : start + QUESTIONS_PER_PASS]
                answer = torch.searchsorted(analogies.candidates, some.answer.contiguous())
                asker, found = some.given[:, 2], columns(pose(self.graph, some))
                parts.append(
                    Examples.of(found, answer, others.of(asker, some.relation), asker, prior)
                )
                bar.update(len(some))
        return parts


def _one_per_pair(asked: Questions) -> Questions:
    keys = query_keys(asked.given[:, 2], asked.answer).numpy()
    return asked[torch.from_numpy(np.unique(keys, return_index=True)[1])]
