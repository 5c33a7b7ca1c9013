import pytest

import mmkg
from tests.graphs import named, write_rows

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
