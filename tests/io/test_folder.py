import json

import pytest

import mmkg
from tests.graphs import SHOP, drawing, grouped_facts, named, write_rows


def folder_with(tmp_path, entities, name="entities.csv", **options):
    write_rows(tmp_path / "triples.tsv", SHOP)
    (tmp_path / name).write_text(entities, encoding="utf-8")
    return mmkg.load_dataset(tmp_path, **options)


def of(data, attribute, id_):
    return data.graph["entity"][attribute][data.graph.entities[id_]]


def test_given_splits_are_kept(tmp_path):
    for name, rows in {"Train.TSV": SHOP[:5], "dev.txt": SHOP[5:6], "test.csv": SHOP[6:]}.items():
        write_rows(tmp_path / name, rows)
    data = mmkg.load_dataset(tmp_path)
    found = [named(data, facts) for facts in data.splits.values()]
    assert found == [sorted(SHOP[:5]), SHOP[5:6], SHOP[6:]]


def test_a_test_fact_in_the_train_file_is_never_scored_even_if_it_validates(tmp_path):
    write_rows(tmp_path / "train.tsv", grouped_facts())
    write_rows(tmp_path / "test.tsv", grouped_facts()[:200])
    assert mmkg.inspect(tmp_path)["audit"]["held_out"]["test"]["in_train"] == 200
    mmkg.train(tmp_path, tmp_path / "run", epochs=1)
    with pytest.raises(mmkg.InputError, match="all of its facts are training facts"):
        mmkg.load(tmp_path / "run").evaluate()


def test_tables_that_were_not_read_are_named(tmp_path):
    for name in ("train.tsv", "test_set.tsv", "test.neg.tsv", "README.txt"):
        write_rows(tmp_path / name, SHOP)
    assert mmkg.load_dataset(tmp_path).warnings[0].endswith(": test.neg.tsv, test_set.tsv.")


def test_all_files_share_the_encoding_that_was_guessed(tmp_path):
    fact = ("jug", "costs", "£5")
    for name, rows in {"train": [*SHOP, fact], "test": [("tray", "costs", "£5")]}.items():
        (tmp_path / f"{name}.tsv").write_text("\n".join(map("\t".join, rows)), encoding="cp1252")
    assert len(mmkg.load_dataset(tmp_path).graph.entities) == 7


def test_a_header_in_unknown_words_is_known_by_its_numbers(tmp_path):
    data = folder_with(tmp_path, "sku_no,weight,cost\njug,1.5,3\ntray,2,4\n")
    assert of(data, "numbers", "jug").tolist() == [3, 1.5]
    assert mmkg.inspect(data)["roles"]["entities.csv"]["sku_no"] == "id"


def test_a_rare_first_fact_of_a_held_out_file_is_not_taken_for_a_header(tmp_path):
    write_rows(tmp_path / "train.tsv", [*SHOP, *grouped_facts()[40:]])
    write_rows(tmp_path / "test.tsv", [("tray", "ships to", "Köln"), *grouped_facts()[:40]])
    assert len(mmkg.load_dataset(tmp_path).test) == 41


def test_without_a_valid_file_part_of_train_serves(tmp_path):
    facts = grouped_facts()
    write_rows(tmp_path / "train.tsv", facts[1:])
    write_rows(tmp_path / "test.tsv", facts[:1])
    data = mmkg.load_dataset(tmp_path)
    assert [len(split) for split in data.splits.values()] == [323, 36, 1]
    assert "no valid file" in data.warnings[0]


@pytest.mark.parametrize(
    ("names", "message"),
    [
        (["facts.tsv"], "no file of facts: it holds facts.tsv"),
        (["test.tsv"], "no file of facts"),
        (["triples.tsv", "train.tsv"], "as well as"),
        (["triples.tsv", "triples.csv"], "has both"),
        (["triples.xls"], "Save it as"),
    ],
)
def test_an_unclear_folder_is_refused(tmp_path, names, message):
    for name in names:
        write_rows(tmp_path / name, SHOP)
    with pytest.raises(mmkg.InputError, match=message):
        mmkg.load_dataset(tmp_path)


@pytest.mark.parametrize(
    "table",
    [
        'id,name,description\njug,Jug,"Holds 2"", or so"\ntray,,\n',
        'Wares\n\nDescription;ID;Name\n"Holds 2"",\nor so";jug;Jug\n',
        'jug\tJug\tHolds 2", or so\n',
        'id\tname\tdescription\njug\tJug\t"Holds 2"",\nor so"\n',
        'Artikel,title,text\njug,Jug,"Holds 2"", or so"\njug,Jug,\n',
    ],
)
def test_names_and_descriptions_become_text(tmp_path, table):
    data = folder_with(tmp_path, table)
    assert len(data.graph.entities) == 6
    assert of(data, "texts", "jug") == 'Jug: Holds 2", or so'
    assert of(data, "texts", "tray") == ""
    assert data.graph.entities.names[data.graph.entities["jug"]] == "Jug"


def test_a_listed_entity_without_facts_is_an_entity(tmp_path):
    data = folder_with(tmp_path, "jug\nvase\n", "entities.txt")
    assert "vase" in data.graph.entities
    assert "in no fact: vase" in data.warnings[0]


@pytest.mark.parametrize(
    "table",
    [
        'id,price,code\njug,"1,234.5",007\ntray,0.25,012\nclay,NA,1\n',
        "id;price;code\njug;1.234,5;007\ntray;0,25;012\nclay;;1\n",
        "id;price;code\njug;1 234,50 €;007\ntray;0,25 €;012\nclay;-;1\n",
    ],
)
def test_numeric_columns_become_numbers(tmp_path, table):
    data = folder_with(tmp_path, table)
    assert data.graph.number_names == ["price"]
    assert [of(data, "numbers", id_).item() for id_ in ("jug", "tray")] == [1234.5, 0.25]
    assert of(data, "numbers", "clay").isnan()
    assert "code=ignore (codes, not measurements)" in mmkg.inspect(data)["role_reasons"][1]


