import json

import pytest
import torch

import mmkg
from mmkg.evaluation.breakdowns import by_relation
from mmkg.report.links import link_content
from mmkg.runs.folder import RunFolder
from tests.graphs import stored_parts
from tests.labelled import QUICK


def test_each_direction_has_the_figure_of_its_own_queries(citizens):
    ranks, content = citizens.ranks("test"), link_content(citizens)
    ranks["mrr"] = 1 / ranks["rank"]
    rows = {label: mrr for label, mrr, *_ in content.bars[0].rows}
    for asked, words in {"tail": "forwards", "head": "in reverse"}.items():
        own = ranks[ranks["asked"] == asked]
        headline = content.figures[f"this run, {words} (finding the {asked})"]
        assert headline["mrr"] == pytest.approx(own["mrr"].mean())
        for relation, mrr in own.groupby("relation")["mrr"].mean().items():
            assert rows.pop(f"{relation}, {words}") == pytest.approx(mrr)
    assert not rows


def test_a_relations_directions_stand_together_and_the_most_asked_first():
    relation, ranks = torch.tensor([0, 0, 5, 4, 5, 7]), torch.tensor([1.0, 1, 4, 2, 4, 1])
    assert by_relation(relation, "abcd", ranks, ranks) == [
        ("c, forwards", 0.5, 0.5, 1),
        ("c, in reverse", 0.25, 0.25, 2),
        ("a, forwards", 1, 1, 2),
        ("d, in reverse", 1, 1, 1),
    ]


def test_a_final_run_with_joint_figures_alone_says_so(grouped, tmp_path):
    mmkg.train(grouped, tmp_path, final=True, **QUICK)
    page = mmkg.write_report(mmkg.load(tmp_path)).read_text("utf-8")
    assert "colour, in reverse" in page
    assert "both directions together" not in page

    # As it was stored before the directions were.
    record, _ = (folder := RunFolder(tmp_path)).read()
    first_fit = record["first_fit"]
    del first_fit["has_directions"], record["query_relations"]
    first_fit["by_relation"] = [["colour", 0.4321, 0.1, 18]]
    first_fit["figures"] = {"this run": first_fit["figures"]["this run"]}
    folder.write(record, stored_parts(folder))
    assert "has_directions" not in json.loads((tmp_path / "run.json").read_text())["first_fit"]
    page = mmkg.write_report(mmkg.load(tmp_path)).read_text("utf-8")
    parts = "both directions together", "0.432", "tails and heads together", "by degree"
    assert [part for part in (*parts, "Calibration") if part not in page] == []
    assert "reverse (finding" not in page
