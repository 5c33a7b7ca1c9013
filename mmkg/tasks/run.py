"""A trained model with its data."""

import os
from collections.abc import Mapping
from functools import cached_property
from pathlib import Path
from typing import Any, Literal

import pandas as pd
import torch
from torch import Tensor, nn

from mmkg.encoders.of_run import RunEncoders
from mmkg.errors import InputError
from mmkg.evaluation.calibration import Calibration
from mmkg.evaluation.metrics import asked_facts, evaluate, evaluate_relations, rank_facts
from mmkg.graph.added import Added
from mmkg.graph.dataset import Dataset
from mmkg.graph.facts import QUESTIONS, Facts, among, distinct
from mmkg.graph.knowledge_graph import KnowledgeGraph
from mmkg.io.export import WRITERS, write_facts
from mmkg.models.architectures import ModelSettings
from mmkg.models.recipes import CUSTOM, find_recipe
from mmkg.rerank.second_stage import SecondStage
from mmkg.rerank.settings import RerankSettings
from mmkg.rerank.stages import Stages
from mmkg.runs.ownership import writable
from mmkg.runtime.console import note
from mmkg.runtime.device import seeded
from mmkg.runtime.tensors import prefixed, under
from mmkg.tasks.links.add import with_additions
from mmkg.tasks.links.complete import Scope, complete
from mmkg.tasks.links.names import Names, chosen, resolve
from mmkg.tasks.links.new_entities import described
from mmkg.tasks.links.predict import ExcludeKnown, Predictor
from mmkg.tasks.links.wording import fact_table, rule_table
from mmkg.tasks.notebook import Figures, run_as_html
from mmkg.training.link_predictor import as_link_predictor
from mmkg.training.settings import TrainingSettings


