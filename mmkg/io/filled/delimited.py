"""Filling separated text."""

import re
from collections import Counter, defaultdict
from collections.abc import Iterator, Sequence
from pathlib import Path

from mmkg.errors import InputError
from mmkg.io.columns import NUMBER
from mmkg.io.delimited import NEEDS_QUOTES, find_dialect
from mmkg.io.filled.saved_text import LINE_END, SavedText
from mmkg.io.filled.sheet import FilledCell, Sheet, by_column, defused_cell, is_blank, is_formula
from mmkg.io.options import ReadOptions
from mmkg.io.text_files import plain_lines


class DelimitedSheet(Sheet):
    """A field is a cell as it is saved: with its quotes, and any spaces before them."""

    def __init__(self, path: Path, options: ReadOptions) -> None:
        self.saved = SavedText(path, options)
        self.dialect, rest = find_dialect(
            path, text := plain_lines(self.saved.text), options.delimiter, of_facts=False
        )
        if self.dialect.separator == " ":
            raise InputError(f"{path}: cells between spaces cannot be filled. Save it with commas.")
        self.decimal = "." if self.dialect.separator == "," else None
        self.starts: dict[int, int] = {}
        self.fields: dict[int, list[str]] = {}
        for line, start, fields in self._split():
            is_hint = line == 1 and rest[:1] != text[:1]
            if not is_hint:
                self.starts[line], self.fields[line] = start, fields
        self.width = max(map(len, self.fields.values()), default=0)

    def is_empty(self, line: int, place: int) -> bool:
        if line not in self.fields or not 0 <= place < self.width:
            return False
        return all(is_blank(self._cell(field)) for field in self.fields[line][place : place + 1])

    def rows(self) -> dict[int, list[str]]:
        return {
            line: [*map(self._cell, fields), *[""] * (self.width - len(fields))]
            for line, fields in self.fields.items()
        }

    def formulas(self) -> set[str]:
        fields = {field for row in self.fields.values() for field in row if field[:1] != " "}
        return set(filter(is_formula, map(self._cell, fields)))

    def filled(self, cells: Sequence[FilledCell], form: str) -> bytes:
        formulas = self.formulas() if any(is_formula(cell.text) for cell in cells) else set()
        rows = {cell.line: self.fields[cell.line].copy() for cell in cells}
        for place, own in by_column(cells).items():
            styles = self._styles(place)
            for cell in own:
                row = rows[cell.line]
                row += [""] * (place + 1 - len(row))
                row[place] = self._field(defused_cell(cell, formulas), styles)
        return self.saved.edited(edit for line in rows for edit in self._edits(line, rows[line]))

    def _edits(self, line: int, row: list[str]) -> Iterator[tuple[int, int, str]]:
        start, fields = self.starts[line], self.fields[line]
        for old, new in zip(fields, row, strict=False):
            if new != old:
                yield start, start + len(old), new
            start += len(old) + 1
        yield start - 1, start - 1, self.dialect.separator.join(["", *row[len(fields) :]])

    def _split(self) -> Iterator[tuple[int, int, list[str]]]:
        """Each row's line, start and fields. The csv module does not tell where a cell is."""
        separator, text = self.dialect.separator, self.saved.text
        mark = re.escape(separator)
        field = r' *"(?:[^"]++|"")*+"|' * self.dialect.has_quoting + rf"[^{mark}\r\n]*+"
        row = re.compile(rf"\ufeff?((?>{field})(?:{mark}(?>{field}))*+)(?:{LINE_END}|\Z)")
        fields, line, start = re.compile(f"{mark}({field})"), 1, 0
        while start < len(text):
            if not (found := row.match(text, start)):
                raise InputError(f"{self.saved.path}, line {line}: a quoted cell is not closed.")
            yield line, found.start(1), fields.findall(separator + found[1])
            line, start = line + 1 + plain_lines(found[1]).count("\n"), found.end()

    def _is_quoted(self, field: str) -> bool:
        return self.dialect.has_quoting and field.lstrip(" ").startswith('"')

    def _cell(self, field: str) -> str:
        if self._is_quoted(field):
            return plain_lines(field.lstrip(" ")[1:-1].replace('""', '"'))
        return "" if self.dialect.has_bare_na and field == "NA" else field

    def _styles(self, place: int) -> dict[str, tuple[bool, bool]]:
        """For each kind of cell, whether the column mostly has a space before it, and quotes."""
        styles: dict[str, Counter] = defaultdict(Counter)
        fields = Counter(row[place] for row in self.fields.values() if place < len(row))
        for field, count in fields.items():
            if not is_blank(cell := self._cell(field)):
                styles[self._kind(cell.strip())][field[0] == " ", self._is_quoted(field)] += count
        return {kind: own.most_common(1)[0][0] for kind, own in styles.items()}

    def _kind(self, text: str) -> str:
        """What programs go by when they choose whether to quote."""
        if re.search(rf'["\r\n{re.escape(self.dialect.separator)}]', text):
            return "needs quotes"
        if re.fullmatch(f"{NUMBER}|TRUE|FALSE", text):
            return "number"
        return "may need quotes" if NEEDS_QUOTES.search(text) else "text"

    def _field(self, text: str, styles: dict[str, tuple[bool, bool]]) -> str:
        kind = self._kind(text)
        has_space, is_quoted = styles.get(kind) or styles.get("text") or (False, False)
        is_quoted |= kind == "needs quotes" or (text == "NA" and self.dialect.has_bare_na)
        if is_quoted and self.dialect.has_quoting:
            text = '"' + text.replace('"', '""') + '"'
        elif re.search(r"[\t\r\n]", text) and not self.dialect.has_quoting:
            problem = f"{self.saved.path} quotes no cell, so none can hold {text[:40]!r}."
            raise InputError(f"{problem} Write a .csv or .xlsx file.")
        return " " * has_space + text
