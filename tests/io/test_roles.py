"""Which column is what."""

import csv
import json

import pandas as pd
import pytest
from hypothesis import given
from hypothesis import strategies as st

import mmkg
from tests.graphs import SHOP, named, write_rows

WARES = ["crème bowl", "jug", "tray", "clay", "tin", "Köln"]
EDGES = [("ann", "bob"), ("bob", "cat"), ("ann", "dan"), ("cat", "dan")]
LINKED = sorted((head, "linked to", tail) for head, tail in EDGES)


def save(path, rows, separator=",", encoding="utf-8", end="\n"):
    with path.open("w", encoding=encoding, newline="") as file:
        csv.writer(file, delimiter=separator, lineterminator=end).writerows(rows)
    return path


def facts_in(tmp_path, header, rows, **options):
    return mmkg.load_dataset(save(tmp_path / "a.csv", [header.split(","), *rows]), **options)


def entities_in(tmp_path, header, rows, facts=SHOP, **options):
    write_rows(tmp_path / "triples.tsv", facts)
    save(tmp_path / "entities.csv", [*[header.split(",")] * bool(header), *rows])
    return mmkg.load_dataset(tmp_path, **options)


def texts(data):
    pairs = zip(data.graph.entities.ids, data.graph["entity"].texts, strict=True)
    return {id_: text for id_, text in pairs if text}


LAYOUTS = {
    "subject,predicate,object,source": lambda n, h, r, t: (h, r, t, "ERP"),
    "item,relation,value,source": lambda n, h, r, t: (h, r, t, f"book {n % 2}"),
    "source,item,relation,target": lambda n, h, r, t: ("ERP", h, r, t),
    "head_name,tail_name,relation_name,source": lambda n, h, r, t: (h, t, r, "ERP"),
    "ware,relation,detail,from,to": lambda n, h, r, t: (h, r, t, 1990 + n, "2001-05-02"),
    "source,target,type,from,to": lambda n, h, r, t: (h, t, r, 1990 + n, ""),
    "from,to,type,note": lambda n, h, r, t: (h, t, r, f"seen {n}"),
    "subject,predicate,object,relation": lambda n, h, r, t: (h, r, t, f"RO:{n}"),
    "source,metaedge,target": lambda n, h, r, t: (h, r, t),
    "source,bond,target": lambda n, h, r, t: (h, r, t),
    "source,target,interaction,directed": lambda n, h, r, t: (h, t, r, n % 2 == 0),
    "id,node1,label,node2": lambda n, h, r, t: (f"E{n}", h, r, t),
    "Source,Target,Type,Label": lambda n, h, r, t: (h, t, "Directed", r),
    ":START_ID,since:int,:END_ID,:TYPE": lambda n, h, r, t: (h, 1990, t, r),
    "drug,target,type,source": lambda n, h, r, t: (h, t, r, "DrugBank"),
    "SUID,interaction,name,source,target": lambda n, h, r, t: (70 + n, r, f"{h} {t}", h, t),
    ",ware,bond,detail": lambda n, h, r, t: (n, h, r, t),
    "item,property,value": lambda n, h, r, t: (h, r, t),
    "0,1,2": lambda n, h, r, t: (h, r, t),
    ",0,1,2": lambda n, h, r, t: (3 * n, h, r, t),
    "V1,V2,V3": lambda n, h, r, t: (h, r, t),
}


@pytest.mark.parametrize("header", LAYOUTS)
@given(
    separator=st.sampled_from(",;\t|"),
    encoding=st.sampled_from(["utf-8", "utf-8-sig", "utf-16", "cp1252"]),
    end=st.sampled_from(["\n", "\r\n", "\r"]),
)
def test_the_fact_is_found_among_other_columns(tmp_path, header, separator, encoding, end):
    rows = [header.split(","), *(LAYOUTS[header](n, *fact) for n, fact in enumerate(SHOP))]
    data = mmkg.load_dataset(save(tmp_path / "a.csv", rows, separator, encoding, end))
    assert named(data) == sorted(SHOP)


