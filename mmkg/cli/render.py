"""Results on standard output. Users' text is never read as markup."""

import json
import shlex
import sys
from collections.abc import Iterable, Mapping, Sequence
from typing import TYPE_CHECKING, Any

from rich import box
from rich.console import Console
from rich.table import Table
from rich.text import Text

from mmkg.console import counted, printable

if TYPE_CHECKING:
    import pandas as pd

    from mmkg.api.demo import Demo
    from mmkg.api.run import Run

FIGURES = {"mrr": "MRR", "hits@1": "Hits@1", "hits@3": "Hits@3", "hits@10": "Hits@10"}
MODALITY_WORDS = {"text": "texts", "image": "pictures", "number": "numbers"}
UNLIMITED_WIDTH = 10_000


def as_json(value: Any) -> None:
    print(json.dumps(value, indent=2))


def inspection(about: Mapping[str, Any]) -> None:
    counts = {
        "entities": about["entities"],
        "  with text": about["with_text"],
        "  with pictures": about["with_image"],
        "  with numbers": about["with_number"],
        "relations": about["relations"],
        **{f"{split} facts": count for split, count in about["facts"].items()},
    }
    _table(["", "count"], ([name, f"{count:,}"] for name, count in counts.items()), numeric=1)
    for warning in about["warnings"]:
        _say(f"Warning: {warning}")


def metrics(rows: Mapping[str, Mapping[str, Any]], relations: bool = True) -> None:
    apart = {f"{name}, relations": row["relations"] for name, row in rows.items() if relations}
    _table(
        ["", *FIGURES.values(), "mean rank", "queries"],
        (
            [
                name,
                *(f"{row[key]:.3f}" for key in FIGURES),
                f"{row['mr']:,.1f}",
                f"{row['queries']:,}",
            ]
            for name, row in {**rows, **apart}.items()
        ),
        numeric=6,
    )
    for name, row in rows.items():
        if count := int(row["facts_also_in_train"]):
            _say(f"{name}: left out {counted(count, 'fact')} that training has too.")
        if count := int(row["facts_with_unseen_entity"]):
            _say(f"{name}: includes {counted(count, 'fact')} with an entity unseen in training.")


def trained(run: "Run") -> None:
    figures = {split: row for split, row in run.record["metrics"].items() if row}
    if figures:
        metrics(figures)
    if "valid" in figures:
        _say("The validation facts chose the checkpoint and calibrated the probabilities.")
        if run.stages.second and "entities" in run.stages.second.mixers:
            _say("They also fitted the mixer, so their own figure is cross-validated.")
        elif run.stages.second and run.stages.second.settings.mixer != "none":
            _say(
                "Paths made their ranks worse, so heads and tails are ranked, and explained, "
                "without paths. --set mixer=prior keeps them."
            )
    if reason := run.data.why_no_figure("test"):
        _say(reason)
    _next_step(run)


def suggestions(found: "pd.DataFrame", asked: str) -> None:
    if found.empty:
        _say(f"Nothing to suggest: every possible {asked} is a known answer.")
        return
    first = found.iloc[0]
    question = (
        "?" if role == asked else first[f"{role}_name"] for role in ("head", "relation", "tail")
    )
    _say(f"({', '.join(question)})")
    rows = (
        [
            _named(row[asked], row[f"{asked}_name"]),
            f"{row['probability']:.3f}",
            f"{row['score']:.2f}",
        ]
        for _, row in found.iterrows()
    )
    _table([asked, "probability", "score"], rows, numeric=2)
    if "paths" in found:
        _reasons(found, asked)


def _reasons(found: "pd.DataFrame", asked: str) -> None:
    _say("Why: what the score loses without a path's facts, and the log-share without a modality.")
    for _, row in found.iterrows():
        _say("")
        _say(_named(row[asked], row[f"{asked}_name"]))
        for weight, path in zip(row["path_weights"], row["path_names"], strict=True):
            _say(f"  {weight:+6.2f}  {path}")
        if not row["paths"]:
            _say("          no path raised this score")
        for modality, weight in row["modality_weights"].items():
            _say(f"  {weight:+6.2f}  {MODALITY_WORDS[modality]}")


def rules(found: "pd.DataFrame") -> None:
    if found.empty:
        _say("No rule was found: no kind of path joins the ends of two such facts.")
        return
    rows = (
        [row.body_name, row.relation_name, f"{row.support:,}", f"{row.confidence:.3f}"]
        for row in found.itertuples()
    )
    _table(["path", "suggests", "support", "confidence"], rows, numeric=2)


def demo(result: "Demo") -> None:
    _say("Questions about facts that the model never saw, drawn at random (✓ is right):")
    rows = []
    for found in result.questions:
        first = found.iloc[0]
        answers = (
            f"{'✓ ' if row.held_out else ''}{row.tail_name} {row.probability:.0%}"
            for row in found.itertuples()
        )
        is_emoji = ":" not in first["head"]
        subject = f"{first['head']} {first['head_name']}" if is_emoji else first["head_name"]
        rows.append([subject, first["relation_name"], ", ".join(answers)])
    _table(["entity", "relation", "best three suggestions"], rows, numeric=0)
    _say("On all test facts, heads and tails:")
    runs = {"structure only": result.structure_only, "+ texts and pictures": result.run}
    metrics({name: run.record["metrics"]["test"] for name, run in runs.items()}, relations=False)
    _next_step(result.run, ["--relation", "tag", "--tail", "tag:sad", "--explain"])


def _next_step(run: "Run", question: list[str] | None = None) -> None:
    head, relation, _ = run.data.train[0].tolist()
    graph = run.data.graph
    question = question or [
        "--head",
        graph.entities.ids[head],
        "--relation",
        graph.relations.ids[relation],
    ]
    _say(f"The run is in {run.path}. Ask it:")
    _say("  " + shlex.join(["mmkg", "predict", str(run.path), *question]))


def _named(id_: str, name: str) -> str:
    return name if name == id_ else f"{name} ({id_})"


def _shown(text: str) -> str:
    """Escapes what the terminal's encoding lacks, such as emoji in a Windows pipe."""
    encoding = sys.stdout.encoding or "utf-8"
    return printable(text).encode(encoding, "backslashreplace").decode(encoding)


def _say(text: str) -> None:
    print(_shown(text))


def _table(header: Sequence[str], rows: Iterable[Sequence[str]], numeric: int) -> None:
    """The last `numeric` columns are set flush right. Only a terminal gets wrapped lines."""
    table = Table(box=box.SIMPLE_HEAD)
    for at, title in enumerate(header):
        is_numeric = at >= len(header) - numeric
        table.add_column(title, justify="right" if is_numeric else "left", overflow="fold")
    for row in rows:
        table.add_row(*(Text(_shown(cell)) for cell in row))
    Console(width=None if sys.stdout.isatty() else UNLIMITED_WIDTH).print(table)
