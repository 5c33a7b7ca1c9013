"""The jobs around a trained run: python benchmarks/jobs.py JOB [RUN]

inductive       train on fb237_v1, add fb237_v1_ind, and rank the test facts of that
suspect         find 2% of FB15k-237's training facts, which were given a wrong tail
complete RUN    `mmkg complete` on a run of FB15k-237
add RUN         `mmkg add` of 100 entities with pictures and facts to a run of kanji
"""

import dataclasses
import json
import os
import shutil
import sys
import tempfile
from pathlib import Path
from typing import Any

import record

DATA = Path(os.environ["MMKG_DATA"])
WRONG_SHARE = 0.02


def inductive() -> dict[str, Any]:
    import torch

    import mmkg
    from mmkg.evaluation.metrics import rank_facts, summarise

    run = mmkg.add(mmkg.train(DATA / "fb237_v1"), DATA / "fb237_v1_ind")
    first, score, found = run.record.first_added, run.stages.scorer("entities"), {}
    is_old = torch.arange(len(run.data.graph.entities)) < first
    for split in ("valid", "test"):
        facts = run.data.held_out(split)
        facts = facts[facts[:, 0] >= first]
        ranks = rank_facts(
            lambda *asked: score(*asked).masked_fill(is_old, -torch.inf), run.data, facts
        )
        found[split] = summarise(ranks)
        found[f"{split}_among_both_graphs"] = summarise(rank_facts(score, run.data, facts))
    return found


def suspect() -> dict[str, Any]:
    """A wrong tail is that of another fact of the relation, and makes no fact of any split."""
    import pandas as pd
    import torch

    import mmkg
    from mmkg.graph.facts import among
    from mmkg.graph.knowledge_graph import with_facts

    data = mmkg.load_dataset(DATA / "FB15k-237")
    facts, generator = data.train, torch.Generator().manual_seed(0)
    sizes, rows = torch.bincount(facts[:, 1]), torch.randperm(len(facts), generator=generator)
    wrong, draw = facts[rows], torch.randint(2**31, rows.shape, generator=generator)
    wrong[:, 2] = facts[(sizes.cumsum(0) - sizes)[wrong[:, 1]] + draw % sizes[wrong[:, 1]], 2]
    usable = ~among(wrong, torch.cat(list(data.splits.values())))
    count = round(WRONG_SHARE * len(facts))
    facts[rows[usable][:count]] = wrong = wrong[usable][:count]
    data = dataclasses.replace(data, graph=with_facts(data.graph, facts))
    # The judge trains models of its own, so the run's need not be good.
    run = mmkg.train(data, model="complex", max_steps=1, evaluated_facts=1, validation_facts=1)
    found, graph = run.suspect(k=None), data.graph
    vocabularies = {"head": graph.entities, "relation": graph.relations, "tail": graph.entities}
    listed = torch.stack([own.positions(found[role]) for role, own in vocabularies.items()], 1)
    is_wrong = pd.Series(among(listed, wrong).numpy())
    above = found["suspicion"].rank()[is_wrong].mean() - (is_wrong.sum() + 1) / 2
    return {
        "wrong_facts": int(is_wrong.sum()),
        "area_under_roc": above / (~is_wrong).sum(),
        "wrong_among_top_1000": int(is_wrong[:1000].sum()),
    }


def complete(run: str, scratch: Path) -> dict[str, Any]:
    import pandas as pd

    out = scratch / "facts.csv"
    command = [sys.executable, "-m", "mmkg", "complete", run, "--out", out]
    cost, _ = record.measure([*command, "--exclude-known", "train"])
    found = pd.read_csv(out)
    facts = list(found[["head", "relation", "tail"]].agg("\t".join, axis=1))
    held_out = {
        split: len({*facts} & {*(DATA / f"FB15k-237/{name}.tsv").read_text("utf-8").splitlines()})
        for split, name in (("valid", "dev"), ("test", "test"))
    }
    return {
        "facts": len(facts),
        "held_out": held_out,
        "sum_of_probabilities": found["probability"].sum(),
        "with_a_path": int(found["reason"].str.contains("->|<-").sum()),
        **cost,
    }


def add(run: str, scratch: Path) -> dict[str, Any]:
    """With an empty cache, so that every picture and text is encoded."""
    (images := scratch / "new/images").mkdir(parents=True)
    pictures = sorted((DATA / "kanji/images").iterdir())[1000:1100]
    for picture in pictures:
        shutil.copy(picture, images / f"new {picture.name}")
    ids = {picture.stem for picture in pictures}
    for source, target in (("train.tsv", "triples.tsv"), ("entities.tsv", "entities.tsv")):
        lines = (DATA / "kanji" / source).read_text("utf-8").splitlines(keepends=True)
        copies = [f"new {line}" for line in lines if line.partition("\t")[0] in ids]
        (scratch / "new" / target).write_text("".join(lines[: target == source] + copies), "utf-8")
    command = [sys.executable, "-m", "mmkg", "add", run, scratch / "new", "--out", scratch / "run"]
    return {
        "entities": len(ids),
        **record.measure(command, env=os.environ | {"MMKG_CACHE": str(scratch)})[0],
    }


if __name__ == "__main__":
    if sys.argv[1] == "--child":
        print(json.dumps({"inductive": inductive, "suspect": suspect}[sys.argv[2]]()))
        sys.exit()
    job, *given = sys.argv[1:]
    commit = record.commit()
    with tempfile.TemporaryDirectory() as folder:
        if given:
            figures = {"complete": complete, "add": add}[job](given[0], Path(folder))
            figures["run"] = Path(given[0]).name
        else:
            figures = record.in_new_process(__file__, job)
    record.write(
        f"job-{job}", f"python benchmarks/jobs.py {job}{' RUN' * len(given)}", commit, figures
    )
