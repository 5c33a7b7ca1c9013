"""Saving a training's state, and going on from it only with the same data and settings."""

from collections.abc import Callable, Iterator, Mapping
from contextlib import contextmanager
from dataclasses import asdict
from functools import partial
from typing import Any

import torch
from pydantic import TypeAdapter
from torch import Tensor, nn

from mmkg.errors import InputError
from mmkg.nn.tables import sharded_weights
from mmkg.runs.fingerprint import Fingerprint
from mmkg.runs.folder import RunFolder
from mmkg.runs.names import BUILT_ON_TOKENS, LATER_STAGES
from mmkg.runs.parts import Staged
from mmkg.runs.sharded import with_rows, write_in_shards
from mmkg.runtime import processes
from mmkg.runtime.shards import Shards
from mmkg.runtime.tensors import prefixed, under
from mmkg.training.learner import Learner, load_learned
from mmkg.training.link_predictor import as_link_predictor
from mmkg.training.progress import Progress
from mmkg.training.settings import STOPPING_KEYS


class Checkpoints:
    """A run that trains several models has a checkpoint for each later `stage`."""

    def __init__(
        self,
        folder: RunFolder,
        data: Fingerprint,
        settings: Mapping[str, Any],
        resume: bool,
        stage: str = "",
    ) -> None:
        self.stage = stage
        self.folder = folder
        self.data = data
        self.settings = {key: value for key, value in settings.items() if key not in STOPPING_KEYS}
        self.resume = resume
        self._step = 0

    def of_tokens(self, ending: str = "") -> "Checkpoints":
        """Those of the stage that trains a former's tokens before this one."""
        stage = ("final-tokens" if self.stage else "tokens") + ending
        return Checkpoints(self.folder, self.data, self.settings, self.resume, stage)

    def save(self, progress: Progress, learner: Learner, device: torch.device) -> None:
        """The first process calls it; for a model with shards, all do."""
        tensors = learner.tensors()
        sharded = [name for name, x in tensors.items() if learner.is_sharded(name, x)]
        write = partial(self._write, progress, device)
        write_in_shards(self.folder, "checkpoint", tensors, sharded, learner.model.shards, write)

    def _write(
        self,
        progress: Progress,
        device: torch.device,
        whole: Mapping[str, Tensor],
        staged: Mapping[str, Staged],
    ) -> None:
        tensors = {**whole, "random/cpu": torch.get_rng_state()}
        tensors |= prefixed("projections", self.data.projections)
        if device.type == "cuda":
            tensors["random/cuda"] = torch.cuda.get_rng_state(device)
        state = {
            "inputs": self.data.digest,
            "settings": self.settings,
            "progress": asdict(progress),
        }
        if progress.step > self._step:
            self.folder.forget_checkpoints(BUILT_ON_TOKENS.get(self.stage, ()))
        if self.stage in ("", "tokens") and not self.resume:
            # They built on a first stage that is being replaced.
            self.folder.forget_checkpoints(LATER_STAGES)
        self.folder.write_checkpoint(state, tensors, self.stage, staged)

    def restore_weights(self, model: nn.Module) -> bool:
        """Fill in the model alone, for what must be known before its graph is prepared."""
        sharded, shards = prefixed("model", sharded_weights(model)), as_link_predictor(model).shards
        stored = self._stored(lambda name, _: name in sharded, shards, "model/")
        if stored:
            with self._same_shape():
                load_learned(model, under("model", stored[1]))
        return stored is not None

    def restore(self, learner: Learner, device: torch.device) -> Progress:
        """Where the run stood; the beginning if there is nothing to resume."""
        stored = self._stored(learner.is_sharded, learner.model.shards)
        if stored is None:
            return Progress()
        state, tensors = stored
        with self._same_shape():
            learner.restore(tensors)
        torch.set_rng_state(tensors["random/cpu"])
        if device.type == "cuda" and "random/cuda" in tensors:
            torch.cuda.set_rng_state(tensors["random/cuda"], device)
        self._step = state["progress"]["step"]
        return TypeAdapter(Progress).validate_python(state["progress"])

    def _stored(
        self, is_sharded: Callable[[str, Tensor], bool], shards: Shards | None, prefix: str = ""
    ) -> tuple[dict[str, Any], dict[str, Tensor]] | None:
        """The state, and the tensors with this `prefix`. Any number of processes may have saved."""

        def read() -> tuple[dict[str, Any], dict[str, Tensor]] | None:
            stored = self.folder.read_checkpoint(self.stage, True) if self.resume else None
            if stored is None:
                return None
            self._require_same(*stored)
            own = with_rows(self.folder, *stored, is_sharded, shards, prefix)
            return stored[0], {
                name: x.clone() if name in stored[1] else x for name, x in own.items()
            }

        # Without shards, the other processes need not see the folder.
        return read() if shards else processes.from_first(read)

    def _require_same(self, state: Mapping[str, Any], tensors: Mapping[str, Tensor]) -> None:
        changed = [
            f"{key} {before} (now {self.settings.get(key)})"
            for key, before in state["settings"].items()
            if self.settings.get(key, None if key in ("task", "model") else before) != before
        ]
        if "inputs" not in state:
            if state["data"] != self.data.digest_with_features():
                cause = "facts, texts, pictures or encoders differ, or its cache is gone"
                raise self._refusal(f"other data: its {cause}")
        elif state["inputs"] != self.data.digest:
            raise self._refusal("other data: its facts, texts, pictures or numbers differ")
        if changed:
            raise self._refusal(", ".join(changed))
        if "inputs" in state and not self.data.has_features_like(under("projections", tensors)):
            raise self._refusal("other data: the features of its texts or pictures differ")

    @contextmanager
    def _same_shape(self) -> Iterator[None]:
        try:
            yield
        except RuntimeError as error:
            raise self._refusal("a model of another shape") from error

    def _refusal(self, cause: str) -> InputError:
        return InputError(
            f"Cannot resume {self.folder.path}: it was trained with {cause}. Restore that, choose "
            "another folder, or start again with --overwrite in place of --resume."
        )
