import json
import shutil

import pytest
import torch

import mmkg
from tests.graphs import all_scores, citizen_facts, dataset_of, drawing, named, write_rows


def test_a_picture_or_a_text_alone_finds_its_place(gallery_run, cli, tmp_path):
    drawing("green", offset=47).save(picture := tmp_path / "new.png")
    found = gallery_run.predict(relation="colour", image=picture, k=None, explain=True)
    assert found.loc[0, ["head", "tail"]].tolist() == ["(new)", "green"]
    assert len(found) == 83
    assert found["modality_weights"][0]["image"] > 0
    assert gallery_run.predict(relation="maker", text="clay thing 80")["tail"][0] == "clay"
    assert gallery_run.predict(tail="green", image=picture)["relation"][0] == "colour"
    assert (
        gallery_run.predict(relation="colour", image=picture, new_is="tail")["tail"][0] == "(new)"
    )
    options = "--image", picture, "--text", "tin thing 90", "--relation", "shelf"
    assert (
        json.loads(cli("predict", gallery_run.path, *options, "--json"))[0]["tail"] == "green shelf"
    )


def test_what_a_run_cannot_read_is_refused(gallery_run, shop, tmp_path):
    (tmp_path / "bad.png").write_text("x")
    for run, given, cause in (
        (shop, {"text": "a jug"}, "trained without texts"),
        (gallery_run, {"text": " "}, "is empty"),
        (gallery_run, {"image": tmp_path / "bad.png"}, "not a picture"),
        (gallery_run, {"text": "a", "head": "item0"}, "give one of"),
    ):
        with pytest.raises(mmkg.InputError, match=cause):
            run.predict(relation="colour", **given)


def test_added_facts_are_walked_at_once_and_old_weights_stay(citizens, tmp_path):
    facts = [("Ada", "born in", "Newtown"), ("Newtown", "lies in", "country3")]
    before = all_scores(citizens)
    run = mmkg.add(
        citizens,
        write_rows(tmp_path / "new/triples.csv", [*facts, ("Bob", "born in", "city3")], ",").parent,
        tmp_path / "run",
    )
    best = mmkg.load(tmp_path / "run").predict("Ada", "nationality", explain=True).iloc[0]
    assert (best["tail"], best["paths"][0]) == ("country3", list(map(list, facts)))
    assert "Bob" in set(run.predict(relation="nationality", tail="country3", k=5)["head"])
    old, new = citizens.embeddings(), run.embeddings()
    assert new.loc[old.index].equals(old)
    assert new.loc["Ada"].abs().max() > 0.05
    assert torch.equal(all_scores(citizens), before)


def test_a_disjoint_graph_is_ranked_apart(citizens, tmp_path):
    other = dataset_of([(f"new {h}", r, f"new {t}") for h, r, t in citizen_facts(100, 20, 5)])
    for split, facts in other.splits.items():
        write_rows(tmp_path / f"{split}.tsv", named(other, facts))
    added = mmkg.add(citizens, tmp_path).evaluate()["added"]
    assert added["queries"] == 2 * len(other.test)
    assert added["mrr"] > 0.4


@pytest.mark.parametrize("table", [False, True])
def test_new_entities_need_no_facts(gallery_run, cli, tmp_path, table):
    (tmp_path / "new/images").mkdir(parents=True)
    drawing("blue", offset=46).save(tmp_path / "new/images/007.png")
    if table:
        write_rows(tmp_path / "new/entities.csv", [("ID", "Name"), ("007", "oak thing 99")], ",")
    assert "--entity=007" in cli(
        "add", gallery_run.path, tmp_path / "new", "--out", tmp_path / "run"
    )
    shutil.rmtree(tmp_path / "new")
    run = mmkg.load(tmp_path / "run")
    assert run.predict("007", "colour")["tail"][0] == "blue"
    assert "blue" in set(run.complete(3, entities="007")["tail"])
    assert run.data.graph["entity"].thumbnails[-1].startswith(b"\xff\xd8")


def test_an_unknown_relation_cannot_be_added(citizens, tmp_path):
    with pytest.raises(mmkg.InputError, match=r"has not learned: likes.*--from"):
        mmkg.add(citizens, write_rows(tmp_path / "a.tsv", [("person0", "likes", "city1")]))


@pytest.mark.parametrize("model", ["mlsff", "rgcn", "rsme", "mkgformer"])
def test_other_models_grow_and_go_on_too(gallery, tiny, tmp_path, model):
    small = {} if model == "mkgformer" else {"rank": 8}
    run = mmkg.train(gallery, model=model, max_steps=3, **small, rerank=False, **tiny)
    facts = [("new", "colour", "red"), ("new", "maker", "oak")]
    mmkg.add(run, write_rows(tmp_path / "a.tsv", facts), tmp_path / "run")
    assert len(mmkg.load(tmp_path / "run").predict("new", "shelf", k=None)) == 84
    still = {"learning_rate": 0, "dense_learning_rate": 0, "max_steps": 1, "rerank": False}
    later = mmkg.train(gallery, start_from=run, **still)
    for weights, before in zip(later.model.parameters(), run.model.parameters(), strict=True):
        torch.testing.assert_close(weights, before)


def test_a_numeric_column_is_matched_in_any_letter_case(tmp_path):
    run = mmkg.train("examples/catalogue", modalities="structure,number", max_steps=1, rerank=False)
    write_rows(tmp_path / "entities.csv", [("ID", "PRICE"), ("101", "99999")], ",")
    assert mmkg.add(run, tmp_path).data.graph["entity"].x_number[-1].tolist() == [1, 1]
