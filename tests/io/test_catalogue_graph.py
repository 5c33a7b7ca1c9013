"""A catalogue as the data of `train`, `add` and the rest."""

import io

import pandas as pd
import pytest

import mmkg
from mmkg.io.options import ReadOptions
from mmkg.io.readers import read_source
from mmkg.tasks.links.additions import read_additions
from tests.graphs import named

WARES = """SKU,Name,Description,Colour,Tags,Price
J1,Blue jug,Holds a litre.,Blue,"clay, blue",12
J2,Red jug,,Red,"Clay, J1",14
C1,Tin cup,,,"tin, clay",
"""
FACTS = [
    *[("C1", "Tags", "clay"), ("C1", "Tags", "tin"), ("J1", "Colour", "Colour/Blue")],
    *[("J1", "Tags", "Tags/blue"), ("J1", "Tags", "clay"), ("J2", "Colour", "Red")],
    *[("J2", "Tags", "Tags/J1"), ("J2", "Tags", "clay")],
]


def saved(path, text):
    path.write_text(text, encoding="utf-8")
    return path


@pytest.mark.parametrize("form", ["file", "folder", "frame"])
def test_items_and_values_are_entities_and_link_columns_relations(tmp_path, form):
    file = saved(tmp_path / ("catalogue.csv" if form == "folder" else "wares.csv"), WARES)
    given = {"file": file, "folder": tmp_path, "frame": pd.read_csv(io.StringIO(WARES))}[form]
    data = mmkg.load_dataset(given)
    entities, nodes = data.graph.entities, data.graph["entity"]
    assert named(data) == FACTS
    assert entities.names[entities["Colour/Blue"]] == "Blue"
    assert nodes.texts[entities["J1"]] == "Blue jug: Holds a litre."
    assert nodes.numbers[entities["J2"]].tolist() == [14]
    assert not data.warnings
    assert next(iter(mmkg.inspect(given)["roles"].values()))["Tags"] == "links"


def test_the_source_keeps_the_catalogue(tmp_path):
    source = read_source(saved(tmp_path / "wares.csv", WARES), ReadOptions())
    assert source.catalogue.ids == ["J1", "J2", "C1"]


def test_a_value_does_not_hide_the_item_of_that_name(tmp_path):
    text = "id,name,material,price,year\na1,Oak,Oak,1.5,1990\na2,Bed,Oak,2.5,1991\n"
    entities = mmkg.load_dataset(saved(tmp_path / "a.csv", text)).graph.entities
    assert entities.ids == ["a1", "a2", "material/Oak"]


def test_facts_stay_facts_and_their_faults_stay_refused(tmp_path):
    text = "id,name,subject,predicate,object,category\n1,a,jug,made of,clay,x\n"
    assert len(mmkg.load_dataset(saved(tmp_path / "catalogue.csv", text)).train) == 1
    with pytest.raises(mmkg.InputError, match="the row is short"):
        mmkg.load_dataset(saved(tmp_path / "a.csv", f"{text}2,b,cup,made of\n"))
    saved(tmp_path / "triples.tsv", "jug\tin\tkitchen\n")
    assert named(mmkg.load_dataset(tmp_path)) == [("jug", "in", "kitchen")]


def test_a_role_makes_a_narrow_table_a_catalogue(tmp_path):
    file = saved(tmp_path / "a.csv", "ware,room\njug,kitchen\nbed,loft\n")
    facts = named(mmkg.load_dataset(file, roles={"room": "link"}))
    assert facts == [("bed", "room", "loft"), ("jug", "room", "kitchen")]


def added(tmp_path, old, new):
    graph = mmkg.load_dataset(saved(tmp_path / "catalogue.csv", old)).graph
    source = read_source(saved(tmp_path / "new.csv", new), ReadOptions(), graph)
    additions = read_additions(source, "new.csv", graph)
    ids, relations = graph.entities.ids + additions.newcomers.entities.ids, graph.relations.ids
    facts = additions.facts["train"].triples.tolist()
    return sorted((ids[h], relations[r], ids[t]) for h, r, t in facts)


def test_added_rows_use_the_run_s_values(tmp_path):
    new = 'SKU,Name,Brand,colour,Tags\ntin,Bowl,Acme,BLUE,"blue, Red"\n'
    item = "tin of new.csv"
    facts = [
        (item, "Colour", "Colour/Blue"),
        (item, "Tags", "Tags/Red"),
        (item, "Tags", "Tags/blue"),
    ]
    assert added(tmp_path, WARES, new) == facts


def test_an_added_row_is_not_the_run_s_item_of_that_row(tmp_path):
    header = "Name,Category,Brand,Price,Year\n"
    old, new = "Jug,A,X,1.5,1990\nJug,B,X,2.5,1991\n", "Cup,A,,1.5,1990\nCup,B,,2.5,1991\n"
    heads = [head for head, *_ in added(tmp_path, header + old, header + new)]
    assert heads == ["row 2 of new.csv", "row 3 of new.csv"]


def test_facts_under_unusual_names_do_not_become_a_catalogue():
    rows = [(f"ware{n % 3}", f"k{n % 4}", f"v{n}", "cm", f"x{n}") for n in range(12)]
    with pytest.raises(mmkg.InputError, match="Say which"):
        mmkg.load_dataset(pd.DataFrame(rows, columns=["name", "aspect", "value", "unit", "sign"]))


def test_a_narrow_table_of_items_that_reads_as_facts_says_so():
    frame = pd.DataFrame({"name": ["jug", "bed"], "type": ["pot", "cot"], "value": ["a", "b"]})
    assert "--role COLUMN=link" in mmkg.load_dataset(frame).warnings[0]


@pytest.mark.parametrize("header", ["name,type,room", "sku,name,category"])
@pytest.mark.parametrize("rows", [2, 40])
def test_a_narrow_file_with_a_header_of_items_is_a_catalogue(tmp_path, header, rows):
    text = header + "".join(f"\nware{n},sort{n % 20},hall" for n in range(rows))
    data = mmkg.load_dataset(saved(tmp_path / "a.csv", text))
    assert "name" not in data.graph.entities.ids + data.graph.relations.ids
    assert header.split(",")[-1] in data.graph.relations.ids


@pytest.mark.parametrize("header", ["name,type,room", "sku,name,category"])
def test_a_frame_that_fits_items_and_facts_is_refused_with_both_cures(header):
    frame = pd.read_csv(io.StringIO(f"{header}\njug,pot,hall\nbed,cot,hall\n"))
    with pytest.raises(mmkg.InputError, match=f"--columns '{header}'.*--role COLUMN=link"):
        mmkg.load_dataset(frame)
    assert ("jug", "pot", "hall") in named(mmkg.load_dataset(frame, columns=header))
    last = header.split(",")[-1]
    assert ("jug", last, "hall") in named(mmkg.load_dataset(frame, roles={last: "link"}))


def test_facts_that_repeat_their_heads_stay_facts_under_such_a_header():
    rows = "".join(f"{who},{how},Peru\n" for who in ("Ann", "Bo") for how in ("born in", "visits"))
    facts = named(mmkg.load_dataset(pd.read_csv(io.StringIO(f"name,type,country\n{rows}"))))
    assert ("Ann", "visits", "Peru") in facts


def test_a_trained_catalogue_answers_by_name_in_the_sheet_s_words(tmp_path):
    run = mmkg.train(saved(tmp_path / "a.csv", WARES), modalities="structure", epochs=1, rank=4)
    answers = run.predict(head="Blue jug", relation="Colour", k=99, exclude_known=False)
    assert {"Blue", "Red"} <= set(answers["tail_name"])
