"""Test accuracy of the default recipe: python benchmarks/accuracy.py [CASE ...]

Data is read from $MMKG_DATA/<data set>. Runs go to runs/<case>-<commit>, where an interrupted one
is resumed. Without arguments, the cases that have no result yet are run.
"""

import json
import os
import sys
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

import record


@dataclass(frozen=True)
class Case:
    data: str
    options: dict[str, Any] = field(default_factory=dict)
    shuffle_pictures: bool = False


CASES = {
    "fb15k-237": Case("FB15k-237", {"modalities": "structure", "time_limit": 600}),
    "fb15k-237-text": Case("FB15k-237", {"time_limit": 600}),
    "umls": Case("UMLS"),
    "kanji": Case("kanji"),
    "kanji-structure": Case("kanji", {"modalities": "structure"}),
    "kanji-shuffled-pictures": Case("kanji", shuffle_pictures=True),
}


def train(case: Case, out: str) -> dict[str, Any]:
    import torch

    import mmkg

    data = mmkg.load_dataset(Path(os.environ["MMKG_DATA"]) / case.data)
    if case.shuffle_pictures:
        nodes = data.graph["entity"]
        owners = [entity for entity, own in enumerate(nodes.pictures) if own]
        order = torch.randperm(len(owners), generator=torch.Generator().manual_seed(0))
        dealt = dict(zip(owners, (nodes.pictures[owners[at]] for at in order), strict=True))
        nodes.pictures = [dealt.get(entity, ()) for entity in range(nodes.num_nodes)]
    run = mmkg.train(data, out, resume=True, **case.options).record
    return {
        "data": case.data,
        "options": case.options,
        "modalities": run["modalities"],
        "settings": run["settings"],
        "epochs": round(run["history"][-1]["epoch"], 1),
        "training_seconds": round(run["training_seconds"], 1),
        **run["metrics"],
    }


if __name__ == "__main__":
    if sys.argv[1:2] == ["--child"]:
        print(json.dumps(train(CASES[sys.argv[2]], sys.argv[3])))
        sys.exit()
    missing = [name for name in CASES if not (record.RESULTS / f"{name}.json").exists()]
    for name in sys.argv[1:] or missing:
        commit = record.commit()
        figures = record.in_new_process(__file__, name, record.ROOT / "runs" / f"{name}-{commit}")
        record.write(name, f"python benchmarks/accuracy.py {name}", commit, figures)
