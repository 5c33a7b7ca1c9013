import math

import pytest
import torch
from hypothesis import given
from hypothesis import strategies as st

import mmkg
from mmkg.evaluation import evaluate, filtered_ranks, summarise
from mmkg.evaluation.calibration import Calibration
from mmkg.graph.answers import KnownAnswers
from mmkg.graph.facts import as_queries
from tests.graphs import SHOP, dataset_of, random_facts, small_graphs, write_rows


def slow_ranks(table, asked, known):
    def rank(scores, answer, is_known):
        rivals = [s for e, s in enumerate(scores.tolist()) if e != answer and not is_known(e)]
        target = scores[answer].item()
        return 1 + sum(s > target for s in rivals) + sum(s == target for s in rivals) / 2

    tails = [rank(table[h, 2 * r], t, lambda e, h=h, r=r: (h, r, e) in known) for h, r, t in asked]
    heads = [
        rank(table[t, 2 * r + 1], h, lambda e, r=r, t=t: (e, r, t) in known) for h, r, t in asked
    ]
    return tails + heads


@given(small_graphs, small_graphs, st.lists(st.floats(allow_nan=False, width=32), min_size=1))
def test_ranks_equal_the_slow_reference(monkeypatch, asked, others, values):
    monkeypatch.setattr("mmkg.evaluation.ranks.SCORES_PER_CHUNK", 1)
    table = torch.tensor(values)[torch.randint(len(values), (8, 6, 8))]
    known = KnownAnswers(torch.tensor(asked + others))
    ranks = filtered_ranks(lambda e, r: table[e, r], as_queries(torch.tensor(asked)), known, 8)
    assert ranks.tolist() == slow_ranks(table, asked, set(asked + others))


def test_metrics_are_what_their_names_say():
    figures = summarise(torch.tensor([1, 1.5, 4, 20], dtype=torch.float64))
    mrr = pytest.approx((1 + 1 / 1.5 + 1 / 4 + 1 / 20) / 4)
    assert figures == {
        "mrr": mrr,
        "mr": 6.625,
        "hits@1": 0.25,
        "hits@3": 0.5,
        "hits@10": 0.75,
        "queries": 4,
    }


def test_evaluation_filters_by_every_split(grouped):
    count = len(grouped.graph.entities)
    table = torch.randn(count, 8, count)
    known = set(map(tuple, torch.cat(list(grouped.splits.values())).tolist()))
    ranks = slow_ranks(table, grouped.test.tolist(), known)
    assert evaluate(lambda e, r: table[e, r], grouped)["mr"] == pytest.approx(sum(ranks) / 72)


@pytest.mark.parametrize("value", [0.0, math.inf, -math.inf])
def test_a_constant_model_scores_at_chance(value):
    figures = evaluate(lambda e, _: torch.full((len(e), 150), value), dataset_of(random_facts()))
    assert figures["mr"] == pytest.approx(72, abs=2)
    assert figures["hits@10"] == 0


def test_a_nan_score_raises(grouped):
    scores = torch.zeros(len(grouped.graph.entities))
    scores[5] = math.nan
    with pytest.raises(FloatingPointError):
        evaluate(lambda e, _: scores.expand(len(e), -1), grouped)


def test_leaked_facts_are_left_out_and_unseen_entities_ranked(tmp_path):
    write_rows(tmp_path / "train.tsv", SHOP)
    write_rows(tmp_path / "valid.tsv", SHOP[:2])
    write_rows(tmp_path / "test.tsv", [SHOP[0], ("cup", "made from", "tin"), ("jug", "new", "tin")])
    run = mmkg.train(tmp_path, epochs=2)
    figures = run.evaluate()
    assert figures["queries"] == 4
    assert (figures["facts_also_in_train"], figures["facts_with_unseen_entity"]) == (1, 1)
    assert run.record.history[-1].valid_mrr is None
    with pytest.raises(mmkg.InputError, match="all of its facts are training facts"):
        run.evaluate("valid")


def test_calibration_tames_an_overconfident_model():
    count, truth = 3000, torch.randn(3000, 30) * 2
    table = torch.full((count + 30, 2, count + 30), -50.0)
    table[:count, 0, count:] = 3 * truth
    answers = torch.multinomial(truth.softmax(1), 1)[:, 0] + count
    valid = torch.stack([torch.arange(count), torch.zeros_like(answers), answers], 1)
    train = torch.tensor([[count, 0, count]])
    none = KnownAnswers(train).of(valid[:, 0], valid[:, 1])
    fitted = Calibration.fit([(table[:count, 0], none, (valid[:, 0], answers))])

    def overconfidence(calibration):
        best, choice = calibration.probabilities(table[:count, 0], none).max(1)
        return abs(best.mean() - (choice == answers).double().mean())

    assert overconfidence(Calibration()) > 0.25
    assert overconfidence(fitted) < 0.05
