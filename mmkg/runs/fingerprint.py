"""What a checkpoint keeps of its data, to tell whether it is resumed on the same."""

import json
import os
from collections.abc import Collection, Mapping

import torch
from torch import Tensor

from mmkg.graph.dataset import Dataset
from mmkg.graph.modalities import ENTITY, features_of
from mmkg.graph.packing import pack
from mmkg.runtime.atomic import file_digest
from mmkg.runtime.tensors import digest_of

DIRECTIONS = 4
TOLERANCE = 0.01


class Fingerprint:
    """An encoder's rounding depends on the batch, the threads and the device. So `digest` covers
    the texts and pictures themselves, and of their features `projections` are compared roughly.

    Args:
        questions: Further tensors that the training reads.
    """

    def __init__(
        self, data: Dataset, modalities: Collection[str], questions: Mapping[str, Tensor] = {}
    ) -> None:
        words, self._tensors = pack(data, modalities)
        self._ids = [words["entities"]["ids"], words["relations"]["ids"]]
        self._questions = questions
        encoded = features_of(data.graph, {"text", "image"} & {*modalities})
        self.projections = {n: _projected(x) for n, x in encoded.items() if x.is_floating_point()}
        exact = {
            name: tensor
            for name, tensor in self._tensors.items()
            if name.removeprefix(f"{ENTITY}/") not in self.projections
        }
        nodes = data.graph[ENTITY]
        texts = list(nodes.texts) if "text" in modalities else []
        pictures = [
            [file_digest(path) for path in own if os.path.isfile(path)]
            for own in (nodes.pictures if "image" in modalities else [])
        ]
        self.digest = digest_of({**exact, **questions}, json.dumps([self._ids, texts, pictures]))

    def has_features_like(self, projections: Mapping[str, Tensor]) -> bool:
        return projections.keys() == self.projections.keys() and all(
            own.shape == projections[name].shape
            and bool(((own - projections[name]).abs() <= TOLERANCE * own[:, :1]).all())
            for name, own in self.projections.items()
        )

    def digest_with_features(self) -> str:
        """All that a checkpoint without projections knows of its data."""
        digest = digest_of(self._tensors, json.dumps(self._ids))
        return digest_of(self._questions, digest) if self._questions else digest


def _projected(features: Tensor) -> Tensor:
    """Each row's length, and its products with a few fixed, noise-like vectors."""
    x = features.detach().cpu().float().reshape(len(features), -1)
    steps = torch.arange(1, x.size(1) * DIRECTIONS + 1, dtype=torch.float64)
    directions = steps.square().sin().float().view(-1, DIRECTIONS)
    return torch.cat([x.norm(dim=1, keepdim=True), x @ directions], 1).nan_to_num()
