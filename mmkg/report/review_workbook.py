"""What `fill` found, as a workbook with a column for verdicts."""

import io
from collections.abc import Sequence
from typing import Any

import openpyxl
from openpyxl.cell.cell import WriteOnlyCell
from openpyxl.styles import Font, PatternFill
from openpyxl.utils import get_column_letter
from openpyxl.worksheet.datavalidation import DataValidation

from mmkg.io.export import MOST_SHEET_ROWS, sheet_cell
from mmkg.io.verdicts import EARLIER, fingerprints
from mmkg.report.review import column_figures, percent
from mmkg.tasks.catalogue.findings import Findings, Suggestion

WIDTHS = {"name": 36, "value": 28, "instead": 22, "would fit": 28, "alternatives": 40, "reason": 70}
# Typed into a cell of text, 1/2 does not become a date, nor 007 a 7.
FORMATS = {"value": "@", "instead": "@"}
FORMATS |= dict.fromkeys(("probability", "probability wrong", "accuracy", "commonest"), "0.0%")
ACCEPT_OR_REJECT = ("accept", "reject")


def review_workbook(findings: Findings) -> bytes:
    """An .xlsx file of the `findings`, which `read_verdicts` reads once verdicts are typed in."""
    catalogue, book = findings.catalogue, openpyxl.Workbook(write_only=True)
    names = dict(zip(catalogue.ids, catalogue.names, strict=True))
    marks = dict(zip(catalogue.ids, fingerprints(catalogue), strict=False))

    def add_items(title: str, header: list[str], rows: list[Any], verdicts: Sequence[str]) -> None:
        header = ["id", "name", "column", "value", "verdict", *header]
        rows = [[id_, names.get(id_), *cells, marks.get(id_)] for id_, *cells in rows]
        _add_sheet(book, title, [*header, "fingerprint"] if marks else header, rows, verdicts)

    header = ["instead", "probability", "written", "alternatives", "reason", "suggested"]
    rows = [_suggested(s, catalogue.separators.get(s.column, "")) for s in findings.suggestions]
    add_items("suggestions", header, rows, ACCEPT_OR_REJECT)
    # "accept" would leave open whether the value or the doubt is meant.
    rows = [
        (d.id, d.column, d.value, None, d.probability, d.instead, d.reason) for d in findings.doubts
    ]
    add_items("doubts", ["probability wrong", "would fit", "reason"], rows, ("fine", "wrong"))
    rows = [(s.column, s.value, s.cells, s.instead, s.cells_instead) for s in findings.spellings]
    _add_sheet(book, "spellings", ["column", "value", "cells", "would fit", "its cells"], rows)
    header = ["column", "accuracy", "commonest", "known cells", "written", "left"]
    _add_sheet(book, "accuracy", header, column_figures(findings))
    if findings.verdicts:
        rows = [(*v[:3], "accept" if v.accepted else "reject") for v in findings.verdicts]
        add_items(EARLIER, [], rows, ACCEPT_OR_REJECT)
    book.save(content := io.BytesIO())
    return content.getvalue()


def _suggested(own: Suggestion, separator: str) -> tuple[Any, ...]:
    value = separator.join(own.chosen)
    pairs = zip(own.values, own.probabilities, strict=True)
    others = ", ".join(f"{other} ({percent(p)}%)" for other, p in pairs if other not in own.chosen)
    about = own.probability, "yes" if own.written else "no", others, own.reason
    # The value comes again, so that the reader sees when it has been typed over.
    return own.id, own.column, value, None, None, *about, value


def _add_sheet(
    book: Any, title: str, header: list[str], rows: list[Any], verdicts: Sequence[str] = ()
) -> None:
    """Rows that one sheet cannot hold go on to the next."""
    letters = {name: get_column_letter(at) for at, name in enumerate(header, 1)}
    formats = [FORMATS.get(name, "") for name in header]
    for part, start in enumerate(range(0, len(rows) or 1, MOST_SHEET_ROWS), 1):
        sheet = book.create_sheet(f"{title} {part}" if start else title)
        own = rows[start : start + MOST_SHEET_ROWS]
        sheet.freeze_panes = "C2" if verdicts else "A2"
        sheet.auto_filter.ref = f"A1:{letters[header[-1]]}{len(own) + 1}"
        for name, letter in letters.items():
            sheet.column_dimensions[letter].width = WIDTHS.get(name, max(14, len(name) + 4))
            sheet.column_dimensions[letter].number_format = FORMATS.get(name, "General")
        if verdicts and own:
            choice = DataValidation("list", f'"{",".join(verdicts)}"', allow_blank=True)
            choice.add(f"{letters['verdict']}2:{letters['verdict']}{len(own) + 1}")
            sheet.data_validations.append(choice)
        sheet.append([_heading(sheet, name, name in ("verdict", "instead")) for name in header])
        for row in own:
            cells = zip(row, formats, strict=False)
            sheet.append([None if c in (None, "") else sheet_cell(sheet, c, f) for c, f in cells])


def _heading(sheet: Any, name: str, is_to_fill_in: bool) -> Any:
    cell = WriteOnlyCell(sheet, name)
    cell.font = Font("Calibri", 11, bold=True)
    cell.fill = PatternFill("solid", "FFF2CC" if is_to_fill_in else "EEF2F7")
    return cell
