"""The `ridge` evidence beside its formula in dense matrices, and in a run."""

import numpy as np
import pytest
import torch
from hypothesis import given
from hypothesis import strategies as st

import mmkg
from mmkg.graph import as_queries
from mmkg.rerank import Context, Queries, RidgeEvidence
from mmkg.runtime.budget import Budget
from tests.graphs import all_scores, dataset_of, grouped_facts, named, small_graphs, write_rows
from tests.rerank.test_formulas import graph_of, said

QUICK = {"epochs": 1, "rank": 2, "evidence": "ridge", "mixer": "linear"}


def marks_of(facts, size):
    """[entity, query relation, answer]."""
    marks = np.zeros((size, 6, size))
    marks[tuple(as_queries(facts).T)] = 1
    return marks


def regressed(x, usable, k, penalty):
    """[entities, entities], by the normal equations of each row of `x`."""
    weights = np.zeros((len(x), len(x)))
    for entity, own in enumerate(x):
        near = sorted({*usable} - {entity}, key=lambda other: -own @ x[other])[:k]
        matrix = x[near] @ x[near].T + penalty * np.eye(len(near))
        weights[entity, near] = np.linalg.solve(matrix, x[near] @ own)
    return weights


def by_facts(marks):
    x = marks.reshape(len(marks), -1)
    x = x * np.log1p(x.any(1).sum() / x.sum(0).clip(1)) ** 0.5
    x /= np.linalg.norm(x, axis=1, keepdims=True).clip(1e-9)
    rows = (regressed(x, np.flatnonzero(x @ own), len(x), 1)[at] for at, own in enumerate(x))
    return np.stack([*rows])


def assert_sums(kind, view, weights, marks, hidden=None):
    size = len(marks)
    entity, relation = torch.cartesian_prod(torch.arange(size), torch.arange(6)).T.contiguous()
    hidden = None if hidden is None else torch.tensor([hidden, -1, -1]).repeat(len(entity), 1)
    found = said(kind, Queries(entity, relation, hidden), torch.arange(size).repeat(len(entity), 1))
    query = np.einsum("em,mrc->erc", weights, marks).reshape(-1, size)
    candidate = np.einsum("cm,erm->erc", weights, marks).reshape(-1, size)
    for measure, sums in {
        "query": query,
        "candidate": candidate,
        "both": query + candidate,
    }.items():
        np.testing.assert_allclose(found[f"{measure} {view}"], np.arcsinh(50 * sums), atol=2e-3)
    np.testing.assert_allclose(found[f"sum {view}"], query + candidate, atol=1e-4)


@given(small_graphs, st.data())
def test_the_facts_view_is_ridge_regression_on_traits_and_skips_a_hidden_fact(facts, draw):
    size = 9
    graph, kind = graph_of(facts, [""] * size), RidgeEvidence()
    kind.fit(graph)
    weights = by_facts(marks := marks_of(graph.facts, size))
    assert_sums(kind, "facts", weights, marks)
    row = draw.draw(st.integers(0, len(graph.facts) - 1))
    rest = graph.facts[torch.arange(len(graph.facts)) != row]
    assert_sums(kind, "facts", weights, marks_of(rest, size), row)


@given(small_graphs, st.integers(1, 12))
def test_a_features_view_regresses_on_the_nearest_that_have_it_and_facts(facts, k):
    size = 10
    graph, kind = graph_of(facts, [""] * size), RidgeEvidence(k)
    nodes, has = graph["entity"], torch.arange(size) != 1
    nodes.x_vector, nodes.has_vector = torch.randn(size, 5), has
    kind.fit(graph)
    x = kind.views["x_vector"].whitening(nodes.x_vector).double().numpy() * has[:, None].numpy()
    x /= np.linalg.norm(x, axis=1, keepdims=True).clip(1e-9)
    usable = [at for at in graph.facts[:, ::2].unique().tolist() if has[at]]
    # In fewer dimensions cosines tie, and either neighbour would be right.
    if len(usable) > 3 or k >= len(usable):
        assert_sums(kind, "x_vector", regressed(x, usable, k, 0.3), marks_of(graph.facts, size))


