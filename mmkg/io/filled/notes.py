"""Notes on a sheet's cells. One part has their texts, and a VML drawing has their boxes."""

import math
import re
from collections.abc import Sequence

from openpyxl.xml.constants import REL_NS, SHEET_MAIN_NS

from mmkg.io.filled.package import (
    HEAD,
    Package,
    address,
    appended,
    attribute,
    elements,
    prefixed,
    root,
    text_element,
    with_attributes,
)
from mmkg.io.filled.sheet import FilledCell

AUTHOR = "mmkg"
BOX_POINTS, LINE_POINTS, LINE_CHARACTERS, MOST_LINES = 240, 15, 40, 30
IDS_IN_BLOCK = 1024
_TYPE = "application/vnd.openxmlformats-officedocument."
_AFTER_BOXES = (
    *("legacyDrawingHF", "drawingHF", "picture", "oleObjects", "controls", "AlternateContent"),
    *("webPublishItems", "tableParts", "extLst"),
)
_NO_NOTES = f'{HEAD}<comments xmlns="{SHEET_MAIN_NS}"><authors/><commentList/></comments>'
_NO_BOXES = '<xml><o:shapelayout v:ext="edit"><o:idmap v:ext="edit" data=""/></o:shapelayout></xml>'
_NAMESPACES = {"v": "vml", "o": "office:office", "x": "office:excel"}
_BOX_TYPE = (
    '<v:shapetype id="_x0000_t202" coordsize="21600,21600" o:spt="202" '
    'path="m,l,21600r21600,l21600,xe"><v:stroke joinstyle="miter"/>'
    '<v:path gradientshapeok="t" o:connecttype="rect"/></v:shapetype>'
)
_ID_MAP = re.compile(r"""(idmap\b[^>]*\bdata=["'])([\d, ]*)""")


def add_notes(package: Package, part: str, sheet: str, cells: Sequence[FilledCell]) -> str:
    """Give each cell its note. Returns `sheet`, the XML of `part`, as it must then be."""
    if not (cells := [cell for cell in cells if cell.note]):
        return sheet
    if not (texts := package.related(part, "comments")):
        kind = f"{_TYPE}spreadsheetml.comments+xml"
        texts, _ = package.add(part, "comments", "xl/comments{}.xml", kind, _NO_NOTES)
    package[texts], cells = _with_texts(package[texts], cells)
    # The pictures of a page's header are in another drawing of the same kind.
    links = elements(sheet, "legacyDrawing")
    boxes = links and package.related(part, "vmlDrawing", attribute(links[0], r"\w+:id"))
    if not boxes:
        name = "xl/drawings/vmlDrawing{}.vml"
        boxes, id_ = package.add(part, "vmlDrawing", name, f"{_TYPE}vmlDrawing", _NO_BOXES)
        link = f'<legacyDrawing xmlns:r="{REL_NS}" r:id="{id_}"/>'
        sheet = appended(sheet.replace(links[0], "") if links else sheet, link, _AFTER_BOXES)
    package[boxes] = _with_boxes(package[boxes], cells, _free_block(package))
    return sheet


def _with_texts(xml: str, cells: Sequence[FilledCell]) -> tuple[str, list[FilledCell]]:
    """The part with the cells' notes, and those of the cells that had no note before."""
    [authors], [listed] = elements(xml, "authors"), elements(xml, "commentList")
    names = elements(authors, "author")
    notes = {attribute(note, "ref"): note for note in elements(listed, "comment")}
    fresh, prefix = [], root(xml)[2]
    for cell in cells:
        ref = address(cell.line, cell.place)
        if ref not in notes:
            text = f"<text>{_run(cell.note)}</text>"
            note = f'<comment ref="{ref}" authorId="{len(names)}">{text}</comment>'
            notes[ref] = prefixed(note, prefix)
            fresh.append(cell)
        # The note of a threaded comment is a stand-in, which Excel writes anew.
        elif ">tc=" not in names[int(attribute(notes[ref], "authorId"))]:
            notes[ref] = _extended(notes[ref], cell.note)
    start, end = prefixed("<commentList>", prefix), prefixed("</commentList>", prefix)
    xml = xml.replace(listed, "".join([start, *notes.values(), end]))
    return xml.replace(authors, appended(authors, f"<author>{AUTHOR}</author>"), 1), fresh


def _run(text: str) -> str:
    return f'<r><rPr><sz val="9"/><rFont val="Tahoma"/></rPr>{text_element(text)}</r>'


def _extended(note: str, more: str) -> str:
    [text] = elements(note, "text")
    runs, prefix = text, root(text)[2]
    for plain in elements(text, "t"):  # Programs show either plain text or runs.
        runs = runs.replace(plain, prefixed(f"<r>{plain}</r>", prefix), 1)
    return note.replace(text, appended(runs, _run(f"\n\n{more}"), ("rPh", "phoneticPr")))


def _free_block(package: Package) -> int:
    """The ids of shapes come in blocks, which no two drawings of a workbook may share."""
    blocks = [0]
    for vml in (package[name] for name in package.members if name.lower().endswith(".vml")):
        blocks += [int(id_) // IDS_IN_BLOCK for id_ in re.findall(r"_x0000_s(\d+)", vml)]
        blocks += [int(n) for _, listed in _ID_MAP.findall(vml) for n in re.findall(r"\d+", listed)]
    return max(blocks) + 1


def _with_boxes(vml: str, cells: Sequence[FilledCell], block: int) -> str:
    blocks = ",".join(map(str, range(block, block + len(cells) // IDS_IN_BLOCK + 1)))
    vml = _ID_MAP.sub(lambda found: found[0] + "," * bool(found[2]) + blocks, vml, count=1)
    names = {f"xmlns:{p}": f"urn:schemas-microsoft-com:{name}" for p, name in _NAMESPACES.items()}
    boxes = [_box(cell, id_) for id_, cell in enumerate(cells, block * IDS_IN_BLOCK + 1)]
    box_type = "" if re.search("""id=["']_x0000_t202""", vml) else _BOX_TYPE
    return appended(with_attributes(vml, **names), box_type + "".join(boxes))


def _box(cell: FilledCell, id_: int) -> str:
    lines = sum(math.ceil(len(line) / LINE_CHARACTERS) or 1 for line in cell.note.split("\n"))
    lines, row = min(lines + 1, MOST_LINES), cell.line - 1
    corners = (cell.place + 1, 15, row, 2, cell.place + 6, 15, row + lines, 2)
    return (
        f'<v:shape id="_x0000_s{id_}" type="#_x0000_t202" style="position:absolute;'
        f'width:{BOX_POINTS}pt;height:{lines * LINE_POINTS}pt;visibility:hidden" '
        'fillcolor="#ffffe1" o:insetmode="auto"><v:fill color2="#ffffe1"/>'
        '<v:shadow on="t" color="black" obscured="t"/><v:path o:connecttype="none"/>'
        '<v:textbox style="mso-direction-alt:auto"><div style="text-align:left"></div></v:textbox>'
        '<x:ClientData ObjectType="Note"><x:MoveWithCells/><x:SizeWithCells/>'
        f"<x:Anchor>{', '.join(map(str, corners))}</x:Anchor><x:AutoFill>False</x:AutoFill>"
        f"<x:Row>{row}</x:Row><x:Column>{cell.place}</x:Column></x:ClientData></v:shape>"
    )
