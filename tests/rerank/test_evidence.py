import json
import sys

import numpy as np
import pandas as pd
import pytest
import torch
from torch import nn

import mmkg
from mmkg.cli import render
from mmkg.graph import as_queries
from mmkg.rerank import Evidence, FeatureEvidence, Queries, Reason, RuleEvidence, ScorerEvidence
from tests.graphs import all_scores, citizen_facts, dataset_of, grouped_facts, named

QUICK = {"epochs": 2, "rank": 4, "shortlist": 32, "mixer": "linear"}


class SameGroup(Evidence):
    """Keeps a table that is no buffer, and a buffer that another fit would not give again."""

    columns = ("same", "noise")

    def fit(self, graph):
        self.seen = graph
        numbers = (int("".join(filter(str.isdigit, id_))) for id_ in graph.entities.ids)
        self.group = torch.tensor([*numbers]) % 6
        self.register_buffer("noise", torch.rand(len(self.group)))

    def forward(self, queries, candidates):
        same = self.group[queries.entity, None] == self.group[candidates]
        return torch.stack([same.float(), self.noise[candidates]], 2)

    def explain(self, query, candidate):
        return [Reason(f"group {self.group[candidate]}")]


class Gives(Evidence):
    columns = ("x",)

    def __init__(self, make):
        super().__init__()
        self.make = make

    def forward(self, queries, candidates):
        return self.make(*candidates.shape)


@pytest.fixture(scope="module")
def run(tmp_path_factory):
    data, out = dataset_of(grouped_facts(60)), tmp_path_factory.mktemp("own")
    return mmkg.train(data, out, evidence=["counts", SameGroup()], **QUICK)


def test_a_list_with_names_chooses_the_kinds_and_one_without_keeps_all(run):
    assert [*run.stages.second_stage.evidence] == ["embedding", "counts", "SameGroup"]
    whole = mmkg.train(run.data, model="distmult", evidence=[SameGroup()], **QUICK)
    assert {"rules", "peers", "SameGroup"} < {*whole.stages.second_stage.evidence}


def test_evidence_is_fitted_on_the_training_facts_only(run):
    seen = run.stages.second_stage.evidence["SameGroup"].seen
    assert named(run.data, seen.facts) == named(run.data, run.data.train)


def test_its_columns_and_reasons_are_in_the_explanation(run, capsys):
    head, relation, tail = named(run.data, run.data.test)[0]
    found = run.predict(head, relation, k=None, exclude_known="train", explain=True)
    weights = dict(zip(found["tail"], found["evidence_weights"], strict=True))
    assert {*weights[tail]} == {"embedding", "counts", "SameGroup/same", "SameGroup/noise"}
    assert weights[tail]["SameGroup/same"] > 0.5
    assert found.set_index("tail")["reasons"][tail] == [f"group {tail[-1]}"]
    render.suggestions(found[found["tail"] == tail], "tail")
    printed = capsys.readouterr().out
    assert "SameGroup/noise" in printed
    assert f"group {tail[-1]}" in printed


def test_a_columns_weight_is_what_the_score_loses_at_its_mean(run, monkeypatch):
    query = {"head": "item0", "relation": "size", "k": 32, "exclude_known": "train"}
    whole = run.predict(**query, explain=True).set_index("tail")
    own = run.stages.second_stage.evidence["SameGroup"]
    listed = run.data.graph.entities.positions(whole.index)
    monkeypatch.setitem(own._buffers, "noise", torch.full_like(own.noise, own.noise[listed].mean()))
    losses = whole["score"] - run.predict(**query).set_index("tail")["score"]
    said = [weights["SameGroup/noise"] for weights in whole["evidence_weights"]]
    assert max(map(abs, said)) > 0.01
    assert said == pytest.approx(losses[whole.index].tolist(), abs=1e-4)


def test_a_stored_run_names_the_class_that_it_needs_and_then_scores_the_same(run, cli):
    for wrong in ((), [Gives(torch.zeros)]):
        with pytest.raises(mmkg.InputError, match="SameGroup"):
            mmkg.load(run.path, evidence=wrong)
    assert "SameGroup (named SameGroup, columns" in cli("evaluate", run.path, code=2)
    again = mmkg.load(run.path, evidence=[SameGroup()])
    assert torch.equal(all_scores(again), all_scores(run))
    assert again.evaluate() == run.evaluate()


def test_the_class_that_a_run_names_is_never_imported(tmp_path, monkeypatch):
    (tmp_path / "trap.py").write_text("raise SystemExit")
    monkeypatch.syspath_prepend(tmp_path)
    monkeypatch.setattr(SameGroup, "__module__", "trap")
    mmkg.train(dataset_of(grouped_facts(30)), tmp_path / "run", evidence=[SameGroup()], **QUICK)
    stored = json.loads((tmp_path / "run/run.json").read_text())["second_stage"]["own_evidence"]
    assert stored["SameGroup"]["class_name"] == "trap.SameGroup"
    with pytest.raises(mmkg.InputError, match=r"trap\.SameGroup"):
        mmkg.load(tmp_path / "run")
    assert "trap" not in sys.modules


def test_other_columns_than_the_stored_ones_are_refused(run, monkeypatch):
    monkeypatch.setattr(SameGroup, "columns", ("noise", "same"))
    with pytest.raises(mmkg.InputError, match="had other columns"):
        mmkg.load(run.path, evidence=[SameGroup()])


