"""The options that settle what a file leaves open."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from mmkg.errors import InputError

ROLES = {
    "facts": ("head", "relation", "tail", "label", "negated", "weight", "ignore"),
    "queries": ("head", "relation", "tail", "ignore"),
    "entities": ("id", "name", "text", "picture", "number", "type", "ignore"),
    "relations": ("id", "name", "text", "ignore"),
    "vectors": ("id", "number", "ignore"),
    "catalogue": ("id", "name", "text", "number", "date", "picture", "link", "links", "ignore"),
}


def several(given: Any) -> list[Any]:
    """An option that takes one value or several, as a list."""
    return list(given) if isinstance(given, list | tuple | set) else [given] if given else []


@dataclass(frozen=True)
class ReadOptions:
    roles: Mapping[str | int, str] | None = None
    """Roles by column: its name or its number from 1, which `FILE:` may lead."""
    columns: str | Sequence[str | int] | None = None
    """Short for the roles head, relation and tail."""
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
        known = dict.fromkeys(role for own in ROLES.values() for role in own)
        if unknown := [role for role in self.asked.values() if role not in known]:
            raise InputError(f"There is no role {unknown[0]!r}. Choose among {', '.join(known)}.")
        try:
            "".encode(self.encoding or "utf-8")
        except LookupError:
            raise InputError(f"There is no encoding {self.encoding!r}. Try cp1252.") from None
        if self.decimal not in (None, ".", ","):
            raise InputError("--decimal takes '.' or ','.")
        if self.separator is not None and len(self.delimiter or "") != 1:
            raise InputError("--separator takes one character, or the word 'tab'.")

    @property
    def asked(self) -> dict[str, str]:
        """The role of each column that `roles` and `columns` name."""
        columns = self.columns.split(",") if isinstance(self.columns, str) else self.columns or ()
        if self.columns is not None and not len(columns) == len(set(columns)) == 3:
            raise InputError("--columns takes a head, a relation and a tail, as in a,b,c or 1,3,2.")
        pairs = (*zip(columns, ROLES["facts"], strict=False), *(self.roles or {}).items())
        return {str(column).strip(): str(role).strip().lower() for column, role in pairs}

    def roles_for(self, file: str, kind: str) -> dict[str, str]:
        """Those that a table of this kind can have, without this file's name before them."""
        own = (pair for pair in self.asked.items() if pair[1] in ROLES[kind])
        return {column.removeprefix(f"{file}:"): role for column, role in own}

    @property
    def delimiter(self) -> str | None:
        return "\t" if self.separator in ("tab", "\\t") else self.separator
