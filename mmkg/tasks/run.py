"""A trained model with its data."""

import os
from collections.abc import Iterable, Mapping, Sequence
from functools import cached_property
from pathlib import Path
from typing import Any, Literal

import pandas as pd
import torch
from torch import Tensor, nn

from mmkg.encoders.of_run import RunEncoders
from mmkg.errors import InputError
from mmkg.evaluation.calibration import Calibration
from mmkg.evaluation.figures import Figures
from mmkg.evaluation.metrics import asked_facts, evaluate, evaluate_relations, rank_facts
from mmkg.graph.entity_types import of_types
from mmkg.graph.facts import Facts
from mmkg.graph.knowledge_graph import KnowledgeGraph, as_html
from mmkg.io.export import WRITERS, write_facts
from mmkg.nn.tables import sharded_weights
from mmkg.rerank import Evidence
from mmkg.rerank.stages import Stages
from mmkg.runs.folder import RunFolder
from mmkg.runs.names import MANIFEST
from mmkg.runs.ownership import writable
from mmkg.runs.record import RunRecord
from mmkg.runs.storage import read_run, write_run
from mmkg.runtime import processes
from mmkg.runtime.device import choose_device, seeded
from mmkg.runtime.tensors import prefixed
from mmkg.runtime.working import working
from mmkg.tasks.analogy.answering import Given, solve
from mmkg.tasks.analogy.metrics import evaluate_analogies
from mmkg.tasks.analogy.solver import Solver
from mmkg.tasks.completing import Completer
from mmkg.tasks.links.add import with_additions
from mmkg.tasks.links.asked import Asked, numbered
from mmkg.tasks.links.complete import Scope
from mmkg.tasks.links.names import Names, chosen, resolve
from mmkg.tasks.links.new_entities import described
from mmkg.tasks.links.predict import ExcludeKnown, Predictor, Wanted
from mmkg.tasks.links.restore import require_recipe, restored_stages
from mmkg.tasks.links.score import classified, scored
from mmkg.tasks.links.wording import fact_table, rule_table

PathLike = str | os.PathLike[str]


