"""A comparison and a search on standard output."""

import shlex
from pathlib import Path
from typing import TYPE_CHECKING

from mmkg.cli.render import FIGURES
from mmkg.cli.terminal import say, table

if TYPE_CHECKING:
    import pandas as pd

    from mmkg.tasks.tuning.search import Tuned

TRIALS_SHOWN = 5


def compared(found: "pd.DataFrame", first: str, second: str) -> None:
    rows = (
        [
            *(FIGURES[row.Index], f"{row.first:.3f}", f"{row.second:.3f}"),
            *(f"{row.difference:+.4f}", f"{row.low:+.4f} to {row.high:+.4f}", f"{row.p_value:.4f}"),
        ]
        for row in found.itertuples()
    )
    table(["", first, second, "difference", "95% interval", "p"], rows, numeric=5)
    say(f"Paired over {found['facts'].iloc[0]:,} facts. For the spread over seeds, train --seeds.")


def tuned(found: "Tuned", data: str, out: Path) -> None:
    trials = found.trials.drop(columns=["state", "seconds"])
    best = trials.nlargest(TRIALS_SHOWN, "valid_mrr")
    rows = (
        [
            str(trial),
            f"{mrr:.3f}",
            *(f"{x:g}" if isinstance(x, float) else str(x) for x in settings),
        ]
        for trial, mrr, *settings in best.itertuples()
    )
    table(["trial", "validation MRR", *trials.columns[1:]], rows, numeric=len(trials.columns))
    usual, pruned = trials["valid_mrr"].iloc[0], (found.trials["state"] == "pruned").sum()
    say(f"Trials: {len(trials)}, of which {pruned} pruned. The model's own settings: {usual:.3f}.")
    say("Train with the best:")
    say("  " + shlex.join(["mmkg", "train", data, "--out", "run", "--settings", str(out)]))
