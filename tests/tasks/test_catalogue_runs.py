"""`complete` and `suspect` on a graph that has the shape of a catalogue."""

import random

import pandas as pd
import pytest
import torch

import mmkg
from mmkg.evaluation.reliability import calibration_error
from mmkg.report.links import link_content
from mmkg.tasks.catalogue.of_graph import GraphCatalogue, catalogue_shape
from tests.graphs import citizen_facts, dataset_of, grouped_facts, named, random_facts
from tests.labelled import QUICK, labelled, with_rows

ROLES = ["head", "relation", "tail"]
KINDS, ITEMS = 8, 300


def planted():
    """An item's kind gives its shelf and its maker, and its room and its tags less surely."""
    draw, facts = random.Random(0), []
    for n in range(ITEMS):
        item, kind = f"item{n}", draw.randrange(KINDS)
        room = kind if draw.random() < 0.6 else draw.randrange(KINDS)
        values = {"kind": kind, "shelf": kind, "maker": kind, "room": room}
        facts += [(item, column, f"{column}{value}") for column, value in values.items()]
        facts += [(item, "tag", f"tag{kind + at}") for at in range(2)]
    return facts


TRUE = planted()
DRAW = random.Random(1)
BLANK = {cell for cell in sorted({fact[:2] for fact in TRUE}) if DRAW.random() < 0.15}
GIVEN = [fact for fact in TRUE if fact[:2] not in BLANK]
MEANT = DRAW.sample([fact for fact in GIVEN if fact[1] == "shelf"], 12)
WRONG = [(item, column, f"shelf{(int(value[-1]) + 3) % KINDS}") for item, column, value in MEANT]
PAIRS = [(f"item{n}", "goes with", f"item{n + step}") for n in range(30) for step in (1, 2)]


def facts_in(found):
    return list(found[ROLES].itertuples(index=False, name=None))


@pytest.fixture(scope="module")
def run(tmp_path_factory):
    """Its own model has learned nothing."""
    facts, out = [*sorted({*GIVEN} - {*MEANT}), *WRONG, *PAIRS], tmp_path_factory.mktemp("run")
    mmkg.train(dataset_of(facts), out, **QUICK)
    return mmkg.load(out)


def test_stated_probabilities_match_the_share_that_is_right(run):
    found = run.complete(10_000, relations=["kind", "shelf", "maker", "room", "tag"])
    came = torch.tensor([fact in {*TRUE} for fact in facts_in(found)]).double()
    said = torch.tensor(found["probability"].tolist()).double()
    assert came.sum() > 0.9 * (len(TRUE) - len(GIVEN))
    assert calibration_error(said[said > 0.2], came[said > 0.2]) < 0.06
    rooms = found[found["relation"] == "room"].drop_duplicates("head")
    assert 0.5 < rooms["probability"].mean() < 0.75
    assert found["probability"].is_monotonic_decreasing
    assert {*facts_in(found)}.isdisjoint(named(run.data))


def test_planted_errors_are_suspected_in_every_split(run):
    found = run.suspect(20, relations="shelf")
    assert {*WRONG} - {*named(run.data, run.data.train)}
    assert len({*facts_in(found)[:12]} & {*WRONG}) >= 11
    assert found["probability"][:12].mean() > 10 * found["probability"][14:].mean()
    assert "shelf" in found["reason"][0]


def test_other_relations_keep_their_route_in_one_list(run, tmp_path):
    found = run.suspect(None, tmp_path / "all.csv")
    trained = {fact for fact in named(run.data, run.data.train) if fact[1] == "goes with"}
    assert {*facts_in(found)} == {*named(run.data)} - {*PAIRS} | trained
    assert found["suspicion"].is_monotonic_decreasing
    pd.read_csv(tmp_path / "all.csv")[:5].to_csv(tmp_path / "wrong.csv", index=False)
    cleaned = mmkg.add(run, remove=tmp_path / "wrong.csv")
    assert named(cleaned.data, cleaned.data.removed) == sorted(facts_in(found)[:5])
    missing = run.complete(1000)
    assert {"goes with", "kind"} <= {*missing["relation"]}
    assert missing["probability"].is_monotonic_decreasing


