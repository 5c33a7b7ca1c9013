"""Settling which encoders a graph gets, and at which revisions."""

from collections.abc import Collection, Mapping, Sequence
from typing import Any

from mmkg.encoders.attach import EncoderSettings
from mmkg.encoders.languages import MULTILINGUAL, why_multilingual
from mmkg.encoders.source import ModelSource
from mmkg.runtime.console import note


def choose_text_encoder(
    usual: str, texts: Sequence[str], records: Sequence[Mapping[str, Any]] = ()
) -> str:
    """For a user who named none: the `usual` one, or its multilingual counterpart.

    `records` are the settings of earlier work on these texts, whose choice of the two is kept.
    """
    other = MULTILINGUAL.get(usual)
    for record in records:
        if record.get("text_encoder") in (usual, other or usual):
            return str(record["text_encoder"])
    if other and (reason := why_multilingual(texts)):
        note(f"{reason}, so the text encoder is {other}. --set text_encoder=NAME chooses another.")
        return other
    return usual


def revisions(
    settings: EncoderSettings,
    modalities: Collection[str],
    asked: Mapping[str, Any],
    records: Sequence[Mapping[str, Any]] = (),
) -> dict[str, str]:
    """The setting `<modality>_revision` for each of these: the one that the user `asked` for, else
    the first that `records` have for the same encoder, else the present one."""
    found = {}
    for modality in modalities:
        encoder, key = f"{modality}_encoder", f"{modality}_revision"
        name, wanted = getattr(settings, encoder), asked.get(key) and getattr(settings, key)
        known = [own[key] for own in records if own.get(encoder) == name and own.get(key)]
        found[key] = known[0] if known and not wanted else ModelSource.find(name, wanted).revision
    return found
