"""The graph under PyG's own operations. Each entity's details all spell its number."""

import copy
import pickle

import pytest
import torch
import torch_geometric.transforms as T
from hypothesis import given
from hypothesis import strategies as st
from torch_geometric.loader import RandomNodeLoader

import mmkg
from mmkg.graph import Dataset, Facts, KnowledgeGraph, Vocabulary, as_queries, build_graph
from mmkg.graph.facts import among, mirrored
from mmkg.graph.packing import pack, pack_thumbnails, unpack
from tests.graphs import named, small_graphs

pytestmark = pytest.mark.filterwarnings("ignore:Sparse", "ignore:The node types")
SIZE, RELATIONS = 9, ["in", "of", "by"]
R0, R1, R2, SIMILAR = (("entity", name, "entity") for name in ("r0", "r1", "r2", "similar"))
QUICK = {"epochs": 1, "rank": 4, "rerank": False}
FACTS = [(h, (h + t) % 3, t) for h in range(8) for t in range(8) if h < t]
WAYS_IN = [
    KnowledgeGraph.to_flat,
    mmkg.load_dataset,
    mmkg.inspect,
    lambda graph: mmkg.train(graph, **QUICK),
    lambda graph: mmkg.inspect(Dataset(graph, *torch.zeros(2, 0, 3).long())),
    lambda graph: mmkg.train(Dataset(graph, *torch.zeros(2, 0, 3).long()), **QUICK),
]


def weight_of(head, relation, tail):
    return 2.0 + 100 * head + 10 * relation + tail


def detailed(facts=FACTS):
    triples, numbers = torch.tensor(facts), range(SIZE)
    entities = Vocabulary([f"e{n}" for n in numbers], [f"name {n}" for n in numbers])
    graph = build_graph(entities, Vocabulary(RELATIONS), Facts(triples, weight_of(*triples.T)))
    graph.number_names = ["size"]
    graph["entity"].update(
        texts=[f"text {n}" for n in numbers],
        pictures=[(f"{n}.png",) for n in numbers],
        thumbnails=[bytes([n, n]) for n in numbers],
        numbers=torch.arange(SIZE).double().view(-1, 1),
    )
    return mmkg.attach_vectors(graph, {f"e{n}": [n, 1] for n in numbers if n % 2})


def assert_rows(entities, nodes, rows):
    assert entities.ids == [f"e{n}" for n in rows]
    assert entities.names == [f"name {n}" for n in rows]
    assert [entities[id_] for id_ in entities.ids] == list(range(len(rows)))
    assert list(nodes.texts) == [f"text {n}" for n in rows]
    assert list(nodes.thumbnails) == [bytes([n, n]) for n in rows]
    assert nodes.numbers.flatten().tolist() == rows
    assert nodes.x_vector[:, 0].tolist() == [n * (n % 2) for n in rows]
    assert nodes.has_vector.tolist() == [n % 2 == 1 for n in rows]


def assert_flat(flat, rows, facts):
    """`rows` and `facts` are in the numbers of the whole graph."""
    assert flat.validate()
    assert flat.n_id.tolist() == rows
    assert flat.texts.tolist() == [f"text {n}" for n in rows]
    assert flat.has_vector.tolist() == [n % 2 == 1 for n in rows]
    head, tail = flat.n_id[flat.edge_index].tolist()
    weights = flat.get("edge_weight", torch.zeros(0)).tolist()
    found = zip(head, flat.edge_type.tolist(), tail, weights, strict=True)
    expected = [(h, 2 * r, t, weight_of(h, r, t)) for h, r, t in facts]
    assert sorted(found) == sorted(expected + [(t, r + 1, h, w) for h, r, t, w in expected])


def assert_aligned(graph, rows, facts):
    assert graph.validate()
    assert graph.relations.ids == RELATIONS
    assert graph["entity"].pictures == [(f"{n}.png",) for n in rows]
    assert_rows(graph.entities, graph["entity"], rows)
    assert_flat(graph.to_flat(), rows, facts)


def within(rows, facts):
    return {(h, r, t) for h, r, t in facts if h in rows and t in rows}


def draw_subset(draw, rows):
    """An index or a mask, and the rows that it leaves."""
    chosen = draw(st.permutations(range(len(rows))))[: draw(st.integers(0, len(rows)))]
    if draw(st.booleans()):
        return torch.tensor(chosen, dtype=torch.long), [rows[at] for at in chosen]
    mask = torch.tensor([at in chosen for at in range(len(rows))], dtype=torch.bool)
    return mask, [rows[at] for at in sorted(chosen)]


