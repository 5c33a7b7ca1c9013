"""A plain PyG `Data`, in the layouts of PyG's own data sets."""

import pytest
import torch
from hypothesis import given
from torch_geometric.data import Data, HeteroData
from torch_geometric.transforms import ToUndirected

import mmkg
from tests.graphs import named, small_graphs

FACTS = torch.tensor([(n, n % 11, (3 * n + 1) % 12) for n in range(12)])
PARTS = {"train": FACTS[:8], "valid": FACTS[8:10], "test": FACTS[10:]}


def edges(facts, prefix=""):
    return {f"{prefix}edge_index": facts[:, [0, 2]].T, f"{prefix}edge_type": facts[:, 1]}


def as_set(facts):
    return set(map(tuple, facts.tolist()))


@given(small_graphs)
def test_nodes_and_edge_types_keep_their_numbers(facts):
    x = torch.arange(24.0).view(12, 2)
    data = mmkg.load_dataset(Data(x=x, **edges(torch.tensor(facts))))
    assert as_set(data.supplied) == set(facts)
    assert named(data) == sorted(tuple(map(str, fact)) for fact in set(facts))
    assert data.graph.to_flat().x_vector.equal(x)


@pytest.mark.parametrize("size", [12, 15])
def test_masks_and_lists_of_edges_are_the_split(size):
    rows = torch.arange(12)
    masks = {"train_mask": rows < 8, "val_mask": (rows >= 8) & (rows < 10), "test_mask": rows >= 10}
    listed = {k: x for split, own in PARTS.items() for k, x in edges(own, f"{split}_").items()}
    both_ways = torch.cat([PARTS["train"], PARTS["train"].flip(1) + torch.tensor([0, 11, 0])])
    for attributes in (edges(FACTS) | masks, edges(both_ways) | listed):
        data = mmkg.load_dataset(Data(num_nodes=size, **attributes))
        assert (len(data.graph.entities), len(data.graph.relations)) == (size, 11)
        assert [*map(as_set, data.splits.values())] == [*map(as_set, PARTS.values())]
    assert mmkg.train(data, epochs=1, rank=4, rerank=False).evaluate()["queries"] == 4


def test_weights_labels_and_masks_of_nodes():
    graph = Data(edge_index=torch.tensor([[0, 1], [1, 2]]), train_mask=torch.ones(3).bool())
    graph.edge_weight, graph.edge_label = torch.tensor([0.5, 2]), torch.tensor([1, 0])
    data = mmkg.load_dataset(graph)
    assert named(data) == [("0", "linked to", "1")]
    assert data.false_facts.tolist() == [[1, 0, 2]]
    assert data.facts("train").weight.tolist() == [0.5, 2]


def test_a_hetero_data_made_homogeneous_keeps_its_names_and_loses_its_reverses():
    graph = HeteroData()
    graph["paper"].num_nodes = graph["author"].num_nodes = 2
    graph["author", "writes", "paper"].edge_index = torch.tensor([[0], [1]])
    data = mmkg.load_dataset(ToUndirected()(graph).to_homogeneous())
    assert named(data) == [("2", "writes", "1")]


@pytest.mark.parametrize(
    ("change", "said"),
    [
        ({"edge_index": None}, "needs an edge_index"),
        ({"edge_type": FACTS[:3, 1]}, "whole number for each edge"),
        ({"edge_type": FACTS[:, 1] - 1}, "negative edge_type"),
        ({"num_nodes": 5}, "outside its 5 nodes"),
        ({"edge_weight": torch.ones(3)}, "one edge_weight"),
        ({"test_mask": torch.ones(3).bool()}, "masks"),
        ({"train_mask": torch.zeros(12).bool()}, "no facts"),
        ({"x": torch.full((12, 2), torch.nan)}, "finite"),
    ],
)
def test_a_faulty_data_is_refused(change, said):
    with pytest.raises(mmkg.InputError, match=said):
        mmkg.load_dataset(Data(**edges(FACTS) | change))


def test_the_flat_view_is_refused(grouped):
    with pytest.raises(mmkg.InputError, match="flat view"):
        mmkg.load_dataset(grouped.graph.to_flat())
