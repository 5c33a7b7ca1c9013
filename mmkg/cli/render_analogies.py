"""The results of analogy runs on standard output."""

import shlex
from collections.abc import Mapping, Sequence
from typing import TYPE_CHECKING, Any

from mmkg.cli.render import FINAL, LEAST_WEIGHT_SHOWN
from mmkg.cli.terminal import named, say, table

if TYPE_CHECKING:
    import pandas as pd

    from mmkg.tasks.run import Run

FIGURES = {"mrr": "MRR", **{f"hits@{k}": f"Hits@{k}" for k in (1, 3, 5, 10)}}
CONTROLS = {"look_up": "look-up table", "shuffled_examples": "shuffled examples"}
READ_AS = {"entity": "an entity", "text": "a text", "picture": "a picture"}


def metrics(split: str, figures: Mapping[str, Any], modalities: Sequence[str]) -> None:
    rankers = {split: figures} | {name: figures[k] for k, name in CONTROLS.items() if k in figures}
    rows = (
        [name, part, *(f"{row[key]:.3f}" for key in FIGURES), f"{row['queries']:,}"]
        for name, own in rankers.items()
        for part, row in {"all": own, "seen": own["seen"], "novel": own["novel"]}.items()
        if row["queries"]
    )
    table(["", "pairs", *FIGURES.values(), "queries"], rows, numeric=6)
    say(f"The figures are from: {', '.join(modalities)}.")
    say("A pair of C and its answer is seen if training shows it. Novel pairs measure reasoning.")


def trained(run: "Run") -> None:
    if figures := run.record.metrics["test"]:
        metrics("test", figures, run.record.modalities)
    else:
        say("There is no accuracy figure: too few facts could be held out.")
    if figures and run.record.final:
        say(FINAL)
    elif run.solver.analogies.is_drawn and len(run.data.valid) + len(run.data.test):
        say("The run does not know the held-out facts. For real use, train with --final.")
    ids = run.data.graph.entities.ids
    given = [ids[at] for at in run.solver.analogies.questions["train"].given[0].tolist()]
    options_end = ["--"] * any(id_.startswith("-") for id_ in given)
    say(f"The run is in {run.path}. Ask it:")
    say("  " + shlex.join(["mmkg", "analogy", "solve", str(run.path), *options_end, *given]))


def answers(found: "pd.DataFrame", given: Sequence[str]) -> None:
    forms = found.attrs["read_as"]
    *ends, c = (f"{text} ({READ_AS[form]})" for text, form in zip(given, forms, strict=True))
    pairs = (f"{a} is to {b}" for a, b in zip(ends[::2], ends[1::2], strict=True))
    say(f"{', and '.join(pairs)} as {c} is to ?")
    first = found.iloc[0]
    if first["relation"] is not None:
        relation = f"{'the inverse of ' if first['backwards'] else ''}{first['relation_name']}"
        say(f"The relation seems to be: {relation} ({first['relation_probability']:.0%})")
    for reason in first.get("relation_reasons", ()):
        say(f"  {reason}")
    known = "known facts" if len(first["steps"] or ()) > 1 else "known fact"
    rows = (
        [
            named(row.answer, row.answer_name),
            known if row.known else "",
            f"{row.probability:.3f}",
            f"{row.score:.2f}",
        ]
        for row in found.itertuples()
    )
    table(["answer", "", "probability", "score"], rows, numeric=2)
    if "reasons" in found and any([*found["reasons"], *found["evidence_weights"]]):
        _reasons(found)


def _reasons(found: "pd.DataFrame") -> None:
    weighed = ", and what the score loses without a kind of evidence"
    say(f"Why: the facts behind each answer{weighed * any(found['evidence_weights'])}.")
    for row in found.itertuples():
        weights = sorted(row.evidence_weights.items(), key=lambda item: -item[1])
        lines = [f"          {reason}" for reason in row.reasons] + [
            f"  {weight:+6.2f}  evidence: {name}"
            for name, weight in weights
            if abs(weight) >= LEAST_WEIGHT_SHOWN and not row.known
        ]
        for line in ["", named(row.answer, row.answer_name), *lines] if lines else ():
            say(line)
