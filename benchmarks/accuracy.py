"""Test accuracy: python benchmarks/accuracy.py [CASE ...]

The cases are in cases.py. Data is read from $MMKG_DATA/<data set>. Runs go to runs/<case>-<commit>,
where an interrupted one is resumed. Without arguments, the cases that have no result yet are run.
"""

import dataclasses
import json
import os
import shutil
import sys
import tempfile
from collections.abc import Iterable
from pathlib import Path
from typing import Any

import record
from cases import CASES, PLANTED_DATA, Case
from planted_rule import write_planted


def load(case: Case) -> Any:
    import torch

    import mmkg

    with tempfile.TemporaryDirectory() as scratch:
        if case.data == PLANTED_DATA:
            return mmkg.load_dataset(write_planted(Path(scratch)))
        folder = Path(os.environ["MMKG_DATA"]) / case.data
        files = [*folder.iterdir(), *((folder / case.split).iterdir() if case.split else ())]
        for name, file in {file.name: file for file in files}.items():
            if not (case.valid_from_train and name.startswith("valid")):
                Path(scratch, name).symlink_to(file.resolve())
        data = mmkg.load_dataset(scratch)
    if case.freebase_texts:
        give_freebase_texts(data.graph, folder)
    if case.shuffle_pictures:
        nodes = data.graph["entity"]
        owners = [entity for entity, own in enumerate(nodes.pictures) if own]
        order = torch.randperm(len(owners), generator=torch.Generator().manual_seed(0))
        dealt = dict(zip(owners, (nodes.pictures[owners[at]] for at in order), strict=True))
        nodes.pictures = [dealt.get(entity, ()) for entity in range(nodes.num_nodes)]
    return data


def give_freebase_texts(graph: Any, folder: Path) -> None:
    import mmkg

    freebase = mmkg.load_dataset(folder.with_name("FB15k-237")).graph
    for line in (folder / "DB15K_SameAsLink.txt").read_text(encoding="utf-8").splitlines():
        same, _, own, _ = line.split()
        if same in freebase.entities and own in graph.entities:
            at = int(graph.entities.positions([own]))
            there = int(freebase.entities.positions([same]))
            graph.entities.names[at] = freebase.entities.names[there]
            graph["entity"].texts[at] = freebase["entity"].texts[there]


def train(case: Case, out: str) -> dict[str, Any]:
    import mmkg
    from mmkg.evaluation.reliability import reliability
    from mmkg.training.trainer import has_converged

    trained = mmkg.train(load(case), out, resume=True, **case.options)
    run, score = trained.record.model_dump(), trained.stages.scorer("entities")
    calibration = reliability(score, trained.record.calibration["entities"], trained.data, 6000)
    settings = trained.record.settings.training
    return {
        "data": case.data,
        "options": case.options,
        "modalities": run["modalities"],
        "epochs": round(run["history"][-1]["epoch"], 1),
        "converged": has_converged(trained.record.history, settings.patience),
        "training_seconds": round(run["training_seconds"], 1),
        "second_stage": run["second_stage"] and run["second_stage"]["choices"],
        **run["metrics"],
        "calibration": dataclasses.asdict(calibration),
    }


def measure(names: Iterable[str]) -> None:
    for name in names:
        case, commit = CASES[name], record.commit()
        out, base = (record.ROOT / "runs" / f"{n}-{commit}" for n in (name, case.first_stage_of))
        if base.exists() and not out.exists():
            shutil.copytree(base, out)
        figures = record.in_new_process(__file__, name, out)
        command = f"python benchmarks/accuracy.py {name}"
        record.write(name, command, commit, figures, case.options.get("seed", 0))


if __name__ == "__main__":
    if sys.argv[1:2] == ["--child"]:
        print(json.dumps(train(CASES[sys.argv[2]], sys.argv[3])))
    else:
        measure(sys.argv[1:] or [name for name in CASES if not record.read(name)])
