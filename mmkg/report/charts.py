"""The geometry of the page's plots. The template draws them as SVG.

matplotlib draws the same plots, but makes a small run's report a tenth slower and 70% larger.
"""

import math
from collections.abc import Sequence
from dataclasses import dataclass

WIDTH, HEIGHT = 360, 230
LEFT, RIGHT, TOP, BOTTOM = 46, 348, 10, 188
MOST_TICKS = 5


@dataclass(frozen=True)
class Chart:
    title: str
    x_label: str
    points: list[tuple[float, float, str]]
    """Each with the text that it shows under the pointer."""
    x_ticks: list[tuple[float, str]]
    y_ticks: list[tuple[float, str]]
    diagonal: bool


def chart(
    title: str,
    x_label: str,
    x: Sequence[float],
    y: Sequence[float],
    notes: Sequence[str] | None = None,
) -> Chart:
    """Both axes start at 0. With `notes` it is a calibration plot, from 0 to 1."""
    x_ticks, y_ticks = (_ticks(1 if notes else max(values)) for values in (x, y))

    def across(value: float) -> float:
        return round(LEFT + (RIGHT - LEFT) * value / x_ticks[-1], 1)

    def up(value: float) -> float:
        return round(BOTTOM - (BOTTOM - TOP) * max(value, 0) / y_ticks[-1], 1)

    texts = notes or [f"{b:.3f} at {a:,.3g}" for a, b in zip(x, y, strict=True)]
    return Chart(
        title,
        x_label,
        [(across(a), up(b), text) for a, b, text in zip(x, y, texts, strict=True)],
        [(across(value), f"{value:,g}") for value in x_ticks],
        [(up(value), f"{value:,g}") for value in y_ticks],
        diagonal=bool(notes),
    )


def _ticks(highest: float) -> list[float]:
    highest = highest if highest > 0 else 1
    unit = 10 ** math.floor(math.log10(highest / MOST_TICKS))
    step = next(unit * m for m in (1, 2, 5, 10) if highest <= unit * m * MOST_TICKS * (1 + 1e-9))
    return [round(step * at, 10) for at in range(math.ceil(highest / step - 1e-9) + 1)]
