import numpy as np
import pytest
import torch
from hypothesis import given
from hypothesis import strategies as st

import mmkg
from mmkg.graph.facts import as_queries
from mmkg.paths import build_index
from mmkg.rerank.counts import counts
from mmkg.rerank.mixer import FIRST_STAGE, FOLDS, Mixer
from mmkg.rerank.mixing import Examples, _fit, choose_mixer
from mmkg.rerank.questions import Questions
from tests.graphs import dataset_of, grouped_facts, small_graphs


def test_paths_find_what_the_first_stage_missed(citizens):
    stages = citizens.stages
    first = mmkg.evaluation.evaluate(stages.first, citizens.data, "test", stages.device)
    assert citizens.evaluate()["mrr"] > first["mrr"] + 0.15


def test_entities_off_the_shortlist_keep_their_order_below_it(citizens):
    stages = citizens.stages
    entity, relation, _ = as_queries(citizens.data.test).T.contiguous()
    scores, first = stages.scorer("entities")(entity, relation), stages.first(entity, relation)
    listed = stages.evidence("entities").shortlist(entity, relation)
    off = torch.ones_like(scores, dtype=torch.bool).scatter(1, listed.candidates, False)
    off[listed.trained] = False
    assert off.sum(1).min() > 300
    for row, rest in enumerate(off):
        assert scores[row, rest].max() < scores[row, listed.candidates[row]].min()
        assert (scores[row, rest][first[row, rest].argsort()].diff() >= 0).all()


def test_a_question_scores_the_same_alone_as_among_others(citizens):
    entity, relation, _ = as_queries(citizens.data.test)[:12].T.contiguous()
    score = citizens.stages.scorer("entities")
    alone = [score(*one) for one in zip(entity.split(1), relation.split(1), strict=True)]
    torch.testing.assert_close(torch.cat(alone), score(entity, relation), atol=1e-3, rtol=1e-3)


@pytest.mark.parametrize("kind", ["direct", "lstm", "rules"])
def test_evidence_that_is_left_out_never_reaches_the_mixer(citizens, kind):
    run = mmkg.train(dataset_of(grouped_facts(30)), epochs=1, without=kind, mixer="linear")
    for inputs, expected in ((run, False), (citizens, True)):
        names = inputs.stages.second.mixers["entities"].names
        assert any(kind in name.split("/") for name in names) == expected


@given(small_graphs, st.data())
def test_hiding_facts_gives_the_counts_of_a_graph_without_them(facts, data):
    facts = torch.tensor([*sorted(set(facts)), (8, 0, 8)])
    gone = data.draw(st.lists(st.integers(0, len(facts) - 2), max_size=3, unique=True))
    entity, relation, _ = as_queries(facts).T
    asked = Questions.of(entity, relation, torch.arange(9).repeat(len(entity), 1))
    kept = [row for row in range(len(facts)) if row not in gone]
    expected = counts(build_index(facts[kept], 9), asked)
    asked.hidden[:, : len(gone)] = gone
    np.testing.assert_equal(counts(build_index(facts, 9), asked), expected)


def examples_of(x, answer):
    right = torch.nn.functional.one_hot(answer, x.size(1)).bool()
    folds = torch.arange(len(x)) % FOLDS
    return Examples(x, torch.zeros_like(folds), folds, right, ~right)


def test_the_mixer_learns_from_evidence_and_drops_what_misleads():
    x, answer = torch.randn(400, 10, 3), torch.randint(10, (400,))
    x[torch.arange(400), answer, 1] += 4
    names = [FIRST_STAGE, "words/texts", "rules/sum 2"]
    _, choice = choose_mixer(examples_of(x, answer), names, 1, 400, lambda: 1)
    assert choice["shortlist_mrr"][choice["mixer"]] > 0.95 > 0.4 > choice["shortlist_mrr"]["none"]
    mixer, choice = choose_mixer(examples_of(x, answer), names, 1, 400, lambda: 1, "prior")
    assert choice["dropped"] == ["rules"]
    torch.testing.assert_close(mixer(x, torch.zeros(400, dtype=torch.long)), x[..., 0])


def test_a_mixer_that_cannot_beat_the_first_stage_is_not_used():
    x, answer = torch.randn(15, 10, 2) * torch.tensor([0.01, 9]), torch.randint(10, (15,))
    x[torch.arange(15), answer, 0] += 0.1
    _, choice = choose_mixer(examples_of(x, answer), [FIRST_STAGE, "rules/sum 2"], 1, 15, lambda: 1)
    assert choice["mixer"] == "none"


def test_cross_validation_gives_no_credit_for_memorised_noise():
    x, answer = torch.randn(240, 10, 60), torch.randint(10, (240,))
    examples, names = examples_of(x, answer), [FIRST_STAGE, *(f"words/{n}" for n in range(59))]
    _, choice = choose_mixer(examples, names, 1, 240, lambda: 1, "network")
    assert choice["shortlist_mrr"]["network"] == pytest.approx(0.293, abs=0.06)
    seen = Mixer(names, 1, network=True)
    _fit(seen, examples, "network", lambda: 1, 0)
    assert examples.reciprocal_ranks(seen(x, examples.relation)).mean() > 0.6
