import datetime
import re
import zipfile
from xml.etree import ElementTree

import openpyxl
import pytest
from hypothesis import given
from hypothesis import strategies as st
from openpyxl.chart import BarChart, Reference
from openpyxl.comments import Comment
from openpyxl.styles import Font
from openpyxl.worksheet.formula import ArrayFormula
from openpyxl.worksheet.table import Table
from openpyxl.xml.constants import REL_NS, XLSM, XLSX

from mmkg.errors import InputError
from mmkg.io.filled import check_writable, writable_cells
from mmkg.io.filled.styles import TINT
from mmkg.io.options import ReadOptions
from tests.filling import OPTIONS, assert_round_trip, cell, cells_of, fill

SHEET, STYLES, TYPES = "xl/worksheets/sheet1.xml", "xl/styles.xml", "[Content_Types].xml"
LINKS = "xl/_rels/workbook.xml.rels"
ROWS = [["id", "colour", "size"], ["w1", "red", 7], ["w2", None, 8], ["w3"]]


def book_of(rows=ROWS):
    book = openpyxl.Workbook()
    for row in rows:
        book.active.append(row)
    return book, book.active


def parts_of(path):
    with zipfile.ZipFile(path) as archive:
        return {name: archive.read(name).decode() for name in archive.namelist()}


def saved(tmp_path, book, change=lambda parts: None, name="wares.xlsx"):
    """`change` makes the parts what other programs than openpyxl would write."""
    book.save(path := tmp_path / name)
    change(parts := parts_of(path))
    with zipfile.ZipFile(path, "w") as archive:
        for part, xml in parts.items():
            archive.writestr(part, xml)
    return path


def filled_sheet(source, *cells):
    out = fill(source, cells, source.with_name("out.xlsx"))
    for xml in parts_of(out).values():
        ElementTree.fromstring(xml)
    return openpyxl.load_workbook(out).active


def names_of(xml):
    return [child.tag.rpartition("}")[2] for child in ElementTree.fromstring(xml)]


def with_prefixes(parts):
    for name in parts.keys() & {SHEET, STYLES, "xl/workbook.xml", "xl/comments/comment1.xml"}:
        parts[name] = re.sub(r"(</?)(?=\w+[ />])", r"\1x:", parts[name])
        parts[name] = parts[name].replace("xmlns=", "xmlns:x=")


def without_styles(parts):
    del parts[STYLES]
    parts[SHEET] = re.sub(r' s="\d+"', "", parts[SHEET])
    for name in (TYPES, LINKS):
        parts[name] = re.sub(r"<[^>]*styles[^>]*>", "", parts[name])


def without_addresses(parts):
    parts[SHEET] = re.sub(r' r="A?\d+"', "", parts[SHEET])


def indented(parts):
    parts[SHEET] = re.sub(r"<(/?row|c )", r"\n  <\1", parts[SHEET]).replace('"', "'")


VALUES = [None, None, "red", "a & <b>", "two\nlines", "é😀", "007", 7, 2.5, True]


@given(
    rows=st.lists(st.lists(st.sampled_from(VALUES), max_size=3), min_size=1, max_size=6),
    change=st.sampled_from([len, with_prefixes, without_styles, without_addresses, indented]),
    has_note=st.booleans(),
    data=st.data(),
)
def test_a_workbook_reads_as_before_plus_the_cells(tmp_path, rows, change, has_note, data):
    book, sheet = book_of([["id", *"abc"], *([f"w{n}", *row] for n, row in enumerate(rows))])
    sheet["B2"].comment = Comment("Ask", "Anna") if has_note else None
    source, out = saved(tmp_path, book, change), tmp_path / "out.xlsx"
    assert fill(source, [], out).read_bytes() == source.read_bytes()
    known = cells_of(source)
    gaps = {(n + 2, place) for n in range(len(rows)) for place in (1, 2, 3)} - known.keys()
    texts = st.sampled_from(sorted({*known.values(), "=1+1", "_x0041_\x01"}))
    cells = [cell(*at, data.draw(texts)) for at in sorted(gaps) if data.draw(st.booleans())]
    assert writable_cells(source, OPTIONS, gaps | known.keys()) == gaps
    assert_round_trip(source, cells, out)
    sheet = openpyxl.load_workbook(out).active
    for own in (sheet.cell(line, place + 1) for line, place, *_ in cells):
        assert own.comment.text.endswith("97% sure")
        assert (own.fill.fgColor.rgb, own.data_type == "f") == (TINT, False)