HARMLESS = [
    copy.copy,
    copy.deepcopy,
    KnowledgeGraph.clone,
    KnowledgeGraph.cpu,
    lambda graph: pickle.loads(pickle.dumps(graph)),
    lambda graph: KnowledgeGraph.from_dict(graph.to_dict()),
    lambda graph: graph.node_type_subgraph(["entity"]),
    T.ToDevice("cpu"),
    T.Constant(),
    T.NormalizeFeatures(),
    T.RandomNodeSplit(num_val=0.2, num_test=0.2, key=None),
    T.RemoveDuplicatedEdges(),
]


@given(small_graphs, st.data())
def test_any_chain_of_operations_keeps_the_graph_aligned(facts, data):
    whole, rows = detailed(facts), list(range(SIZE))
    graph, left = whole, set(facts)
    for step in data.draw(st.lists(st.sampled_from("nnnhhist"), min_size=1, max_size=4)):
        if step in "ns":
            subset, rows = draw_subset(data.draw, rows)
            graph = (T.ToSparseTensor()(graph) if step == "s" else graph).subgraph(
                {"entity": subset}
            )
            left = within(rows, left)
        elif step == "i":
            graph = T.RemoveIsolatedNodes()(graph)
            rows = [n for n in rows if any(n in (h, t) for h, _, t in left)]
        elif step == "t":
            graph, left = graph.edge_type_subgraph([R0, R1]), {f for f in left if f[1] < 2}
        else:
            graph = data.draw(st.sampled_from(HARMLESS))(graph)
        assert_aligned(graph, rows, left)
        assert graph.to_flat().num_query_relations == 2 * max(r for _, r, _ in facts) + 2
    assert_aligned(whole, list(range(SIZE)), set(facts))
    homogeneous = graph.to_homogeneous().clone().cpu()
    assert_rows(homogeneous.entities, homogeneous, rows)

    for given_ in (graph, homogeneous):
        if not left:
            with pytest.raises(mmkg.InputError, match="holds no facts"):
                mmkg.load_dataset(given_)
            continue
        own = mmkg.load_dataset(given_)
        words, tensors = pack(own, ["vector"])
        for each in (own, unpack(words, tensors | pack_thumbnails(own.graph["entity"].thumbnails))):
            assert_rows(each.graph.entities, each.graph["entity"], rows)
            assert named(each) == sorted((f"e{h}", RELATIONS[r], f"e{t}") for h, r, t in left)
            flat = each.graph.to_flat()
            assert flat.n_id.tolist() == list(range(len(rows)))
            assert flat.num_query_relations == flat.edge_type.max() + 1
            assert flat.has_structure.nonzero().flatten().equal(flat.edge_index.unique())
            for split in map(each.facts, each.splits):
                expected = [weight_of(rows[h], r, rows[t]) for h, r, t in split.triples.tolist()]
                assert split.weight.tolist() == expected


@given(small_graphs, st.data())
def test_a_subgraph_of_the_flat_view_is_the_flat_view_of_the_subgraph(facts, data):
    graph, rows = detailed(facts), list(range(SIZE))
    flat, homogeneous = graph.to_flat(), graph.to_homogeneous()
    for _ in range(2):
        subset, rows = draw_subset(data.draw, rows)
        graph, flat = graph.subgraph({"entity": subset}), flat.subgraph(subset).clone().to("cpu")
        homogeneous = homogeneous.subgraph(subset)
        assert_flat(flat, rows, within(rows, facts))
        assert_rows(homogeneous.entities, homogeneous, rows)
        assert flat.has_structure.equal(graph.to_flat().has_structure)


def test_selections_of_edges_keep_their_weights():
    rows, of_r1 = list(range(SIZE)), [fact for fact in FACTS if fact[1] == 1]
    graph = detailed().edge_subgraph({R1: torch.tensor([2, 0]), R2: torch.zeros(0).long()})
    assert_aligned(graph, rows, [f for f in FACTS if f[1] == 0] + [of_r1[0], of_r1[2]])
    assert_aligned(T.ToSparseTensor()(detailed()), rows, FACTS)
    for part in T.RandomLinkSplit(0.2, 0.2, edge_types=[R0, R1], neg_sampling_ratio=0.5)(
        detailed()
    ):
        assert len(part.facts) < len(FACTS)
        assert_aligned(part, rows, part.facts.tolist())
        assert len(named(mmkg.load_dataset(part))) == len(part.facts)
    empty = detailed().edge_type_subgraph([]).to_flat()
    assert (empty.num_nodes, empty.num_edges, empty.num_query_relations) == (0, 0, 6)


