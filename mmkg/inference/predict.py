"""Ranked suggestions for one question."""

from functools import cached_property
from typing import Literal

import pandas as pd
import torch

from mmkg.errors import InputError
from mmkg.evaluation.calibration import Calibration
from mmkg.evaluation.ranks import checked
from mmkg.graph.answers import KnownAnswers
from mmkg.graph.dataset import Dataset
from mmkg.graph.facts import query_relation
from mmkg.inference.names import resolve
from mmkg.training.protocol import Ranker

ExcludeKnown = bool | Literal["train"]


class Predictor:
    def __init__(self, data: Dataset, ranker: Ranker, calibration: Calibration) -> None:
        self.data = data
        self.ranker = ranker
        self.calibration = calibration

    @cached_property
    def _trained(self) -> KnownAnswers:
        return KnownAnswers(self.data.train)

    @cached_property
    def _held_out(self) -> KnownAnswers:
        return KnownAnswers(torch.cat([self.data.valid, self.data.test]))

    def predict(
        self,
        head: str | None,
        relation: str | None,
        tail: str | None,
        k: int | None,
        exclude_known: ExcludeKnown,
    ) -> pd.DataFrame:
        if relation is None or (head is None) == (tail is None):
            raise InputError("Give a relation, and either a head or a tail.")
        if k is not None and k < 1:
            raise InputError(f"k must be at least 1, not {k}.")
        if exclude_known not in (True, "train", False):
            raise InputError(f"exclude_known takes True, 'train' or False, not {exclude_known!r}.")
        entities, relations = self.data.graph.entities, self.data.graph.relations
        given = resolve(entities, tail if head is None else head, "entity")
        link = resolve(relations, relation, "relation")
        query = torch.tensor([given]), query_relation(torch.tensor([link]), head is None)
        if query[1] >= self.ranker.num_relations:
            raise InputError(
                f"The relation {relations.ids[link]!r} has no training fact, so nothing is known "
                "about it. Put some of its facts in the training file."
            )

        scores = checked(self.ranker(*(part.to(self.ranker.device) for part in query))).cpu()
        trained = self._trained.of(*query)
        probabilities = self.calibration.probabilities(scores, trained)
        shown = torch.ones_like(scores, dtype=torch.bool)
        if exclude_known:
            shown[trained] = False
        if exclude_known and exclude_known != "train":
            shown[self._held_out.of(*query)] = False
        order = scores[0].argsort(descending=True, stable=True)
        answers = order[shown[0, order]][:k].tolist()

        asked = [given] * len(answers)
        heads, tails = (answers, asked) if head is None else (asked, answers)
        parts = {
            "head": (entities, heads),
            "relation": (relations, [link] * len(answers)),
            "tail": (entities, tails),
        }
        return pd.DataFrame(
            {
                **{role: [words.ids[at] for at in rows] for role, (words, rows) in parts.items()},
                "score": scores[0, answers].tolist(),
                "probability": probabilities[0, answers].tolist(),
                **{
                    f"{role}_name": [words.names[at] for at in rows]
                    for role, (words, rows) in parts.items()
                },
            }
        )
