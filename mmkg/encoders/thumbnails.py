"""A small picture of each entity, which a run keeps for its report."""

import io
from collections.abc import Sequence

import numpy as np
import torch
from torch import Tensor

from mmkg.encoders.cache import FeatureCache
from mmkg.encoders.pictures import read_picture
from mmkg.errors import InputError
from mmkg.runtime.atomic import file_digest

SIDE = 96
PER_WRITE = 256


def thumbnails(pictures: Sequence[Sequence[str]]) -> list[bytes]:
    """Each entity's first picture as a JPEG file; empty if it has none that can be read."""
    cache, found = FeatureCache(f"thumbnail 1 {SIDE}"), [b""] * len(pictures)
    owners = [entity for entity, own in enumerate(pictures) if own]
    for start in range(0, len(owners), PER_WRITE):
        paths = {entity: pictures[entity][0] for entity in owners[start : start + PER_WRITE]}
        keys = {entity: _key(path) for entity, path in paths.items()}
        known = cache.get(keys.values())
        fresh = {keys[e]: {"file": _shrunk(paths[e])} for e in paths if keys[e] not in known}
        cache.put(fresh)
        for entity, key in keys.items():
            found[entity] = (known.get(key) or fresh[key])["file"].numpy().tobytes()
    return found


def _key(path: str) -> str:
    try:
        return file_digest(path)
    except OSError:
        return ""


def _shrunk(path: str) -> Tensor:
    file = io.BytesIO()
    try:
        picture = read_picture(path)
    except InputError:
        return torch.zeros(0, dtype=torch.uint8)
    picture.thumbnail((SIDE, SIDE))
    picture.save(file, "JPEG", quality=80, optimize=True)
    return torch.from_numpy(np.frombuffer(file.getvalue(), np.uint8).copy())
