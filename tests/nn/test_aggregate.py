from unittest import mock

import pytest
import torch
import torch.nn.functional as F

from mmkg.nn import RGCNConv, WeightedGCNConv, aggregate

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

    monkeypatch.setattr(aggregate, "WITH_TORCH_SCATTER", False)
    monkeypatch.setattr(F, "embedding_bag", watched)
    x = torch.randn(3, 4, dtype=torch.bfloat16, requires_grad=True)
    with torch.autocast("cpu", torch.bfloat16):
        out = LAYERS[layer]()(x, torch.tensor([[0, 1, 2], [1, 2, 0]]), torch.tensor([0, 1, 0]))
    out.sum().backward()
    assert seen == {torch.float32}
    assert x.grad.any()


def values_and_gradients(layer, x, *edges):
    out = layer(x, *edges)
    wanted = [x, *layer.parameters()]
    return out, *torch.autograd.grad(out.sin().sum(), wanted, materialize_grads=True)


def random_graph(edges, width=4):
    """The last node has no edge."""
    x = torch.randn(9, width, dtype=torch.float64, requires_grad=True)
    return x, torch.randint(8, (2, edges)), torch.randint(2, (edges,))


@pytest.mark.parametrize("edges", [0, 40])
@pytest.mark.parametrize("layer", [*LAYERS, "max", "min"])
def test_torch_scatter_gives_the_same_values_and_gradients(layer, edges, monkeypatch):
    watched = mock.Mock(wraps=pytest.importorskip("torch_scatter"))
    monkeypatch.setattr(aggregate, "torch_scatter", watched)
    layer = (LAYERS[layer]() if layer in LAYERS else RGCNConv(20, 4, 2, aggr=layer)).double()
    graph = random_graph(edges, layer.in_channels)
    found = values_and_gradients(layer, *graph)
    monkeypatch.setattr(aggregate, "WITH_TORCH_SCATTER", False)
    torch.testing.assert_close(found, values_and_gradients(layer, *graph))
    assert len(watched.mock_calls) == 1


@pytest.mark.parametrize("options", [{}, {"symmetric": False, "normalize": True}])
def test_the_fused_weighted_gcn_equals_its_plain_messages(options):
    layer, graph, sent = WeightedGCNConv(4, 3, 2, **options).double(), random_graph(40), []
    torch.nn.init.normal_(layer.relation_weight)
    layer.register_message_forward_hook(lambda *given: sent.append(given))
    fused = values_and_gradients(layer, *graph)
    assert not sent
    layer.fuse = False
    torch.testing.assert_close(values_and_gradients(layer, *graph), fused)
    assert sent