@pytest.mark.parametrize(
    ("header", "more", "message", "roles"),
    [
        ("ware,relation,detail,from,to", ("Bonn", "Ulm"), "'ware' or 'from'", None),
        ("ware,type,target,source", ("book",), "'ware' or 'source'", {"ware": "head"}),
        ("head,relation,tail,head_id", ("7",), "'head' or 'head_id'", {"head": "head"}),
        ("head,relation,tail,echt", None, "which facts are true", {"echt": "ignore"}),
        ("source,bond,target,colour", ("red",), "'bond' or 'colour'", {"bond": "relation"}),
    ],
)
def test_two_readings_are_named_and_a_role_settles_it(tmp_path, header, more, message, roles):
    rows = [(*fact, *(f"{c}{n}" for c in more or ())) for n, fact in enumerate(SHOP)]
    rows = rows if more else [(*fact, n % 2) for n, fact in enumerate(SHOP)]
    with pytest.raises(mmkg.InputError, match=f"{message}.*--role"):
        facts_in(tmp_path, header, rows)
    roles = roles or {"ware": "head", "detail": "tail"}
    assert named(facts_in(tmp_path, header, rows, roles=roles)) == sorted(SHOP)


def test_a_catalogue_is_not_taken_for_facts(tmp_path):
    rows = [(f"J{n}", f"Jug {n}", "Kitchen", "clay", 2.5 + n) for n in range(4)]
    assert facts_in(tmp_path, "SKU,Name,Room,Tag,Price", rows).graph.relations.ids == [
        "Room",
        "Tag",
    ]


def test_a_header_is_no_fact_though_its_word_is_a_relation(tmp_path):
    facts = [*SHOP, ("jug", "type", "vessel"), ("tray", "type", "vessel")]
    data = facts_in(tmp_path, "source,target,type", [(h, t, r) for h, r, t in facts])
    assert named(data) == sorted(facts)


def test_a_data_frame_that_mistook_its_header(tmp_path):
    with_header = write_rows(tmp_path / "a.csv", [("subject", "predicate", "object"), *SHOP], ",")
    for frame in (
        pd.read_csv(with_header, header=None),
        pd.read_csv(with_header, names=["head", "relation", "tail"]),
        pd.read_csv(write_rows(tmp_path / "b.csv", SHOP, ",")),
    ):
        assert named(mmkg.load_dataset(frame)) == sorted(SHOP)


def test_a_data_frame_whose_header_is_a_fact_of_numbers(tmp_path):
    facts = [("7", "1", "8"), ("8", "1", "9"), ("9", "2", "7")]
    assert (
        named(mmkg.load_dataset(pd.read_csv(write_rows(tmp_path / "a.csv", facts, ",")))) == facts
    )


def test_a_header_that_sorting_has_moved_is_no_fact(tmp_path):
    rows = sorted([("head", "relation", "tail"), *SHOP])
    assert named(mmkg.load_dataset(write_rows(tmp_path / "a.tsv", rows))) == sorted(SHOP)


@pytest.mark.parametrize(
    ("header", "more"),
    [
        ("source,target", ()),
        ("source,target,value", (3,)),
        ("From,To,Weight", (2,)),
        ("who,whom,from,to", (1999, 2004)),
    ],
)
def test_an_edge_list_has_one_relation(tmp_path, header, more):
    assert named(facts_in(tmp_path, header, [(*edge, *more) for edge in EDGES])) == LINKED


def test_an_edge_list_without_a_header(tmp_path):
    assert named(mmkg.load_dataset(write_rows(tmp_path / "a.txt", EDGES, " "))) == LINKED
    weighted = write_rows(tmp_path / "b.txt", [(*edge, "3") for edge in EDGES], " ")
    with pytest.raises(mmkg.InputError, match="may not be the relation"):
        mmkg.load_dataset(weighted)
    assert named(mmkg.load_dataset(weighted, roles={1: "head", 2: "tail", 3: "weight"})) == LINKED
    headed = write_rows(tmp_path / "c.csv", [("wer", "wen"), *EDGES], ",")
    with pytest.raises(mmkg.InputError, match="a header or a fact"):
        mmkg.load_dataset(headed)
    assert named(mmkg.load_dataset(headed, roles={"wer": "head", "wen": "tail"})) == LINKED


