"""A scorer of your own, trained by mmkg: python examples/own_scorer.py DATA RUN"""

import sys

import torch
from torch import Tensor
from torch_geometric.data import HeteroData

import mmkg
from mmkg.models import EntityEncoder, Pipeline
from mmkg.nn import Scorer

WIDTH = 64


class Affine(Scorer):
    """s = (h * scale_r + shift_r) . t. The base class matches the query with all candidates."""

    def __init__(self, channels: int, num_relations: int) -> None:
        super().__init__(2 * channels, num_relations)  # A relation's vector has two halves.

    def query(self, x: Tensor, relation: Tensor) -> Tensor:
        scale, shift = relation.chunk(2, dim=1)
        return x * scale + shift


def build(graph: HeteroData) -> Pipeline:
    relations = 2 * len(graph.relations)  # Each one is asked both ways.
    return Pipeline(EntityEncoder(graph, WIDTH), [], Affine(WIDTH, relations))


folder, out = sys.argv[1:]
torch.manual_seed(0)
data = mmkg.load_dataset(folder)
run = mmkg.train(data, out=out, model=build(data.graph), modalities="structure", epochs=30)
print("trained:", run.evaluate()["mrr"])

# A run holds weights, never code: to open it, build the model again.
print("loaded:", mmkg.load(out, model=build(data.graph)).evaluate()["mrr"])