def test_the_nearest_by_facts_are_those_that_share_the_rarest_traits():
    facts = [(e, 0, 9) for e in range(6)] + [(0, 1, 8), (4, 1, 8), (1, 2, 7), (2, 2, 7)]
    kind = RidgeEvidence(1)
    kind.fit(graph_of(facts, [""] * 10))
    assert kind.views["facts"].neighbour[[0, 4, 1, 2], 0].tolist() == [4, 0, 2, 1]


def test_without_time_it_says_nothing_of_any_entity_nor_of_later_ones(grouped, capsys):
    kind, context = RidgeEvidence(), Context(grouped.graph)
    context.budget = Budget(0)
    kind.attach(context)
    kind.fit(grouped.graph)
    kind.update(torch.arange(grouped.graph.num_nodes))
    assert not kind.views["facts"].weight.any()
    assert "too short to find like entities by facts" in capsys.readouterr().err


@pytest.mark.parametrize("limits", [(None, 0), (0, None)])
def test_a_second_fit_fills_the_views_that_the_first_did(grouped, limits):
    kind, context = RidgeEvidence(), Context(grouped.graph)
    kind.attach(context)
    for limit in limits:
        context.budget = Budget(limit)
        kind.fit(grouped.graph)
        assert kind.views["facts"].weight.any() == (limits[0] is None)


@pytest.fixture(scope="module")
def run(tmp_path_factory):
    return mmkg.train(dataset_of(grouped_facts()), tmp_path_factory.mktemp("ridge"), **QUICK)


def test_it_ranks_what_a_weak_first_stage_cannot_and_is_stored(run):
    assert run.evaluate()["mrr"] > 0.9
    assert mmkg.train(run.data, **QUICK | {"ridge_neighbours": 0}).evaluate()["mrr"] < 0.6
    assert torch.equal(all_scores(mmkg.load(run.path)), all_scores(run))


def test_an_added_entity_gets_neighbours_and_reasons_and_the_earlier_run_stays(run, tmp_path):
    before = all_scores(run)
    facts = [("item94", relation, value) for e, relation, value in grouped_facts() if e == "item4"]
    write_rows(tmp_path / "new/triples.tsv", facts[1:])
    mmkg.add(run, tmp_path / "new", tmp_path / "grown")
    best = mmkg.load(tmp_path / "grown").predict(*facts[0][:2], explain=True).iloc[0]
    assert best["tail"] == facts[0][2]
    assert best["evidence_weights"]["ridge"] > 1
    reason, _, like = best["reasons"][0].partition(": ")
    assert reason == "by its facts, item94 is like others that have this answer"
    assert [int(name.removeprefix("item")) % 6 for name in like.split(", ")] == [4] * 3
    assert torch.equal(all_scores(run), before)


def test_it_gives_no_reason_where_the_mixer_gives_it_no_weight(run):
    unweighted = mmkg.train(run.data, **QUICK | {"mixer": "prior"})
    head, relation, _ = named(run.data, run.data.test)[0]
    asked = {"k": None, "exclude_known": "train", "explain": True}
    assert any(run.predict(head, relation, **asked)["reasons"])
    assert not any(unweighted.predict(head, relation, **asked)["reasons"])


def test_a_hidden_modality_leaves_its_views_empty(gallery_run):
    entity, relation, answer = as_queries(gallery_run.data.valid).T.contiguous()
    asked = Queries(entity, relation), answer[:, None]
    both = gallery_run.stages, gallery_run.stages.without("image")
    whole, blanked = (said(stages.second_stage.evidence["ridge"], *asked) for stages in both)
    for column, x in whole.items():
        assert x.any()
        assert np.array_equal(blanked[column], x * ("image" not in column))
