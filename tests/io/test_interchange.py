import csv
import sys
import types

import networkx as nx
import openpyxl
import pandas as pd
import pytest
import torch
from hypothesis import given
from torch_geometric.data import HeteroData
from torch_geometric.transforms import ToSparseTensor, ToUndirected

import mmkg
from mmkg.io.export import write_facts
from tests.graphs import SHOP, dataset_of, items_of_five_kinds, named, small_graphs, write_rows

HOSTILE = ['=HYPERLINK("x")', "+1", "@a", "007", "<b>é\x01", "http://a.example/b"]


@given(small_graphs)
def test_networkx_keeps_every_fact_in_its_split(facts):
    data = dataset_of(
        [("a", "r0", "e0"), ("a", "r0", "e1"), *((f"e{h}", f"r{r}", f"e{t}") for h, r, t in facts)]
    )
    back = mmkg.load_dataset(mmkg.to_networkx(data))
    assert [named(back, own) for own in back.splits.values()] == [
        named(data, own) for own in data.splits.values()
    ]


def test_networkx_keeps_texts_pictures_and_numbers(gallery):
    for folder in (gallery, "examples/catalogue"):
        data = mmkg.load_dataset(folder)
        one, other = data.graph["entity"], mmkg.load_dataset(mmkg.to_networkx(data)).graph["entity"]
        assert (one.texts, one.pictures) == (other.texts, other.pictures)
        torch.testing.assert_close(one.numbers, other.numbers, equal_nan=True)


def test_an_undirected_edge_goes_both_ways():
    assert named(mmkg.load_dataset(nx.path_graph(2))) == [
        ("0", "linked to", "1"),
        ("1", "linked to", "0"),
    ]


def test_a_hetero_data_of_the_users_own():
    graph = HeteroData()
    graph["paper"].x, graph["author"].num_nodes = torch.eye(2), 2
    graph["author", "writes", "paper"].edge_index = torch.tensor([[0, 1], [1, 1]])
    data = mmkg.load_dataset(ToUndirected()(graph))
    assert named(data) == [("author/0", "writes", "paper/1"), ("author/1", "writes", "paper/1")]
    assert data.graph["entity"].has_vector.tolist() == [False, False, True, True]
    for own in (data, mmkg.load_dataset(mmkg.to_networkx(data))):
        assert own.graph["entity"].x_vector[2:].equal(torch.eye(2))


def test_pykeens_triples_both_ways(grouped, monkeypatch):
    class Factory:
        """What we use of PyKEEN's class, which `benchmarks/speed.py` runs for real."""

        def __init__(self, mapped_triples, entity_to_id, relation_to_id):
            self.mapped_triples, self.entity_to_id = mapped_triples, entity_to_id
            entities, relations = list(entity_to_id), list(relation_to_id)
            rows = [(entities[h], relations[r], entities[t]) for h, r, t in mapped_triples]
            self.triples = pd.DataFrame(rows).to_numpy()

    monkeypatch.setitem(
        sys.modules, "pykeen.triples", types.SimpleNamespace(TriplesFactory=Factory)
    )
    back = mmkg.load_dataset(mmkg.to_pykeen(grouped))
    assert all(map(torch.equal, back.splits.values(), grouped.splits.values()))


@pytest.mark.parametrize("mark", [".", ","])
def test_vectors_place_entities_that_have_no_fact(tmp_path, mark):
    rows = [(f"item{n:03}", *(f"{n % 5 == k:d}{mark}250" for k in range(5))) for n in range(200)]
    write_rows(tmp_path / "vectors.csv", [("id", *"abcde"), *rows], ";")
    data = items_of_five_kinds(tmp_path)
    assert data.graph["entity"].x_vector[0].tolist() == [1.25, 0.25, 0.25, 0.25, 0.25]
    run = mmkg.train(data, epochs=10, rank=8, rerank=False)
    assert run.record.modalities == ["structure", "vector"]
    assert run.evaluate()["unseen_asks"]["mrr"] > 0.9


def test_faulty_vectors_are_refused(tmp_path, grouped):
    write_rows(tmp_path / "triples.tsv", SHOP)
    write_rows(tmp_path / "vectors.tsv", [("jug", "1", "2"), ("tin", "1")])
    with pytest.raises(mmkg.InputError, match=r"line 2: .* an id and 2 numbers"):
        mmkg.load_dataset(tmp_path)
    with pytest.raises(mmkg.InputError, match="finite"):
        mmkg.attach_vectors(grouped.graph, {"item0": [float("nan")]})


