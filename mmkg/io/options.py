"""The options that settle what a file leaves open."""

import os
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path

from mmkg.errors import InputError


@dataclass(frozen=True)
class ReadOptions:
    columns: str | Sequence[str | int] | None = None
    """The head, relation and tail columns of the fact tables, by name or by number from 1."""
    separator: str | None = None
    """What separates the cells of the fact tables."""
    encoding: str | None = None
    """The encoding of text files that are not Unicode."""
    sheet: str | Sequence[str] = ()
    """The sheet to read from a workbook that has several; or one name for each such workbook."""
    decimal: str | None = None
    """The decimal mark of numeric columns."""
    images: str | Path | None = None
    """A folder of pictures named by entity, in place of DATA/images."""
    allow_folders: str | Path | Sequence[str | Path] = ()
    """Folders outside DATA into which a table's picture paths may lead."""

    def __post_init__(self) -> None:
        if self.columns is not None and len(set(self.fact_columns)) != 3:
            raise InputError(
                "--columns takes three different columns, for the head, the relation and the tail, "
                "as in 'item,link,value' or '1,3,2'."
            )
        try:
            "".encode(self.encoding or "utf-8")
        except LookupError:
            raise InputError(f"There is no encoding {self.encoding!r}. Try cp1252.") from None
        if self.decimal not in (None, ".", ","):
            raise InputError("--decimal takes '.' or ','.")
        if self.separator is not None and len(self.delimiter or "") != 1:
            raise InputError("--separator takes one character, or the word 'tab'.")

    @property
    def fact_columns(self) -> list[str]:
        columns = self.columns.split(",") if isinstance(self.columns, str) else self.columns
        return [str(column).strip() for column in columns or ()]

    @property
    def sheets(self) -> list[str]:
        return [self.sheet] if isinstance(self.sheet, str) else list(self.sheet or ())

    @property
    def allowed_folders(self) -> list[Path]:
        given = self.allow_folders
        folders = [given] if isinstance(given, str | Path) else given
        return [Path(os.path.expanduser(folder)).resolve() for folder in folders]

    @property
    def delimiter(self) -> str | None:
        return "\t" if self.separator in ("tab", "\\t") else self.separator
