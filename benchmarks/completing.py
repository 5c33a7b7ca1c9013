"""Whether the probabilities of `complete` and `--suspect` come true.

python benchmarks/completing.py graph DATA RUN [MORE]   facts are hidden from DATA altogether
python benchmarks/completing.py sheet SHEET RUN         a folder that catalogue_sheets.py wrote

RUN is trained unless it exists. MORE is a graph whose facts are true too.
"""

import sys
import time
from pathlib import Path
from typing import Any

import pandas as pd
import record
import torch
from catalogue_sheets import read_rows, split

import mmkg
from mmkg.evaluation.reliability import calibration_error
from mmkg.graph.facts import Facts, among, distinct

HIDDEN_SHARE, WRONG_SHARE, FIRST_DOUBTS = 0.15, 0.02, 100
ROLES = ["head", "relation", "tail"]


def spoiled(facts: torch.Tensor) -> torch.Tensor:
    """Without a share of the `facts`, and with some given another tail of their relation."""
    generator = torch.Generator().manual_seed(0)
    sizes, rows = torch.bincount(facts[:, 1]), torch.randperm(len(facts), generator=generator)
    kept = facts[rows[int(HIDDEN_SHARE * len(facts)) :]]
    wrong, draw = kept.clone(), torch.randint(2**31, (len(kept),), generator=generator)
    wrong[:, 2] = facts[(sizes.cumsum(0) - sizes)[wrong[:, 1]] + draw % sizes[wrong[:, 1]], 2]
    changed = (~among(wrong, facts)).nonzero()[: int(WRONG_SHARE * len(kept)), 0]
    kept[changed] = wrong[changed]
    return kept


def named(data: mmkg.Dataset) -> set[tuple[str, str, str]]:
    entities, relations = data.graph.entities.ids, data.graph.relations.ids
    facts = torch.cat([*data.splits.values()]).tolist()
    return {(entities[h], relations[r], entities[t]) for h, r, t in facts}


def figures(said: pd.Series, came: list[bool]) -> dict[str, Any]:
    error = calibration_error(torch.tensor(said.tolist()), torch.tensor(came).float())
    return {"facts": len(came), "said": said.mean(), "came": sum(came) / len(came), "error": error}


def graph(path: Path, folder: Path, *more: Path) -> dict[str, Any]:
    whole = mmkg.load_dataset(path)
    facts = distinct(torch.cat([*whole.splits.values()]))
    if not folder.exists():
        given = {"train": Facts(spoiled(facts))}
        mmkg.train(mmkg.Dataset.of(whole.graph, given, 0, []), folder, modalities="structure")
    run, true = mmkg.load(folder), named(whole).union(*map(named, map(mmkg.load_dataset, more)))

    def is_true(found: pd.DataFrame) -> list[bool]:
        return [fact in true for fact in found[ROLES].itertuples(index=False, name=None)]

    missing, doubts = run.complete(), run.suspect(FIRST_DOUBTS)
    return {
        "first_100": figures(missing["probability"][:100], is_true(missing[:100])),
        "first_1000": figures(missing["probability"], is_true(missing)),
        "suspects": figures(doubts["probability"], [not own for own in is_true(doubts)]),
    }


def sheet(path: Path, folder: Path) -> dict[str, Any]:
    """Each blanked cell counts with its first suggestion, and as wrong without one."""
    if not folder.exists():
        mmkg.train(path / "data", folder)
    run, started = mmkg.load(folder), time.perf_counter()
    first = run.complete(100_000).drop_duplicates(["head", "relation"])
    seconds = time.perf_counter() - started
    true = {(r["id"], r["column"]): split(r["value"]) for r in read_rows(path / "answers.csv")}
    first = first[[cell in true for cell in zip(first["head"], first["relation"], strict=True)]]
    came = [row.tail_name in true[row.head, row.relation] for row in first.itertuples()]
    found = {"accuracy": sum(came) / len(true), "blanks": figures(first["probability"], came)}
    if planted := {(r["id"], r["column"], r["value"]) for r in read_rows(path / "planted.csv")}:
        doubts = run.suspect(FIRST_DOUBTS)
        came = [(row.head, row.relation, row.tail_name) in planted for row in doubts.itertuples()]
        found |= {"planted": len(planted), "suspects": figures(doubts["probability"], came)}
    return found | {"seconds": seconds}


if __name__ == "__main__":
    kind, paths = sys.argv[1], [*map(Path, sys.argv[2:])]
    data, _, *more = paths
    commit, measured = record.commit(), {"graph": graph, "sheet": sheet}[kind](*paths)
    names = [data.name, "RUN", *(own.name for own in more)]
    command = " ".join(["python benchmarks/completing.py", kind, *names])
    record.write(f"completing-{data.name.lower()}", command, commit, measured)