def test_a_clone_shares_nothing():
    for clone in (KnowledgeGraph.clone, copy.deepcopy):
        graph = detailed()
        other = clone(graph)
        nodes = other["entity"]
        for own in (nodes.texts, nodes.pictures, nodes.thumbnails, other.number_names):
            own[0] = "changed"
        for own in (other.entities, other.relations):
            own.ids[0] = own.names[0] = "changed"
        for x in (nodes.numbers, nodes.x_vector, nodes.n_id, *other[R0].values()):
            x.zero_()
        graph.to_flat().n_id.zero_()
        assert graph.number_names == ["size"]
        assert_aligned(graph, list(range(SIZE)), FACTS)
    flat = graph.to_flat()
    flat.clone().texts[0] = "changed"
    assert flat.texts[0] == "text 0"


def test_a_model_of_the_whole_graph_learns_from_a_loaders_batches(grouped):
    graph = grouped.graph
    entities = torch.nn.Embedding(len(graph.entities), 4)
    relations = torch.nn.Embedding(graph.num_query_relations, 4)
    batches = [batch.to_flat() for batch in RandomNodeLoader(graph, 3, shuffle=True)]
    for flats in (batches, list(RandomNodeLoader(graph.to_flat(), 3, shuffle=True))):
        assert sorted(torch.cat([flat.n_id for flat in flats]).tolist()) == [
            *range(graph.num_nodes)
        ]
        for flat in flats:
            head, tail = flat.n_id[flat.edge_index]
            assert flat.num_query_relations == relations.num_embeddings
            assert among(
                torch.stack([head, flat.edge_type, tail], 1), as_queries(graph.facts)
            ).all()
            (entities(head) * relations(flat.edge_type) * entities(tail)).sum().backward()


def test_a_run_on_a_subgraph_is_stored_and_opens(tmp_path):
    graph = detailed().subgraph({"entity": torch.tensor([7, 2, 5, 8, 0, 1, 3])})
    graph = graph.edge_type_subgraph([R0, R1])
    run = mmkg.train(graph, tmp_path / "run", modalities="structure,vector,number", **QUICK)
    again = mmkg.load(tmp_path / "run")
    assert_rows(again.data.graph.entities, again.data.graph["entity"], [7, 2, 5, 8, 0, 1, 3])
    assert again.evaluate() == run.evaluate()


def test_a_data_set_refuses_a_graph_that_its_held_out_facts_do_not_fit(grouped):
    whole = grouped.graph
    for rows in (torch.arange(whole.num_nodes).flip(0), torch.arange(30)):
        grouped.graph = whole.subgraph({"entity": rows})
        with pytest.raises(mmkg.InputError, match="lost or reordered"):
            mmkg.inspect(grouped)
    with pytest.raises(mmkg.InputError, match="several rows"):
        mmkg.load_dataset(whole.subgraph({"entity": torch.tensor([0, 0, 1])}))


def test_an_added_edge_type_is_a_relation_on_every_way_in(grouped, tmp_path):
    graph, before = grouped.graph, named(grouped)
    untouched, (a, b, c) = copy.copy(graph), graph.entities.ids[:3]
    graph[SIMILAR].edge_index = torch.tensor([[1, 0, 1], [2, 1, 2]], dtype=torch.int32)
    graph["entity", "colour", "entity"].edge_index = torch.tensor([[2], [0]])
    after = sorted([*before, (a, "similar", b), (b, "similar", c), (c, "colour", a)])
    assert (graph.relations["similar"], len(untouched.relations)) == (4, 4)
    assert graph.to_flat().edge_type.bincount()[8:].tolist() == [3, 3]
    assert graph.edge_type_subgraph([SIMILAR]).facts[:, 1].tolist() == [4, 4, 4]
    assert graph.subgraph({"entity": torch.tensor([5])}).num_query_relations == 10
    assert mmkg.inspect(grouped)["facts"]["train"] == untouched.num_edges + 3
    for own in (graph, graph.to_homogeneous()):
        assert named(mmkg.load_dataset(own)) == sorted({*named(grouped, grouped.train)})
    run = mmkg.train(grouped, tmp_path / "run", **QUICK)
    assert named(run.data) == named(mmkg.load(tmp_path / "run").data) == after


