"""Putting frozen features on a graph's nodes."""

from collections.abc import Collection, Iterable, Iterator, Sequence
from functools import cache, cached_property
from typing import Any

import torch
from pydantic import Field, NonNegativeInt, PositiveInt
from torch import Tensor

from mmkg.encoders.batches import encode_pictures, encode_texts, thumbnails
from mmkg.encoders.cache import Features
from mmkg.encoders.image import ImageEncoder
from mmkg.encoders.languages import ENGLISH, MULTILINGUAL, is_notable
from mmkg.encoders.numbers import encode_numbers
from mmkg.encoders.text import TextEncoder
from mmkg.errors import InputError
from mmkg.graph.facts import degrees
from mmkg.graph.knowledge_graph import ENTITY, KnowledgeGraph, facts_of
from mmkg.graph.modalities import FEATURES, PICTURE_TOKENS, attributes_of, encoded_modalities
from mmkg.runtime.console import counted, note
from mmkg.runtime.mapped import mapped_zeros
from mmkg.settings import Settings

ENTITIES_AT_ONCE = 50_000


class EncoderSettings(Settings):
    """What the frozen encoders read. The manual's page of settings explains each."""

    text_encoder: str = ENGLISH
    image_encoder: str = "hf-hub:timm/vit_base_patch32_clip_224.openai"
    text_revision: str | None = None
    image_revision: str | None = None
    sentence_modules: bool = True
    text_prompt: str | None = None
    picture_crop: bool = False
    max_tokens: int = Field(default=128, ge=4)
    text_spans: int = Field(default=0, ge=0, le=64)
    region_grid: PositiveInt = 2
    pretrained_layers: bool = True
    picture_tokens: bool = False
    coupled_layers: PositiveInt = 3
    token_grid: NonNegativeInt = 2


class Encoders:
    """The frozen encoders that these settings name, each found at its first use."""

    def __init__(self, settings: EncoderSettings, device: str) -> None:
        self.settings, self.device = settings, device

    @cached_property
    def text(self) -> TextEncoder:
        own = self.settings
        return TextEncoder(
            own.text_encoder,
            own.max_tokens,
            self.device,
            own.text_spans,
            own.pretrained_layers,
            revision=own.text_revision,
            modules=own.sentence_modules,
            prompt=own.text_prompt,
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
            revision=own.image_revision,
            crop=own.picture_crop,
        )

    def admit_pictures(self) -> None:
        """Called before pictures are encoded."""

    def admit_texts(self, texts: Sequence[str]) -> None:
        """Called before these are encoded. Warns of those of which the encoder loses much."""
        unread = cache(self.text.unread)
        if lost := [text for text in texts if not text.isascii() and is_notable(text, unread)]:
            name = self.settings.text_encoder
            other = (
                f" A new run with --set text_encoder={MULTILINGUAL[name]} can."
                if name in MULTILINGUAL
                else ""
            )
            note(
                f"Warning: the text encoder {name} cannot read much of "
                f"{counted(len(lost), 'text')}, such as {lost[0][:60]!r}.{other}"
            )


DEPENDS_ON = {
    "text": (
        *("text_encoder", "text_revision", "sentence_modules", "text_prompt"),
        *("max_tokens", "text_spans", "pretrained_layers"),
    ),
    "image": (
        *("image_encoder", "image_revision", "picture_crop", "region_grid", "pretrained_layers"),
        *("picture_tokens", "coupled_layers", "token_grid"),
    ),
}


def still_to_encode(
    graph: KnowledgeGraph, modalities: Collection[str], settings: EncoderSettings
) -> list[str]:
    """Those that have no features yet, or features that we made under other settings."""
    used, encoded = getattr(graph, "encoded_with", {}), encoded_modalities(graph)
    changed = {key for key, value in used.items() if getattr(settings, key) != value}
    return [m for m in modalities if m not in encoded or changed & set(DEPENDS_ON.get(m, ()))]


