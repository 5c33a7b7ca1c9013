"""From the earlier formats of a run to today's. The stored files stay as they are."""

import re
from collections.abc import Mapping
from typing import Any

import torch
from torch import Tensor

from mmkg.rerank.mixer import Mixer
from mmkg.runtime.tensors import prefixed

IF_UNRECORDED = {"sentence_modules": False, "picture_crop": True}
"""How the features were computed in a run or a checkpoint that lacks these settings."""
_FORMER_IF_UNRECORDED = {
    "shortcut": False,
    "token_epochs": 0,
    "pair_cue": False,
    "gate_scope": "text",
    "name_weight": 0.0,
    "picture_rank": 128,
}
_ANALOGY_IF_UNRECORDED = {"relation_naming": 0.0, "background_share": 0.0}
_COLUMNS = {
    "/(log |best |)share$": lambda m: f"/{m[1].replace('best', 'best log')}probability",
    "^(former|resemblance)$": r"\1/log probability",
    "asker": "query",
}
_WEIGHTS = {
    r"^(links/|)first/": r"\1first_stage/",
    r"^(links/|)second/": r"\1second_stage/",
    r"second_stage/(lstm|features)/": r"second_stage/evidence/\1/model.",
    r"second_stage/(entities|relations)/": r"second_stage/mixers/\1/",
    r"(mixers/\w+)/first$": r"\1/input_layer",
    r"(mixers/\w+)/second$": r"\1/hidden_layer",
    r"(mixers/\w+)/by_relation$": r"\1/by_group",
}


def migrated(record: dict[str, Any], weights: dict[str, Tensor]) -> dict[str, Tensor]:
    """Changes the `record` in place, and gives the weights under today's names."""
    if record["format"] == 1:
        weights = {_renamed(name, _WEIGHTS): tensor for name, tensor in weights.items()}
        _from_format_1(record, weights, "")
    return weights


def former_if_unrecorded(settings: Mapping[str, Any]) -> dict[str, Any]:
    """What the former of a run or a checkpoint was, if its `settings` are too old to say."""
    if "backbone" not in settings or "shortcut" in settings:
        return {}
    return _FORMER_IF_UNRECORDED | (_ANALOGY_IF_UNRECORDED if "relaxation" in settings else {})


def _from_format_1(record: dict[str, Any], weights: dict[str, Tensor], prefix: str) -> None:
    record["settings"] = (
        IF_UNRECORDED | record["settings"] | former_if_unrecorded(record["settings"])
    )
    stage = record.get("second_stage") or {"inputs": {}}
    for names in (*stage["inputs"].values(), *record.get("mixer_inputs", {}).values()):
        names[:] = [_renamed(name, _COLUMNS) for name in names]
    epochs = torch.tensor(stage.get("feature_epochs") or 0)
    weights[f"{prefix}second_stage/evidence/features/best_epochs"] = epochs
    if record.get("links"):
        _from_format_1(record["links"], weights, "links/")
    for name, inputs in record.get("mixer_inputs", {}).items():
        # Bare weights [groups, columns], or [groups, folds + 1, columns].
        own = weights.pop(f"weights/{name}")
        own = own.view(len(own), -1, len(inputs)).transpose(0, 1)
        mixer = Mixer(inputs, own.size(1), folds=len(own) - 1, refit=True)
        weights |= prefixed(f"mixers/{name}", mixer.state_dict() | {"by_group": own})


def _renamed(name: str, patterns: dict[str, Any]) -> str:
    for pattern, replacement in patterns.items():
        name = re.sub(pattern, replacement, name)
    return name