class Run:
    """What `train`, `train_analogies`, `add` and `load` give.

    A run for analogies has `solve` and `evaluate`. A run for links has all but `solve`.

    Args:
        task: What scores its queries.
        record: Its settings, history, calibration and figures: the content of `run.json`.
        path: Its folder, if it has one.

    Attributes:
        data: The data set that it was trained on.
        model: Its first stage, or its former.
    """

    def __init__(self, task: Stages | Solver, record: RunRecord, path: Path | None = None) -> None:
        self.task, self.record, self.path = task, record, path
        self.data, self.model = task.data, task.model.module

    @property
    def stages(self) -> Stages:
        """The one or two stages that rank links."""
        if not isinstance(self.task, Stages):
            raise InputError(f"{self._name} is an analogy run. Ask it with `mmkg analogy solve`.")
        return self.task

    @property
    def solver(self) -> Solver:
        """What ranks the answers to analogies."""
        if not isinstance(self.task, Solver):
            cure = "`mmkg analogy train` makes a run for analogies."
            raise InputError(f"{self._name} predicts links. {cure}")
        return self.task

    @working("Evaluating")
    def evaluate(
        self,
        split: str = "test",
        sample: int | None = None,
        *,
        given: str | None = None,
        controls: bool = True,
    ) -> Figures:
        """MRR, mean rank and hits, computed afresh. No query meets a mixer that was fitted on it.

        Where the split has false facts too, "classification" has accuracy and average precision.

        Args:
            split: "valid" or "test".
            sample: Rank only so many facts or analogies.
            given: For analogies: pose A, B and C as an "entity", a "text" or a "picture", and leave
                out the questions that lack one.
            controls: For analogies: add the "look_up" baseline and "shuffled_examples".
        """
        self._require_held_out(split)
        if isinstance(self.task, Solver) or given:
            return evaluate_analogies(self.solver, split, sample, given, controls)
        asked, scorer = (self.data, split, self.task.device, sample), self.task.scorer
        figures = Figures(
            evaluate(scorer("entities", split == "valid"), *asked, self.record.first_added),
            relations=evaluate_relations(scorer("relations", split == "valid"), *asked),
        )
        if labelled := classified(self.task, self.record, split, sample):
            figures["classification"] = labelled
        return figures

    @working("Ranking")
    def ranks(self, split: str = "test", sample: int | None = None) -> pd.DataFrame:
        """A row for each query that `evaluate` counts for this `split` and `sample`: the fact, what
        was `asked`, and the `rank`."""
        score = self.stages.scorer("entities", split == "valid")
        self._require_held_out(split)
        facts = asked_facts(self.data, split, sample)
        ranks = rank_facts(score, self.data, facts, self.task.device)
        asked = ["tail"] * len(facts) + ["head"] * len(facts)
        return fact_table(self.data.graph, facts.repeat(2, 1), asked=asked, rank=ranks.numpy())

    def embeddings(self) -> pd.DataFrame:
        """The first stage's vector for each entity, indexed by id."""
        vectors = self.task.model.vectors(self.stages.first_stage.x)
        index = pd.Index(self.data.graph.entities.ids, name="id")
        return pd.DataFrame(vectors.cpu().numpy(), index, copy=True)

    @working("Asking")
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
        image: PathLike | None = None,
        new_is: Literal["head", "tail"] = "head",
        types: Names = None,
    ) -> pd.DataFrame:
        """The best suggestions for whichever of `head`, `relation` and `tail` is not given.

        The two others are ids or names. False facts and blank nodes are never suggested.

        Args:
            k: How many; None for all.
            exclude_known: Hide every supplied fact (True), the training facts ("train") or none
                (False). It changes no score.
            explain: Add the paths, evidence and modalities that moved each score.
            text: Describes something that is not in the graph.
            image: A picture file of it.
            new_is: Its place in the fact, if only the relation is given.
            types: Suggest only entities that have one of these.
        """
        if text is None and image is None:
            wanted = self._wanted(k, exclude_known, types)
            return self._predictor.predict(head, relation, tail, wanted, explain)
        if [head, relation, tail].count(None) != 2 or new_is not in ("head", "tail"):
            raise InputError("With a text or an image, give one of head, relation and tail.")
        new = described(self.data.graph, self.stages.modalities, text, image)
        ends = [head, tail]
        ends[head is not None or (new_is == "tail" and tail is None)] = new.entities.ids[0]
        grown = self.grown(new, {})
        wanted = grown._wanted(k, exclude_known, types)
        return grown._predictor.predict(ends[0], relation, ends[1], wanted, explain, True)

    @working("Asking")
    def predict_many(
        self,
        queries: Asked,
        k: int | None = 10,
        exclude_known: ExcludeKnown = True,
        *,
        out: PathLike | None = None,
        types: Names = None,
        overwrite: bool = False,
        **options: Any,
    ) -> pd.DataFrame:
        """What `predict` gives for each of the `queries`, in their order and far quicker.

        A row also has the number of its `query` from 0, what that `asked` for, and its `rank`.
        `k`, `exclude_known` and `types` are as in `predict`, and `out` and `overwrite` as in
        `complete`.

        Args:
            queries: A file, a DataFrame or rows of (head, relation, tail), by id or name. Each
                lacks one of the three.
            **options: Those of `load_dataset`, for reading a table.
        """
        file, wanted = self._table_file(out, overwrite), self._wanted(k, exclude_known, types)
        facts = numbered(queries, self.stages.data.graph, options, are_queries=True)
        found = self._predictor.predict_many(facts, wanted)
        if file:
            write_facts(found, file)
        return found

    @working("Scoring")
    def score(
        self, facts: Asked, out: PathLike | None = None, *, overwrite: bool = False, **options: Any
    ) -> pd.DataFrame:
        """The `score` of each fact, and the `probability` that it is true, in the given order.

        `out` and `overwrite` are as in `complete`.

        Args:
            facts: A file, a DataFrame or rows of (head, relation, tail), by id or name.
            **options: Those of `load_dataset`, for reading a table.
        """
        file = self._table_file(out, overwrite)
        found = scored(self.stages, self.record, numbered(facts, self.data.graph, options))
        if file:
            write_facts(found, file)
        return found

    @working("Completing")
    def complete(
        self,
        k: int = 1000,
        out: PathLike | None = None,
        *,
        relations: Names = None,
        entities: Names = None,
        candidates: Names = None,
        types: Names = None,
        least_probability: float = 0.0,
        exclude_known: Literal[True, "train"] = True,
        questions: int = 40_000,
        overwrite: bool = False,
    ) -> pd.DataFrame:
        """The `k` likeliest missing facts of the whole graph, each with its best reason.

        False facts and blank nodes are left out. If none is found, a note says why. Where items
        point at shared values, as in a catalogue, the facts come from the model of `fill`.

        Args:
            out: A .csv, .xlsx or .nt file to write them to.
            relations: Only these, by id or name.
            entities: Ask only about these.
            candidates: Only these are answers.
            types: Only entities that have one of these, as answers.
            least_probability: Nothing less likely.
            exclude_known: With "train", held-out facts may be suggested.
            questions: The most queries to ask. `fill`'s model needs one for each item.
            overwrite: Replace `out` if it exists.
        """
        if min(k, questions) < 1 or not 0 <= least_probability <= 1:
            raise InputError("k and questions must be at least 1, and a probability from 0 to 1.")
        file = self._table_file(out, overwrite)
        graph = self.data.graph
        scope = Scope(
            chosen(graph.entities, entities, "entity"),
            chosen(graph.entities, candidates, "entity") & of_types(graph, types),
            chosen(graph.relations, relations, "relation"),
            *(k, least_probability, questions, exclude_known != "train"),
        )
        found = self._completer.complete(scope)
        if file:
            write_facts(found.drop(columns="path"), file)
        return found

    @working("Judging facts")
    def suspect(
        self,
        k: int | None = 1000,
        out: PathLike | None = None,
        *,
        relations: Names = None,
        entities: Names = None,
        overwrite: bool = False,
    ) -> pd.DataFrame:
        """The `k` facts that look most wrong, each with the `probability` that it is.

        Each is judged without its own evidence. Held-out facts are judged only in a catalogue.
        `out`, `relations`, `entities` and `overwrite` are as in `complete`.
        """
        file = self._table_file(out, overwrite)
        graph = self.data.graph
        masks = (
            chosen(graph.relations, relations, "relation"),
            chosen(graph.entities, entities, "entity"),
        )
        with seeded(self.record.settings.training.seed, self.task.device):
            found = self._completer.suspect(_most(k), *masks)
        if file:
            write_facts(found, file)
        return found

    def rules(self, relation: str | None = None, k: int | None = 20) -> pd.DataFrame:
        """The `k` surest rules that were counted on the training facts, for a `relation` or all."""
        if (stage := self.stages.second_stage) is None:
            raise InputError(
                "This run has no second stage, and so no rules. Train with the default model, or "
                "with --set rerank=true."
            )
        graph = self.data.graph
        wanted = None if relation is None else resolve(graph.relations, relation, "relation")
        return rule_table(graph, stage.rules, wanted, _most(k))

    @working("Solving")
    def solve(
        self,
        a: Given,
        b: Given,
        c: Given,
        k: int | None = 10,
        *,
        examples: Iterable[Sequence[Given]] = (),
        explain: bool = False,
    ) -> pd.DataFrame:
        """The best `k` answers to "`a` is to `b` as `c` is to ?", or all for None.

        Each of the three is an entity's id or name, any other text, or a picture file.

        Args:
            examples: More pairs like `a` and `b`, which show the same relation.
            explain: Add why the relation was inferred, and the evidence for each answer.
        """
        calibration, pairs = self.record.calibration.get("analogies"), [(a, b), *examples]
        asked = pairs, c, _most(k), explain
        return solve(self.solver, self._encoders, calibration or Calibration(), *asked)

    def grown(
        self, entities: KnowledgeGraph, facts: Mapping[str, Facts], remove: Tensor | None = None
    ) -> "Run":
        """A run that has these new `entities` too, and these `facts`, by split, in which they are
        numbered after the run's own; and that lacks the [n, 3] facts to `remove`. `mmkg.add` reads
        all three from files."""
        stages, record = self.stages, self.record
        require_recipe(record, "A new entity")
        if stages.model.shards:
            raise InputError("A run on shards cannot be changed. Do this without torchrun.")
        with seeded(record.settings.training.seed, stages.device):
            stages = with_additions(
                stages, entities, facts, remove, self._encoders, record.settings.training
            )
        first = record.first_added or len(self.data.graph.entities)
        changes = {"first_added": first, "query_relations": stages.first_stage.num_relations}
        return Run(stages, record.model_copy(update=changes))

    @working("Saving the run")
    def _save(self, folder: RunFolder) -> None:
        model = self.task.model
        sharded = prefixed("first_stage", sharded_weights(model))
        write_run(folder, self.record, self.data, self.task.tensors(), sharded, model.shards)
        self.path = folder.path

    def _table_file(self, out: PathLike | None, overwrite: bool) -> Path | None:
        """Of the processes that share a run, the first writes it."""
        if out is None or (self.task.model.shards and processes.rank()):
            return None
        return writable(out, overwrite, tuple(WRITERS))

    def _wanted(self, k: int | None, exclude_known: ExcludeKnown, types: Names) -> Wanted:
        return Wanted(_most(k), exclude_known, of_types(self.stages.data.graph, types))

    def _require_held_out(self, split: str) -> None:
        if self.record.final and not len(self.data.held_out(split)):
            raise InputError(
                "This run was fitted on all supplied facts (--final), so it has seen those that "
                "were held out. The figures of its first fit are under 'metrics' in run.json."
            )

    @property
    def _name(self) -> str:
        return str(self.path or "This")

    @cached_property
    def _predictor(self) -> Predictor:
        return Predictor(self.stages, self.record.calibration)

    @cached_property
    def _completer(self) -> Completer:
        return Completer(self.stages, self.record)

    @cached_property
    def _encoders(self) -> RunEncoders:
        return RunEncoders(self.record.settings.encoders, self.data.graph, str(self.task.device))

    def _repr_html_(self) -> str:
        about = {
            "model": self.record.model,
            "modalities": ", ".join(self.record.modalities),
            "training": f"{self.record.training_seconds:,.0f} s",
            "folder": self.path or "in memory",
        }
        stored = Figures({split: own for split, own in self.record.metrics.items() if own})
        return as_html(about) + self.data._repr_html_() + (stored._repr_html_() if stored else "")

    def __repr__(self) -> str:
        return f"Run(model={self.record.model!r}, {self.record.modalities}, {self.data})"


