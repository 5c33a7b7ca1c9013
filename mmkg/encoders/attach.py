"""Putting frozen features on a graph's nodes."""

from collections.abc import Collection, Sequence
from dataclasses import dataclass
from functools import cached_property

import torch
from torch_geometric.data import HeteroData

from mmkg.console import counted, note
from mmkg.encoders.batches import encode_pictures, encode_texts
from mmkg.encoders.cache import Features
from mmkg.encoders.image import ImageEncoder
from mmkg.encoders.numbers import encode_numbers
from mmkg.encoders.text import TextEncoder
from mmkg.graph.facts import degrees
from mmkg.graph.mkg import ENTITY, FEATURES, PICTURE_TOKENS, encoded_modalities, facts_of
from mmkg.settings import Settings, setting


@dataclass(frozen=True)
class EncoderSettings(Settings):
    text_encoder: str = "sentence-transformers/all-MiniLM-L6-v2"
    image_encoder: str = "hf-hub:timm/vit_base_patch32_clip_224.openai"
    max_tokens: int = setting(128, least=4)
    text_spans: int = setting(0, below=65)
    region_grid: int = setting(2, least=1)
    pretrained_layers: bool = True
    picture_tokens: bool = False
    coupled_layers: int = setting(3, least=1)
    token_grid: int = 2


class Encoders:
    """The frozen encoders that these settings name, each found at its first use."""

    def __init__(self, settings: EncoderSettings, device: str) -> None:
        self.settings, self.device = settings, device

    @cached_property
    def text(self) -> TextEncoder:
        own = self.settings
        return TextEncoder(
            own.text_encoder, own.max_tokens, self.device, own.text_spans, own.pretrained_layers
        )

    @cached_property
    def image(self) -> ImageEncoder:
        own = self.settings
        return ImageEncoder(
            own.image_encoder,
            own.region_grid,
            self.device,
            own.pretrained_layers,
            own.coupled_layers,
            own.token_grid,
        )


_DEPENDS_ON = {
    "text": ("text_encoder", "max_tokens", "text_spans", "pretrained_layers"),
    "image": (
        *("image_encoder", "region_grid", "pretrained_layers"),
        *("picture_tokens", "coupled_layers", "token_grid"),
    ),
}


def still_to_encode(
    graph: HeteroData, modalities: Collection[str], settings: EncoderSettings
) -> list[str]:
    """Those that have no features yet, or features that we made under other settings."""
    used, encoded = getattr(graph, "encoded_with", {}), encoded_modalities(graph)
    changed = {key for key, value in used.items() if getattr(settings, key) != value}
    return [m for m in modalities if m not in encoded or changed & set(_DEPENDS_ON.get(m, ()))]


def attach_features(
    graph: HeteroData, modalities: Collection[str], settings: EncoderSettings, device: str
) -> None:
    """Encode those of `modalities` that some entity has. No other modality loads its encoder."""
    nodes = graph[ENTITY]
    # Both encoders are found first, so that a wrong name does not cost the other one's work.
    encoders = Encoders(settings, device)
    text_encoder = encoders.text if "text" in modalities and any(nodes.texts) else None
    image_encoder = encoders.image if "image" in modalities and any(nodes.pictures) else None

    if text_encoder:
        by_text = encode_texts(text_encoder, filter(None, nodes.texts))
        _attach(graph, "text", [[by_text[text]] if text else [] for text in nodes.texts])
        _record(graph, "text", settings)
    if image_encoder:
        paths = (path for pictures in nodes.pictures for path in pictures)
        by_path, problems = encode_pictures(image_encoder, paths)
        if problems:
            note(f"Going on without {counted(len(problems), 'unreadable picture')}:")
        for problem in problems:
            note(f"  {problem}")
        found = [[by_path[p] for p in pictures if p in by_path] for pictures in nodes.pictures]
        _attach(graph, "image", found)
        _attach_tokens(graph, found if settings.picture_tokens else [])
        nodes.pictures = [tuple(filter(by_path.__contains__, own)) for own in nodes.pictures]
        _record(graph, "image", settings)
    if "number" in modalities and not nodes.numbers.isnan().all():
        in_training = degrees(facts_of(graph), nodes.num_nodes) > 0
        nodes.x_number = encode_numbers(nodes.numbers, in_training)
        nodes.has_number = ~nodes.numbers.isnan().all(1)


def _record(graph: HeteroData, modality: str, settings: EncoderSettings) -> None:
    used = {key: getattr(settings, key) for key in _DEPENDS_ON[modality]}
    graph.encoded_with = getattr(graph, "encoded_with", {}) | used


def _attach(graph: HeteroData, modality: str, items: Sequence[list[Features]]) -> None:
    """Each entity gets the mean over its items. Rows without any are zero, and masked."""
    example = next((own[0] for own in items if own), None)
    if example is None:
        return
    for attribute, part in zip(FEATURES[modality], ("pooled", "regions"), strict=True):
        if part not in example:
            del graph[ENTITY][attribute]
            continue
        x = torch.zeros(len(items), *example[part].shape)
        for row, own in enumerate(items):
            for item in own:
                x[row] += item[part] / len(own)
        graph[ENTITY][attribute] = x
    graph[ENTITY][f"has_{modality}"] = torch.tensor([bool(own) for own in items])


def _attach_tokens(graph: HeteroData, items: Sequence[list[Features]]) -> None:
    """Those of each entity's first picture: a mean of tokens would be no picture at all."""
    del graph[ENTITY][PICTURE_TOKENS]
    example = next((own[0] for own in items if own), {})
    if "tokens" in example:
        blank = torch.zeros_like(example["tokens"])
        tokens = [own[0]["tokens"] if own else blank for own in items]
        graph[ENTITY][PICTURE_TOKENS] = torch.stack(tokens)