def test_all_else_is_copied(tmp_path):
    book, sheet = book_of()
    sheet["D2"] = "=C2*2"
    sheet.add_table(Table(displayName="wares", ref="A1:C4"))
    (chart := BarChart()).add_data(Reference(sheet, 3, 1, 3, 4))
    sheet.add_chart(chart)
    book.create_sheet("other").append(["x", "y"])

    def change(parts):
        parts[SHEET] = re.sub("</f><v ?/?>(</v>)?", "</f><v>14</v>", parts[SHEET]).replace(
            "<worksheet ", '<worksheet xmlns:mc="urn:mc" xmlns:ac="urn:ac" mc:Ignorable="ac" '
        )
        parts["customXml/item1.xml"] = "<own/>"

    source, out = saved(tmp_path, book, change), tmp_path / "out.xlsx"
    assert_round_trip(source, [cell(3, 1, "red")], out, ReadOptions(sheet="Sheet"))
    before, after = parts_of(source), parts_of(out)
    own_links = "xl/worksheets/_rels/sheet1.xml.rels"
    changed = {name for name in before if before[name] != after[name]}
    assert changed <= {SHEET, STYLES, TYPES, own_links, "xl/workbook.xml"}
    assert re.sub('<c r="B3".*?</c>|<legacyDrawing[^>]*>', "", after[SHEET]) == before[SHEET]
    assert names_of(after[SHEET])[-3:] == ["drawing", "legacyDrawing", "tableParts"]


def test_the_chosen_sheet_is_filled(tmp_path):
    book, sheet = book_of()
    book.copy_worksheet(sheet).title = "second"
    source, out = saved(tmp_path, book), tmp_path / "out.xlsx"
    fill(source, [cell(3, 1, "red")], out, ReadOptions(sheet="second"))
    assert [own["B3"].value for own in openpyxl.load_workbook(out)] == [None, "red"]


def test_formulas_are_calculated_on_opening(tmp_path):
    def change(parts):
        parts["xl/workbook.xml"] = re.sub("<calcPr[^>]*>", "<extLst/>", parts["xl/workbook.xml"])

    out = fill(saved(tmp_path, book_of()[0], change), [cell(3, 1, "red")], tmp_path / "out.xlsx")
    assert '<calcPr fullCalcOnLoad="1"/><extLst/>' in parts_of(out)["xl/workbook.xml"]


def test_a_cell_keeps_its_own_style_or_its_rows_or_its_columns(tmp_path):
    book, sheet = book_of([*ROWS, ["w4"]])
    sheet["B3"].font = Font(size=20)
    sheet.row_dimensions[4].font = Font(size=21)
    sheet.column_dimensions["B"].font = Font(size=22)
    sheet = filled_sheet(saved(tmp_path, book), *(cell(line, 1, "red") for line in (3, 4, 5)))
    assert [own.font.size for own in sheet["B"][2:]] == [20, 21, 22]
    assert [own.fill.fgColor.rgb == TINT for own in sheet["B"]] == [False] * 2 + [True] * 3


def test_a_value_has_the_type_that_it_has_in_its_column(tmp_path):
    day = datetime.datetime(2024, 5, 1)
    book, sheet = book_of([[*"iabcdef"], ["w1", 7, "7", True, day, 7, "x"], ["w2"]])
    sheet["F2"].number_format = "000"
    texts = ["7", "7", "True", "2024-05-01", "007", "=A1"]
    sheet = filled_sheet(saved(tmp_path, book), *(cell(3, n, t) for n, t in enumerate(texts, 1)))
    assert [own.value for own in sheet[3]] == ["w2", 7, "7", True, day, 7, "=A1"]
    assert "".join(own.data_type for own in sheet[3]) == "snsbdns"
    assert (sheet["F3"].number_format, sheet["G3"].quotePrefix) == ("000", True)


def test_formulas_errors_and_merged_cells_are_not_filled(tmp_path):
    book, sheet = book_of([["id", "a"], ["w", '=""'], ["w", "#N/A"], *[["w"]] * 5, ["w", " "]])
    sheet.merge_cells("B4:B5")
    sheet["B6"] = ArrayFormula("B6:B7", '=IF(A6:A7="","","")')

    def change(parts):
        parts[SHEET] = re.sub(r'(<c r="B[26]")', r'\1 t="str"', parts[SHEET])

    source, places = saved(tmp_path, book, change), [(line, 1) for line in range(1, 11)]
    assert writable_cells(source, OPTIONS, places) == {(8, 1), (9, 1)}
    out = fill(source, [cell(*place, "x") for place in places], tmp_path / "out.xlsx")
    assert cells_of(out) == cells_of(source) | {(8, 1): "x", (9, 1): "x"}


