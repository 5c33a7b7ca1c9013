"""Encoding many texts or picture files: each distinct content once, through the cache."""

import hashlib
from collections.abc import Iterable, Iterator, Sequence

from mmkg.console import progress
from mmkg.encoders.cache import FeatureCache, Features
from mmkg.encoders.image import ImageEncoder
from mmkg.encoders.text import TextEncoder
from mmkg.errors import InputError
from mmkg.io.pictures import read_picture
from mmkg.store.atomic import file_digest

TEXT_BATCH = 64
PICTURE_BATCH = 16


def encode_texts(encoder: TextEncoder, texts: Iterable[str]) -> dict[str, Features]:
    """The features of each text."""
    text_of = {hashlib.sha256(text.encode()).hexdigest(): text for text in texts}
    cache = FeatureCache(encoder.identity)
    found = cache.get(text_of)
    # Texts of like length share a batch, so that little of it is padding.
    missing = sorted(text_of.keys() - found.keys(), key=lambda key: (len(text_of[key]), key))
    for keys in _batches(missing, TEXT_BATCH, "text"):
        found |= _store(cache, keys, encoder([text_of[key] for key in keys]))
    return {text: found[key] for key, text in text_of.items()}


def encode_pictures(
    encoder: ImageEncoder, paths: Iterable[str]
) -> tuple[dict[str, Features], list[str]]:
    """The features of each readable file, and a line about each of the others."""
    key_of, problems = {}, []
    for path in sorted(set(paths)):
        try:
            key_of[path] = file_digest(path)
        except OSError as error:
            problems.append(f"{path}: {error.strerror}")
    cache = FeatureCache(encoder.identity)
    found = cache.get(set(key_of.values()))
    missing: dict[str, list[str]] = {}
    for path, key in key_of.items():
        if key not in found:
            missing.setdefault(key, []).append(path)

    # A batch is filled with readable pictures only. Batches are then the same after an
    # interruption as without one, and so is the rounding of every feature.
    pictures = {}
    for number, (key,) in enumerate(_batches(sorted(missing), 1, "picture"), 1):
        for path in missing[key]:
            try:
                pictures[key] = read_picture(path)
                break
            except InputError as error:
                problems.append(str(error))
        if pictures and (len(pictures) == PICTURE_BATCH or number == len(missing)):
            found |= _store(cache, list(pictures), encoder(list(pictures.values())))
            pictures = {}
    return {path: found[key] for path, key in key_of.items() if key in found}, sorted(problems)


def _batches(keys: Sequence[str], size: int, unit: str) -> Iterator[Sequence[str]]:
    if not keys:
        return
    with progress(f"Encoding {unit}s", len(keys), unit=f" {unit}s", smoothing=0.02) as bar:
        for start in range(0, len(keys), size):
            batch = keys[start : start + size]
            yield batch
            bar.update(len(batch))


def _store(cache: FeatureCache, keys: Sequence[str], batch: Features) -> dict[str, Features]:
    rows = {
        key: {name: values[row].contiguous().clone() for name, values in batch.items()}
        for row, key in enumerate(keys)
    }
    cache.put(rows)
    return rows
