"""Writing suggested facts, so that a user's text stays text in whatever opens them."""

import io
import re
from pathlib import Path
from typing import Any, BinaryIO
from urllib.parse import quote

import pandas as pd

from mmkg.errors import InputError
from mmkg.runtime.atomic import replacing
from mmkg.runtime.write_errors import writing

MOST_SHEET_ROWS = 1_048_575
OWN_IRI, IN_BRACKETS = "urn:mmkg:", "# mmkg: the ids keep their angle brackets\n"
FORMULA = re.compile(r"'*(\s*[=+\-@＝＋－＠]|[\t\r])")
# What a workbook would read as the code of a character, and what its XML cannot hold.
_ESCAPE = re.compile(r"_(?=x[0-9A-Fa-f]{4}_)")
_ILLEGAL = re.compile(r"[\x00-\x08\x0b\x0c\x0e-\x1f\ud800-\udfff\ufffe\uffff]")
_PART = r"([\w.~!$&'()*+,;=:@/?-]|%[0-9A-Fa-f]{2})*"
_IRI = re.compile(
    rf"([A-Za-z][A-Za-z0-9+.-]*://([\w.-]+@)?[\w.-]*(:\d+)?(?![^/?#])|urn:(?!mmkg:)[\w.-]+:){_PART}(#{_PART})?"
)


def write_facts(facts: pd.DataFrame, path: Path) -> None:
    with writing(path), replacing(path) as file:
        WRITERS[path.suffix.lower()](facts, file)


def sheet_cell(sheet: Any, value: Any, number_format: str = "") -> Any:
    """What to append to a write-only `sheet`, so that a text is neither a formula nor an error."""
    is_text = isinstance(value, str)
    if is_text:
        value = _ESCAPE.sub("_x005F_", _ILLEGAL.sub("\ufffd", value))
    is_active = is_text and bool(value.startswith("#") or FORMULA.match(value))
    if not (is_active or number_format):
        return value  # Far quicker than a cell.
    from openpyxl.cell.cell import WriteOnlyCell

    cell = WriteOnlyCell(sheet, value)
    if is_active:
        cell.data_type, cell.quotePrefix = "s", True
    if number_format:
        cell.number_format = number_format
    return cell


def undefused(text: str) -> str:
    """A cell of a CSV file that mmkg wrote, without the mark that kept it from being a formula."""
    return text.removeprefix("'") if FORMULA.match(text) else text


def _csv(facts: pd.DataFrame, file: BinaryIO) -> None:
    defused = facts.map(lambda c: f"'{c}" if isinstance(c, str) and FORMULA.match(c) else c)
    # Without the byte-order mark, Excel would take the file for a legacy encoding.
    defused.to_csv(file, index=False, encoding="utf-8-sig", lineterminator="\r\n")


def _workbook(facts: pd.DataFrame, file: BinaryIO) -> None:
    import openpyxl

    if len(facts) > MOST_SHEET_ROWS:
        raise InputError(f"A sheet holds {MOST_SHEET_ROWS:,} facts. Write a .csv file.")
    book = openpyxl.Workbook(write_only=True)
    sheet = book.create_sheet("facts")
    for row in (facts.columns, *facts.itertuples(index=False)):
        sheet.append([sheet_cell(sheet, value) for value in row])
    book.save(content := io.BytesIO())  # A failed write would leave its archive open.
    file.write(content.getvalue())


def _n_triples(facts: pd.DataFrame, file: BinaryIO) -> None:
    def term(id_: str, may_be_blank: bool = True) -> str:
        if may_be_blank and re.fullmatch(r"_:[A-Za-z0-9]+", id_):
            return id_
        bare = id_[1:-1] if in_brackets and id_[:1] + id_[-1:] == "<>" else id_
        return f"<{bare}>" if _IRI.fullmatch(bare) else f"<{OWN_IRI}{quote(id_, safe='')}>"

    ids = facts[["head", "relation", "tail"]].to_numpy().ravel()
    in_brackets = any(id_[:1] == "<" for id_ in ids) and not any(map(_IRI.fullmatch, ids))
    file.write(IN_BRACKETS.encode() if in_brackets else b"")
    measure = "suspicion" if "suspicion" in facts else "probability"
    for head, relation, tail, value in facts[["head", "relation", "tail", measure]].to_numpy():
        line = f"{term(head)} {term(relation, False)} {term(tail)} . # {measure} {value:.4f}\n"
        file.write(line.encode())


WRITERS = {".csv": _csv, ".xlsx": _workbook, ".nt": _n_triples}
