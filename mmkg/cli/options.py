"""The arguments and options that several commands take."""

from pathlib import Path
from typing import Annotated, Any

import typer


def _reading(text: str, *names: str) -> Any:
    return typer.Option(*names, help=text, rich_help_panel="When a file is ambiguous")


Data = Annotated[
    str, typer.Argument(metavar="DATA", help="A folder, a file of triples, or a named data set.")
]
RunPath = Annotated[Path, typer.Argument(metavar="RUN", help="A folder written by `mmkg train`.")]
Json = Annotated[bool, typer.Option("--json", help="Print one JSON value and nothing else.")]
Device = Annotated[str | None, typer.Option(help="cpu or cuda. By default a GPU if there is one.")]
Overwrite = Annotated[bool, typer.Option("--overwrite", help="Replace a run that is in the way.")]

Columns = Annotated[str | None, _reading("Head, relation and tail columns: 'a,b,c' or '1,3,2'.")]
Separator = Annotated[str | None, _reading("What separates cells in the files of facts.")]
Encoding = Annotated[str | None, _reading("The encoding of files that are not Unicode.")]
Sheet = Annotated[list[str] | None, _reading("The sheet to read. Repeat it for each workbook.")]
Decimal = Annotated[str | None, _reading("The decimal mark of numeric columns: '.' or ','.")]
Images = Annotated[Path | None, _reading("The pictures' folder, if it is not DATA/images.")]
AllowFolders = Annotated[
    list[Path] | None, _reading("Let picture paths lead into this folder too.", "--allow-folder")
]
