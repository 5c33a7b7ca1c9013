import shutil

import pytest
import torch

import mmkg
from tests.graphs import drawing, grouped_facts, named, without_its_additions, write_rows
from tests.labelled import QUICK, Row, labelled, rows_of, with_rows

FACTS = [Row(*fact) for fact in grouped_facts(30)]
BETWEEN_OLD = Row("item0", "size", "size1", True, 0.5)
OF_NEW = [Row("new", "size", "size0"), Row("new", "size", "size1", False)]
HELD_OUT = Row("new", "maker", "maker0")
ADDED = {BETWEEN_OLD, *OF_NEW, HELD_OUT}


def go_on(earlier, rows, out=None, **options):
    run = mmkg.train(labelled(train=list(rows)), out, start_from=earlier, epochs=1, **options)
    return mmkg.load(out) if out else run


@pytest.fixture(scope="module")
def added():
    run = mmkg.train(labelled(train=FACTS), **QUICK)
    run = with_rows(run, train=[BETWEEN_OLD, FACTS[5]])
    return with_rows(run, train=OF_NEW, test=[HELD_OUT])


def test_added_facts_come_along_through_a_chain(added, tmp_path, capsys):
    still = {"learning_rate": 0, "dense_learning_rate": 0}
    second = go_on(added, FACTS, tmp_path / "second", **still)
    assert "carried over: 1 entity (new), 4 facts." in capsys.readouterr().err
    assert HELD_OUT in rows_of(second.data, "test")
    assert second.embeddings().loc["new"].tolist() == pytest.approx(
        added.embeddings().loc["new"].tolist()
    )
    third = go_on(second, FACTS, tmp_path / "third", final=True)
    assert rows_of(go_on(third, FACTS).data) == {*FACTS, *ADDED}


def test_what_the_user_removed_stays_away(added, capsys):
    kept = [row for row in FACTS if row.head != "item0" and row != FACTS[5]]
    later = go_on(added, kept)
    assert "Dropped 1 fact from `mmkg add`" in capsys.readouterr().err
    assert rows_of(later.data) == {*kept, *ADDED} - {BETWEEN_OLD}
    assert "item0" not in later.data.graph.entities


def test_what_the_data_takes_over_is_its_own(added):
    own = [BETWEEN_OLD._replace(label=False), OF_NEW[0]]
    second = go_on(added, [*FACTS, *own])
    assert rows_of(second.data) == {*FACTS, *ADDED, *own} - {BETWEEN_OLD}
    third = go_on(second, FACTS)
    assert rows_of(third.data) == set(FACTS)
    assert "new" not in third.data.graph.entities


def test_a_run_that_records_only_its_first_added_entity(capsys, tmp_path):
    run = with_rows(mmkg.train(labelled(train=FACTS), **QUICK), train=[BETWEEN_OLD, *OF_NEW])
    run = without_its_additions(run, tmp_path)
    assert rows_of(go_on(run, FACTS).data) == {*FACTS, *OF_NEW}
    assert "Dropped 1 fact that the data lacks" in capsys.readouterr().err
    newer = Row("newer", "size", "size0")
    assert rows_of(go_on(with_rows(run, train=[newer]), FACTS).data) == {*FACTS, *OF_NEW, newer}


@pytest.fixture
def with_picture(gallery_run, tmp_path):
    folder = tmp_path / "new"
    write_rows(folder / "entities.tsv", [("id", "name", "description"), ("x", "oak cot", "low")])
    write_rows(folder / "triples.tsv", [("x", "maker", "oak")])
    (folder / "images").mkdir()
    drawing("blue", offset=46).save(folder / "images/x.png")
    mmkg.add(gallery_run, folder, tmp_path / "added")
    shutil.rmtree(folder)
    return mmkg.load(tmp_path / "added")


@pytest.mark.parametrize("data_names_it", [False, True])
def test_details_and_features_come_along(with_picture, gallery, tmp_path, data_names_it):
    data = shutil.copytree(gallery, tmp_path / "data")
    if data_names_it:
        with (data / "triples.tsv").open("a") as file:
            file.write("x\tcolour\tblue\n")
    path = with_picture.path
    for out in ("second", "third"):
        path = mmkg.train(data, tmp_path / out, start_from=path, max_steps=1, rerank=False).path
    later = mmkg.load(path).data
    before, after, row = with_picture.data.graph, later.graph, later.graph.entities["x"]
    assert ("x", "maker", "oak") in named(later)
    assert (after.entities.names[row], after["entity"].texts[row]) == ("oak cot", "oak cot: low")
    assert after["entity"].thumbnails[row] == before["entity"].thumbnails[-1] != b""
    for name in ("x_text", "x_image", "x_image_regions", "has_image"):
        torch.testing.assert_close(after["entity"][name][row], before["entity"][name][-1])


def test_features_of_another_encoding_are_not_mixed_in(with_picture, gallery, capsys):
    changes = {"max_steps": 1, "rerank": False, "token_grid": 1}
    later = mmkg.train(gallery, start_from=with_picture, **changes)
    assert "without the image features of 1 added entity" in capsys.readouterr().err
    assert not later.data.graph["entity"].has_image[-1]


def test_numbers_and_vectors_come_along(tmp_path):
    write_rows(tmp_path / "data/triples.tsv", grouped_facts(30))
    items = [(f"item{n}", f"{n % 7}.5") for n in range(30)]
    for folder, rows in {"data": items, "new": [("x", "9.5")]}.items():
        write_rows(tmp_path / folder / "entities.tsv", [("id", "price"), *rows])
        write_rows(tmp_path / folder / "vectors.tsv", [(*row, "1.5") for row in rows])
    run = mmkg.add(mmkg.train(tmp_path / "data", **QUICK), tmp_path / "new")
    nodes = mmkg.train(tmp_path / "data", start_from=run, epochs=1).data.graph["entity"]
    assert (nodes.numbers[-1].tolist(), nodes.x_number[-1].tolist()) == ([9.5], [1, 1])
    assert nodes.x_vector[-1].tolist() == [9.5, 1.5]
