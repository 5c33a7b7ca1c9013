import pandas as pd
import pytest

import mmkg
from tests.graphs import named, without_its_additions, write_rows

FACTS = [(f"{n:03}", "made of", ("oak", "tin")[n % 2]) for n in range(20)]
NAMES = [("id", "name"), ("013", "Steel bed"), ("014", "Stool"), ("015", "Stool"), ("oak", "Oak")]


@pytest.fixture(scope="module")
def run(tmp_path_factory):
    folder = tmp_path_factory.mktemp("beds")
    write_rows(folder / "triples.tsv", FACTS)
    write_rows(folder / "entities.tsv", NAMES)
    return mmkg.train(folder, modalities="structure", epochs=1, rank=4, rerank=False)


def added(run, folder, facts, entities=()):
    write_rows(folder / "triples.tsv", [("head", "relation", "tail"), *facts])
    write_rows(folder / "entities.tsv", [("id", "name"), *entities])
    grown = mmkg.add(run, folder).data
    return grown.graph.entities.ids[22:], sorted({*named(grown)} - {*FACTS})


@pytest.mark.parametrize("head", ["Steel bed", "STEEL BED", "13", "13.0"])
def test_a_known_entity_in_another_spelling_is_no_new_one(run, tmp_path, head):
    assert added(run, tmp_path, [(head, "Made Of", "OAK")]) == ([], [("013", "made of", "oak")])
    assert run.predict(head, "made of", k=1)["head"][0] == "013"


def test_a_new_entity_may_go_by_its_name_and_a_known_one_be_listed_again(run, tmp_path):
    entities = [("101", "Bunk"), ("13", "steel bed"), ("102", "Stool")]
    found = added(run, tmp_path, [("bunk", "made of", "Oak")], entities)
    assert found == (["101", "102"], [("101", "made of", "oak")])


@pytest.mark.parametrize(
    ("facts", "entities", "message"),
    [
        ([("stool", "made of", "tin")], [], "'014', '015'"),
        ([], [("13", "Glass shelf")], "may be the run's '013'"),
    ],
)
def test_an_ambiguous_entity_is_refused(run, tmp_path, facts, entities, message):
    with pytest.raises(mmkg.InputError, match=message):
        added(run, tmp_path, facts, entities)


def test_a_total_below_new_items_is_no_entity(run, tmp_path):
    rows = [("id", "name", "price"), ("101", "Bunk", "5"), ("102", "Cot", "7"), ("Total", "", "12")]
    write_rows(tmp_path / "entities.tsv", rows)
    assert mmkg.add(run, tmp_path).data.graph.entities.ids[22:] == ["101", "102"]


def test_row_numbers_are_no_ids_of_new_items(run, tmp_path):
    write_rows(tmp_path / "triples.tsv", [("B1", "made of", "oak"), ("B2", "made of", "oak")])
    rows = [("id", "article", "name"), ("1", "B1", "Bunk"), ("2", "B2", "Sofa")]
    write_rows(tmp_path / "entities.tsv", rows)
    assert mmkg.add(run, tmp_path).data.graph.entities.names[22:] == ["Bunk", "Sofa"]


def test_an_id_like_a_known_one_is_new_if_ids_are_to_be_taken_as_written(run, tmp_path):
    write_rows(tmp_path / "entities.tsv", [("id", "name"), ("OAK", "Oakland")])
    assert mmkg.add(run, tmp_path, roles={"id": "id"}).data.graph.entities.ids[22:] == ["OAK"]


def test_add_counts_false_facts_and_says_whose_details_stay(run, tmp_path, capsys):
    rows = [("head", "relation", "tail", "label"), ("013", "made of", "oak", "0")]
    write_rows(tmp_path / "triples.tsv", rows)
    write_rows(tmp_path / "entities.tsv", [("id", "price"), ("13", "999")])
    mmkg.add(run, tmp_path)
    said = capsys.readouterr().err
    assert "Added 0 entities and 1 fact (1 false)." in said
    assert "whose details stay: 13." in said


def test_blank_nodes_of_an_addition_are_its_own(tmp_path):
    for name, text in {
        "old": "<a> <r> [ <r> <b> ], _:x .",
        "new": "<c> <r> [ <r> <b> ], _:x .",
    }.items():
        write_rows(tmp_path / name / "triples.ttl", [[text]])
    run = mmkg.train(tmp_path / "old", epochs=1, rank=4, rerank=False)
    assert mmkg.add(run, tmp_path / "new").data.graph.entities.is_blank.sum() == 4


def test_going_on_with_other_numeric_columns_names_the_option(tmp_path):
    write_rows(tmp_path / "triples.tsv", FACTS)
    write_rows(tmp_path / "entities.tsv", [("id", "zip"), ("001", "10115"), ("002", "80331")])
    first = mmkg.train(tmp_path, roles={"zip": "number"}, epochs=1, rank=4, rerank=False)
    with pytest.raises(mmkg.InputError, match=r"were zip.*--role COLUMN=number"):
        mmkg.train(tmp_path, start_from=first, epochs=1)
    mmkg.train(tmp_path, start_from=first, roles={"zip": "number"}, epochs=1)


def test_a_further_addition_does_not_hide_that_earlier_ones_went_unrecorded(run, tmp_path, capsys):
    write_rows(tmp_path / "a/triples.tsv", [("013", "made of", "oak")])
    write_rows(tmp_path / "b/triples.tsv", [("new", "made of", "oak")])
    unrecorded = mmkg.add(run, tmp_path / "a")
    mmkg.add(without_its_additions(unrecorded, tmp_path / "old"), tmp_path / "b", tmp_path / "run")
    mmkg.train(write_rows(tmp_path / "a.tsv", FACTS), start_from=tmp_path / "run", epochs=1)
    assert "Dropped 1 fact that the data lacks" in capsys.readouterr().err


def test_added_research_texts_that_match_no_id_are_refused(run, tmp_path):
    write_rows(tmp_path / "entity2text.txt", [("A bunk bed", "101")])
    with pytest.raises(mmkg.InputError, match="no line starts with an id"):
        added(run, tmp_path, [("101", "made of", "oak")])


def test_a_dataframe_adds_what_its_file_would(run, tmp_path):
    facts = [("Lamp", "made of", "tin"), ("Steel bed", "made of", "oak")]
    grown = mmkg.add(run, pd.DataFrame(facts, columns=["head", "relation", "tail"])).data
    found = grown.graph.entities.ids[22:], sorted({*named(grown)} - {*FACTS})
    assert found == added(run, tmp_path, facts)
    assert len(found[1]) == 2