def test_only_an_undirected_edge_goes_both_ways(tmp_path):
    rows = [("a", "b", "Undirected", 2), ("b", "c", "Directed", 3)]
    data = facts_in(tmp_path, "Source,Target,Type,Weight", rows)
    assert [(h, t) for h, _, t in named(data)] == [("a", "b"), ("b", "a"), ("b", "c")]
    assert data.facts("train").weight.tolist() == [2, 2, 3]


@pytest.mark.parametrize("header", ["head,relation,tail", "source,type,target"])
def test_directed_may_be_a_relation(tmp_path, header):
    facts = [("Lang", "directed", "M"), ("Ozu", "directed", "Late Spring")]
    assert named(facts_in(tmp_path, header, facts)) == facts


@pytest.mark.parametrize(
    "facts",
    [
        [("e1", "likes", "e2"), ("e3", "likes", "e4"), ("e4", "owns", "e3")],
        [("start", "antonym", "end"), ("up", "antonym", "down")],
        [("Ann", "likes", "tea"), ("water", "property", "wet"), ("Cy", "eats", "pie")],
    ],
)
def test_a_fact_in_the_words_of_a_header_is_a_fact(tmp_path, facts):
    assert named(mmkg.load_dataset(write_rows(tmp_path / "a.tsv", facts))) == sorted(facts)


def test_numbers_after_two_columns_may_measure_an_edge(tmp_path):
    rows = [("ann", "p1", 1990), ("bob", "p1", 1991), ("bob", "p2", 1990)]
    with pytest.raises(mmkg.InputError, match="'paper' may not be the relation, but the tail"):
        facts_in(tmp_path, "author,paper,year", rows)


def test_a_running_number_is_an_index_only_if_a_fact_follows_it(tmp_path):
    rows = [(str(n), "next", str(n + 1), "-1" if n == 3 else "1") for n in range(1, 7)]
    data = mmkg.load_dataset(write_rows(tmp_path / "a.tsv", rows))
    assert named(data, data.false_facts) == [("3", "next", "4")]
    rows = [(str(n), *fact) for n, fact in enumerate(SHOP)]
    assert named(mmkg.load_dataset(write_rows(tmp_path / "a.tsv", rows))) == sorted(SHOP)


def test_a_running_id_outranks_a_count_that_joins_by_chance(tmp_path):
    facts = [(str(n), "cites", str(n % 6 + 1)) for n in range(1, 7)]
    rows = [(n, f"Book {n}", copies) for n, copies in enumerate([3, 1, 5, 2, 9, 4], 1)]
    data = entities_in(tmp_path, "book_id,title,copies", rows, facts)
    assert (texts(data)["1"], data.graph.number_names) == ("Book 1", ["copies"])


def test_neo4j_id_spaces_stay_apart(tmp_path):
    facts = [(":START_ID(Cook)", ":END_ID(Dish)", ":TYPE"), ("1", "1", "MADE"), ("1", "2", "MADE")]
    rows = [(1, "Soup", 5, "Dish"), (2, "Pie", 40, "Dish;Sweet")]
    data = entities_in(tmp_path, "dishId:ID(Dish),title,minutes:int,:LABEL", rows, facts)
    assert data.graph.entities.ids == ["Cook/1", "Dish/1", "Dish/2"]
    assert (texts(data), data.graph.number_names) == (
        {"Dish/1": "Soup", "Dish/2": "Pie"},
        ["minutes"],
    )


def test_numbers_of_two_kinds_are_not_merged_unasked(tmp_path):
    with pytest.raises(mmkg.InputError, match="the same entities, or several kinds"):
        facts_in(tmp_path, "cook_id,dish_id", [(1, 1), (1, 2), (2, 3)])
    header, rows = "head_type,head,relation,tail_type,tail", [("cook", 1, "made", "dish", 1)]
    with pytest.raises(mmkg.InputError, match="the same entities, or several kinds"):
        facts_in(tmp_path, header, rows)
    assert len(named(facts_in(tmp_path, header, rows, roles={"head_type": "ignore"}))) == 1


