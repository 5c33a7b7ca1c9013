"""The results of link prediction on standard output."""

import json
import shlex
from collections.abc import Mapping
from pathlib import Path
from typing import TYPE_CHECKING, Any

from mmkg.cli.terminal import named, say, table
from mmkg.runtime.console import counted

if TYPE_CHECKING:
    import pandas as pd

    from mmkg.tasks.run import Run

FIGURES = {"mrr": "MRR", "hits@1": "Hits@1", "hits@3": "Hits@3", "hits@10": "Hits@10"}
MODALITY_WORDS = {"text": "texts", "image": "pictures", "number": "numbers", "vector": "vectors"}
ROWS_SHOWN = 10
LEAST_WEIGHT_SHOWN = 0.5
FINAL = "The figures are those of the first fit. The run is a last fit on all supplied facts."
PARTS = {
    "tails": "tails",
    "heads": "heads",
    "unseen_asks": "unseen entity asks",
    "unseen_answers": "unseen entity answers",
    "added": "added entities",
    "relations": "relations",
}


def as_json(value: Any) -> None:
    print(json.dumps(value, indent=2))


def inspection(about: Mapping[str, Any]) -> None:
    counts = {
        "entities": about["entities"],
        "  with text": about["with_text"],
        "  with pictures": about["with_image"],
        "  with numbers": about["with_number"],
        **({"  with types": about["with_type"]} if about["with_type"] else {}),
        "relations": about["relations"],
        **{f"{split} facts": count for split, count in about["facts"].items()},
        **({"false facts": about["false_facts"]} if about["false_facts"] else {}),
    }
    for line in about["role_reasons"]:
        say(line)
    table(["", "count"], ([name, f"{count:,}"] for name, count in counts.items()), numeric=1)
    for warning in about["warnings"]:
        say(f"Warning: {warning}")


def metrics(rows: Mapping[str, Mapping[str, Any]], spread: Mapping[str, Any] = {}) -> None:
    """`spread` is laid out like the `rows`."""

    def with_parts(splits: Mapping[str, Any]) -> dict[str, Any]:
        parts = ((part, name, row) for part in PARTS for name, row in splits.items() if part in row)
        return {**splits, **{f"{name}, {PARTS[part]}": row[part] for part, name, row in parts}}

    def shown(row: Mapping[str, Any], std: Mapping[str, Any] | None, key: str) -> str:
        return f"{row[key]:.3f}" + (f" ± {std[key]:.3f}" if std else "")

    spreads = with_parts(spread)
    table(
        ["", *FIGURES.values(), "mean rank", "queries"],
        (
            [
                name,
                *(shown(row, spreads.get(name), key) for key in FIGURES),
                f"{row['mr']:,.1f}",
                f"{row['queries']:,}",
            ]
            for name, row in with_parts(rows).items()
        ),
        numeric=6,
    )
    for name, row in rows.items():
        if own := row.get("classification"):
            std = spread.get(name, {}).get("classification")
            say(
                f"{name}, {own['true_facts']:,} true and {own['false_facts']:,} false facts: "
                f"accuracy {shown(own, std, 'accuracy')}, "
                f"average precision {shown(own, std, 'average_precision')}."
            )
        in_valid = row.get("facts_also_in_valid", 0)
        left_out = {"training": row["facts_also_in_train"] - in_valid, "validation": in_valid}
        for split, count in left_out.items():
            if count:
                say(f"{name}: left out {counted(count, 'fact')} that {split} has too.")
        if count := int(row["facts_with_unseen_entity"]):
            say(f"{name}: includes {counted(count, 'fact')} with an entity unseen in training.")


def trained(run: "Run") -> None:
    figures = {split: row for split, row in run.record.metrics.items() if row}
    if figures and (seeds := run.record.seeds):
        metrics(seeds.mean, seeds.std)
        say(f"Mean ± standard deviation of {len(seeds.seeds)} seeds. The run is the first's.")
    elif figures:
        metrics(figures)
    if "valid" in figures:
        say("The validation facts chose the checkpoint and calibrated the probabilities.")
        if run.stages.second_stage and "entities" in run.stages.second_stage.mixers:
            say("They also fitted the mixer, so their own figure is cross-validated.")
        elif run.stages.second_stage and run.stages.second_stage.settings.mixer != "none":
            say(
                "Paths made their ranks worse, so heads and tails are ranked, and explained, "
                "without paths. --set mixer=prior keeps them."
            )
    if most := run.record.settings.training.evaluated_facts:
        say(
            f"The figures are on at most {most:,} facts of a split. `mmkg evaluate` ranks them all."
        )
    if run.record.final:
        say(FINAL)
    elif reason := run.data.why_no_figure("test"):
        say(reason)
    _next_step(run)


