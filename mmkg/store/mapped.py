"""Large tensors that live on disk, of which memory holds only the pages in use."""

import math
import tempfile

import numpy as np
import torch
from torch import Tensor

from mmkg.store.cache_home import cache_home

MOST_BYTES_IN_MEMORY = 256 * 1024**2


def mapped_zeros(*shape: int) -> Tensor:
    """Float32. A large one is backed by a file in the cache that vanishes with it."""
    if 4 * math.prod(shape) <= MOST_BYTES_IN_MEMORY:
        return torch.zeros(shape)
    cache_home().mkdir(parents=True, exist_ok=True)
    with tempfile.TemporaryFile(dir=cache_home()) as file:
        return torch.from_numpy(np.memmap(file, np.float32, "w+", shape=shape))
