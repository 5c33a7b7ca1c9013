"""Layers and scorers: tensors in, tensors out."""

from mmkg.nn.multimodal import GatedFusion, IrrelevanceFilter, MultimodalEncoder
from mmkg.nn.relation_text import RelationText
from mmkg.nn.rgcn import RGCNConv
from mmkg.nn.scorers import ComplEx, ConvTransE, DistMult, RotatE, Scorer, TransE
from mmkg.nn.tables import EntityStore
from mmkg.nn.weighted_gcn import WeightedGCNConv
from mmkg.nn.whitening import Whitening
from mmkg.nn.window_lstm import WindowLSTM

__all__ = [
    "ComplEx",
    "ConvTransE",
    "DistMult",
    "EntityStore",
    "GatedFusion",
    "IrrelevanceFilter",
    "MultimodalEncoder",
    "RGCNConv",
    "RelationText",
    "RotatE",
    "Scorer",
    "TransE",
    "WeightedGCNConv",
    "Whitening",
    "WindowLSTM",
]
