"""The features of entities' bare names."""

from collections.abc import Iterable

import torch
import torch.nn.functional as F
from torch import Tensor

from mmkg.encoders.attach import Encoders
from mmkg.encoders.batches import encode_texts
from mmkg.encoders.languages import ENGLISH
from mmkg.encoders.text import TextEncoder
from mmkg.graph.knowledge_graph import entity_names
from mmkg.graph.modalities import NAME, SECOND_NAME
from mmkg.runtime.console import note
from mmkg.tasks.analogy.questions import Analogies
from mmkg.tasks.plan import Plan

LARGER_ENGLISH = "sentence-transformers/all-mpnet-base-v2"
FEW_PAIRS_PER_CANDIDATE = 2
MOST_CANDIDATES = 20_000


def usual_name_encoder(analogies: Analogies, plan: Plan) -> str | None:
    """A larger encoder pays where the pairs are so few that the names must tell the answer."""
    candidates, pairs = len(analogies.candidates), len(analogies.pairs.unique(dim=0))
    is_sparse = pairs < FEW_PAIRS_PER_CANDIDATE * candidates and candidates <= MOST_CANDIDATES
    is_english = "text" in plan.modalities and plan.settings.encoders.text_encoder == ENGLISH
    if plan.name != "default" or not is_sparse or not is_english:
        return None
    note(f"Pairs are few, so names are also read by {LARGER_ENGLISH} (the setting name_encoder).")
    return LARGER_ENGLISH


def name_features(analogies: Analogies, plan: Plan, device: torch.device) -> dict[str, Tensor]:
    """By attribute, unit vectors [entities, width]: the feature of each name, or the mean of its
    words'. An entity without a text has zeros."""
    assert plan.settings.analogy
    names = entity_names(analogies.data.graph) if "text" in plan.modalities else []

    def encoded(encoder: TextEncoder, entities: Iterable[int]) -> Tensor:
        words = {at: analogies.words.get(at, [names[at]]) for at in entities if names[at]}
        found = encode_texts(encoder, (word for own in words.values() for word in own))
        x = torch.zeros(len(names), len(next(iter(found.values()))["pooled"]))
        for at, own in words.items():
            x[at] = sum(found[word]["pooled"] for word in own)
        return F.normalize(x)

    if not any(names):
        return {}
    first = Encoders(plan.settings.encoders, str(device)).text
    features = {NAME: encoded(first, range(len(names)))}
    candidates = analogies.candidates.tolist()
    if (second := plan.settings.analogy.name_encoder) and any(names[at] for at in candidates):
        features[SECOND_NAME] = encoded(TextEncoder(second, device=str(device)), candidates)
    return features