def test_numeric_literals_as_mmkg_publishes_them(tmp_path):
    write_rows(tmp_path / "triples.tsv", SHOP)
    write_rows(
        tmp_path / "FB15K_NumericalTriples.txt",
        [("jug", "<size>", "2.5"), ("tin", "<size>", "1e3")],
    )
    (tmp_path / "LICENSE_NumericalTriples.txt").write_text("BSD")
    graph = mmkg.load_dataset(tmp_path).graph
    assert graph["entity"].numbers[[graph.entities["jug"], graph.entities["tin"]], 0].tolist() == [
        2.5,
        1000,
    ]


def test_users_text_stays_text_in_every_export(tmp_path):
    facts = pd.DataFrame({"head": HOSTILE, "relation": "made of", "tail": "a", "probability": 0.5})
    for name in ("a.csv", "a.xlsx", "triples.nt"):
        write_facts(facts, tmp_path / name)
    with (tmp_path / "a.csv").open(encoding="utf-8-sig", newline="") as file:
        heads = [row["head"] for row in csv.DictReader(file)]
    assert heads == [f"'{text}" for text in HOSTILE[:3]] + HOSTILE[3:]
    cells = list(openpyxl.load_workbook(tmp_path / "a.xlsx").active.iter_rows(min_row=2))
    assert [(row[0].data_type, row[0].value) for row in cells[:4]] == [
        ("s", text) for text in HOSTILE[:4]
    ]
    assert cells[0][3].value == 0.5
    ids = mmkg.load_dataset(tmp_path / "triples.nt").graph.entities.ids
    assert ids == sorted([*HOSTILE, "a"])
    assert "<urn:mmkg:007>" in (tmp_path / "triples.nt").read_text()


def test_an_edge_keeps_its_weight_and_its_label():
    graph = nx.DiGraph([("a", "b", {"weight": 2, "label": 1}), ("b", "c", {"label": 0})])
    graph.add_edge("c", "a", negated=True)
    data = mmkg.load_dataset(graph)
    assert named(data) == [("a", "linked to", "b")]
    assert named(data, data.false_facts) == [("b", "linked to", "c"), ("c", "linked to", "a")]
    assert [about["weight"] for *_, about in mmkg.to_networkx(data).edges(data=True)] == [2]


@pytest.mark.parametrize("labels", [(1, 0, 1), (1.0, -1.0, float("nan")), ("1", "0", "1")])
def test_edge_labels_are_read_as_a_table_has_them(labels):
    graph = nx.DiGraph((n, n + 1, {"label": label}) for n, label in enumerate(labels))
    data = mmkg.load_dataset(graph)
    assert named(data, data.false_facts) == [("1", "linked to", "2")]
    graph.add_edge(3, 0, label="maybe")
    graph.add_edge(3, 1, label=1)
    with pytest.raises(mmkg.InputError, match="label is 'maybe'"):
        mmkg.load_dataset(graph)


def test_labels_that_no_longer_match_their_edges_are_refused():
    graph = HeteroData()
    graph["a"].num_nodes = 4
    graph["a", "to", "a"].edge_index = torch.tensor([[3, 0, 1, 0], [0, 1, 2, 1]])
    graph["a", "to", "a"].edge_label = torch.tensor([0, 1, 1, 1])
    data = mmkg.load_dataset(graph)
    assert named(data, data.false_facts) == [("a/3", "to", "a/0")]
    with pytest.raises(mmkg.InputError, match="one edge_label for each edge"):
        mmkg.load_dataset(ToSparseTensor()(graph))


def test_a_data_set_keeps_its_facts_when_its_graph_turns_sparse(grouped):
    before = named(grouped)
    grouped.graph = ToSparseTensor()(grouped.graph)
    assert named(mmkg.train(grouped, epochs=1, rank=4, rerank=False).data) == before


def test_a_hetero_data_with_bfloat16_features_and_sparse_edges():
    graph = HeteroData()
    graph["a"].x, graph["b"].x = torch.eye(2).bfloat16(), torch.ones(3, 1).to_sparse()
    graph["a", "to", "b"].edge_index = torch.tensor([[0, 1], [2, 0]])
    graph["a", "to", "b"].edge_weight = torch.tensor([0.5, 0.25])
    data = mmkg.load_dataset(ToSparseTensor()(graph))
    assert named(data) == [("a/0", "to", "b/2"), ("a/1", "to", "b/0")]
    assert data.facts("train").weight.tolist() == [0.5, 0.25]
    assert data.graph["entity"].x_vector[[1, 2]].tolist() == [[0, 1, 0], [0, 0, 1]]


def test_our_own_graph_trains_after_those_transforms(grouped):
    graph = mmkg.attach_vectors(grouped.graph, {"item0": [1.0, 0.0], "item1": [0.0, 1.0]})
    graph["entity"].x_vector = graph["entity"].x_vector.bfloat16()
    run = mmkg.train(ToSparseTensor()(graph), epochs=1, rank=4, rerank=False)
    assert named(run.data) == named(grouped, grouped.train)
    assert run.record.modalities == ["structure", "vector"]
