"""Large tensors that live on disk, of which memory holds only the pages in use."""

import math
import tempfile

import numpy as np
import torch
from torch import Tensor

from mmkg.runtime.cache_home import cache_home
from mmkg.runtime.write_errors import OTHER_CACHE, writing

MOST_BYTES_IN_MEMORY = 256 * 1024**2
BYTES_PER_WRITE = 1024**2


def mapped_zeros(*shape: int) -> Tensor:
    """Float32. A large one is backed by a file in the cache that vanishes with it."""
    size = 4 * math.prod(shape)
    if size <= MOST_BYTES_IN_MEMORY:
        return torch.zeros(shape)
    with writing(cache_home(), OTHER_CACHE, f"The features need {size / 1e9:,.1f} GB there."):
        cache_home().mkdir(parents=True, exist_ok=True)
        with tempfile.TemporaryFile(dir=cache_home()) as file:
            # Written out: a full disk would kill the process at a later write to a sparse file.
            for start in range(0, size, BYTES_PER_WRITE):
                file.write(bytes(min(BYTES_PER_WRITE, size - start)))
            file.flush()
            return torch.from_numpy(np.memmap(file, np.float32, "r+", shape=shape))
