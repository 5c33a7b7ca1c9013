import torch
from hypothesis import given
from torch_geometric.data import HeteroData

from mmkg.graph.answers import KnownAnswers
from mmkg.graph.facts import among
from mmkg.graph.knowledge_graph import facts_of
from tests.graphs import small_graphs


def test_the_graph_holds_training_facts_only(grouped):
    graph = grouped.graph
    assert isinstance(graph, HeteroData)
    assert graph.validate()
    assert graph.node_types == ["entity"]
    assert len(graph.edge_types) == 4
    assert (graph.num_edges, len(grouped.valid), len(grouped.test)) == (288, 36, 36)
    assert not among(torch.cat([grouped.valid, grouped.test]), facts_of(graph)).any()


def test_pyg_can_copy_move_and_convert_the_graph(grouped):
    graph = grouped.graph.clone().to("cpu")
    assert graph.entities.ids == grouped.graph.entities.ids
    assert graph.to_homogeneous().num_edges == 288


def test_the_flat_graph_has_each_fact_once_each_way(grouped):
    flat = grouped.graph.to_flat()
    edges = zip(*flat.edge_index.tolist(), flat.edge_type.tolist(), strict=True)
    facts = grouped.train.tolist()
    expected = [(h, t, 2 * r) for h, r, t in facts] + [(t, h, 2 * r + 1) for h, r, t in facts]
    assert sorted(edges) == sorted(expected)


@given(small_graphs)
def test_known_answers_are_those_in_the_facts(facts):
    entity, relation = torch.cartesian_prod(torch.arange(8), torch.arange(6)).unbind(1)
    rows, answers = KnownAnswers(torch.tensor(facts)).of(entity, relation)
    found = torch.stack([entity[rows], relation[rows], answers], 1).tolist()
    expected = {(h, 2 * r, t) for h, r, t in facts} | {(t, 2 * r + 1, h) for h, r, t in facts}
    assert sorted(map(tuple, found)) == sorted(expected)
