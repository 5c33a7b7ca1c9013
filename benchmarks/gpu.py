"""FB15k-237 on a GPU: python benchmarks/gpu.py

The default run, with the time of an epoch of its first stage and a profile of its steps; how its
ranks on a CPU agree; and the time to an MRR of .30 beside PyKEEN and TorchKGE on the same card.
"""

import statistics
import sys
import tempfile
from itertools import pairwise
from typing import Any

import record
import speed
import speed_inputs as inputs
import torch

import mmkg

OPTIONS = {"modalities": "structure,text", "device": inputs.DEVICE.type}
COMPARED_FACTS = 500
PROFILED_STEPS = 50


def default_run(data: Any, **options: Any) -> dict[str, Any]:
    began = inputs.now()
    mmkg.encode(data.graph, "text", device=inputs.DEVICE.type)
    encoded = inputs.now()
    with tempfile.TemporaryDirectory() as out:
        run = mmkg.train(data, out, **OPTIONS, **options)
        ended = inputs.now()
        own, on_cpu = (
            r.ranks("test", COMPARED_FACTS)["rank"] for r in (run, mmkg.load(out, device="cpu"))
        )
    epochs = (
        (b.seconds - a.seconds) / (b.epoch - a.epoch) for a, b in pairwise(run.record.history)
    )
    return {
        "encoding_seconds": round(encoded - began, 1),
        "run_seconds": round(ended - encoded, 1),
        "seconds_of_an_epoch_with_its_validation": round(statistics.median(epochs), 3),
        "mrr": run.record.metrics["test"]["mrr"],
        "share_of_ranks_equal_on_the_cpu": (own == on_cpu).mean(),
    }


def profile(data: Any, **options: Any) -> list[list[Any]]:
    """The dearest operations: name, calls, and milliseconds on the CPU and on the GPU."""
    schedule = torch.profiler.schedule(wait=5, warmup=5, active=PROFILED_STEPS, repeat=1)
    with torch.profiler.profile(schedule=schedule) as profiler:

        class Stepping(mmkg.training.Callback):
            def on_step(self, *_: Any) -> None:
                profiler.step()

        brief = {"max_steps": PROFILED_STEPS + 11, "rerank": False, "evaluated_facts": 1}
        mmkg.train(data, **OPTIONS, **options | brief, callbacks=Stepping())
    rows = [
        [own.key, own.count, own.self_cpu_time_total / 1e3, own.self_device_time_total / 1e3]
        for own in profiler.key_averages()
    ]
    return sorted(rows, key=lambda row: -max(row[2:]))[:25]


if __name__ == "__main__":
    if inputs.DEVICE.type != "cuda":
        sys.exit("There is no CUDA GPU.")
    commit, data = record.commit(), inputs.dataset()
    figures = default_run(data) | {"profile": profile(data)}
    figures["time_to_target"] = speed.time_to_target()
    record.write("gpu", "python benchmarks/gpu.py", commit, figures)
