"""What `fill` found, on standard output."""

from typing import TYPE_CHECKING

from mmkg.cli.terminal import named, say, table
from mmkg.runtime.console import a_few, counted

if TYPE_CHECKING:
    from mmkg.api.fill import Filled

DOUBTS_SHOWN, LEAST_DOUBT = 5, 0.5


def filled(result: "Filled") -> None:
    from mmkg.report.review import column_figures

    findings = result.findings
    say(f"Columns: {', '.join(f'{column}={role}' for column, role in result.roles.items())}")
    table(
        ["column", "known", "accuracy", "commonest value", "written", "left to review"],
        (
            [c.column, f"{c.known:,}", *map(share, c[1:3]), f"{c.written:,}", f"{c.left:,}"]
            for c in column_figures(findings)
        ),
        numeric=5,
    )
    say("Accuracy is that of the first suggestion, cross-validated on the known cells.")
    if doubts := [own for own in findings.doubts if own.probability >= LEAST_DOUBT]:
        say(f"Likely wrong, but left as they are: {counted(len(doubts), 'known value')}.")
        table(
            ["item", "column", "has", "would fit", "chance of a mistake"],
            (
                [named(d.id, d.name or d.id), d.column, d.value, d.instead, share(d.probability)]
                for d in doubts[:DOUBTS_SHOWN]
            ),
            numeric=1,
        )
    if pairs := [f"{own.value} / {own.instead}" for own in findings.spellings]:
        say(f"Spelt two ways: {a_few(pairs)}.")
    sheet, page, workbook = result.files
    written, empty = sum(own.written for own in findings.suggestions), len(findings.suggestions)
    say(f"Wrote {written:,} of {counted(empty, 'empty cell')}. The filled sheet is {sheet}")
    say(f"Review the rest in {page} or {workbook}.")
    say("Then fill the original sheet again, with --verdicts and your file of verdicts.")


def share(value: float | None) -> str:
    return "" if value is None else f"{value:.1%}"
