"""Features and thumbnails of many texts or files: each distinct content once, through the cache."""

import hashlib
import io
from collections import deque
from collections.abc import Iterable, Iterator, Sequence
from concurrent.futures import Future, ThreadPoolExecutor

import numpy as np
import torch
from PIL.Image import Image

from mmkg.encoders.cache import FeatureCache, Features
from mmkg.encoders.image import ImageEncoder
from mmkg.encoders.pictures import read_picture, shrunk
from mmkg.encoders.text import TextEncoder
from mmkg.errors import InputError
from mmkg.runtime import processes
from mmkg.runtime.atomic import file_digest
from mmkg.runtime.console import progress

TEXT_BATCH = 64
PICTURE_BATCH = 16
THUMBNAIL_BATCH = 256
THUMBNAIL_SIDE = 96


def encode_texts(encoder: TextEncoder, texts: Iterable[str]) -> dict[str, Features]:
    """The features of each text."""
    text_of = {hashlib.sha256(text.encode()).hexdigest(): text for text in texts}
    cache = FeatureCache(encoder.identity)
    found = cache.get(text_of)
    # Texts of like length share a batch, so that little of it is padding.
    lacking = _lacked_by_any(text_of.keys() - found.keys())
    lengths = dict(zip(lacking, encoder.lengths([text_of[key] for key in lacking]), strict=True))
    missing = processes.own_share(sorted(lacking, key=lengths.__getitem__))
    fresh: dict[str, Features] = {}
    for keys in _batches(missing, TEXT_BATCH, "text"):
        fresh |= _store(cache, keys, encoder([text_of[key] for key in keys]))
    for share in processes.from_all(fresh):
        found |= share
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
    missing: dict[str, list[str]] = {
        key: [] for key in processes.own_share(_lacked_by_any({*key_of.values()} - found.keys()))
    }
    for path, key in key_of.items():
        missing.get(key, []).append(path)

    # A batch is filled with readable pictures only. Batches are then the same after an
    # interruption as without one, and so is the rounding of every feature.
    pictures, damaged = {}, []
    fresh: dict[str, Features] = {}
    decoded = _read_ahead(missing.values())
    for number, (key,) in enumerate(_batches(list(missing), 1, "picture"), 1):
        picture, errors = next(decoded)
        damaged += errors
        if picture:
            pictures[key] = picture
        if pictures and (len(pictures) == PICTURE_BATCH or number == len(missing)):
            fresh |= _store(cache, list(pictures), encoder(list(pictures.values())))
            pictures = {}
    for share, errors in processes.from_all((fresh, damaged)):
        found |= share
        problems += errors
    return {path: found[key] for path, key in key_of.items() if key in found}, sorted(problems)


def thumbnails(pictures: Sequence[Sequence[str]]) -> list[bytes]:
    """Each entity's first picture as a JPEG file; empty if it has none that can be read."""
    cache, found = FeatureCache(f"thumbnail 1 {THUMBNAIL_SIDE}"), [b""] * len(pictures)
    owners = [entity for entity, own in enumerate(pictures) if own]
    for start in range(0, len(owners), THUMBNAIL_BATCH):
        paths = {entity: pictures[entity][0] for entity in owners[start : start + THUMBNAIL_BATCH]}
        keys = {entity: _digest_or_empty(path) for entity, path in paths.items()}
        known = cache.get(keys.values())
        fresh = {keys[e]: {"file": _as_thumbnail(paths[e])} for e in paths if keys[e] not in known}
        cache.put(fresh)
        for entity, key in keys.items():
            found[entity] = (known.get(key) or fresh[key])["file"].numpy().tobytes()
    return found


def _digest_or_empty(path: str) -> str:
    try:
        return file_digest(path)
    except OSError:
        return ""


def _as_thumbnail(path: str) -> torch.Tensor:
    file = io.BytesIO()
    try:
        picture = read_picture(path)
    except InputError:
        return torch.zeros(0, dtype=torch.uint8)
    shrunk(picture, THUMBNAIL_SIDE).save(file, "JPEG", quality=80, optimize=True)
    return torch.from_numpy(np.frombuffer(file.getvalue(), np.uint8).copy())


def _lacked_by_any(keys: set[str]) -> list[str]:
    """Processes on other machines have other caches."""
    return sorted(set[str]().union(*processes.from_all(keys)))


def _first_readable(paths: list[str]) -> tuple[Image | None, list[str]]:
    errors: list[str] = []
    for path in paths:
        try:
            return read_picture(path), errors
        except InputError as error:
            errors.append(str(error))
    return None, errors


def _read_ahead(copies: Iterable[list[str]]) -> Iterator[tuple[Image | None, list[str]]]:
    """Each picture in order, decoded on other threads while the caller's forward pass runs."""
    with ThreadPoolExecutor(torch.get_num_threads()) as pool:
        waiting: deque[Future] = deque()
        for paths in copies:
            waiting.append(pool.submit(_first_readable, paths))
            if len(waiting) > 2 * PICTURE_BATCH:
                yield waiting.popleft().result()
        yield from (future.result() for future in waiting)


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
