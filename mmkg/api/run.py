"""A trained model with its data, and the way to and from its folder."""

import json
import os
from functools import cached_property
from pathlib import Path
from typing import Any

import pandas as pd
import safetensors.torch
import torch
from torch import nn

from mmkg.device import choose_device
from mmkg.errors import InputError
from mmkg.evaluation.calibration import Calibration
from mmkg.evaluation.metrics import evaluate
from mmkg.graph.dataset import Dataset
from mmkg.graph.mkg import flatten
from mmkg.graph.packing import pack, unpack
from mmkg.inference.predict import ExcludeKnown, Predictor
from mmkg.models.plan import CUSTOM
from mmkg.models.recipes import ModelSettings, build_model
from mmkg.store.run_folder import MANIFEST, RunFolder
from mmkg.store.tensors import to_bytes
from mmkg.training.protocol import Ranker, prepared, require_link_predictor

PARTS = ("vocabularies.json", "graph.safetensors", "weights.safetensors")


class Run:
    """`record` is the content of `run.json`: settings, history, calibration and metrics."""

    def __init__(
        self,
        data: Dataset,
        model: nn.Module,
        record: dict[str, Any],
        device: torch.device,
        path: Path | None = None,
    ) -> None:
        self.data = data
        self.model = model
        self.record = record
        self.path = path
        graph = flatten(data.graph, record["modalities"]).to(device)
        self.ranker = Ranker(model, prepared(model, graph))

    def evaluate(self, split: str = "test") -> dict[str, float]:
        """Filtered MRR, mean rank and hits over the heads and tails of a split, computed afresh."""
        return evaluate(self.ranker, self.data, split, self.ranker.device)

    def predict(
        self,
        head: str | None = None,
        relation: str | None = None,
        tail: str | None = None,
        k: int | None = 10,
        exclude_known: ExcludeKnown = True,
    ) -> pd.DataFrame:
        """The best `k` tails or heads, whichever is not given; all of them for `k=None`.

        Each argument is an id or a name. `exclude_known` hides every supplied fact (True), the
        training facts ("train") or none (False), and changes no score.
        """
        return self._predictor.predict(head, relation, tail, k, exclude_known)

    @cached_property
    def _predictor(self) -> Predictor:
        return Predictor(self.data, self.ranker, Calibration(**self.record["calibration"]))

    def __repr__(self) -> str:
        return f"Run(model={self.record['model']!r}, {self.record['modalities']}, {self.data})"


def save(run: Run, folder: RunFolder) -> None:
    words, tensors = pack(run.data, run.record["modalities"])
    contents = json.dumps(words).encode(), to_bytes(tensors), to_bytes(run.model.state_dict())
    folder.write(run.record, dict(zip(PARTS, contents, strict=True)))


def load(
    path: str | os.PathLike[str], model: nn.Module | None = None, *, device: str | None = None
) -> Run:
    """Open a run folder. For a run of your own module, pass one built the same way as `model`."""
    folder, place = RunFolder(Path(path)), choose_device(device)
    record, (words, tensors, weights) = folder.read(*PARTS)
    with folder.reading(MANIFEST):
        data = unpack(json.loads(words), safetensors.torch.load(tensors))
        if model is None and record["model"] == CUSTOM:
            raise InputError(
                f"{folder.path} was trained with a module of your own, and a run holds no code. "
                "Build the module again, and call mmkg.load(path, model=module)."
            )
        if model is None:
            with torch.random.fork_rng(devices=[]):
                settings = ModelSettings().updated(record["settings"])
                model = build_model(data.graph, record["modalities"], settings)
    require_link_predictor(model)
    try:
        model.load_state_dict(safetensors.torch.load(weights))
    except RuntimeError as error:
        detail = " ".join(str(error).split())[:300]
        raise InputError(f"The weights in {folder.path} do not fit the model. {detail}") from error
    return Run(data, model.to(place), record, place, folder.path)
