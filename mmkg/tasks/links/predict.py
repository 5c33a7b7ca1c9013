"""Ranked suggestions for one query."""

from collections.abc import Mapping
from functools import cached_property
from typing import Any, Literal

import pandas as pd
import torch
from torch import Tensor

from mmkg.errors import InputError
from mmkg.evaluation.calibration import Calibration
from mmkg.evaluation.ranks import checked
from mmkg.graph.answers import KnownAnswers
from mmkg.graph.facts import QUESTIONS, query_relation
from mmkg.rerank.stages import Stages
from mmkg.tasks.links.explain import Explanation
from mmkg.tasks.links.names import resolve
from mmkg.tasks.links.wording import ROLES, fact_table, path_facts

ExcludeKnown = bool | Literal["train"]


class Predictor:
    def __init__(self, stages: Stages, calibrations: Mapping[str, Calibration]) -> None:
        self.stages = stages
        self.calibrations = calibrations
        self.graph = graph = stages.data.graph
        self.words = {"head": graph.entities, "relation": graph.relations, "tail": graph.entities}

    @cached_property
    def _held_out(self) -> dict[str, KnownAnswers]:
        data = self.stages.data
        facts = data.of_trained_relations(torch.cat([data.valid, data.test]))
        return {asked: KnownAnswers(facts, ask=ask) for asked, ask in QUESTIONS.items()}

    @cached_property
    def _refuted(self) -> dict[str, KnownAnswers]:
        facts = self.stages.data.of_trained_relations(self.stages.data.refuted)
        return {asked: KnownAnswers(facts, ask=ask) for asked, ask in QUESTIONS.items()}

    def predict(
        self,
        head: str | None,
        relation: str | None,
        tail: str | None,
        k: int | None,
        exclude_known: ExcludeKnown,
        explain: bool,
        is_new: bool = False,
    ) -> pd.DataFrame:
        """`is_new` says that the given entity is not the graph's, and so no answer."""
        if [head, relation, tail].count(None) != 1:
            raise InputError("Give two of head, relation and tail, to get the third.")
        if exclude_known not in (True, "train", False):
            raise InputError(f"exclude_known takes True, 'train' or False, not {exclude_known!r}.")
        given = {
            role: resolve(self.words[role], typed, "relation" if role == "relation" else "entity")
            for role, typed in zip(ROLES, (head, relation, tail), strict=True)
            if typed is not None
        }
        asked, query = "relations" if relation is None else "entities", self._query(given)

        on_device = (part.to(self.stages.device) for part in query)
        scores = checked(self.stages.scorer(asked)(*on_device)).cpu()
        trained = self.stages.context.trained(asked).of(*query)
        probabilities = self.calibrations[asked].probabilities(scores, trained)
        shown = torch.ones_like(scores, dtype=torch.bool)
        shown[self._refuted[asked].of(*query)] = False
        if asked == "entities":
            shown &= ~self.graph.entities.is_blank
        else:
            shown &= self.stages.first_stage.knows(2 * torch.arange(shown.size(1)))
        if exclude_known:
            shown[trained] = False
        if exclude_known and exclude_known != "train":
            shown[self._held_out[asked].of(*query)] = False
        if asked == "entities" and is_new:
            shown[0, query[0]] = False
        # Only those that can be among the best are sorted.
        open_ = scores[0].masked_fill(~shown[0], -torch.inf)
        least = open_.topk(min(k or len(open_), len(open_))).values[-1]
        near = (shown[0] & (open_ >= least)).nonzero().flatten()
        best = near[open_[near].argsort(descending=True, stable=True)][:k]

        facts = [torch.full_like(best, given[role]) if role in given else best for role in ROLES]
        found = fact_table(
            self.graph,
            torch.stack(facts, 1),
            score=scores[0, best].tolist(),
            probability=probabilities[0, best].tolist(),
        )
        found.attrs["asked"] = next(role for role in ROLES if role not in given)
        if not explain:
            return found
        return found.assign(**self._explanations(asked, query, best.tolist(), head is None))

    def _query(self, given: Mapping[str, int]) -> tuple[Tensor, Tensor]:
        if "relation" not in given:
            return torch.tensor([given["head"]]), torch.tensor([given["tail"]])
        relation = query_relation(torch.tensor([given["relation"]]), "head" not in given)
        if not self.stages.first_stage.knows(relation):
            raise InputError(
                f"The relation {self.graph.relations.ids[given['relation']]!r} has no training "
                "fact, so nothing is known about it. Put some of its facts in the training file."
            )
        return torch.tensor([given["head" if "head" in given else "tail"]]), relation

    def _explanations(
        self, asked: str, query: tuple[Tensor, Tensor], answers: list[int], from_tail: bool
    ) -> dict[str, list[Any]]:
        explanation = Explanation(self.stages, asked, query, answers)
        index = self.stages.context.index
        paths, texts = explanation.reasons(from_tail)
        return {
            "paths": [[path_facts(self.graph, index, r.path) for _, r in own] for own in paths],
            "path_weights": [[weight for weight, _ in own] for own in paths],
            "path_names": [[reason.text for _, reason in own] for own in paths],
            "modality_weights": explanation.modality_weights(),
            "evidence_weights": explanation.evidence_weights(),
            "reasons": texts,
        }