def test_kgtk_labels_are_names(tmp_path):
    literals = [
        ("jug", "label", "'Jug'@en"),
        ("jug", "label", "'Krug'@de"),
        ("tin", "label", '"Tin"'),
    ]
    rows = [("node1", "label", "node2"), *SHOP, *literals, ("jug", "alias", "'Ewer'@en")]
    data = mmkg.load_dataset(write_rows(tmp_path / "a.tsv", rows))
    assert (named(data), texts(data)) == (sorted(SHOP), {"jug": "Jug", "tin": "Tin"})


def test_apocs_export_in_one_file(tmp_path):
    nodes = [(0, ":Cook", "Ann", 31), (1, ":Dish", "Pie", ""), (2, ":Dish", "Soup", "")]
    rows = [*((*node, "", "", "", "") for node in nodes), ("", "", "", "", 0, 1, "MADE", 1999)]
    header = "_id,_labels,name,age,_start,_end,_type,since"
    table = save(tmp_path / "a.csv", [header.split(","), *rows])
    records = [
        *({"type": "node", "id": n, "properties": {"name": s, "age": a}} for n, _, s, a in nodes),
        {"type": "relationship", "id": 0, "label": "MADE", "start": {"id": 0}, "end": {"id": 1}},
    ]
    lines = write_rows(tmp_path / "a.json", [[json.dumps(record)] for record in records])
    for data in map(mmkg.load_dataset, (table, lines)):
        assert named(data) == [("0", "MADE", "1")]
        assert texts(data) == {"0": "Ann", "1": "Pie", "2": "Soup"}
        assert data.graph.number_names == ["age"]


@pytest.mark.parametrize("separator", ["\t", " "])
def test_sif_lines_have_any_number_of_targets(tmp_path, separator):
    rows = [("a", "pp", "b", "c"), ("lone",), ("b", "pd", "c")]
    data = mmkg.load_dataset(write_rows(tmp_path / "net.sif", rows, separator).parent)
    assert named(data) == [("a", "pp", "b"), ("a", "pp", "c"), ("b", "pd", "c")]
    assert data.graph.entities.ids == ["a", "b", "c", "lone"]


NAMED = {ware: f"The {ware}" for ware in WARES}
ITEM_LAYOUTS = {
    "id,label,name": lambda n, id_: (id_, "Product", NAMED[id_]),
    "id,label,title": lambda n, id_: (id_, ("Ware", "Value")[n % 2], NAMED[id_]),
    "id,name,title": lambda n, id_: (id_, "n/a", NAMED[id_]),
    "ID,SKU,Name": lambda n, id_: (40 + n, id_, NAMED[id_]),
    "Material,Handle,Title": lambda n, id_: (("clay", "tin")[n % 2], id_, NAMED[id_]),
    "ware,wareLabel,makerLabel": lambda n, id_: (id_, NAMED[id_], f"Maker {n}"),
    "?ware,?wareLabel": lambda n, id_: (id_, f'"{NAMED[id_]}"@en'),
    ",ware_id,ware_name": lambda n, id_: (n, id_, NAMED[id_]),
    "": lambda n, id_: (n, id_, NAMED[id_]),
}


@pytest.mark.parametrize("header", ITEM_LAYOUTS)
def test_the_id_and_the_name_are_found(tmp_path, header):
    facts = [*SHOP, ("jug", "size", "41")]
    rows = [ITEM_LAYOUTS[header](*pair) for pair in enumerate(WARES)]
    data = entities_in(tmp_path, header, rows, facts)
    assert (texts(data), len(data.graph.entities), data.graph.number_names) == (NAMED, 7, [])


