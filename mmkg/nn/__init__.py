"""Layers and scorers: tensors in, tensors out."""

from mmkg.nn.fusion import GatedFusion
from mmkg.nn.rgcn import RGCNConv
from mmkg.nn.scorers import ComplEx, ConvTransE, DistMult, Scorer
from mmkg.nn.weighted_gcn import WeightedGCNConv
from mmkg.nn.whitening import Whitening

__all__ = [
    "ComplEx",
    "ConvTransE",
    "DistMult",
    "GatedFusion",
    "RGCNConv",
    "Scorer",
    "WeightedGCNConv",
    "Whitening",
]
