"""Scores for analogies: a former's alone, or mixed with what the link predictor and pairs say."""

from dataclasses import replace
from typing import NamedTuple

import torch
from torch import Tensor
from torch_geometric.data import Data

from mmkg.analogy.evidence import Evidence
from mmkg.analogy.mart import FormerScorer
from mmkg.analogy.metrics import QUESTIONS_PER_PASS, Score
from mmkg.analogy.mixer import Examples, fit_weights, fold_of, mixed
from mmkg.analogy.questions import ENTITY, FORMS, PICTURE, TEXT, Analogies, Questions
from mmkg.analogy.things import Posed, pose
from mmkg.console import progress
from mmkg.graph.nodes import some_nodes
from mmkg.models.former_links import FormerLinks
from mmkg.rerank.stages import Stages
from mmkg.training.budget import Budget
from mmkg.training.protocol import prepared

MOST_MIXER_QUESTIONS = {ENTITY: 1500, PICTURE: 768, TEXT: 512}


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
        self.inputs: list[str] = []
        self.weights = torch.zeros(0)
        """[the form of C, folds + 1, inputs]."""

    def __call__(self, posed: Posed, folds: Tensor | None = None) -> Solution:
        if not self.evidence:
            return Solution(self.former(posed), None)
        columns, chances = self.evidence(posed, cross_validated=folds is not None)
        weights = self.weights[posed[2].form.cpu(), -1 if folds is None else folds]
        return Solution(mixed({name: columns[name] for name in self.inputs}, weights), chances)

    def scorer(self, cross_validated: bool) -> Score:
        def score(asked: Questions) -> Tensor:
            folds = fold_of(asked.given[:, 2]) if cross_validated else None
            return self(pose(self.graph, asked), folds).scores

        return score

    def fit_mixer(self, budget: Budget) -> None:
        """One set of weights for each form of C, in which the validation questions are posed."""
        assert self.evidence
        first = self.analogies.questions["train"][:1]
        self.inputs = list(self.evidence(pose(self.graph, first))[0])
        found = {
            form: fit_weights(self._examples(form, budget.part(1 / (3 - done))), self.inputs)
            for done, form in enumerate((TEXT, PICTURE, ENTITY))
        }
        self.weights = torch.stack([found[form] for form in range(len(FORMS))])

    def _examples(self, form: int, budget: Budget) -> list[Examples]:
        assert self.evidence
        analogies, valid = self.analogies, self.analogies.questions["valid"]
        valid = replace(valid, forms=valid.forms.index_fill(1, torch.tensor(2), form))
        valid = valid[pose(self.graph, valid)[2].form.cpu() == form]
        valid = valid.sample(MOST_MIXER_QUESTIONS[form])
        others, parts = analogies.other_answers("train", "valid"), []
        if not len(valid):
            return []
        with progress(
            f"Weighing evidence, C as {FORMS[form]}", len(valid), unit=" questions"
        ) as bar:
            for start in range(0, len(valid), QUESTIONS_PER_PASS):
                if not budget.in_time():
                    break
                some = valid[start : start + QUESTIONS_PER_PASS]
                columns, _ = self.evidence(pose(self.graph, some), cross_validated=True)
                answer = torch.searchsorted(analogies.candidates, some.answer.contiguous())
                asker = some.given[:, 2]
                parts.append(Examples.of(columns, answer, others.of(asker, some.relation), asker))
                bar.update(len(some))
        return parts
