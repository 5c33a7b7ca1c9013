"""What the processes of `test_shards.py` do. They start slowly, so each job does much."""

import contextlib
import io
import pickle
import sys
from pathlib import Path

import psutil
import torch

import mmkg
from mmkg.cli.app import app
from mmkg.graph.facts import as_queries
from mmkg.nn.tables import ShardedEntityStore
from mmkg.rerank.queries import Queries
from mmkg.runtime import processes
from mmkg.runtime.shards import Shards

FIRST_STAGE = {"epochs": 8, "validation_steps": 20, "rank": 16, "rerank": False}
SETTINGS = FIRST_STAGE | {
    "rerank": True,
    "evidence": "features,rules,likeness",
    "feature_steps": 20,
    "feature_width": 16,
    "mixer_folds": 0,
    "mixer": "linear",
    "shortlist": 16,
}
QUERIES = [("person3", "nationality", None), (None, "born in", "city7"), ("person5", None, "city1")]
QUERY = "--head=person3", "--relation=nationality", "-k3"


def training(folder, **changes):
    settings = (f"{key}={value}" for key, value in (SETTINGS | changes).items())
    return "train", folder / "data", "--out", folder / "run", "--set", "shard=true", *settings


def printed(*arguments):
    with contextlib.redirect_stdout(io.StringIO()) as out:
        app([*map(str, arguments)], standalone_mode=False)
    return out.getvalue()


def refusal(call, *arguments, **keywords):
    try:
        call(*arguments, **keywords)
    except mmkg.InputError as error:
        return str(error)


def answers(run):
    return {
        "ranks": run.ranks(),
        "many": run.predict_many(QUERIES, 5),
        "one": run.predict("person3", "nationality", k=3, explain=True),
        "scores": run.score([("person3", "nationality", "country1")]),
        "embeddings": run.embeddings(),
    }


def likeness(run, queries):
    """From enough of the training queries that their rows take several fetches."""
    entity, relation, answer = as_queries(run.data.train)[::15].T.contiguous()
    asked = Queries(entity[:queries], relation[:queries])
    return run.stages.second_stage.evidence["likeness"](asked, answer[:40].expand(queries, -1))


def table(run):
    return run.model.encoder.embedding.weight.detach()


def on_two_nodes(folder):
    data, own = folder / "data", folder / f"disk-{processes.rank()}"
    return {
        "resumed": printed(*training(folder), "--resume"),
        "unbroken": mmkg.train(data, folder / "unbroken", shard=True, **FIRST_STAGE).record,
        "unshared": refusal(mmkg.train, data, own, shard=True, **FIRST_STAGE),
    }


def on_three(folder):
    mmkg.load(folder / "alone", together=True)
    data, found = folder / "data", {"imported": "mmkg.runs.shard_files" in sys.modules}
    found["evaluate"] = printed("evaluate", folder / "run", "--json")
    found["predict"] = printed("predict", folder / "run", *QUERY)
    for name in ("run", "removed"):
        run = mmkg.load(folder / name, together=True)
        found[name], found[f"rows of {name}"] = answers(run), len(table(run))
        if run.stages.second_stage:
            found["likeness"] = likeness(run, 1 + 50 * processes.rank())
    if processes.rank() == 1:
        apart = mmkg.load(folder / "run")
        apart.predict_many(QUERIES, out=folder / "apart.csv")
        found["rows when apart"] = len(table(apart))
    found["grown"] = refusal(mmkg.add, run, remove=folder / "wrong.tsv")
    before = psutil.Process().io_counters().write_chars
    queries = len(run.ranks())
    found["bytes for a query"] = (psutil.Process().io_counters().write_chars - before) / queries

    for name in ("unbroken", "alone"):
        run = mmkg.train(data, folder / f"{name}-copy", resume=True, shard=True, **FIRST_STAGE)
        found[f"{name} restored"] = table(run)
    still = {"epochs": 1, "learning_rate": 0, "averaging": 0, "shard": True}
    found["taken over"] = table(mmkg.train(data, start_from=folder / "unbroken", **still))
    mmkg.models.recipes.LARGE_GRAPH_ENTITIES = 1000
    brief = {"epochs": 1, "rank": 4, "table_optimizer": "adam"}
    longest_way = {"final": True, "mixer_folds": 1, "mixer_validation": False, "time_limit": 600}
    run = mmkg.train(data, folder / "final", scorer="conv", **SETTINGS | brief | longest_way)
    found["rows by default"] = len(table(run))
    found["rows if forbidden"] = len(table(mmkg.train(data, model="transe", shard=False, **brief)))
    found["rows with layers"] = len(table(mmkg.train(data, model="rgcn", **brief)))
    return found | lookup()


def lookup():
    """Each process asks for other rows, one of them twice, and the last for none."""
    store = ShardedEntityStore(Shards(10), 2)
    ids = torch.tensor([[9, 0, 4, 9], [5, 4], []][processes.rank()], dtype=torch.long)
    rows = store(ids)
    rows.sum().backward()
    return {"lookup": (store.weight.detach(), store.weight.grad, ids, rows.detach())}


if __name__ == "__main__":
    job, folder = sys.argv[1], Path(sys.argv[2])
    with processes.joined(torch.device("cpu")):
        found = globals()[job](folder)
        (folder / f"{job}-{processes.rank()}").write_bytes(pickle.dumps(found))