def test_held_out_facts_are_found_and_do_not_reach_the_model(run):
    data, columns = run.data, ["kind", "maker", "tag"]
    found = run.complete(200, relations=columns, exclude_known="train")
    held_out = {*named(data, torch.cat([data.valid, data.test]))}
    assert {fact[1] for fact in held_out & {*facts_in(found)}} >= {"kind", "maker"}
    splits = {split: data.facts(split) for split in ("train", "valid", "test")}
    splits["test"].triples = data.test.clone()
    splits["test"].triples[:, 0] = data.test[:, 0].roll(50)
    other = mmkg.Run(run.stages.on(data.with_splits(splits), run.stages.model, None), run.record)
    assert other.complete(200, relations=columns, exclude_known="train").equals(found)


def test_limits(run, capsys):
    columns = {"relations": ["kind", "room"]}
    everything = run.complete(10_000, **columns)
    assert run.complete(7, **columns).equals(everything[:7])
    item, _, value = facts_in(everything)[0]
    for limit, kept in (
        ({"entities": item}, everything["head"] == item),
        ({"entities": value}, everything["tail"] == value),
        ({"candidates": value}, everything["tail"] == value),
        ({"questions": ITEMS}, everything["probability"] > 0),
        ({"least_probability": 0.7}, everything["probability"] >= 0.7),
    ):
        assert facts_in(run.complete(10_000, **columns, **limit)) == facts_in(everything[kept])
    run.complete(1, questions=100, **columns)
    assert "uses the model of `fill`" in capsys.readouterr().err
    assert run.complete(least_probability=1, **columns).empty
    assert "the likeliest has a probability of" in capsys.readouterr().err
    assert run.complete(candidates="shelf0", **columns).empty
    assert "no chosen item lacks a value" in capsys.readouterr().err


def test_a_false_fact_is_a_rejection_that_like_items_learn_from(run):
    before = run.complete(10_000, relations="maker", candidates="maker0", least_probability=0.8)
    *rejected, spared = facts_in(before)
    after = with_rows(run, train=[(*fact, False) for fact in rejected])
    after = after.complete(10_000, relations="maker").set_index(ROLES)["probability"]
    assert {*after.index}.isdisjoint(rejected)
    assert after[spared] < before["probability"].iloc[-1] - 0.2


def test_the_report_shows_the_same_suggestions(run):
    card, first = link_content(run).cards[0], run.complete(1).iloc[0]
    assert (card.badge, card.remark) == (f"{first['probability']:.0%}", first["reason"])


@pytest.mark.parametrize(
    ("facts", "has_it"),
    [
        (grouped_facts(60), True),
        (grouped_facts(60) + [(f"item{n}", "code", f"c{n}") for n in range(30)], True),
        (grouped_facts(60) + [(f"size{n}", "below", f"top{n % 2}") for n in range(6)], True),
        (grouped_facts(40), False),
        (citizen_facts(), False),
        (random_facts(), False),
    ],
)
def test_which_graphs_have_the_shape(facts, has_it):
    data = labelled(train=facts, valid=[], test=[])
    shape = catalogue_shape(data.graph, data.train)
    found = shape and {*data.graph.relations[shape.columns].ids}
    assert found == ({"colour", "maker", "shelf", "size"} if has_it else None)


def test_entities_and_relations_of_one_name_stay_apart():
    data = labelled(train=grouped_facts(60), valid=[], test=[])
    graph = data.graph
    graph.entities.names[:] = ["Red" if "colour" in id_ else id_ for id_ in graph.entities.ids]
    graph.relations.names[:] = ["name"] * 4
    sheet = GraphCatalogue(graph, data.train, catalogue_shape(graph, data.train), ["text"])
    assert [len({*cells}) for cells in sheet.catalogue.links.values()] == [6] * 4
    assert len(sheet.catalogue.roles) == 7


@pytest.mark.parametrize("values", [1, 5])
def test_one_column_and_nothing_else_is_enough(values):
    facts = [(f"item{n}", "kind", f"kind{n % values}") for n in range(60)]
    run = mmkg.train(labelled(train=facts[:55], valid=facts[55:], test=[]), **QUICK)
    assert run.complete().empty
    assert len(run.suspect()) == len(facts)