def added(run: "Run") -> None:
    say(f"The run is in {run.path}. See what it suggests for an entity:")
    newest = run.data.graph.entities.ids[-1]
    say(
        "  "
        + shlex.join(["mmkg", "complete", str(run.path), f"--entity={newest}", "--out", "new.csv"])
    )


def removed(run: "Run") -> None:
    say(f"The run is in {run.path}. See what it suggests now:")
    say("  " + shlex.join(["mmkg", "complete", str(run.path), "--out", "new.csv"]))


def written(found: "pd.DataFrame", out: Path) -> None:
    rows = (
        [row["head_name"], row["relation_name"], row["tail_name"], f"{row['probability']:.3f}"]
        for _, row in found.head(ROWS_SHOWN).iterrows()
    )
    if len(found):
        table(["head", "relation", "tail", "probability"], rows, numeric=1)
    say(f"Wrote {counted(len(found), 'fact')} to {out}.")


def facts(found: "pd.DataFrame", out: Path | None, is_json: bool) -> None:
    """Scored facts, or the answers to many queries."""
    if is_json:
        as_json(found.to_dict("records"))
    elif out:
        written(found, out)
    else:
        # Plain lines, as there may be millions.
        columns = ["head_name", "relation_name", "tail_name", "probability", "score"]
        columns = ["query", "rank"] * ("query" in found) + columns
        say("  |  ".join(name.removesuffix("_name") for name in columns))
        for *cells, probability, score in found[columns].itertuples(index=False):
            say("  |  ".join([*map(str, cells), f"{probability:.3f}", f"{score:.2f}"]))


def suggestions(found: "pd.DataFrame", asked: str) -> None:
    if found.empty:
        blank = "" if asked == "relation" else ", a blank node"
        say(f"Nothing to suggest: every possible {asked} is a known answer{blank} or marked false.")
        return
    first = found.iloc[0]
    question = (
        "?" if role == asked else first[f"{role}_name"] for role in ("head", "relation", "tail")
    )
    say(f"({', '.join(question)})")
    rows = (
        [
            named(row[asked], row[f"{asked}_name"]),
            f"{row['probability']:.3f}",
            f"{row['score']:.2f}",
        ]
        for _, row in found.iterrows()
    )
    table([asked, "probability", "score"], rows, numeric=2)
    if "paths" in found:
        _reasons(found, asked)


def _reasons(found: "pd.DataFrame", asked: str) -> None:
    say("Why: what the score loses without a path's facts, a kind of evidence or a modality.")
    for _, row in found.iterrows():
        say("")
        say(named(row[asked], row[f"{asked}_name"]))
        for weight, path in zip(row["path_weights"], row["path_names"], strict=True):
            say(f"  {weight:+6.2f}  {path}")
        if not row["paths"]:
            say("          no path raised this score")
        for reason in row["reasons"]:
            say(f"          {reason}")
        for name, weight in sorted(row["evidence_weights"].items(), key=lambda item: -item[1]):
            # A name with a slash is one column, which its kind wants shown.
            if abs(weight) >= LEAST_WEIGHT_SHOWN or "/" in name:
                say(f"  {weight:+6.2f}  evidence: {name}")
        for modality, weight in row["modality_weights"].items():
            say(f"  {weight:+6.2f}  modality: {MODALITY_WORDS[modality]}")


def rules(found: "pd.DataFrame") -> None:
    if found.empty:
        say("No rule was found: no kind of path joins the ends of two such facts.")
        return
    rows = (
        [row.body_name, row.relation_name, f"{row.support:,}", f"{row.confidence:.3f}"]
        for row in found.itertuples()
    )
    table(["path", "suggests", "support", "confidence"], rows, numeric=2)


def _next_step(run: "Run") -> None:
    head, relation, _ = run.data.train[0].tolist()
    graph = run.data.graph
    question = ["--head", graph.entities.ids[head], "--relation", graph.relations.ids[relation]]
    say(f"The run is in {run.path}. Ask it:")
    say("  " + shlex.join(["mmkg", "predict", str(run.path), *question]))
