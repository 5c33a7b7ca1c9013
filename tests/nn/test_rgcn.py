import pytest
import torch
import torch_geometric.nn
from hypothesis import given
from hypothesis import strategies as st

from mmkg.nn import RGCNConv, basis_sums

DECOMPOSITIONS = [{}, {"num_bases": 3}, {"num_blocks": 2}]


def assert_matches_pyg(in_channels, x, edges, **options):
    edges = torch.tensor(edges, dtype=torch.long).view(-1, 3)
    theirs = torch_geometric.nn.RGCNConv(in_channels, 6, 4, **options)
    for parameter in theirs.parameters():
        torch.nn.init.normal_(parameter)
    ours = RGCNConv(in_channels, 6, 4, **options)
    ours.load_state_dict(theirs.state_dict())
    inputs = [t for t in (x if isinstance(x, tuple) else [x]) if t is not None and t.requires_grad]
    results = []
    for layer in (ours, theirs):
        out = layer(x, edges[:, :2].T, edges[:, 2])
        wanted = [*inputs, *layer.parameters()]
        results.append([out, *torch.autograd.grad(out.sin().sum(), wanted, materialize_grads=True)])
    torch.testing.assert_close(*results, atol=5e-4, rtol=1e-3)


def edge_lists(sources=7, targets=7):
    edge = st.tuples(st.integers(0, sources - 1), st.integers(0, targets - 1), st.integers(0, 3))
    return st.lists(edge, max_size=30)


@pytest.mark.parametrize("decomposition", DECOMPOSITIONS)
@given(edges=edge_lists(), aggr=st.sampled_from(["mean", "add", "max"]), extras=st.booleans())
def test_outputs_and_gradients_equal_pygs(decomposition, edges, aggr, extras):
    x = torch.randn(7, 4, requires_grad=True)
    assert_matches_pyg(4, x, edges, aggr=aggr, root_weight=extras, bias=extras, **decomposition)


@pytest.mark.parametrize("decomposition", DECOMPOSITIONS)
@given(edges=edge_lists(targets=3))
def test_two_kinds_of_nodes(decomposition, edges):
    x = torch.randn(7, 4, requires_grad=True), torch.randn(3, 5, requires_grad=True)
    assert_matches_pyg((4, 5), x, edges, **decomposition)


@pytest.mark.parametrize("decomposition", DECOMPOSITIONS[:2])
@given(edges=edge_lists(), x=st.sampled_from([None, torch.tensor([3, 1, 1, 0, 6, 5, 2])]))
def test_nodes_without_features(decomposition, edges, x):
    assert_matches_pyg(7, x, edges, **decomposition)


def test_bases_on_several_threads():
    threads = torch.get_num_threads()
    edges = torch.cat([torch.randint(200, (900, 2)), torch.randint(4, (900, 1))], 1).tolist()
    torch.set_num_threads(3)
    try:
        assert_matches_pyg(4, torch.randn(200, 4, requires_grad=True), edges, num_bases=3)
    finally:
        torch.set_num_threads(threads)


def test_bases_in_double_precision():
    layer, edges = RGCNConv(4, 6, 4, num_bases=3), (torch.randint(7, (2, 30)), torch.arange(30) % 4)
    single = layer(x := torch.randn(7, 4), *edges)
    torch.testing.assert_close(layer.double()(x.double(), *edges).float(), single)


@pytest.mark.parametrize("edge", [(7, 0, 0), (0, 7, 0), (0, 0, 4), (-1, 0, 0)])
def test_an_edge_outside_the_graph_is_refused(edge):
    edges = torch.tensor([edge]).T
    with pytest.raises(IndexError):
        RGCNConv(4, 6, 4, num_bases=3)(torch.randn(7, 4), edges[:2], edges[2])


def test_bases_under_torch_func():
    layer, edges = RGCNConv(4, 6, 4, num_bases=3), (torch.randint(7, (2, 30)), torch.arange(30) % 4)
    x = torch.randn(7, 4, requires_grad=True)
    (wanted,) = torch.autograd.grad(layer(x, *edges).square().sum(), x)
    found = torch.func.grad(lambda own: layer(own, *edges).square().sum())(x)
    torch.testing.assert_close(found, wanted, atol=1e-4, rtol=1e-4)


def test_many_threads_hold_few_copies_of_a_large_gradient(monkeypatch):
    layer, x = RGCNConv(4, 6, 4, num_bases=3), torch.randn(1024, 4, requires_grad=True)
    loss = layer(x, torch.randint(1024, (2, 4000)), torch.arange(4000) % 4).square().sum()
    (wanted,) = torch.autograd.grad(loss, x, retain_graph=True)
    copies, backward = [], basis_sums._backward
    monkeypatch.setattr("torch.get_num_threads", lambda: 16)
    monkeypatch.setattr(basis_sums, "GRADIENT_BYTES", 3 * x.nbytes)
    monkeypatch.setattr(basis_sums, "_backward", lambda *own: copies.append(1) or backward(*own))
    torch.testing.assert_close(torch.autograd.grad(loss, x)[0], wanted, atol=1e-4, rtol=1e-4)
    assert len(copies) == 3


def test_reversed_flow():
    x = torch.randn(7, 4, requires_grad=True)
    assert_matches_pyg(4, x, [(0, 1, 2), (0, 3, 2)], flow="target_to_source")


@pytest.mark.parametrize("decomposition", DECOMPOSITIONS)
def test_nothing_as_large_as_edges_times_width_is_kept(decomposition):
    edge_index, edge_type = torch.randint(20, (2, 5000)), torch.randint(4, (5000,))
    sizes = []
    with torch.autograd.graph.saved_tensors_hooks(
        lambda t: sizes.append(t.numel()) or t, lambda t: t
    ):
        x = torch.randn(20, 32, requires_grad=True)
        RGCNConv(32, 32, 4, **decomposition)(x, edge_index, edge_type)
    assert max(sizes) <= 5000 * 3
