"""A layer of your own between mmkg's: python examples/custom_pipeline.py DATA RUN"""

import sys

from torch import Tensor, nn
from torch_geometric.data import HeteroData

import mmkg
from mmkg.models import EntityEncoder, Pipeline, Residual
from mmkg.nn import ComplEx, RGCNConv

WIDTH = 64


class Highway(nn.Module):
    """Lets each channel choose between its input and a transform of it."""

    def __init__(self, channels: int) -> None:
        super().__init__()
        self.transform = nn.Linear(channels, channels)
        self.gate = nn.Linear(channels, channels)

    def forward(self, x: Tensor, edge_index: Tensor, edge_type: Tensor) -> Tensor:
        return x.lerp(self.transform(x).tanh(), self.gate(x).sigmoid())


def build(graph: HeteroData) -> Pipeline:
    relations = 2 * len(graph.relations)  # Each one is asked both ways.
    layers = [Highway(WIDTH), Residual(RGCNConv(WIDTH, WIDTH, relations, num_bases=2))]
    return Pipeline(EntityEncoder(graph, WIDTH), layers, ComplEx(WIDTH, relations))


folder, out = sys.argv[1:]
data = mmkg.load_dataset(folder)
mmkg.encode(data.graph)
mmkg.train(data, out=out, model=build(data.graph), epochs=30)

# A run holds weights, never code: to open it, build the model again.
print(mmkg.load(out, model=build(data.graph)).evaluate())
