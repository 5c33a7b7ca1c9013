"""`mmkg.demo`: spoil a sheet of emoji, fill it, and count what came back right."""

import os
import random
from collections.abc import Collection
from dataclasses import dataclass
from pathlib import Path

import pandas as pd

from mmkg.api.fill import Filled, fill
from mmkg.datasets.emoji import SEPARATOR, emoji_sheet
from mmkg.datasets.named import fetch
from mmkg.errors import InputError
from mmkg.runtime.atomic import file_digest, write_atomically
from mmkg.runtime.cache_home import cache_home
from mmkg.runtime.working import working
from mmkg.runtime.write_errors import writing

BLANKED_SHARE, MISTAKES = 0.15, 10
SHEET, FILLED = "emoji.xlsx", "filled.xlsx"
REVIEW = ("filled.review.html", "filled.review.xlsx")
# The digests of the files that the last demo left in its folder.
OWN = ".mmkg-demo"
# By id and column.
Values = dict[tuple[str, str], list[str]]


@dataclass(frozen=True)
class Demo:
    """What `demo` gives.

    Attributes:
        sheet: The workbook that was filled.
        filled: What `fill` made of it.
        blanked: The `filled.suggestions` for the cells that were blanked. `right` says whether the
            first value is a true one, `all_right` whether all that are chosen are, and
            `commonest_right` whether the column's commonest value is.
        planted: By id and column, the true values where a mistake was planted.
    """

    sheet: Path
    filled: Filled
    blanked: pd.DataFrame
    planted: Values


@working("Preparing the demo")
def demo(out: str | os.PathLike[str] | None = None, *, overwrite: bool = False) -> Demo:
    """Blank some cells of a sheet of emoji, plant mistakes in others, and `fill` it.

    Args:
        out: The folder for the sheet, its pictures and the results. By default one in the cache,
            where they replace the last demo's.
        overwrite: Replace an earlier demo's files in `out`. One that was edited is never replaced.
    """
    folder = cache_home() / "demo" if out is None else Path(out).expanduser()
    graph = fetch("emoji")
    rows = emoji_sheet(graph)
    answers, planted = _spoil(rows)
    pictures = {folder / name: graph / name for name in rows["picture"]}
    files = [*(folder / name for name in (SHEET, FILLED, *REVIEW)), *pictures]
    with writing(folder):
        if out is not None:
            _refuse_to_replace(files, folder / OWN, overwrite)
        (folder / "images").mkdir(parents=True, exist_ok=True)
        try:
            for copy, picture in pictures.items():
                copy.write_bytes(picture.read_bytes())
            rows.to_excel(folder / SHEET, sheet_name="emoji", freeze_panes=(1, 0))
            filled = fill(folder / SHEET, folder / FILLED, overwrite=True)
        finally:
            write_atomically(folder / OWN, "\n".join(_digests(files).values()).encode())
    return Demo(folder / SHEET, filled, _marked(filled, answers), planted)


def _spoil(rows: pd.DataFrame) -> tuple[Values, Values]:
    """Blank cells and plant mistakes, in place. Gives the true values of the two."""
    draw, columns = random.Random(0), ("kind", "group", "tags")
    known = [(id_, column) for column in columns for id_ in rows.index[rows[column] != ""]]
    true = {cell: str(rows.at[cell]).split(SEPARATOR) for cell in known}
    blanked = draw.sample(known, round(BLANKED_SHARE * len(known)))
    single = [cell for cell in known if cell[1] != "tags" and cell not in blanked]
    planted = draw.sample(single, MISTAKES)
    for cell in planted:
        rows.at[cell] = draw.choice(sorted(set(rows[cell[1]]) - set(true[cell])))
    for cell in blanked:
        rows.at[cell] = ""
    return {cell: true[cell] for cell in blanked}, {cell: true[cell] for cell in planted}


def _marked(filled: Filled, answers: Values) -> pd.DataFrame:
    links = filled.findings.catalogue.links
    commonest = {column: pd.Series(cells).explode().mode()[0] for column, cells in links.items()}
    return pd.DataFrame(
        vars(own)
        | {
            "right": own.values[0] in true,
            "all_right": set(own.chosen) <= set(true),
            "commonest_right": commonest[own.column] in true,
        }
        for own in filled.findings.suggestions
        if (true := answers.get((own.id, own.column)))
    )


def _refuse_to_replace(files: Collection[Path], record: Path, overwrite: bool) -> None:
    own = record.read_text("ascii", "replace").split() if record.exists() else []
    digests = _digests(files)
    for file in filter(os.path.lexists, files):
        if digests.get(file) not in own:
            raise InputError(
                f"{file} is in the way: the demo did not write it, or it was edited. Move it, or "
                "choose another folder."
            )
    if digests and not overwrite:
        raise InputError(
            f"{record.parent} already holds a demo. Choose another folder, or replace it "
            "(--overwrite)."
        )


def _digests(files: Collection[Path]) -> dict[Path, str]:
    return {file: file_digest(file) for file in files if file.is_file()}
