import json

import pytest
import torch

import mmkg
from mmkg.tasks.analogy.questions import Analogies
from tests.graphs import all_scores, grouped_facts, named
from tests.labelled import QUICK, labelled, with_rows

FACTS = grouped_facts(40)
VALID, TEST = FACTS[0:50:5], FACTS[50:100:5]
TRAIN = [fact for fact in FACTS if fact not in VALID + TEST]
LEAKY = [*TEST, *VALID[:3], TRAIN[0]]


@pytest.fixture(scope="module")
def fair():
    return mmkg.train(labelled(train=TRAIN, valid=VALID, test=TEST), epochs=2, rank=4)


def test_a_test_fact_that_validation_has_is_left_out_and_counted(fair, cli, tmp_path):
    run = mmkg.train(labelled(train=TRAIN, valid=VALID, test=LEAKY), tmp_path, epochs=2, rank=4)
    assert torch.equal(all_scores(run), all_scores(fair))
    assert run.record.calibration == fair.record.calibration
    assert run.evaluate("valid") == fair.evaluate("valid")
    counts = {"facts_also_in_train": 4, "facts_also_in_valid": 3}
    assert json.loads(cli("evaluate", tmp_path, "--json")) == fair.evaluate() | counts
    printed = cli("evaluate", tmp_path)
    assert "left out 1 fact that training has too" in printed
    assert "left out 3 facts that validation has too" in printed


def test_a_test_split_of_validation_facts_gives_no_figure():
    run = mmkg.train(labelled(train=TRAIN, valid=VALID, test=VALID), **QUICK)
    with pytest.raises(mmkg.InputError, match="training or validation facts too"):
        run.evaluate()


def test_added_test_facts_are_held_to_the_same_rule(fair):
    new = ("new", "size", "size0")
    figures = with_rows(fair, valid=[new], test=[new, VALID[0]]).evaluate()
    assert (figures["queries"], figures["facts_also_in_valid"]) == (2 * len(TEST), 2)


def test_a_test_file_takes_nothing_out_of_training_when_going_on(fair):
    new = ("item0", "size", "size1")
    first, second = (
        mmkg.train(labelled(train=[*TRAIN, new], valid=VALID, test=test), start_from=fair, epochs=1)
        for test in (TEST, [*LEAKY, new])
    )
    assert torch.equal(all_scores(first), all_scores(second))
    assert second.evaluate()["facts_also_in_train"] == 5


def test_an_earlier_validation_fact_is_no_test(fair):
    data = labelled(train=TRAIN, valid=TEST, test=VALID)
    later = mmkg.train(data, start_from=fair, epochs=1)
    assert later.record.metrics["test"] is None
    assert named(later.data, later.data.held_out("valid")) == sorted(TEST)


def test_no_analogy_is_drawn_from_a_validation_fact_or_its_mirror_image():
    data = labelled(train=TRAIN, valid=VALID, test=[*LEAKY, VALID[4][::-1]])
    analogies = Analogies.drawn_from(data, 1000)
    assert (len(analogies.questions["test"]), analogies.left_out("test")) == (2 * len(TEST), 5)
    stored = analogies.tensors()
    stored |= {f"test/{name}": own for name, own in vars(analogies.questions["valid"]).items()}
    assert not len(Analogies.unpack(data, stored).questions["test"])
