"""The whole job on the emoji graph."""

import os
from dataclasses import dataclass
from pathlib import Path

import pandas as pd
import torch

from mmkg.datasets.named import fetch
from mmkg.report.page import write_report
from mmkg.runs.folder import RunFolder
from mmkg.runtime.cache_home import cache_home
from mmkg.runtime.console import note
from mmkg.tasks.data import load_dataset
from mmkg.tasks.run import Run
from mmkg.tasks.train import train

QUESTIONS = 12


@dataclass(frozen=True)
class Demo:
    run: Run
    structure_only: Run
    questions: list[pd.DataFrame]
    """The best suggestions for test questions drawn at random. `held_out` marks the right ones."""
    report: Path


def demo(out: str | os.PathLike[str] | None = None, *, overwrite: bool = False) -> Demo:
    """Train on the emoji graph with and without its texts and pictures.

    Without `out` the run goes into the cache, where it replaces the last demo's. A run in `out` is
    replaced only with `overwrite`.
    """
    data = load_dataset(fetch("emoji"))
    folder = RunFolder(cache_home() / "demo-run" if out is None else Path(out))
    with folder.claimed(None, overwrite or out is None):
        folder.refuse_a_foreign_report()
        run = train(data)
        run._save(folder)
        folder.forget_checkpoints()
    note("Now the same without texts and pictures, to compare.")
    return Demo(run, train(data, modalities="structure"), _sample_questions(run), write_report(run))


def _sample_questions(run: Run) -> list[pd.DataFrame]:
    data = run.data
    entities, relations = data.graph.entities.ids, data.graph.relations.ids
    held_out = {
        (entities[head], relations[relation], entities[tail])
        for head, relation, tail in torch.cat([data.valid, data.test]).tolist()
    }
    asked = pd.DataFrame(data.test[:, :2].numpy(), columns=["head", "relation"]).drop_duplicates()
    drawn = asked.sample(frac=1, random_state=0).head(QUESTIONS)
    questions = []
    for head, relation in drawn.sort_values("relation", kind="stable").to_numpy().tolist():
        found = run.predict(entities[head], relations[relation], k=3, exclude_known="train")
        facts = zip(found["head"], found["relation"], found["tail"], strict=True)
        questions.append(found.assign(held_out=[fact in held_out for fact in facts]))
    return questions
