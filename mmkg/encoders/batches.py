"""Encoding many texts or picture files: each distinct content once, through the cache."""

import hashlib
from collections import deque
from collections.abc import Callable, Iterable, Iterator, Sequence
from concurrent.futures import Future, ThreadPoolExecutor
from typing import Any, TypeVar

import torch
from PIL.Image import Image

from mmkg.encoders.cache import FeatureCache, Features
from mmkg.encoders.image import ImageEncoder
from mmkg.encoders.pictures import read_picture
from mmkg.encoders.text import TextEncoder
from mmkg.errors import InputError
from mmkg.runtime import processes
from mmkg.runtime.atomic import file_digest
from mmkg.runtime.console import progress

Result = TypeVar("Result")
TEXT_BATCH = 64
PICTURE_BATCH = 16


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
    decoded = _ahead(_first_readable, missing.values())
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


def _ahead(work: Callable[[Any], Result], items: Iterable[Any]) -> Iterator[Result]:
    """Results in order, made on other threads while the caller's forward pass runs."""
    with ThreadPoolExecutor(torch.get_num_threads()) as pool:
        waiting: deque[Future[Result]] = deque()
        for item in items:
            waiting.append(pool.submit(work, item))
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
