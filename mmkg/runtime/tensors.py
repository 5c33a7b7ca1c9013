"""Named tensors as safetensors bytes, and fixed samples of rows."""

import hashlib
from collections.abc import Mapping
from typing import Any

import safetensors.torch
import torch
from torch import Tensor


def to_bytes(tensors: Mapping[str, Tensor], metadata: dict[str, str] | None = None) -> bytes:
    # The format refuses tensors that share memory, as tied weights do. The others need no copy.
    own = {name: tensor.detach().cpu().contiguous() for name, tensor in tensors.items()}
    seen = set()
    for name, tensor in own.items():
        if (place := tensor.untyped_storage().data_ptr()) in seen:
            own[name] = tensor.clone()
        seen.add(place)
    return safetensors.torch.save(own, metadata)


def digest_of(tensors: Mapping[str, Tensor], text: str = "") -> str:
    digest = hashlib.sha256(text.encode())
    for name, tensor in sorted(tensors.items()):
        digest.update(f"{name} {tensor.dtype} {list(tensor.shape)}".encode())
        if tensor.numel():
            # A tensor of one element is contiguous with any stride, which a view as bytes refuses.
            flat = tensor.detach().cpu().contiguous().as_strided([tensor.numel()], [1])
            digest.update(flat.view(torch.uint8).numpy().data)
    return digest.hexdigest()


def prefixed(prefix: str, tensors: Mapping[str, Tensor]) -> dict[str, Tensor]:
    return {f"{prefix}/{name}": tensor for name, tensor in tensors.items()}


def under(prefix: str, tensors: Mapping[str, Tensor]) -> dict[str, Tensor]:
    start = f"{prefix}/"
    return {name.removeprefix(start): t for name, t in tensors.items() if name.startswith(start)}


def sampled(rows: Any, most: int | None = None) -> Any:
    """At most so many of the rows, in a random order that is the same every time."""
    return rows[torch.randperm(len(rows), generator=torch.Generator().manual_seed(0))[:most]]
