"""Reading a wide table of items."""

import datetime
import io
import json

import pandas as pd
import pytest
from hypothesis import given
from hypothesis import strategies as st
from PIL import Image

from mmkg import InputError
from mmkg.graph.vocabulary import spelling_key
from mmkg.io import catalogue as reading
from mmkg.io.catalogue import read_catalogue
from mmkg.io.filled import FilledCell, write_filled
from mmkg.io.options import ReadOptions

JUGS = """SKU,Name,Category,Tags,Price
J1,Blue jug,Kitchen,clay; blue,12
J2,Red jug,,clay; red,14
C1,Tin cup,Camping,,4.5
"""


@pytest.fixture
def read(tmp_path):
    def read(text, like=None, **options):
        (tmp_path / "sheet.csv").write_text(text, encoding="utf-8")
        return read_catalogue(tmp_path / "sheet.csv", ReadOptions(**options), like)

    return read


def of_frame(frame, **options):
    return read_catalogue(frame, ReadOptions(**options))


def with_column(name, cells, rows=40):
    """A catalogue with one more column, whose cells repeat these."""
    columns = {"id": [f"x{n}" for n in range(rows)], "brand": ["Acme", "Bolt"] * (rows // 2)}
    return of_frame(pd.DataFrame(columns | {name: (cells * rows)[:rows]})).catalogue


def test_a_small_sheet_is_read_whole(read):
    sheet = read(JUGS)
    found = sheet.catalogue
    assert list(found.roles.values()) == ["id", "name", "link", "links", "number"]
    assert (found.ids, found.names) == (["J1", "J2", "C1"], ["Blue jug", "Red jug", "Tin cup"])
    assert found.links["Tags"] == [("clay", "blue"), ("clay", "red"), ()]
    assert found.separators == {"Tags": "; "}
    assert found.numbers["Price"].tolist() == [12, 14, 4.5]
    assert sheet.empty == {"Category": {1: (3,)}, "Tags": {2: (4,)}}
    assert sheet.places["Tags"] == 3
    assert sheet.reasons.keys() == found.roles.keys()
    assert not sheet.warnings


DISTINCT = range(40)


@pytest.mark.parametrize(
    ("name", "cells", "role"),
    [
        ("Rebsorte", ["Riesling", "Merlot", "Silvaner"], "link"),
        ("วัสดุ", ["ไม้", "เหล็ก"], "link"),
        ("vegan", ["yes", "no", ""], "link"),
        ("fragile", ["1", "0"], "link"),
        ("stock", ["1", "0"], "number"),
        ("class", ["1", "2", "3"], "link"),
        ("warehouse_id", ["11", "12", "13"], "link"),
        ("shelves", ["1", "2", "3"], "number"),
        ("Genre", [""], "link"),
        ("Keywords", [""], "links"),
        ("whatever", [""], "ignore"),
        ("habitat", ["bog", "bog", "heath", *[""] * 37], "link"),
        ("author", [f"Writer{n}" for n in DISTINCT], "link"),
        ("model", [f"M-{n}" for n in DISTINCT], "text"),
        ("Notes", ["chipped", "like new"], "text"),
        ("currency", ["EUR"], "ignore"),
        ("sold", ["x", ""], "ignore"),
        ("page", [f"https://example.org/{n}" for n in DISTINCT], "ignore"),
        ("EAN", [f"40063813339{n:02}" for n in DISTINCT], "ignore"),
        ("year", ["0800", "1875", "1988"], "number"),
        ("made", ["-079", "1875", "1988"], "number"),
        ("Weight", ["1.5 kg", "12 kg"], "number"),
        ("seen", ["2020-01-31", "1999-12-01"], "date"),
        ("added", ["45322", "44729"], "date"),
        ("altitude", ["45322", "44729"], "number"),
        ("package", ["0402", "0603", "1206"], "link"),
        ("scan", [f"{n}.JPG" for n in DISTINCT], "picture"),
        ("has image", ["yes", "no"], "link"),
        ("my rating", ["1", "2.5", "5", ""], "link"),
        ("Größe", ["38", "40", ""], "link"),
        ("vintage", ["2012", "2013", "NV", ""], "link"),
        ("cylinders", ["4", "6", "8", ""], "link"),
        ("stock", ["4", "6", "8", ""], "number"),
        ("rating", [*(f"7.{n}" for n in range(39)), ""], "number"),
        ("Verlag", [f"Haus{n}" for n in DISTINCT], "link"),
        ("forge", [*(f"Smith {'y' * (n % 33)}" for n in range(39)), ""], "link"),
        ("job title", ["Cook", "Baker"], "link"),
        ("scraped", ["Mon Jan 04 10:00:00 +0000 2021", "Tue Jan 05 11:00:00 +0000 2021"], "text"),
        ("website", ["acme.example", "bolt.example/x"], "ignore"),
        ("manual", ["a.pdf", "b.pdf"], "ignore"),
        ("crew", ["[{'id': 1}]", "[{'id': 2}]"], "text"),
    ],
)
def test_a_role_follows_from_name_and_content(name, cells, role):
    assert with_column(name, cells).roles[name] == role


def test_many_recurring_phrases_are_text():
    phrases = [f"oil and ink no {n} on paper" for n in range(60)]
    assert with_column("technique", phrases, rows=240).roles["technique"] == "text"


@pytest.mark.parametrize("separator", ["; ", ";", ",", ", ", "|", " | ", " / ", " + ", "、", "\n"])
def test_each_usual_separator_is_found(separator):
    sets = [("oak", "on/off"), ("on/off",), ("tin", "oak", "red wool"), ("red wool", "tin")]
    found = with_column("made of", [separator.join(own) for own in sets])
    assert (found.separators, found.links["made of"][:4]) == ({"made of": separator}, sets)


@pytest.mark.parametrize(
    ("name", "cells"),
    [
        ("Authors", ["Smith, John", "Smith, Ann", "Jones, John", "John, Elton", "Homer"]),
        ("Categories", ["Home, Garden & DIY", "Toys", "Books"]),
        ("Categories", [f"Home, Garden & DIY > {own}" for own in ("Tools", "Paint", "Seeds")]),
        ("Category", ["Home > Beds", "Home > Lamps", "Home"]),
        ("Category", ["Home / Beds", "Home / Lamps", "Home", "Garden / Tools"]),
        ("Category", ["Bed &amp; Bath", "Toys"]),
        ("Vendor", ["Acme, Inc.", "Bolt, Inc.", "Corax", "Dyno"]),
        ("origin", ["Portland, OR", "Salem, OR", "Austin, TX"]),
        ("Colour", ["red (dark; matt)", "blue"]),
        ("Colours", ["dark red", "light blue", "dark blue", "red", "blue"]),
        ("origin", ["Paris, France", "Lyon, France", "Rome, Italy", "France", "Italy"]),
    ],
)
def test_a_mark_within_single_values_separates_nothing(name, cells):
    assert with_column(name, cells).links[name][: len(cells)] == [(cell,) for cell in cells]


@pytest.mark.parametrize(
    ("name", "separator", "sets"),
    [
        ("creator", "; ", [("Smith, John", "Li, Na"), ("unknown Persian, Luristan",)]),
        ("Categories", ", ", [("Home > Beds", "Sale"), ("Sale",), ("Home > Lamps",)]),
        ("Categories", ", ", [("Cups\\, mugs", "Sale"), ("Sale", "New")]),
        ("categories", ",", [("Default/Men/Tops", "Default/Sale"), ("Default/Men/Tops",)]),
        ("Director", ", ", [("Joel Coen", "Ethan Coen"), ("Agnès Varda",), ("Bong Joon-ho",)]),
        ("Tags", " ", [("#oak", "#tin"), ("#tin", "#wool", "#oak"), ("#wool",)]),
        ("type", ", ", [("soft", "artisan"), ("hard", "artisan"), ("soft",), ("hard",)]),
        ("publishers", ",", [("Acme, Inc.", "Bolt"), ("Bolt", "Corax, Ltd."), ("Acme, Inc.",)]),
        ("category ids", ",", [("3", "15"), ("15",), ("4", "3", "15")]),
        ("Tags", ", ", [("Home, Garden", "new"), ("old", "Home, Garden"), ("Home, Garden",)]),
    ],
)
def test_values_keep_their_own_marks_within_a_set(name, separator, sets):
    assert with_column(name, list(map(separator.join, sets))).links[name][: len(sets)] == sets


@given(
    sets=st.lists(st.lists(st.text("abé >&/", min_size=1), min_size=2, max_size=4), min_size=1),
    separator=st.sampled_from(["; ", "|", "\n"]),
)
def test_any_sets_read_back(sets, separator):
    sets = [tuple(dict.fromkeys(f"x{value}y" for value in own)) for own in sets]
    frame = pd.DataFrame({"id": range(len(sets)), "tags": map(separator.join, sets)})
    assert of_frame(frame).catalogue.links["tags"] == sets


def test_lists_in_a_frame_are_sets_whatever_they_hold():
    frame = pd.DataFrame({"name": ["a", "b", "c"], "tags": [["x, y"], ["x"], []]})
    sheet = of_frame(frame)
    assert sheet.catalogue.links["tags"] == [("x, y",), ("x",), ()]
    assert (sheet.catalogue.separators, sheet.empty) == ({"tags": "\n"}, {"tags": {2: (3,)}})


@given(
    sets=st.lists(st.lists(st.text("aé,;'\"\\[] "), max_size=3), max_size=5),
    spelt=st.sampled_from([str, json.dumps]),
)
def test_cells_that_spell_lists_are_sets(sets, spelt):
    sets = [["oak", "tin"], *([*dict.fromkeys(f"x{value}y" for value in own)] for own in sets)]
    frame = pd.DataFrame({"id": range(len(sets)), "tags": map(spelt, sets)})
    assert of_frame(frame).catalogue.links["tags"] == list(map(tuple, sets))


@pytest.mark.parametrize("spelt", [str, json.dumps])
@pytest.mark.parametrize("ending", [".csv", ".xlsx"])
def test_a_column_of_spelt_lists_is_filled_with_such_lists(tmp_path, spelt, ending):
    frame = pd.DataFrame({"id": ["a1", "a2", "a3"], "tags": [spelt(["oak"]), "[]", ""]})
    file, out = tmp_path / f"in{ending}", tmp_path / f"out{ending}"
    (frame.to_csv if ending == ".csv" else frame.to_excel)(file, index=False)
    sheet, values = read_catalogue(file, ReadOptions()), ["oak", "o'er, tin"]
    assert sheet.empty == {"tags": {2: (4,)}}
    cell = FilledCell(4, 1, tuple(values), sheet.catalogue.separators["tags"], "")
    write_filled(file, ReadOptions(), [cell], out)
    assert read_catalogue(out, ReadOptions()).table.row(2)[1] == spelt(values)


def test_a_sheet_whose_only_gaps_are_placeholders_says_so(read):
    assert "never filled: type" in read("id,type\na1,pot\na2,NA\n").warnings[0]


def test_an_item_column_of_words_is_the_name(read):
    assert read("Item,Type\nVeggie burger,a\nFries,b\n").catalogue.roles["Item"] == "name"


def test_a_placeholder_is_neither_a_value_nor_empty(read):
    cells = ["nuts", "None", "No", "n/a", "-", "?", "NA", ""]
    sheet = read("id,type\n" + "".join(f"x{n},{cell}\n" for n, cell in enumerate(cells)))
    assert sheet.catalogue.links["type"] == [("nuts",), ("None",), ("No",), *[()] * 5]
    assert sheet.empty == {"type": {7: (9,)}}
    assert with_column("region", ["EU", "NA", "APAC"]).links["region"][1] == ("NA",)


def test_texts_lose_their_markup():
    cells = ["<p>Oak&nbsp;&amp; ash</p><ul><li>light</li></ul>", "R&D at 3 &lt; x, y<z", "n/a"]
    texts = with_column("Description", cells).texts["Description"]
    assert texts[:3] == ["Oak & ash light", "R&D at 3 < x, y<z", ""]


@pytest.mark.parametrize(
    "form",
    ["%Y-%m-%d", "%d.%m.%Y", "%d/%m/%Y", "%m/%d/%y", "%d-%b-%Y", "%B %d, %Y", "%Y%m%d", "%FT%TZ"],
)
def test_dates_are_days_since_1970(form):
    dates = [datetime.date(1999, 12, 31), datetime.date(2024, 2, 3)]
    found = with_column("date", [date.strftime(form) for date in dates])
    assert found.numbers["date"][:2].tolist() == [10956, 19756]


def test_a_day_that_may_be_a_month_is_not_guessed(read):
    sheet = read("id,type,added\na1,x,01/02/1971\na2,y,03/04/1972\n")
    assert sheet.catalogue.numbers["added"].tolist() == [365, 730]
    assert "only the years" in sheet.warnings[0]


def test_without_an_id_column_names_or_rows_are_the_ids(read):
    assert read("Titel,Genre\nEmil,Roman\nMomo,Roman\n").catalogue.ids == ["Emil", "Momo"]
    text = 'Books\n\nTitle,Notes,Genre\nPoems,"two\nlines",verse\n\nPoems,,verse\n'
    assert read(text).catalogue.ids == ["row 4", "row 6"]


def test_a_frame_s_index_is_its_id_if_it_means_something():
    frame = pd.DataFrame({"name": ["jug", "jug", "cup"], "type": ["a", "a", "b"]})
    assert of_frame(frame).catalogue.ids == ["row 1", "row 2", "row 3"]
    assert of_frame(frame.iloc[[2, 0]]).catalogue.ids == ["cup", "jug"]
    assert of_frame(frame.set_axis(["p", "q", "r"])).catalogue.ids == ["p", "q", "r"]
    assert of_frame(frame.set_axis(pd.Index([7, 8, 5], name="lot"))).catalogue.ids == list("785")


@pytest.mark.parametrize("row", ["J1,Oak bed,Bedroom,,200", "J1,Blue jug,Garden,clay; blue,12"])
def test_an_id_that_is_used_twice_merges_nothing(read, row):
    sheet = read(f"{JUGS}{row}\n")
    assert sheet.catalogue.ids == ["J1", "J2", "C1", "J1 (row 5)"]
    assert "J1 (row 5)" in sheet.warnings[0]


def test_a_row_that_is_repeated_is_one_item_with_two_places(read):
    sheet = read(f"{JUGS}J2,Red jug,,clay; red,14\n")
    assert (len(sheet.catalogue), sheet.empty["Category"]) == (3, {1: (3, 5)})


def test_shopify_s_rows_of_one_handle_are_one_item(read):
    sheet = read(
        "Handle,Title,Body (HTML),Vendor,Type,Option1 Name,Option1 Value,Variant SKU,"
        "Variant Price,Variant Taxable,Image Src,Image Position\n"
        "jug,Jug,<p>Holds a litre.</p>,Acme,,Size,S,J-S,10,TRUE,https://example.org/a.jpg,1\n"
        "jug,,,,,,L,J-L,20,FALSE,https://example.org/b.jpg,2\n"
        "cup,Cup,,Bolt,Cups,Title,Default Title,C,4,TRUE,,\n"
    )
    found = sheet.catalogue
    assert (found.ids, found.names) == (["jug", "cup"], ["Jug", "Cup"])
    assert found.links == {"Vendor": [("Acme",), ("Bolt",)], "Type": [(), ("Cups",)]}
    assert (found.texts["Option1 Value"][0], found.numbers["Variant Price"][0]) == ("S L", 15)
    assert sheet.empty == {"Vendor": {}, "Type": {0: (2,)}}
    assert found.pictures == [(), ()]
    assert "never fetched" in sheet.warnings[0]


@pytest.mark.parametrize("key", ["Product ID", "item_group_id", None])
def test_variants_that_repeat_their_product_are_filled_in_every_row(key):
    products = [("P1", "Tee", "Tops"), ("P2", "Polo", ""), ("P3", "Chino", "Trousers")]
    rows = [(*own, f"{own[0]}{size}", size, "red") for own in products for size in "SM"]
    rows[0] = (*rows[0][:-1], "blue")
    frame = pd.DataFrame(rows, columns=[key, "Name", "Category", "SKU", "Size", "Colour"])
    sheet = of_frame(frame if key else frame.iloc[:, 1:])
    assert sheet.catalogue.names == ["Tee", "Polo", "Chino"]
    assert sheet.empty == {"Category": {1: (3, 4)}}
    again = read_catalogue(sheet.source, ReadOptions(), like=sheet.catalogue)
    assert (again.catalogue.ids, again.empty) == (sheet.catalogue.ids, sheet.empty)


def test_a_column_of_variants_is_not_filled_even_as_a_link(read):
    text = "Handle,Title,Size\ntee,Tee,S\ntee,,M\ncap,Cap,\n"
    assert read(text, roles={"Size": "link"}).empty == {"Size": {}}


def test_woocommerce_s_variations_belong_to_their_parent(read):
    sheet = read(
        "ID,Type,SKU,Name,Tax class,Regular price,Categories,Parent,Attribute 1 value(s)\n"
        "12,variation,,Tee - S,parent,10,,id:11,S\n"
        '11,variable,tee,Tee,,,,,"S, M"\n'
        "13,variation,tee-m,Tee - M,parent,12,,tee,M\n"
        '14,simple,cap,Cap,reduced,5,"Clothes > Hats, Sale",,\n'
    )
    found = sheet.catalogue
    assert (found.ids, found.names) == (["11", "14"], ["Tee", "Cap"])
    assert found.links["Categories"] == [(), ("Clothes > Hats", "Sale")]
    assert found.numbers["Regular price"].tolist() == [11, 5]
    assert sheet.empty == {"Tax class": {0: (3,)}, "Categories": {0: (3,)}}


def test_magento_s_store_views_and_picture_paths(read, tmp_path):
    (tmp_path / "images/m/b").mkdir(parents=True)
    Image.new("RGB", (4, 4)).save(picture := tmp_path / "images/m/b/mb1.jpg")
    sheet = read(
        "sku,store_view_code,categories,name,base_image\n"
        "MB1,,Default/Bags,Duffle,/m/b/mb1.jpg\nMB1,de,,Reisetasche,no_selection\nMB2,,,Tote,\n"
    )
    assert sheet.catalogue.names == ["Duffle", "Tote"]
    assert sheet.catalogue.pictures == [(str(picture),), ()]
    assert (sheet.empty, sheet.warnings) == ({"categories": {1: (4,)}}, [])


@pytest.mark.parametrize("given", ["", "catalog.csv"])
def test_pictures_are_found_by_cell_and_by_id(tmp_path, given):
    (tmp_path / "images").mkdir()
    for name in ("front", "back", "b2"):
        Image.new("RGB", (4, 4)).save(tmp_path / "images" / f"{name}.png")
    (tmp_path / "catalog.csv").write_text("id,type,photos\na1,x,front.png; back.png\nb2,y,\n")
    pictures = read_catalogue(tmp_path / given, ReadOptions()).catalogue.pictures
    folder = tmp_path / "images"
    assert pictures == [(f"{folder}/front.png", f"{folder}/back.png"), (f"{folder}/b2.png",)]


def test_a_picture_path_may_not_leave_the_folder(read):
    with pytest.raises(InputError, match="leads outside"):
        read("id,type,photo\na1,x,../other.png\n")


def test_titles_and_totals_are_no_items_but_a_film_called_total_is(read):
    sheet = read(
        "Our films,,\nPrinted,2024-05-01,\n\nTitle,Genre,Minutes\nHeat,Crime,170\n"
        "Crime total,,170\nTotal Recall,,113\nTotal,,283\n"
    )
    assert sheet.catalogue.ids == ["Heat", "Total Recall"]
    assert sheet.empty == {"Genre": {1: (7,)}}


def test_a_row_of_units_is_no_item(read):
    sheet = read(JUGS.replace("Price\n", "Price\n,,,,EUR\n"))
    assert (sheet.catalogue.ids, "line 2" in sheet.warnings[0]) == (["J1", "J2", "C1"], True)


def test_repeated_and_empty_headers_become_distinct(read):
    sheet = read("id,Tag,Tag,,Tag (2),\na1,x,y,p,u,\na2,x,z,p,u,\na3,w,z,q,v,\n")
    assert sheet.places == {"id": 0, "Tag": 1, "Tag (3)": 2, "column 4": 3, "Tag (2)": 4}


def test_a_shifted_row_is_refused(read):
    with pytest.raises(InputError, match=r"line 5: .* wider than the header"):
        read(f"{JUGS}C2,Cup, large,Camping,tin,5\n")


def test_a_workbook_reads_as_its_csv_does(read, tmp_path):
    pd.read_csv(io.StringIO(JUGS)).to_excel(tmp_path / "a.xlsx", index=False, startrow=2)
    sheet = read_catalogue(tmp_path / "a.xlsx", ReadOptions())
    assert sheet.catalogue.links == read(JUGS).catalogue.links
    assert sheet.empty["Category"] == {1: (5,)}


def test_roles_can_be_overruled(read):
    roles = {"Name": "id", "SKU": "ignore", "tags": "link", 5: "link", "Category": "text"}
    found = read(JUGS, roles=roles).catalogue
    assert list(found.roles.values()) == ["ignore", "id", "text", "link", "link"]
    assert found.links["Tags"][0] == ("clay; blue",)
    with pytest.raises(InputError, match=r"no column 'Tgas'.*Tags"):
        read(JUGS, roles={"Tgas": "link"})


def test_next_week_s_sheet_is_read_like_the_run_s(read):
    like = read(JUGS.replace("clay; red", '"clay; Smith, J."')).catalogue
    sheet = read('tags,Brand,Category,SKU\n"tin, red",Acme,,N1\n,Acme,,N2\n', like)
    found = sheet.catalogue
    assert found.roles == {"Tags": "links", "Brand": "ignore", "Category": "link", "SKU": "id"}
    assert (found.separators, found.links["Tags"]) == ({"Tags": ", "}, [("tin", "red"), ()])
    assert sheet.empty["Category"] == {0: (2,), 1: (3,)}
    assert read(JUGS, like, roles={"Tags": "text"}).catalogue.roles["Tags"] == "text"


def test_what_is_no_catalogue_is_refused_with_its_cause(read, tmp_path, monkeypatch):
    with pytest.raises(InputError, match=r"no link column.*Price=number.*--role COLUMN=link"):
        read("SKU,Name,Price\nJ1,Jug,3\nJ2,Cup,4\n")
    with pytest.raises(InputError, match="no rows"):
        read("SKU,Name,Category\n")
    with pytest.raises(InputError, match="has no catalogue"):
        read_catalogue(tmp_path, ReadOptions())
    monkeypatch.setattr(reading, "MAX_ITEMS", 2)
    with pytest.raises(InputError, match="3 items, and the limit is 2"):
        read(JUGS)


CELLS = st.sampled_from(["", "", "a", "b; a", "1", "2,5", "-", "2020-01-01", "Total", "variation"])
HEADERS = st.sampled_from(["id", "Name", "Handle", "Size", "Tags", "Type", "Parent", "date", ""])


@given(
    st.integers(1, 5).flatmap(
        lambda n: st.tuples(
            st.tuples(*[HEADERS] * n), st.lists(st.tuples(*[CELLS] * n), max_size=8)
        )
    )
)
def test_any_table_is_refused_or_has_distinct_ids_and_offers_only_empty_cells(table):
    try:
        sheet = of_frame(pd.DataFrame(table[1], columns=table[0]))
    except InputError:
        return
    assert len(set(sheet.catalogue.ids)) == len(sheet.catalogue)
    for column, items in sheet.empty.items():
        for item, lines in items.items():
            assert not sheet.catalogue.links[column][item]
            assert not any(table[1][line - 1][sheet.places[column]] for line in lines)


def test_spellings_of_one_value_share_a_key():
    assert len({*map(spelling_key, ["Café > Cups", "CAFE\u0301>cups", " café\u00a0 >  Cups"])}) == 1
    assert spelling_key("007") != spelling_key("7")


def test_both_ways_to_store_an_accent_give_one_text():
    frame = pd.DataFrame({"name": ["Caf\u00e9 cup", "Cafe\u0301 cup"], "category": ["Cups", None]})
    assert read_catalogue(frame, ReadOptions()).catalogue.texts == {"name": ["Caf\u00e9 cup"] * 2}