@working("Opening the run")
def load(
    path: PathLike,
    model: nn.Module | None = None,
    *,
    evidence: Sequence[Evidence] = (),
    device: str | None = None,
    together: bool = False,
) -> Run:
    """Open a run folder. It holds weights and no code, so it says which of your classes it needs.

    Args:
        path: The folder.
        model: For a run of your own module, one built the same way. It is filled in.
        evidence: Your own `Evidence`, built the same way. Copies of it are filled in.
        device: "cpu" or "cuda"; by default a GPU if there is one.
        together: All processes of `torchrun` open it, and will make the same calls on it in the
            same order. Its entity table is then sharded, under the same conditions as in `train`.
    """
    folder, place = RunFolder(Path(path)), choose_device(device)
    with torch.random.fork_rng(devices=[]):
        record, data, weights = read_run(folder)
        if record.task == "analogies":
            if model is not None or evidence:
                raise InputError(f"{folder.path} is an analogy run, and needs no module of yours.")
            with folder.reading(MANIFEST):
                return Run(Solver.restored(data, record, weights, place), record, folder.path)
        stages = restored_stages(data, record, weights, place, model, evidence, folder, together)
        return Run(stages, record, folder.path)


def _most(k: int | None) -> int | None:
    if k is not None and k < 1:
        raise InputError(f"k must be at least 1, not {k}.")
    return k
