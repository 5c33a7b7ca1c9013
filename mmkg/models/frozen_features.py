"""The frozen features that a model reads, shrunk once."""

import copy
from collections.abc import Collection, Iterator

import torch
from torch import Tensor, nn
from torch_geometric.data import Data

from mmkg.graph.knowledge_graph import ENTITY, KnowledgeGraph
from mmkg.graph.modalities import FEATURES
from mmkg.nn import Whitening
from mmkg.runtime.mapped import mapped_zeros

ROWS_AT_ONCE = 50_000


class FrozenFeatures(nn.ModuleDict):
    """A `Whitening` for each feature that `graph` has of these `modalities`, by attribute name.

    Args:
        rank: How many principal components are kept.
        as_tokens: Whiten a picture's regions, or a text's spans, one by one. Otherwise they are one
            long vector, of which twice the rank is kept.
    """

    def __init__(
        self, graph: KnowledgeGraph, modalities: Collection[str], rank: int, as_tokens: bool = False
    ) -> None:
        super().__init__()
        nodes = graph[ENTITY]
        self.as_tokens = as_tokens
        self._whole: KnowledgeGraph | None = graph
        self.mask_names = {
            name: f"has_{modality}"
            for modality, names in FEATURES.items()
            for name in names
            if modality in modalities and name in nodes
        }
        for name in self.mask_names:
            x = nodes[name]
            sizes = (x.size(-1), rank) if as_tokens else (x[0].numel(), rank * (x.dim() - 1))
            self[name] = Whitening(*sizes)

    @property
    def widths(self) -> dict[str, int]:
        return {name: w.out_channels for name, w in self.items() if isinstance(w, Whitening)}

    def linear_maps(self, channels: int) -> nn.ModuleDict:
        """A new linear map from each whitened feature to `channels`."""
        return nn.ModuleDict({name: nn.Linear(w, channels) for name, w in self.widths.items()})

    def to_fit_on(self, flat: Data) -> Data:
        """`flat`; or, if that is only a loader's batch, the graph that this was built for."""
        if self._whole is None or flat.num_nodes >= self._whole[ENTITY].num_nodes:
            return flat
        return self._whole.to_flat().to(flat.n_id.device)

    def forward(self, flat: Data) -> Data:
        """The graph with its features whitened, and each entity's number of edges. The first call
        fits them, on the entities that have training facts."""
        if not all(whitening.fitted for whitening in self.values()):
            self._fit(self.to_fit_on(flat))
        self._whole = None  # Or each copy of the model would copy the graph.
        flat = copy.copy(flat)
        flat.is_prepared = True
        flat.degree = torch.bincount(flat.edge_index[0], minlength=flat.num_nodes)
        for name, whitening, x, mask in self._inputs(flat):
            shape = (*x.shape[:2], whitening.out_channels)
            shrunk = mapped_zeros(*shape) if x.is_cpu else x.new_empty(shape)
            for part, has, out in zip(
                *(t.split(ROWS_AT_ONCE) for t in (x, mask, shrunk)), strict=True
            ):
                out.copy_(whitening(part).where(has.view(-1, 1, 1), 0))
            flat[name] = shrunk if self.as_tokens else shrunk.squeeze(1)
        return flat

    def _fit(self, flat: Data) -> None:
        for _, whitening, x, mask in self._inputs(flat):
            rows = (mask & flat.has_structure).nonzero().flatten()
            whitening.fit(x[rows[:: len(rows) // ROWS_AT_ONCE + 1]].flatten(0, 1))

    def _inputs(self, flat: Data) -> Iterator[tuple[str, Whitening, Tensor, Tensor]]:
        for name, whitening in self.items():
            assert isinstance(whitening, Whitening)
            mask = flat[self.mask_names[name]]
            x = flat[name].float().reshape(len(mask), -1, len(whitening.mean))
            yield name, whitening, x, mask