@pytest.mark.parametrize(
    ("key", "attributes", "said"),
    [
        ("shop", {"num_nodes": 2}, "'shop'"),
        ("entity", {"texts": ["one"]}, "texts"),
        (("entity", "sold in", "shop"), {"edge_index": [[0], [0]]}, "sold in"),
        (("entity", "r7", "entity"), {"edge_index": [[0], [1]]}, "r7"),
        (("entity", "rev_r0", "entity"), {"edge_index": [[8], [8]]}, "rev_r0"),
        (SIMILAR, {"edge_index": [[0], [SIZE]]}, "similar"),
        (SIMILAR, {"edge_index": [[0], [-1]]}, "similar"),
        (SIMILAR, {"edge_index": [[0.0], [1.0]]}, "similar"),
        (SIMILAR, {"edge_index": [[0, 1]]}, "similar"),
        (SIMILAR, {"edge_weight": [1.0]}, "similar"),
        (SIMILAR, {"edge_index": [[0], [1]], "edge_weight": [1.0, 2.0]}, "similar"),
        (SIMILAR, {"edge_index": [[0], [1]], "edge_label": [0]}, "similar"),
    ],
)
def test_what_is_no_relation_is_refused_by_name_on_every_way_in(key, attributes, said):
    graph = detailed()
    graph[key].update({k: torch.tensor(x) if "edge" in k else x for k, x in attributes.items()})
    for way in WAYS_IN:
        with pytest.raises(mmkg.InputError, match=said):
            way(graph)


def test_looking_a_type_up_adds_no_fact():
    graph = detailed()
    assert not any(map(len, (graph["shop"], graph["entity", "sold in", "shop"], graph[SIMILAR])))
    assert graph.to_flat().num_query_relations == 6
    assert len(named(mmkg.load_dataset(graph))) == len(FACTS)


@pytest.mark.parametrize("merge", [True, False])
def test_undirected_edges_give_no_held_out_fact_away(grouped, merge):
    graph = T.ToUndirected(merge=merge)(grouped.graph)
    assert len(graph.facts) == len(grouped.train) * (1 + merge)
    for data in map(mmkg.load_dataset, (graph, graph.to_homogeneous())):
        assert data.graph.relations.ids == grouped.graph.relations.ids
        assert len(data.test)
        assert not among(mirrored(torch.cat([data.valid, data.test])), data.train).any()


def test_self_loops_are_facts():
    graph = T.AddSelfLoops()(detailed())
    assert len(named(mmkg.load_dataset(graph))) == len(FACTS) + 3 * SIZE
    assert (graph.to_flat().edge_weight == 1).sum() == 2 * 3 * SIZE


def test_metapaths_are_relations_only_after_the_split():
    add = T.AddMetaPaths([[R0, R1]])
    for graph in (add(detailed()), add(detailed()).to_homogeneous()):
        with pytest.raises(mmkg.InputError, match=r"metapath_0 .* Split first"):
            mmkg.load_dataset(graph)
    data = mmkg.load_dataset(detailed())
    data.graph = add(data.graph)
    run = mmkg.train(data, modalities="structure", **QUICK)
    assert "metapath_0" in {relation for _, relation, _ in named(run.data)}


def test_weights_are_on_the_graph_only_if_the_data_has_any(grouped):
    sparse = T.ToSparseTensor()(grouped.graph)
    assert all("edge_weight" not in own.to_flat() for own in (grouped.graph, sparse))
    assert mmkg.load_dataset(sparse).facts("train").weight is None
    grouped.graph[R1].edge_weight = torch.full((grouped.graph[R1].num_edges,), 0.5)
    flat = grouped.graph.to_flat()
    assert flat.edge_weight.equal(torch.where(flat.edge_type // 2 == 1, 0.5, 1))
    for data in (grouped, unpack(*pack(grouped, [])), Dataset.split(grouped.graph)):
        facts = data.facts("train")
        assert facts.weight.nan_to_num().equal(torch.where(facts.triples[:, 1] == 1, 0.5, 0))


def test_the_flat_view_is_on_the_graphs_device():
    if not torch.cuda.is_available():
        pytest.skip("needs a GPU")
    graph = detailed().to("cuda").subgraph({"entity": torch.tensor([3, 1, 2, 0], device="cuda")})
    assert_aligned(graph, [3, 1, 2, 0], within(range(4), FACTS))
    assert all(x.is_cuda for _, x in graph.to_flat() if torch.is_tensor(x))
    assert graph.facts.is_cuda
    assert len(named(mmkg.load_dataset(graph))) == 6
