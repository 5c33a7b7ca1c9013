"""Attaching frozen features to a user's data."""

import copy
import dataclasses
from collections.abc import Collection, Mapping
from typing import Any

import torch

from mmkg.encoders.attach import (
    DEPENDS_ON,
    Encoders,
    EncoderSettings,
    attach_features,
    encode_relations,
    still_to_encode,
)
from mmkg.encoders.choice import choose_text_encoder, revisions
from mmkg.encoders.languages import MULTILINGUAL, why_multilingual
from mmkg.encoders.of_run import RunEncoders
from mmkg.errors import InputError
from mmkg.graph.dataset import Dataset
from mmkg.graph.knowledge_graph import ENTITY, KnowledgeGraph
from mmkg.graph.modalities import encoded_modalities
from mmkg.runs.folder import RunFolder
from mmkg.runs.migrations import IF_UNRECORDED, former_if_unrecorded
from mmkg.runs.resuming import checkpoint_settings, restore_rounding
from mmkg.runtime import processes
from mmkg.runtime.console import a_few
from mmkg.runtime.device import choose_device
from mmkg.runtime.working import working
from mmkg.tasks.plan import Plan, choose_modalities
from mmkg.tasks.run import Run

ENCODED = ("text", "image")


def encoded(
    data: Dataset,
    plan: Plan,
    changes: Mapping[str, Any],
    folder: RunFolder | None,
    resume: bool,
    device: torch.device,
) -> tuple[Dataset, dict[str, Any]]:
    """A copy with all the features that a training needs, and the settings of the encoders that
    made them, or that a checkpoint fixes. `changes` are the user's."""
    graph, resumed = copy.copy(data.graph), checkpoint_settings(folder, resume)
    settled = processes.from_first(lambda: _settled(graph, plan, changes, resumed))
    settings = plan.settings.encoders.updated(settled)
    # Unused text features are renewed too, as one record names their encoder and a former's tower.
    renewed = {"text"} & {*encoded_modalities(graph)} if plan.settings.former else set()
    missing = still_to_encode(graph, {*plan.modalities, *renewed}, settings)
    encoders, model, overruled = Encoders(settings, str(device)), plan.settings.model, {}
    attach_features(graph, missing, encoders)
    if model and model.relation_text and "relation_text" not in plan.unread:
        if "text" in _with_an_encoder(graph, plan):
            graph.relation_features = encode_relations(graph, encoders)
        else:
            # The text features are the user's own, so no encoder is known.
            overruled["relation_text"] = False
    if plan.settings.former:
        graph.encoded_with = getattr(graph, "encoded_with", {}) | {
            key: getattr(settings, key)
            for modality in {"text"} | {"image"} & {*plan.modalities}
            for key in (f"{modality}_encoder", f"{modality}_revision")
        }
    data = dataclasses.replace(data, graph=graph)
    restore_rounding(data, folder, resumed)
    # A former that was begun under other defaults goes on under those.
    earlier = {**resumed, **old} if (old := former_if_unrecorded(resumed)) else {}
    return data, {k: v for k, v in earlier.items() if k not in changes} | dict(settings) | overruled


def _settled(
    graph: KnowledgeGraph, plan: Plan, changes: Mapping[str, Any], resumed: Mapping[str, Any]
) -> dict[str, Any]:
    records = resumed, getattr(graph, "encoded_with", {})
    settled = {key: resumed[key] for key in IF_UNRECORDED if key in resumed and key not in changes}
    used = _with_an_encoder(graph, plan)
    if "text" in used and not {"text_encoder", "text_revision"} & {*changes}:
        texts = graph[ENTITY].texts if "text" in plan.modalities else []
        settled["text_encoder"] = choose_text_encoder(
            plan.settings.encoders.text_encoder, texts, records
        )
    return settled | revisions(plan.settings.encoders.updated(settled), used, changes, records)


def _with_an_encoder(graph: KnowledgeGraph, plan: Plan) -> list[str]:
    """Features of the user's own need none, and a former always has a text tower."""
    used = [modality for modality in ENCODED if modality in plan.modalities]
    if plan.settings.former:
        return list(dict.fromkeys(["text", *used]))
    ours = getattr(graph, "encoded_with", {})
    return [m for m in used if f"{m}_encoder" in ours or m not in encoded_modalities(graph)]


def unused_encoders(plan: Plan, changes: Collection[str]) -> list[str]:
    """A warning, and no refusal: one set of encoders serves a comparison of several models."""
    used = {*plan.modalities, *["text"] * bool(plan.settings.former)}
    read = {key for modality in used for key in DEPENDS_ON.get(modality, ())}
    unused = a_few(sorted({*changes} & EncoderSettings.model_fields.keys() - read))
    return [f"Warning: this run encodes nothing to which {unused} would apply."] * bool(unused)


def require_same_encoders(
    earlier: Run, graph: KnowledgeGraph, plan: Plan, asked: Collection[str], device: torch.device
) -> None:
    """The earlier run's weights fit only the features that they were learned on."""
    used, own = {*_with_an_encoder(graph, plan)} & {*plan.modalities}, plan.settings.encoders
    if "text" in used and "text_encoder" not in asked and own.text_encoder in MULTILINGUAL:
        known = {*earlier.data.graph[ENTITY].texts}
        texts = graph[ENTITY].texts
        if why_multilingual([t for t in texts if t not in known]) and (
            why := why_multilingual(texts)
        ):
            raise InputError(
                f"{why}, and the earlier run's text encoder knows only English. Train without "
                f"--from, or keep it with --set text_encoder={own.text_encoder}."
            )
    before = earlier.record.settings.encoders
    for modality in used:
        encoder, revision = f"{modality}_encoder", f"{modality}_revision"
        now = {key: getattr(own, key) for key in (encoder, revision)}
        if not now[revision] or now[revision] != getattr(before, revision):
            RunEncoders(before.updated(now), earlier.data.graph, str(device)).check(modality)


@working("Encoding")
def encode(
    graph: KnowledgeGraph,
    modalities: str | Collection[str] | None = None,
    *,
    device: str | None = None,
    **settings: Any,
) -> KnowledgeGraph:
    """Attach frozen features to the entities of a `graph`, in place, and return it.

    Args:
        modalities: Any of text, image and number. By default all that it has.
        device: "cpu" or "cuda"; by default a GPU if there is one.
        **settings: Those of the encoders, such as text_encoder, image_encoder and max_tokens.
            `graph.encoded_with` then holds them, with the encoders' revisions.
    """
    if not isinstance(graph, KnowledgeGraph):
        raise InputError("encode takes a graph, such as load_dataset(...).graph.")
    chosen = choose_modalities(graph, modalities)
    own, nodes = EncoderSettings(**settings), graph[ENTITY]
    if "text" in chosen and not {"text_encoder", "text_revision"} & {*settings}:
        own = own.updated({"text_encoder": choose_text_encoder(own.text_encoder, nodes.texts)})
    raw = {"text": nodes.texts, "image": nodes.pictures}
    own = own.updated(revisions(own, [m for m in chosen if any(raw.get(m, ()))], settings))
    attach_features(graph, chosen, Encoders(own, str(choose_device(device))))
    return graph
