"""What both sides of `speed.py` work on, and how they are timed."""

import math
import os
import resource
import statistics
import time
from collections.abc import Callable
from pathlib import Path
from typing import Any

import record
import torch

import mmkg
from mmkg.evaluation.metrics import asked_facts, rank_facts

DEVICE = torch.device("cuda" if torch.cuda.is_available() else "cpu")
"""For the time to the target. All other works are on the CPU."""
RANK = 128
TARGET = 0.30
PEER_FACTS = 600
PAIRS = 10_000


class Reached(Exception):
    """Ends a training from inside."""


def dataset(name: str = "FB15k-237") -> Any:
    return mmkg.load_dataset(Path(os.environ["MMKG_DATA"], name))


def median_seconds(work: Callable[[], Any], repeats: int = 3) -> float:
    times = []
    for _ in range(repeats):
        start = time.perf_counter()
        work()
        times.append(time.perf_counter() - start)
    return round(statistics.median(times), 4)


def weights(data: Any) -> tuple[torch.Tensor, torch.Tensor]:
    """Of entities and query relations, with real and imaginary parts in turn."""
    generator = torch.Generator().manual_seed(0)
    sizes = len(data.graph.entities), 2 * len(data.graph.relations)
    entities, relations = (0.3 * torch.randn(n, 2 * RANK, generator=generator) for n in sizes)
    return entities, relations


def validation_mrr(score_all: Any, data: Any) -> float:
    """One evaluator judges both sides, outside their time."""
    ranks = rank_facts(score_all, data, asked_facts(data, "valid", 2000), DEVICE)
    return ranks.reciprocal().mean().item()


class Curve:
    """The validation MRR over the time of training, from now on."""

    def __init__(
        self, data: Any, limit: float = math.inf, looks: int = 0, target: float = TARGET
    ) -> None:
        self.data, self.limit, self.looks, self.target = data, limit, looks, target
        self.points: list[list[float]] = []
        self.began = now()

    def look_if_due(self, scorer: Callable[[], Any]) -> None:
        """For a side that has `looks` within its `limit`."""
        if time.perf_counter() - self.began >= self.limit * (len(self.points) + 1) / self.looks:
            self.look(scorer)

    def look(self, scorer: Callable[[], Any]) -> float:
        """Raises `Reached` at the target or the limit."""
        stopped = now()
        self.points.append([round(stopped - self.began, 2), validation_mrr(scorer(), self.data)])
        if self.points[-1][1] >= self.target or stopped - self.began >= self.limit:
            raise Reached
        self.began += now() - stopped
        return self.points[-1][1]

    def figures(self) -> dict[str, Any]:
        seconds, mrr = self.points[-1]
        return {"work_seconds": seconds, "reached": mrr >= self.target, "curve": self.points}


def now() -> float:
    if DEVICE.type == "cuda":
        torch.cuda.synchronize()
    return time.perf_counter()


def pairs(data: Any) -> torch.Tensor:
    return asked_facts(data, "test", PAIRS)[:, [0, 2]]


def texts() -> list[str]:
    """A tenth of WN18RR's, in the order of its file."""
    path = Path(os.environ["MMKG_DATA"], "WN18RR/entity2text.txt")
    return [line.partition("\t")[2] for line in path.read_text("utf-8").splitlines()[::10]]


def graph_layer(kind: Any, repeats: int) -> dict[str, Any]:
    graph = dataset().graph.to_flat()
    torch.manual_seed(0)
    x = torch.randn(graph.num_nodes, 200, requires_grad=True)
    layer = kind(200, 200, graph.num_query_relations, num_bases=4)

    def one_pass() -> None:
        x.grad = None
        layer(x, graph.edge_index, graph.edge_type).square().sum().backward()

    before = _peak_gb()
    return {
        "work_seconds": median_seconds(one_pass, repeats),
        "pass_memory_gb": round(_peak_gb() - before, 2),
        "result": x.grad.norm(dim=1)[:200].tolist(),
    }


def _peak_gb() -> float:
    return resource.getrusage(resource.RUSAGE_SELF).ru_maxrss * record.PEAK_UNIT / 1e9