def attach_features(graph: KnowledgeGraph, modalities: Collection[str], encoders: Encoders) -> None:
    """Encode those of `modalities` that some entity has. No other modality loads its encoder."""
    nodes, settings = graph[ENTITY], encoders.settings
    # Both encoders are found first, so that a wrong name does not cost the other one's work.
    text_encoder = encoders.text if "text" in modalities and any(nodes.texts) else None
    image_encoder = encoders.image if "image" in modalities and any(nodes.pictures) else None

    if text_encoder:
        encoders.admit_texts(nodes.texts)
        _attach(graph, "text", _text_features(text_encoder, nodes.texts))
        _record(graph, "text", settings)
    if image_encoder:
        encoders.admit_pictures()
        readable: list[tuple[str, ...]] = []
        found = _picture_features(image_encoder, nodes.pictures, readable)
        _attach(graph, "image", found, settings.picture_tokens)
        if (
            settings.picture_tokens
            and settings.pretrained_layers
            and any(readable)
            and PICTURE_TOKENS not in nodes
        ):
            raise InputError(
                f"The encoder {settings.image_encoder!r} is no ViT, so it has no tokens for a "
                "former to read. Choose another with --set image_encoder=NAME."
            )
        nodes.pictures, nodes.thumbnails = readable, thumbnails(readable)
        _record(graph, "image", settings)
    if "number" in modalities and not nodes.numbers.isnan().all():
        in_training = degrees(facts_of(graph), nodes.num_nodes) > 0
        nodes.x_number = encode_numbers(nodes.numbers, nodes.numbers[in_training])
        nodes.has_number = ~nodes.numbers.isnan().all(1)


def encode_relations(graph: KnowledgeGraph, encoders: Encoders) -> Tensor:
    """[relations, width] the pooled feature of each relation's name."""
    texts = [name.replace("_", " ") for name in graph.relations.names]
    by_text = encode_texts(encoders.text, texts)
    return torch.stack([by_text[text]["pooled"] for text in texts])


def recorded_encoders(settings: EncoderSettings) -> dict[str, Any]:
    """A graph's `encoded_with`, from a run's settings. Only mmkg's features have a revision."""
    own = (keys for name, keys in DEPENDS_ON.items() if getattr(settings, f"{name}_revision"))
    return {key: getattr(settings, key) for keys in own for key in keys}


def _record(graph: KnowledgeGraph, modality: str, settings: EncoderSettings) -> None:
    used = {key: getattr(settings, key) for key in DEPENDS_ON[modality]}
    graph.encoded_with = getattr(graph, "encoded_with", {}) | used


def _text_features(encoder: TextEncoder, texts: Sequence[str]) -> Iterator[list[Features]]:
    for start in range(0, len(texts), ENTITIES_AT_ONCE):
        some = texts[start : start + ENTITIES_AT_ONCE]
        by_text = encode_texts(encoder, filter(None, some))
        yield from ([by_text[text]] if text else [] for text in some)


def _picture_features(
    encoder: ImageEncoder, pictures: Sequence[Sequence[str]], readable: list[tuple[str, ...]]
) -> Iterator[list[Features]]:
    """Each entity's files that could be read are added to `readable`."""
    for start in range(0, len(pictures), ENTITIES_AT_ONCE):
        some = pictures[start : start + ENTITIES_AT_ONCE]
        by_path, problems = encode_pictures(encoder, (path for own in some for path in own))
        if problems:
            note(f"Going on without {counted(len(problems), 'unreadable picture')}:")
        for problem in problems:
            note(f"  {problem}")
        for own in some:
            readable.append(tuple(filter(by_path.__contains__, own)))
            yield [by_path[path] for path in readable[-1]]


def _attach(
    graph: KnowledgeGraph, modality: str, items: Iterable[list[Features]], tokens: bool = False
) -> None:
    """Each entity gets the mean over its items, but the tokens of its first: a mean of tokens is no
    picture at all. Rows without any item are zero, and masked."""
    nodes = graph[ENTITY]
    names = dict(zip(("pooled", "regions"), FEATURES[modality], strict=True))
    names |= {"tokens": PICTURE_TOKENS} if tokens else {}
    found: dict[str, Tensor] = {}
    has = torch.zeros(nodes.num_nodes, dtype=torch.bool)
    for row, own in enumerate(items):
        for part in names.keys() & own[0].keys() if own else ():
            if names[part] not in found:
                found[names[part]] = mapped_zeros(nodes.num_nodes, *own[0][part].shape)
            used = own[:1] if part == "tokens" else own
            for item in used:
                found[names[part]][row] += item[part] / len(used)
            has[row] = True
    if found:
        for name in attributes_of(modality):
            del nodes[name]
        nodes.update({name: found[name] for name in sorted(found)} | {f"has_{modality}": has})