def test_notes_join_those_that_were_there(tmp_path):
    book, sheet = book_of()
    sheet["A2"].comment = Comment("Sold out", "Anna")
    sheet["B3"].comment = Comment("Ask Ben", "Anna")
    sheet["C4"].comment = Comment("[Threaded comment]", "tc={1}")
    cells = [cell(3, 1, "red", note="<sure> & so"), cell(4, 1, "red"), cell(4, 2, "7")]
    sheet = filled_sheet(saved(tmp_path, book), *cells)
    notes = [sheet[at].comment for at in ("A2", "B3", "B4", "C4")]
    assert [(note.author, note.text) for note in notes] == [
        ("Anna", "Sold out"),
        ("Anna", "Ask Ben\n\n<sure> & so"),
        ("mmkg", "97% sure"),
        ("tc={1}", "[Threaded comment]"),
    ]
    [boxes] = (xml for name, xml in parts_of(tmp_path / "out.xlsx").items() if ".vml" in name)
    assert len(set(re.findall(r"_x0000_s\d+", boxes))) == boxes.count('ObjectType="Note"') == 4


def test_each_box_has_an_id_in_a_block_of_its_drawing(tmp_path):
    book, _ = book_of([["id", "a"], *[["w"]] * 1100])
    book.create_sheet()["A1"].comment = Comment("Ask", "Anna")
    filled_sheet(saved(tmp_path, book), *(cell(line, 1, "x") for line in range(2, 1102)))
    boxes = parts_of(tmp_path / "out.xlsx")["xl/drawings/vmlDrawing1.vml"]
    assert 'data="2,3"' in boxes
    assert {int(id_) // 1024 for id_ in re.findall(r"_x0000_s(\d+)", boxes)} == {2, 3}


def test_macros_stay_in_an_xlsm_file_and_leave_an_xlsx_file(tmp_path):
    def change(parts):
        link = f'<Relationship Id="m" Type="{REL_NS}/vbaProject" Target="vbaProject.bin"/>'
        parts[LINKS] = parts[LINKS].replace("</Rel", link + "</Rel")
        parts[TYPES], parts["xl/vbaProject.bin"] = parts[TYPES].replace(XLSX, XLSM), "macro"

    source, cells = saved(tmp_path, book_of()[0], change, "wares.xlsm"), [cell(3, 1, "red")]
    assert parts_of(fill(source, cells, tmp_path / "out.xlsm"))["xl/vbaProject.bin"] == "macro"
    assert not re.search("vba|macro", str(parts_of(fill(source, cells, tmp_path / "out.xlsx"))))


def test_separated_text_becomes_a_workbook_that_spells_all_alike(tmp_path):
    source = tmp_path / "wares.csv"
    source.write_text("id,ean,price,size,a\n007,4006381333931,1.50,7,=A1\n8,12,2.5,,\n")
    cells = [cell(3, 3, "7"), cell(3, 4, "=A1")]
    assert_round_trip(source, cells, tmp_path / "out.xlsx")
    sheet = filled_sheet(source, *cells)
    assert ["".join(own.data_type for own in sheet[line]) for line in (2, 3)] == ["sssns"] * 2
    assert (sheet["D3"].fill.fgColor.rgb, sheet["D3"].comment.text) == (TINT, "97% sure")


def test_a_workbooks_text_does_not_become_a_formula_in_separated_text(tmp_path):
    book, sheet = book_of([["id", "a", "b"], ["w1", "=A1", -5], ["w2", None, "#N/A"]])
    sheet["B2"].data_type = "s"
    out = fill(saved(tmp_path, book), [cell(3, 1, "=A1")], tmp_path / "out.csv")
    assert out.read_text("utf-8-sig") == "id,a,b\nw1,'=A1,-5\nw2,'=A1,#N/A\n"


def test_a_cell_too_long_for_a_workbook_is_refused_at_once(tmp_path):
    (source := tmp_path / "wares.csv").write_text("id,a\nw1," + "x" * 40_000)
    with pytest.raises(InputError, match=r"Line 2 does not fit out\.xlsx"):
        check_writable(source, OPTIONS, tmp_path / "out.xlsx")