def test_an_odd_cell_in_a_numeric_column_is_missing_and_reported(tmp_path):
    data = folder_with(tmp_path, "id,kg\njug,1\ntray,２\nclay,#DIV/0!\ntin,about 4\n")
    assert data.graph["entity"].numbers.nansum() == 3
    assert "'kg' with no number left out, at line 5" in data.warnings[0]


def test_a_text_file_that_matches_no_id_is_refused(tmp_path):
    with pytest.raises(mmkg.InputError, match="no line starts with an id"):
        folder_with(tmp_path, "A large jug\tjug\n", "entity2text.txt")


def test_an_unclear_decimal_mark_needs_the_option(tmp_path):
    table = "id;weight\njug;1,250\ntray;900\n"
    with pytest.raises(mmkg.InputError, match=r"line 2: .*--decimal.*'1,250'"):
        folder_with(tmp_path, table)
    assert of(folder_with(tmp_path, table, decimal=","), "numbers", "jug") == 1.25
    assert of(folder_with(tmp_path, table, decimal="."), "numbers", "jug") == 1250
    assert of(folder_with(tmp_path, "id,weight\njug,1.250\n"), "numbers", "jug") == 1.25


@pytest.mark.parametrize(
    ("table", "message"),
    [
        ("id,name\njug,Jug\njug,Pitcher\n", "line 3: 'jug' already has the name"),
        ("id,name\njug,Jug, large\n", "line 2: the row has 3 cells"),
        ("id,name\n1,Pitcher\n2,Salver\n", "no column holds any id"),
        ("id,kg,kg\njug,1,2\n", "two columns called 'kg'"),
        ("one,other,name\njug,tray,Jug\n", "'one' or 'other'"),
        ("id,kg\njug,1\njug,2\n", "line 3: 'jug' already has another 'kg'"),
    ],
)
def test_a_contradictory_entity_table_is_refused(tmp_path, table, message):
    with pytest.raises(mmkg.InputError, match=message):
        folder_with(tmp_path, table)


def test_research_text_files_describe_but_add_no_entity(tmp_path):
    write_rows(tmp_path / "relation2text.txt", [("matches", "goes with")])
    (tmp_path / "entity2wikidata.json").write_text(json.dumps({"jug": {"description": "a pot"}}))
    data = folder_with(tmp_path, 'jug\tJug, "large"\nother\tOther\n', "entity2text.txt")
    assert len(data.graph.entities) == 6
    assert of(data, "texts", "jug") == 'Jug, "large": a pot'
    assert "goes with" in data.graph.relations.names


def test_wordnet_glosses_are_split_from_their_word(tmp_path):
    data = folder_with(tmp_path, "jug\tjug, a pot with a handle, for pouring\n", "entity2text.txt")
    assert data.graph.entities.names[data.graph.entities["jug"]] == "jug"


def write_openke(folder, train="2\n0 1 1\n1 2 0\n"):
    (folder / "entity2id.txt").write_text("3\n/m/01 0\nNew York\t1\n02084071 2\n")
    (folder / "relation2id.txt").write_text("2\nnear 0\nin 1\n")
    (folder / "train2id.txt").write_text(train)


def test_openke_files_give_head_tail_relation(tmp_path):
    write_openke(tmp_path)
    expected = [("/m/01", "in", "New York"), ("New York", "near", "02084071")]
    assert named(mmkg.load_dataset(tmp_path)) == expected


@pytest.mark.parametrize(
    ("train", "message"),
    [("2\n0 1 1\n", "cut short"), ("1\n0 1 2\n", "line 2.*number '2'"), ("1\n0 1\n", "2 fields")],
)
def test_broken_openke_files_are_refused(tmp_path, train, message):
    write_openke(tmp_path, train)
    with pytest.raises(mmkg.InputError, match=message):
        mmkg.load_dataset(tmp_path)


@pytest.mark.parametrize(
    ("folder", "id_"), [("FB15k-images/m.01", "/m/01"), ("wn18-images/n02084071", "02084071")]
)
def test_published_picture_folders_match_their_entities(tmp_path, folder, id_):
    write_openke(tmp_path)
    (tmp_path / folder).mkdir(parents=True)
    drawing().save(tmp_path / folder / "1.JPEG")
    assert len(of(mmkg.load_dataset(tmp_path), "pictures", id_)) == 1


def test_an_openke_number_belongs_to_one_id(tmp_path):
    write_openke(tmp_path)
    (tmp_path / "entity2id.txt").write_text("4\na 0\nb 0\nb 1\nc 2\n")
    with pytest.raises(mmkg.InputError, match="number 0 is given out twice"):
        mmkg.load_dataset(tmp_path)


def test_a_file_with_nearly_a_research_name_is_named_as_unread(tmp_path):
    data = folder_with(tmp_path, "jug,Jug\n", "entity2text.csv")
    assert data.warnings[0].endswith(": entity2text.csv.")


def test_a_graph_may_have_many_more_relations_than_entities(tmp_path):
    rows = [(f"land{n % 7}", f"tie{n % 40}", f"land{n // 40}") for n in range(280)]
    data = mmkg.load_dataset(write_rows(tmp_path / "nations.txt", rows))
    assert (len(data.graph.entities), len(data.graph.relations)) == (7, 40)
