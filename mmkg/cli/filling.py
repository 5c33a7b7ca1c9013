"""The command that fills a catalogue."""

from pathlib import Path
from typing import Annotated, Any

import typer

import mmkg
from mmkg.cli import options, render, render_filled


@options.taking(options.Reading)
def fill(
    context: typer.Context,
    table: Annotated[
        Path,
        typer.Argument(
            metavar="SHEET", help="A table with a row for each item, or a folder with catalogue.*."
        ),
    ],
    out: Annotated[Path, typer.Option(help="The filled sheet. Review files go beside it.")],
    run: Annotated[
        Path | None,
        typer.Option(help="Keep what is learned in this folder; if it is there, fill from it."),
    ] = None,
    precision: Annotated[
        float, typer.Option(help="The share of written cells that are to be right.")
    ] = 0.95,
    verdicts: Annotated[
        list[Path] | None, typer.Option(help="From the review page or workbook. May be repeated.")
    ] = None,
    as_json: options.Json = False,
    overwrite: options.Overwrite = False,
    device: options.Device = None,
    changes: options.Changes = None,
    **reading: Any,
) -> None:
    """Fill a catalogue's empty cells, and find the known ones that look wrong."""
    given = options.given(context, "run", "precision", "verdicts", "overwrite", "device")
    given |= {"set": options.settings(context)} | options.given(context, *reading)
    filled = mmkg.fill(table, out, **given)
    if as_json:
        render.as_json(filled.to_dict())
    else:
        render_filled.filled(filled)