def test_a_final_fit_shows_it_all_facts_and_keeps_the_first_fits_figures(run):
    options = {"evidence": ["counts", SameGroup()], **QUICK}
    final = mmkg.train(run.data, final=True, **options)
    assert len(final.stages.second_stage.evidence["SameGroup"].seen.facts) == 240
    first = final.record.first_fit.figures["this run"]
    assert first["mrr"] == pytest.approx(run.evaluate()["mrr"])


@pytest.mark.parametrize(
    ("evidence", "more", "cause"),
    [
        ([Gives(torch.zeros)], {}, r"Gives must give .* here \[\d+, 32, 1\]"),
        ([Gives(lambda *shape: torch.full((*shape, 1), torch.nan))], {}, "Gives gave NaN"),
        ([Gives(lambda *shape: torch.full((*shape, 1), 1e6))], {}, "beyond 60,000"),
        ([Gives(lambda *shape: torch.rand(*shape, 1))], {}, "draw nothing at random"),
        ([FeatureEvidence()], {}, "needs a modality"),
        ([SameGroup], {}, "an instance of Evidence"),
        ([nn.Identity()], {}, "an instance of Evidence"),
        ([SameGroup(), SameGroup()], {}, "'SameGroup' is taken"),
        ([SameGroup()], {"rerank": False}, "needs a second stage"),
    ],
)
def test_evidence_that_cannot_work_is_named(run, evidence, more, cause):
    with pytest.raises(mmkg.InputError, match=cause):
        mmkg.train(run.data, evidence=evidence, **(more or QUICK))


def test_a_scorer_of_ones_own_brings_candidates_onto_the_shortlist(run):
    class Proposes(ScorerEvidence):
        def logits(self, queries):
            return 50.0 * (torch.arange(84) == 83).expand(len(queries), -1)

    queries = as_queries(run.data.test)[:, :2].T.contiguous().unbind()

    def shortlisted(*evidence):
        own = mmkg.train(run.data, evidence=["counts", *evidence], **QUICK | {"shortlist": 4})
        return (own.stages.reranker("entities").shortlist(queries).candidates == 83).sum()

    assert shortlisted(Proposes()) > 0.8 * len(queries[0]) > 2 * shortlisted()


@pytest.mark.parametrize("name", ["rules", "paths", "peers", "counts", "lstm"])
def test_our_kinds_work_by_themselves_as_in_a_run(citizens, name):
    of_run = citizens.stages.second_stage.evidence[name]
    alone = type(of_run)()
    torch.manual_seed(0)
    alone.fit(dataset_of(citizen_facts()).graph)
    entity, relation, answer = as_queries(citizens.data.test).T
    x, wanted = (own(Queries(entity, relation), answer[:, None]) for own in (alone, of_run))
    assert x.any()
    torch.testing.assert_close(x, wanted)


def test_queries_about_one_pair_get_the_paths_that_each_would_get_alone(citizens):
    rules = citizens.stages.second_stage.evidence["rules"]
    head, _, tail = citizens.data.test[:40].repeat_interleave(4, 0).T
    relation = torch.arange(0, 8, 2).repeat(40)
    together = rules(Queries(head, relation), tail[:, None])
    assert together.any()
    for at in range(4):
        assert torch.equal(
            together[at::4], rules(Queries(head[at::4], relation[at::4]), tail[at::4, None])
        )


class Learned(Evidence):
    """Keeps what it learns in a parameter, a tensor with a history, and a sparse buffer."""

    columns = ("x",)

    def __init__(self, offset=0):
        super().__init__()
        self.offset, self.weight = offset, nn.Parameter(torch.zeros(()))

    def fit(self, graph):
        self.weight.data += 1
        self.table = self.weight * torch.from_numpy(np.random.default_rng().random(graph.num_nodes))
        self.register_buffer("sparse", torch.eye(2).to_sparse())

    def forward(self, queries, candidates):
        return (self.table[candidates] + self.offset * self.sparse.sum()).unsqueeze(2)


@pytest.mark.parametrize("final", [False, True])
def test_what_fit_drew_at_random_is_the_same_after_loading(run, tmp_path, final):
    own = mmkg.train(run.data, tmp_path, evidence=["counts", Learned()], final=final, **QUICK)
    assert torch.equal(all_scores(mmkg.load(tmp_path, evidence=[Learned()])), all_scores(own))
    with pytest.raises(mmkg.InputError, match="Learned gives other numbers"):
        mmkg.load(tmp_path, evidence=[Learned(offset=1)])


def test_one_instance_serves_two_splits_without_a_leak():
    frame, own = (
        pd.DataFrame(citizen_facts(100), columns=["head", "relation", "tail"]),
        RuleEvidence(),
    )
    first = mmkg.train(mmkg.load_dataset(frame), evidence=["counts", own], **QUICK)
    before = first.evaluate()
    mmkg.train(mmkg.load_dataset(frame, seed=1), evidence=["counts", own], **QUICK)
    assert first.evaluate() == before


def test_resuming_without_it_is_refused(run):
    with pytest.raises(mmkg.InputError, match="has your own evidence SameGroup"):
        mmkg.train(run.data, run.path, resume=True, **QUICK)


@pytest.mark.parametrize(("mixer", "warned"), [("prior", True), ("linear", False)])
def test_evidence_without_effect_is_reported(run, capsys, mixer, warned):
    mmkg.train(run.data, evidence=["counts", SameGroup()], **QUICK | {"mixer": mixer})
    assert ("SameGroup has no effect" in capsys.readouterr().err) == warned
