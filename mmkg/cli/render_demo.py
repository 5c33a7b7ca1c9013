"""What the demo got right, on standard output."""

import shlex
from typing import TYPE_CHECKING

from mmkg.cli.render_filled import LEAST_DOUBT
from mmkg.cli.terminal import say, table

if TYPE_CHECKING:
    import pandas as pd

    from mmkg.api.demo import Demo

SHOWN_OF_COLUMN = 2


def demo(result: "Demo") -> None:
    blanked, items = result.blanked, len(result.filled.findings.catalogue)
    say(
        f"In a sheet of {items:,} emoji with their pictures, the demo blanked {len(blanked):,} "
        f"known cells and planted {len(result.planted)} mistakes."
    )
    table(
        ["column", "blanked", "came back right", "commonest value", "written", "and right"],
        [*(_counts(str(c), own) for c, own in blanked.groupby("column")), _counts("all", blanked)],
        numeric=5,
    )
    say("The first blanked cells of each column, with their reasons (✓ is right):")
    for own in blanked.groupby("column").head(SHOWN_OF_COLUMN).to_dict("records"):
        fate = "written" if own["written"] else "left to review"
        answer = f"{own['column']} = {own['values'][0]} ({own['probability']:.0%}, {fate})"
        say(f"  {'✓' if own['right'] else '✗'} {own['name']}: {answer}")
        say(f"      {own['reason']}")
    say("")
    _mistakes(result)
    sheet, page, _ = result.filled.files
    say(f"The filled workbook: {sheet}")
    say(f"The review page:     {page}")
    command = shlex.join(["mmkg", "fill", str(result.sheet), "--out", "filled.xlsx"])
    say(f"Your own sheet goes the same way: {command}")


def _counts(column: str, cells: "pd.DataFrame") -> list[str]:
    written = cells[cells["written"]]
    shares = (f"{cells[name].mean():.0%}" for name in ("right", "commonest_right"))
    return [column, str(len(cells)), *shares, str(len(written)), str(written["all_right"].sum())]


def _mistakes(result: "Demo") -> None:
    planted = result.planted
    doubts = [own for own in result.filled.findings.doubts if own.probability >= LEAST_DOUBT]
    found = [(own.id, own.column) in planted for own in doubts]
    say(f"Known cells that look wrong, with {sum(found)} of the {len(planted)} planted mistakes:")
    rows = (
        [d.name, d.column, d.value, d.instead, f"{d.probability:.0%}", "yes" if is_ours else "no"]
        for d, is_ours in zip(doubts, found, strict=True)
    )
    table(["emoji", "column", "has", "would fit", "chance", "planted"], rows, numeric=2)