@pytest.mark.parametrize(
    ("header", "row"),
    [
        ("id,label", lambda n, id_: (id_, "Product")),
        ("id,label", lambda n, id_: (id_, 7 * n)),
        ("name,index", lambda n, id_: (f"{id_}", n)),
        ("", lambda n, id_: (id_, 5 - n)),
        ("", lambda n, id_: (n, id_)),
    ],
)
def test_a_class_or_a_row_number_is_no_name(tmp_path, header, row):
    data = entities_in(tmp_path, header, [row(*pair) for pair in enumerate(WARES)])
    assert data.graph.entities.names == data.graph.entities.ids == sorted(WARES)
    assert not data.graph.number_names


def test_a_first_row_that_alone_joins_with_nothing_may_be_a_header(tmp_path):
    with pytest.raises(mmkg.InputError, match="line 1: this may be a header"):
        entities_in(tmp_path, "tuote,nimi", NAMED.items())
    data = entities_in(tmp_path, "tuote,nimi", NAMED.items(), roles={"nimi": "name"})
    assert texts(data) == NAMED
    assert "tuote" in texts(entities_in(tmp_path, "tuote,nimi", NAMED.items(), roles={1: "id"}))


def test_codes_are_no_measurements_unless_asked(tmp_path):
    header = "id,GTIN-13,Postal code,makerId,Strichcode,nummer,year,number of parts"
    rows = [
        (
            id_,
            f"4.0063{n}E+12",
            10115 + 7 * n,
            n % 2,
            400638133900 + n * n,
            500 + n,
            1990 + n,
            n % 3,
        )
        for n, id_ in enumerate(WARES)
    ]
    assert entities_in(tmp_path, header, rows).graph.number_names == ["number of parts", "year"]
    roles = {"entities.csv:postal code": "number", "year": "ignore"}
    data = entities_in(tmp_path, header, rows, roles=roles)
    assert data.graph.number_names == ["Postal code", "number of parts"]


def test_a_shops_variants_are_one_item_without_markup(tmp_path):
    body = "<p>Holds a <b>litre</b>.</p><p>Tin &amp; clay</p>"
    rows = [
        ("jug", "Jug", body, "S", 10),
        ("jug", "", "", "L", 20),
        ("tray", "<b>T</b>", "1<2", "", 4),
    ]
    data = entities_in(tmp_path, "Handle,Title,Body (HTML),Option1 Value,Variant Price", rows)
    assert texts(data) == {"jug": "Jug: Holds a litre. Tin & clay", "tray": "<b>T</b>: 1<2"}
    assert data.graph["entity"].numbers[data.graph.entities["jug"]] == 15


def test_ids_that_a_spreadsheet_respelt_still_get_their_names(tmp_path):
    facts = [("007", "next", "013"), ("7", "next", "Oak")]
    rows = [("13", "Bed"), ("oak", "Oak wood"), ("7", "Seven")]
    data = entities_in(tmp_path, "id,name", rows, facts)
    assert texts(data) == {"013": "Bed", "7": "Seven", "Oak": "Oak wood"}
    assert len(data.graph.entities) == 4


def test_the_commands_show_the_roles_and_take_others(tmp_path, cli, capsys):
    entities_in(tmp_path, "id,label,nick", [(id_, "Product", NAMED[id_]) for id_ in WARES])
    shown = cli("inspect", tmp_path)
    assert "1=head, 2=relation, 3=tail (by place)" in shown
    assert "label=ignore (one value)" in shown
    about = json.loads(cli("inspect", tmp_path, "--role", "nick=name", "--json"))
    assert about["roles"]["entities.csv"] == {"id": "id", "label": "ignore", "nick": "name"}
    assert about["with_text"] == 6
    assert "Did you mean 'nick'" in cli("inspect", tmp_path, "--role", "nik=name", code=2)
    assert "no role 'nom'" in cli("inspect", tmp_path, "--role", "nick=nom", code=2)
    assert "COLUMN=ROLE" in cli("inspect", tmp_path, "--role", "nick", code=2)
    mmkg.train(tmp_path, roles={"nick": "name"}, modalities="structure", epochs=1, rerank=False)
    assert "nick=name (as asked)" in capsys.readouterr().err