class Run:
    """`record` is the content of `run.json`: settings, history, calibration and metrics."""

    def __init__(self, stages: Stages, record: dict[str, Any], path: Path | None = None) -> None:
        self.stages = stages
        self.data = stages.data
        self.model = stages.model
        self.record = record
        self.path = path

    def evaluate(self, split: str = "test", sample: int | None = None) -> Figures:
        """Filtered MRR, mean rank and hits over the heads and tails of a split, computed afresh.

        The same for (head, ?, tail) stands apart, under "relations". A validation question is
        answered by a mixer that was not fitted on it. `sample` ranks only so many facts.
        """
        self._require_held_out(split)
        asked_of = self.data, split, self.stages.device, sample
        scorer, cross_validated = self.stages.scorer, split == "valid"
        first_added = self.record.get("first_added")
        return Figures(
            evaluate(scorer("entities", cross_validated), *asked_of, first_added),
            relations=evaluate_relations(scorer("relations", cross_validated), *asked_of),
        )

    def ranks(self, split: str = "test", sample: int | None = None) -> pd.DataFrame:
        """A row for each query that `evaluate` counts: the fact, what was `asked`, the `rank`."""
        self._require_held_out(split)
        facts, score = asked_facts(self.data, split, sample), self.stages.scorer
        ranks = rank_facts(
            score("entities", split == "valid"), self.data, facts, self.stages.device
        )
        asked = ["tail"] * len(facts) + ["head"] * len(facts)
        return fact_table(self.data.graph, facts.repeat(2, 1), asked=asked, rank=ranks.numpy())

    def embeddings(self) -> pd.DataFrame:
        """The first stage's vector for each entity, indexed by id."""
        vectors = getattr(self.model, "vectors", lambda x: x.flatten(1))(self.stages.first.x)
        index = pd.Index(self.data.graph.entities.ids, name="id")
        return pd.DataFrame(vectors.cpu().numpy(), index, copy=True)

    def predict(
        self,
        head: str | None = None,
        relation: str | None = None,
        tail: str | None = None,
        k: int | None = 10,
        exclude_known: ExcludeKnown = True,
        explain: bool = False,
        *,
        text: str | None = None,
        image: str | os.PathLike[str] | None = None,
        new_is: Literal["head", "tail"] = "head",
    ) -> pd.DataFrame:
        """The best `k` heads, relations or tails, whichever is not given; all for `k=None`.

        Each argument is an id or a name. `exclude_known` hides every supplied fact (True), the
        training facts ("train") or none (False), and changes no score. `explain` adds the paths
        that raised each score, and what each modality added to it. A fact that is known to be
        false is never suggested, nor is a blank node.

        A `text`, an `image` or both describe something that is not in the graph. It is the head,
        unless a head is given or `new_is` says otherwise.
        """
        if text is None and image is None:
            return self._predictor.predict(head, relation, tail, k, exclude_known, explain)
        if [head, relation, tail].count(None) != 2 or new_is not in ("head", "tail"):
            raise InputError("With a text or an image, give one of head, relation and tail.")
        newcomer = described(self.data.graph, self.stages.modalities, text, image)
        ends = [head, tail]
        ends[head is not None or (new_is == "tail" and tail is None)] = newcomer.entities.ids[0]
        predictor = self.grown(newcomer, {})._predictor
        return predictor.predict(ends[0], relation, ends[1], k, exclude_known, explain, True)

    def complete(
        self,
        k: int = 1000,
        out: str | os.PathLike[str] | None = None,
        *,
        relations: Names = None,
        entities: Names = None,
        candidates: Names = None,
        least_probability: float = 0.0,
        exclude_known: Literal[True, "train"] = True,
        questions: int = 40_000,
        overwrite: bool = False,
    ) -> pd.DataFrame:
        """The `k` likeliest missing facts of the whole graph, each with its best reason.

        Only `entities` are asked about, only `candidates` are answers, and at most so many
        `questions` are asked. `out` is a .csv, .xlsx or .nt file to write them to. Facts that are
        known to be false and blank nodes are left out. If none is found, a note says why.
        """
        if min(k, questions) < 1 or not 0 <= least_probability <= 1:
            raise InputError("k and questions must be at least 1, and a probability from 0 to 1.")
        file = None if out is None else writable(out, overwrite, tuple(WRITERS))
        graph = self.data.graph
        scope = Scope(
            chosen(graph.entities, entities, "entity"),
            chosen(graph.entities, candidates, "entity"),
            chosen(graph.relations, relations, "relation"),
            *(k, least_probability, questions, exclude_known != "train"),
        )
        found = complete(self.stages, self.calibration("entities"), scope)
        if file:
            write_facts(found.drop(columns="path"), file)
        return found

    def suspect(
        self,
        k: int | None = 1000,
        out: str | os.PathLike[str] | None = None,
        *,
        relations: Names = None,
        entities: Names = None,
        overwrite: bool = False,
    ) -> pd.DataFrame:
        """The `k` training facts that look most wrong, each judged without its own evidence."""
        from mmkg.tasks.links.suspect import suspicions

        if k is not None and k < 1:
            raise InputError(f"k must be at least 1, not {k}.")
        file = None if out is None else writable(out, overwrite, tuple(WRITERS))
        graph = self.data.graph
        facts, about = self.data.train, chosen(graph.entities, entities, "entity")
        wanted = chosen(graph.relations, relations, "relation")[facts[:, 1]]
        wanted &= about[facts[:, [0, 2]]].any(1)
        suspicion = torch.zeros(0, dtype=torch.float64)
        if wanted.any():
            with seeded(self.record["settings"]["seed"], self.stages.device):
                suspicion = suspicions(self.stages)[wanted]
        else:
            note(
                "There is no fact to judge: only training facts are judged, and none has one of "
                "the chosen relations and one of the chosen entities."
            )
        suspicion, order = suspicion.sort(descending=True, stable=True)
        found = fact_table(graph, facts[wanted][order[:k]], suspicion=suspicion[:k].numpy())
        if file:
            write_facts(found, file)
        return found

    def grown(self, newcomers: KnowledgeGraph, facts: Mapping[str, Facts]) -> "Run":
        """A run that has these entities and facts too. `mmkg.add` reads them from a folder.

        `facts` are by split, with the newcomers numbered after the run's entities. One that
        contradicts a fact of the run is refused.
        """
        self.require_recipe("A new entity")
        settings = TrainingSettings().updated(self.record["settings"])
        with seeded(settings.seed, self.stages.device):
            stages = with_additions(self.stages, newcomers, facts, self._encoders, settings)
        size, new = len(self.data.graph.entities), Facts.cat([*facts.values()]).triples
        entities = torch.arange(size, size + len(newcomers.entities))
        new = distinct(new[~among(new, self.data.supplied)]) if len(new) else new
        stages.data.added = Added(entities, entities, new).joined(self.added)
        return Run(stages, {"first_added": size} | self.record)

    @property
    def added(self) -> Added | None:
        """What `mmkg.add` put in. Of a run that records only its first added entity, the entities
        from there on and their facts."""
        if self.data.added or (first := self.record.get("first_added")) is None:
            return self.data.added
        entities, facts = torch.arange(first, len(self.data.graph.entities)), self.data.supplied
        return Added(entities, entities, distinct(facts[(facts[:, [0, 2]] >= first).any(1)]), False)

    def require_recipe(self, purpose: str) -> None:
        if self.record["model"] == CUSTOM:
            raise InputError(f"{purpose} needs one of mmkg's models, not a module of your own.")

    def calibration(self, asked: str) -> Calibration:
        return Calibration(**self.record["calibration"][asked])

    def _require_held_out(self, split: str) -> None:
        if self.record.get("final") and not len(self.data.held_out(split)):
            raise InputError(
                "This run was fitted on all supplied facts (--final), so it has seen those that "
                "were held out. The figures of its first fit are under 'metrics' in run.json."
            )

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
        return Predictor(self.stages, {asked: self.calibration(asked) for asked in QUESTIONS})

    @cached_property
    def _encoders(self) -> RunEncoders:
        return RunEncoders(self.record["settings"], self.data.graph, str(self.stages.device))

    def _repr_html_(self) -> str:
        return run_as_html(self)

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
    model = as_link_predictor(model)
    try:
        model.load_state_dict(under("first", weights))
    except RuntimeError as error:
        detail = " ".join(str(error).split())[:300]
        raise InputError(f"The run's weights do not fit the model. {detail}") from error
    learned_relations = settings["relation_weight"] > 0
    return Stages(data, model.to(device), modalities, device, learned_relations, second)
