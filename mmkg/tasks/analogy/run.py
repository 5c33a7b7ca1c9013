"""A trained analogy solver, and the way to and from its folder."""

from collections.abc import Mapping
from dataclasses import replace
from pathlib import Path
from typing import Any

import pandas as pd
import torch
from torch import Tensor

from mmkg.encoders.of_run import RunEncoders
from mmkg.errors import InputError
from mmkg.former import FormerSettings
from mmkg.graph.dataset import Dataset
from mmkg.models.former_links import FormerLinks
from mmkg.runtime.tensors import prefixed, under
from mmkg.tasks.analogy.answering import Given, solve
from mmkg.tasks.analogy.metrics import figures, look_up, with_shuffled_examples
from mmkg.tasks.analogy.questions import FORMS, Analogies
from mmkg.tasks.analogy.solver import Solver
from mmkg.tasks.notebook import Figures, run_as_html
from mmkg.tasks.run import stages_of, weights_of


class AnalogyRun:
    """`record` is the content of `run.json`."""

    def __init__(self, solver: Solver, record: dict[str, Any], path: Path | None = None) -> None:
        self.solver = solver
        self.data = solver.analogies.data
        self.model = solver.model
        self.record = record
        self.path = path
        device = str(solver.graph.n_id.device)
        self.encoders = RunEncoders(record["settings"], self.data.graph, device)

    def solve(self, a: Given, b: Given, c: Given, k: int | None = 10) -> pd.DataFrame:
        """The best `k` answers to "A is to B as C is to ?", or all for `k=None`.

        Each of the three is an entity's id or name, any other text, or a picture file.
        """
        return solve(self.solver, self.encoders, (a, b, c), k)

    def evaluate(
        self,
        split: str = "test",
        sample: int | None = None,
        *,
        given: str | None = None,
        controls: bool = True,
    ) -> Figures:
        """MRR, mean rank and hits, overall and under "seen" and "novel", computed afresh.

        `given` poses every input as an "entity", a "text" or a "picture", and leaves out the
        questions that lack one.
        `controls` adds the same figures for the "look_up" baseline and with "shuffled_examples".
        """
        analogies = self.solver.analogies
        if split not in ("valid", "test"):
            raise InputError(f"There is no held-out split {split!r}. Choose 'valid' or 'test'.")
        if given not in (None, *FORMS):
            raise InputError(f"given takes {' or '.join(FORMS)}, not {given!r}.")
        if sample is not None and sample < 1:
            raise InputError(f"A sample has at least 1 question, not {sample}.")
        asked = analogies.questions[split]
        if not len(asked):
            raise InputError(f"This run has no {split} question, and so no figure.")
        if given:
            asked = replace(asked, forms=torch.full_like(asked.forms, FORMS.index(given)))
            if given != "entity":
                has = self.solver.graph.get("has_text" if given == "text" else "has_image")
                if has is None or not len(asked := asked[has.cpu()[asked.given].all(1)]):
                    raise InputError(f"No {split} question has a {given} for all of A, B and C.")
        asked = asked.sample(sample) if sample and sample < len(asked) else asked
        score = self.solver.scorer(cross_validated=split == "valid")
        found = Figures(figures(score, asked, analogies))
        found["facts_also_in_train"] = analogies.left_out(split)
        if controls:
            found["look_up"] = figures(look_up(analogies), asked, analogies)
            found["shuffled_examples"] = figures(score, with_shuffled_examples(asked), analogies)
        return found

    def tensors(self) -> dict[str, Tensor]:
        solver = self.solver
        return {
            **prefixed("questions", solver.analogies.tensors()),
            **prefixed("former", self.model.state_dict()),
            **prefixed("links", weights_of(solver.links) if solver.links else {}),
            **prefixed("weights", solver.weights),
            "names": solver.names,
        }

    @classmethod
    def restored(
        cls,
        data: Dataset,
        record: dict[str, Any],
        tensors: Mapping[str, Tensor],
        device: torch.device,
        path: Path,
    ) -> "AnalogyRun":
        modalities, settings = record["modalities"], FormerSettings().updated(record["settings"])
        model = FormerLinks(data.graph, modalities, settings, record["blueprint"])
        model.load_state_dict(under("former", tensors))
        links = record["links"] and stages_of(
            data, record["links"], under("links", tensors), device
        )
        analogies = Analogies.unpack(data, under("questions", tensors))
        graph = data.graph.to_flat(modalities).to(device)
        solver = Solver(analogies, graph, model.to(device), links, tensors["names"])
        solver.inputs, solver.weights = record["mixer_inputs"], under("weights", tensors)
        return cls(solver, record, path)

    def _repr_html_(self) -> str:
        return run_as_html(self)

    def __repr__(self) -> str:
        return (
            f"AnalogyRun(model={self.record['model']!r}, {self.record['modalities']}, {self.data})"
        )
