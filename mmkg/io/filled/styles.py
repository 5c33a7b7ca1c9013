"""Tinted copies of a workbook's cell styles."""

from collections.abc import Iterable
from typing import NamedTuple

from openpyxl.xml.constants import SHEET_MAIN_NS, STYLES_TYPE

from mmkg.io.filled.package import (
    HEAD,
    Package,
    appended,
    attribute,
    children,
    elements,
    with_attributes,
)

TINT = "FFFFF2CC"
# In the schema's order: what a workbook without these lists means. Excel reserves two fills.
_DEFAULTS = {
    "fonts": ['<font><sz val="11"/><name val="Calibri"/></font>'],
    "fills": [f'<fill><patternFill patternType="{own}"/></fill>' for own in ("none", "gray125")],
    "borders": ["<border/>"],
    "cellStyleXfs": ['<xf numFmtId="0" fontId="0" fillId="0" borderId="0"/>'],
    "cellXfs": ['<xf numFmtId="0" fontId="0" fillId="0" borderId="0" xfId="0"/>'],
    "cellStyles": ['<cellStyle name="Normal" xfId="0" builtinId="0"/>'],
}
_ORDER = (*_DEFAULTS, "dxfs", "tableStyles", "colors", "extLst")
_FILL = (
    f'<fill><patternFill patternType="solid"><fgColor rgb="{TINT}"/><bgColor indexed="64"/>'
    "</patternFill></fill>"
)


class Look(NamedTuple):
    """How a filled cell looks, apart from its tint."""

    style: int
    number_style: int | None
    """Another style, whose number format it takes."""
    is_quoted: bool
    """Whether the cell stays text when it is edited, as after an apostrophe."""


def add_tinted(package: Package, workbook: str, looks: Iterable[Look]) -> dict[Look, int]:
    """Add a style for each look, and give their numbers."""
    empty = f'{HEAD}<styleSheet xmlns="{SHEET_MAIN_NS}"/>'
    part = package.related(workbook, "styles")
    part = part or package.add(workbook, "styles", "xl/styles.xml", STYLES_TYPE, empty)[0]
    xml = package[part]
    for name, defaults in _DEFAULTS.items():
        if lacking := defaults[len(_entries(xml, name)) :]:
            xml = _extended(xml, name, lacking)
    tint, styles = len(_entries(xml, "fills")), dict(enumerate(_entries(xml, "cellXfs")))
    added = {}
    for look in dict.fromkeys(looks):
        xf = with_attributes(styles.get(look.style, styles[0]), fillId=tint, applyFill=1)
        if look.number_style is not None:
            number_format = attribute(styles.get(look.number_style, ""), "numFmtId") or 0
            xf = with_attributes(xf, numFmtId=number_format, applyNumberFormat=1)
        added[look] = with_attributes(xf, quotePrefix=1 if look.is_quoted else None)
    package[part] = _extended(_extended(xml, "fills", [_FILL]), "cellXfs", [*added.values()])
    return {look: number for number, look in enumerate(added, len(styles))}


def _entries(xml: str, name: str) -> list[str]:
    lists = elements(xml, name)
    return [own[child.start : child.end] for own in lists for child in children(own)]


def _extended(xml: str, name: str, entries: list[str]) -> str:
    if not elements(xml, name):
        xml = appended(xml, f"<{name}/>", _ORDER[_ORDER.index(name) :])
    [listed], count = elements(xml, name), len(_entries(xml, name)) + len(entries)
    return xml.replace(listed, with_attributes(appended(listed, "".join(entries)), count=count), 1)
