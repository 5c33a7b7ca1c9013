"""Time to the same MRR on a million entities, beside PyTorch-BigGraph (PBG):
python benchmarks/biggraph.py

Both sides train ComplEx of the same width on the graph of `large_graph.py`, on all cores of an idle
machine. PBG's recipe is the best of `RECIPES` on the graph a tenth as large. The target is the best
validation MRR that it has within `LIMIT`. Loading, judging and checkpoints count for neither side.
"""

import contextlib
import json
import math
import os
import sys
import tempfile
from pathlib import Path
from typing import Any
from unittest import mock

import large_graph
import record

CHANNELS = 128
LIMIT = 200
TRIAL_LIMIT = 20
LOOKS = 5
STEPS_TO_A_LOOK = 2000
CHUNK_FACTS = 250_000
RECIPES = {
    f"{uniform}-{batch}-{rate}": {"num_uniform_negs": uniform, "num_batch_negs": batch, "lr": rate}
    for uniform, batch in ((50, 50), (500, 250))
    for rate in (0.1, 0.3)
}


def write_for_biggraph(data: Any, folder: str) -> None:
    from torchbiggraph import graph_storages as storages
    from torchbiggraph.edgelist import EdgeList
    from torchbiggraph.entitylist import EntityList

    storages.FileEntityStorage(folder).save_count("all", 0, len(data.graph.entities))
    storages.FileRelationTypeStorage(folder).save_count(len(data.graph.relations))
    head, relation, tail = data.train.T.contiguous()
    edges = EdgeList(EntityList.from_tensor(head), EntityList.from_tensor(tail), relation)
    with storages.FileEdgeStorage(folder).save_edges_by_appending(0, 0) as appender:
        appender.append_edges(edges)


def biggraph(file: str, recipe: str, limit: str) -> dict[str, Any]:
    import speed_inputs as inputs
    import torch
    from torchbiggraph.checkpoint_manager import CheckpointManager
    from torchbiggraph.config import parse_config
    from torchbiggraph.model import make_model
    from torchbiggraph.train import train_and_report_stats
    from torchbiggraph.types import Side

    import mmkg

    data, folder = mmkg.load_dataset(file), tempfile.mkdtemp(dir=Path(file).parent)
    write_for_biggraph(data, folder)
    kind = {"name": "all", "lhs": "all", "rhs": "all", "operator": "complex_diagonal"}
    settings = {
        "entity_path": folder,
        "edge_paths": [folder],
        "checkpoint_path": folder,
        "entities": {"all": {"num_partitions": 1}},
        "relations": [kind],
        "dynamic_relations": True,
        "dimension": CHANNELS,
        "global_emb": False,
        "comparator": "dot",
        "loss_fn": "softmax",
        "eval_fraction": 0,
        "hogwild_delay": 0,
        "num_epochs": 1000,
        "num_edge_chunks": math.ceil(len(data.train) / CHUNK_FACTS),
        "workers": len(os.sched_getaffinity(0)),
    }
    config = parse_config(settings | RECIPES[recipe])
    model = make_model(config)

    @torch.no_grad()
    def score_all(entity: torch.Tensor, asked: torch.Tensor) -> torch.Tensor:
        x = model.get_embeddings("all", Side.LHS)
        for_tails, for_heads = (
            side[0](x[entity], asked // 2) for side in (model.lhs_operators, model.rhs_operators)
        )
        return torch.where(asked[:, None] % 2 == 0, for_tails, for_heads) @ x.T

    curve = inputs.Curve(data, float(limit), LOOKS, math.inf)
    # It would write its table after each chunk, and chunks are small here so that we can look.
    with mock.patch.object(CheckpointManager, "write"), contextlib.suppress(inputs.Reached):
        for _ in train_and_report_stats(config, model=model):
            curve.look_if_due(lambda: score_all)
    seconds, mrr = max(curve.points, key=lambda point: point[1])
    return {"recipe": RECIPES[recipe], "work_seconds": seconds, "mrr": mrr, "curve": curve.points}


def ours(file: str, target: str, limit: str) -> dict[str, Any]:
    import speed_inputs as inputs
    import speed_ours

    import mmkg

    data = mmkg.load_dataset(file)
    curve = inputs.Curve(data, float(limit), target=float(target))
    return speed_ours.train_along(curve, rank=CHANNELS // 2, validation_steps=STEPS_TO_A_LOOK)


def race(small: Path, large: Path) -> dict[str, Any]:
    tried = {
        name: record.in_new_process(__file__, "biggraph", small, name, TRIAL_LIMIT)
        for name in RECIPES
    }
    best = max(tried, key=lambda name: tried[name]["mrr"])
    peer = record.in_new_process(__file__, "biggraph", large, best, LIMIT)
    own = record.in_new_process(__file__, "ours", large, peer["mrr"], 2 * LIMIT)
    ratio = round(peer["work_seconds"] / own["work_seconds"], 1) if own["reached"] else None
    return {"tried_on_the_small_graph": tried, "peer": peer, "mmkg": own, "ratio": ratio}


if __name__ == "__main__":
    if sys.argv[1:2] == ["--child"]:
        print(json.dumps({"biggraph": biggraph, "ours": ours}[sys.argv[2]](*sys.argv[3:])))
        sys.exit()
    commit = record.commit()
    with tempfile.TemporaryDirectory() as scratch:
        files = [Path(scratch, f"{size}.tsv") for size in large_graph.SIZES]
        for size, file in zip(large_graph.SIZES, files, strict=True):
            record.in_new_process(large_graph.__file__, "generate", size, file)
        record.write("biggraph", "python benchmarks/biggraph.py", commit, race(*files))
