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
_PART = r"([\w.~!$&'()*+,;=:@/?-]|%[0-9A-Fa-f]{2})*"
_IRI = re.compile(
    rf"([A-Za-z][A-Za-z0-9+.-]*://([\w.-]+@)?[\w.-]*(:\d+)?(?![^/?#])|urn:(?!mmkg:)[\w.-]+:){_PART}(#{_PART})?"
)


def write_facts(facts: pd.DataFrame, path: Path) -> None:
    with writing(path), replacing(path) as file:
        WRITERS[path.suffix.lower()](facts, file)


def _csv(facts: pd.DataFrame, file: BinaryIO) -> None:
    defused = facts.map(lambda c: f"'{c}" if isinstance(c, str) and FORMULA.match(c) else c)
    # Without the byte-order mark, Excel would take the file for a legacy encoding.
    defused.to_csv(file, index=False, encoding="utf-8-sig", lineterminator="\r\n")


def _workbook(facts: pd.DataFrame, file: BinaryIO) -> None:
    import openpyxl
    from openpyxl.cell.cell import ILLEGAL_CHARACTERS_RE, WriteOnlyCell

    if len(facts) > MOST_SHEET_ROWS:
        raise InputError(f"A sheet holds {MOST_SHEET_ROWS:,} facts. Write a .csv file.")
    book = openpyxl.Workbook(write_only=True)
    sheet = book.create_sheet("facts")

    def typed(value: Any) -> Any:
        if not isinstance(value, str):
            return value
        cell = WriteOnlyCell(sheet, ILLEGAL_CHARACTERS_RE.sub("\ufffd", value))
        cell.data_type, cell.quotePrefix = "s", bool(FORMULA.match(value))
        return cell

    for row in (facts.columns, *facts.itertuples(index=False)):
        sheet.append(list(map(typed, row)))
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
    measure = "probability" if "probability" in facts else "suspicion"
    for head, relation, tail, value in facts[["head", "relation", "tail", measure]].to_numpy():
        line = f"{term(head)} {term(relation, False)} {term(tail)} . # {measure} {value:.4f}\n"
        file.write(line.encode())


WRITERS = {".csv": _csv, ".xlsx": _workbook, ".nt": _n_triples}
