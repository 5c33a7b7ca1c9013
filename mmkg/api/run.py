"""A trained model with its data."""

from collections.abc import Mapping
from functools import cached_property
from pathlib import Path
from typing import Any

import pandas as pd
import torch
from torch import Tensor, nn

from mmkg.errors import InputError
from mmkg.evaluation.calibration import Calibration
from mmkg.evaluation.metrics import evaluate, evaluate_relations
from mmkg.graph.dataset import Dataset
from mmkg.inference.names import resolve
from mmkg.inference.predict import ExcludeKnown, Predictor
from mmkg.inference.wording import rule_table
from mmkg.models.architectures import ModelSettings
from mmkg.models.recipes import find_recipe
from mmkg.rerank.second_stage import SecondStage
from mmkg.rerank.settings import RerankSettings
from mmkg.rerank.stages import Stages
from mmkg.store.tensors import prefixed, under
from mmkg.training.protocol import require_link_predictor


class Run:
    """`record` is the content of `run.json`: settings, history, calibration and metrics."""

    def __init__(self, stages: Stages, record: dict[str, Any], path: Path | None = None) -> None:
        self.stages = stages
        self.data = stages.data
        self.model = stages.model
        self.record = record
        self.path = path

    def evaluate(self, split: str = "test") -> dict[str, Any]:
        """Filtered MRR, mean rank and hits over the heads and tails of a split, computed afresh.

        The same for (head, ?, tail) stands apart, under "relations". A validation question is
        answered by a mixer that was not fitted on it.
        """
        asked_of = self.data, split, self.stages.device
        scorer, cross_validated = self.stages.scorer, split == "valid"
        return {
            **evaluate(scorer("entities", cross_validated), *asked_of),
            "relations": evaluate_relations(scorer("relations", cross_validated), *asked_of),
        }

    def predict(
        self,
        head: str | None = None,
        relation: str | None = None,
        tail: str | None = None,
        k: int | None = 10,
        exclude_known: ExcludeKnown = True,
        explain: bool = False,
    ) -> pd.DataFrame:
        """The best `k` heads, relations or tails, whichever is not given; all for `k=None`.

        Each argument is an id or a name. `exclude_known` hides every supplied fact (True), the
        training facts ("train") or none (False), and changes no score. `explain` adds the paths
        that raised each score, and what each modality added to it.
        """
        return self._predictor.predict(head, relation, tail, k, exclude_known, explain)

    def rules(self, relation: str | None = None, k: int | None = 20) -> pd.DataFrame:
        """The `k` surest rules that were counted on the training facts, for one relation or all."""
        if self.stages.second is None:
            raise InputError(
                "This run has no second stage, and so no rules. Train with the default model, or "
                "with --set rerank=true."
            )
        if k is not None and k < 1:
            raise InputError(f"k must be at least 1, not {k}.")
        graph = self.data.graph
        wanted = None if relation is None else resolve(graph.relations, relation, "relation")
        return rule_table(graph, self.stages.second.rules, wanted, k)

    def tensors(self) -> dict[str, Tensor]:
        return weights_of(self.stages)

    @cached_property
    def _predictor(self) -> Predictor:
        stored = self.record["calibration"]
        return Predictor(self.stages, {asked: Calibration(**stored[asked]) for asked in stored})

    def __repr__(self) -> str:
        return f"Run(model={self.record['model']!r}, {self.record['modalities']}, {self.data})"


def weights_of(stages: Stages) -> dict[str, Tensor]:
    second = stages.second.pack()[1] if stages.second else {}
    return prefixed("first", stages.model.state_dict()) | prefixed("second", second)


def stages_of(
    data: Dataset,
    record: Mapping[str, Any],
    weights: Mapping[str, Tensor],
    device: torch.device,
    model: nn.Module | None = None,
) -> Stages:
    """The inverse of `weights_of`. `model` is a user's own module, to be filled in."""
    modalities, settings, second = record["modalities"], record["settings"], None
    if model is None:
        blueprint = {"blueprint": record["blueprint"]} if record.get("blueprint") else {}
        build = find_recipe(record["model"]).build
        model = build(data.graph, modalities, ModelSettings().updated(settings), **blueprint)
    if about := record["second_stage"]:
        own = RerankSettings().updated(settings)
        second = SecondStage.unpack(data.graph, modalities, own, about, under("second", weights))
    require_link_predictor(model)
    try:
        model.load_state_dict(under("first", weights))
    except RuntimeError as error:
        detail = " ".join(str(error).split())[:300]
        raise InputError(f"The run's weights do not fit the model. {detail}") from error
    learned_relations = settings["relation_weight"] > 0
    return Stages(data, model.to(device), modalities, device, learned_relations, second)
