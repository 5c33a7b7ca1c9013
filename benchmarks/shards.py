"""One process beside four shards, on the generated graphs of `large_graph.py` (Linux):
python benchmarks/shards.py [CASE ...]

The default recipe trains for an epoch on 100,000 entities. A few steps of its first stage on a
larger graph show how memory and traffic grow. Figures in lists are by process.
"""

import gc
import json
import os
import resource
import sys
import tempfile
from collections.abc import Callable
from pathlib import Path
from typing import Any

import psutil
import record
from large_graph import generate

CHANNELS = 128
# Each has a second validation, at which the best weights are held too.
DEFAULT = {"epochs": 1, "validation_steps": 1000}
BRIEF = {"max_steps": 40, "validation_steps": 20, "rerank": False}
CASES = {
    "one": (100_000, 1, DEFAULT),
    "four": (100_000, 4, DEFAULT),
    "four_larger": (300_000, 4, BRIEF),
}
RANKED_FACTS = 2000


def table_bytes() -> int:
    """All tensors now alive that are as wide as the table, whatever holds them."""
    import torch

    tensors = (x for x in gc.get_objects() if issubclass(type(x), torch.Tensor))
    wide = (x for x in tensors if x.shape[1:] == (CHANNELS,) and x.layout == torch.strided)
    # The checkpointer's wrappers have no memory of their own.
    storages = (x.untyped_storage() for x in wide if type(x).__name__ != "DTensor")
    return sum({own.data_ptr(): own.nbytes() for own in storages}.values())


def peak_bytes() -> int:
    return resource.getrusage(resource.RUSAGE_SELF).ru_maxrss * record.PEAK_UNIT


def with_bytes_sent(work: Callable[..., Any], *arguments: Any) -> tuple[Any, int]:
    """As the kernel counts this process's writes, which here are all to sockets."""
    before = psutil.Process().io_counters().write_chars
    return work(*arguments), psutil.Process().io_counters().write_chars - before


def train(case: str, path: str, out: str) -> None:
    import torch

    import mmkg
    from mmkg.evaluation.metrics import evaluate
    from mmkg.runtime import processes
    from mmkg.training.trainer import Trainer
    from mmkg.training.validation import Validation

    fit, step, validate = Trainer.fit, Trainer._step, Validation.mrr
    own: dict[str, Any] = {}
    sent, held = [], []

    def measured_fit(*arguments: Any) -> Any:
        progress = fit(*arguments)
        own["first_stage_peak_bytes"] = peak_bytes()
        return progress

    def measured_validation(*arguments: Any) -> float:
        held.append(table_bytes())
        return validate(*arguments)

    Trainer.fit, Validation.mrr = measured_fit, measured_validation
    Trainer._step = lambda *arguments: sent.append(with_bytes_sent(step, *arguments)[1])
    start_training, own["bytes_after_imports"] = mmkg.train, peak_bytes()
    with processes.joined(torch.device("cpu")):
        run, figures = start_training(path, out, device="cpu", **CASES[case][2]), {}
        own |= {"peak_bytes": peak_bytes(), "training_table_bytes": max(held)}
        own["bytes_sent_per_step"] = sum(sent) // len(sent)
        scorers = {"first_stage": run.stages.first_stage}
        if run.stages.second_stage:
            scorers["both_stages"] = run.stages.scorer("entities")
        for name, scorer in scorers.items():
            ranked, total = with_bytes_sent(evaluate, scorer, run.data, "test", "cpu", RANKED_FACTS)
            figures[f"{name}_mrr"] = ranked["mrr"]
            own[f"{name}_bytes_sent_per_query"] = total // ranked["queries"]
        gc.collect()
        own["answering_table_bytes"] = table_bytes()
        each = processes.from_all(own)
        if not processes.rank():
            facts = sum(map(len, run.data.splits.values()))
            sizes = {"entities": len(run.data.graph.entities), "facts": facts, "steps": len(sent)}
            print(json.dumps(sizes | figures | {key: [x[key] for x in each] for key in own}))


def launch(case: str, file: Path, out: Path) -> dict[str, Any]:
    launcher = "-m", "torch.distributed.run", "--standalone", "--local-addr=127.0.0.1"
    command = [sys.executable, *launcher, f"--nproc-per-node={CASES[case][1]}", __file__]
    env = os.environ | {"GLOO_SOCKET_IFNAME": "lo"}
    return json.loads(record.measure([*command, "--child", case, file, out], env=env)[1])


if __name__ == "__main__":
    if sys.argv[1:2] == ["--child"]:
        train(*sys.argv[2:])
        sys.exit()
    commit, earlier = record.commit(), record.read("shards") or {}
    found = {case: earlier[case] for case in CASES if case in earlier}
    for case in sys.argv[1:] or CASES:
        with tempfile.TemporaryDirectory() as scratch:
            generate(CASES[case][0], file := Path(scratch, "triples.tsv"))
            found[case] = launch(case, file, Path(scratch, "run"))
        record.write("shards", "python benchmarks/shards.py", commit, found)
