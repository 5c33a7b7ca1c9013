"""Arrays that follow from a graph alone. A run stores them, so that opening it builds none."""

from collections.abc import Callable, Mapping

import numpy as np
import torch
from torch import Tensor

Arrays = dict[str, np.ndarray]


class Derived:
    """Named groups of arrays, each built at its first use unless it is among those `stored`."""

    def __init__(self) -> None:
        self._groups: dict[str, Arrays] = {}
        self._stored: dict[str, Arrays] = {}

    def get(
        self, name: str, build: Callable[[], Arrays], is_usable: Callable[[Arrays], bool]
    ) -> Arrays:
        """Compiled loops check no bounds, so `is_usable` must see to those of stored arrays."""
        if name not in self._groups:
            stored = self._stored.get(name)
            self._groups[name] = stored if stored and is_usable(stored) else build()
        return self._groups[name]

    def tensors(self) -> dict[str, Tensor]:
        groups = (self._stored | self._groups).items()
        return {f"{name}/{k}": torch.from_numpy(x) for name, own in groups for k, x in own.items()}

    def restore(self, tensors: Mapping[str, Tensor]) -> None:
        for key, x in tensors.items():
            name, _, array = key.partition("/")
            self._stored.setdefault(name, {})[array] = x.numpy()
