import pytest
import torch
import torch.nn.functional as F

from mmkg.nn.rgcn import RGCNConv
from mmkg.nn.weighted_gcn import WeightedGCNConv

LAYERS = {
    "bases": lambda: RGCNConv(4, 4, 2, num_bases=2),
    "whole matrices": lambda: RGCNConv(4, 4, 2),
    "weighted": lambda: WeightedGCNConv(4, 4, 2),
}


@pytest.mark.parametrize("layer", LAYERS)
def test_embedding_bag_never_gets_bfloat16_whose_cuda_backward_is_missing(layer, monkeypatch):
    seen, embedding_bag = set(), F.embedding_bag

    def watched(rows, table, **options):
        seen.update((table.dtype, options["per_sample_weights"].dtype))
        return embedding_bag(rows, table, **options)

    monkeypatch.setattr(F, "embedding_bag", watched)
    x = torch.randn(3, 4, dtype=torch.bfloat16, requires_grad=True)
    with torch.autocast("cpu", torch.bfloat16):
        out = LAYERS[layer]()(x, torch.tensor([[0, 1, 2], [1, 2, 0]]), torch.tensor([0, 1, 0]))
    out.sum().backward()
    assert seen == {torch.float32}
    assert x.grad.any()
