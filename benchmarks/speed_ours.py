"""mmkg's side of `speed.py`."""

import contextlib
import os
import tempfile
import time
from typing import Any

import numpy as np
import speed_inputs as inputs
import torch
import torch.nn.functional as F

import mmkg
from mmkg.encoders.attach import Encoders, EncoderSettings
from mmkg.encoders.batches import encode_texts
from mmkg.evaluation.metrics import asked_facts, evaluate, rank_facts
from mmkg.graph.facts import as_queries
from mmkg.models.architectures import fused
from mmkg.paths import build_index, paths_between
from mmkg.tasks.plan import Plan
from mmkg.training.link_predictor import prepared
from mmkg.training.links import LinkTask
from mmkg.training.rankers import Ranker
from mmkg.training.trainer import Trainer
from mmkg.training.validation import Validation


def products() -> dict[str, Any]:
    """The better of torch and numpy, on a large float32 product into a ready output."""
    a, b, out = torch.randn(3, 2048, 2048)
    ways = lambda: torch.mm(a, b, out=out), lambda: np.matmul(a.numpy(), b.numpy(), out=out.numpy())
    return {
        "gflop_per_second": round(
            2 * 2048**3 / 1e9 / min(inputs.median_seconds(w, 7) for w in ways)
        )
    }


def _complex(data: Any, **changes: Any) -> tuple[Any, Any, Plan]:
    plan = Plan.make(data.graph, "complex", None, {"rank": inputs.RANK, **changes})
    torch.manual_seed(0)
    model = fused(data.graph, plan.modalities, plan.settings.model)
    return model, prepared(model, data.graph.to_flat(plan.modalities)), plan


def _as_the_peers(model: Any, graph: Any, data: Any) -> Ranker:
    """The shared weights, and the asker scored like any other candidate."""
    model.encoder.embedding.weight.data, model.scorer.relations.weight.data = inputs.weights(data)
    model.scorer.SELF_SCORE_REPLACES = False
    model.scorer.self_score.weight.data.zero_()
    graph.has_structure.fill_(True)
    return Ranker(model, graph)


def _product_gflop(queries: int, data: Any) -> float:
    return round(2 * queries * len(data.graph.entities) * 2 * inputs.RANK / 1e9, 2)


def evaluation() -> dict[str, Any]:
    data = inputs.dataset()
    ranker = _as_the_peers(*_complex(data)[:2], data)
    ranks = rank_facts(ranker, data, asked_facts(data, "test", inputs.PEER_FACTS))
    return {
        "work_seconds": inputs.median_seconds(lambda: evaluate(ranker, data)),
        "gflop": _product_gflop(len(as_queries(data.test)[:, :2].unique(dim=0)), data),
        "result": ranks.sort().values.tolist(),
    }


def training() -> dict[str, Any]:
    """The seconds for 10,000 queries against all entities."""
    data = inputs.dataset()
    model, graph, plan = _complex(data, negatives=0, n3=0, relation_weight=0, batch_size=1024)
    task = LinkTask(model, graph, Validation(data, 1, "cpu"), plan.training)
    trainer = Trainer(model, task, plan.training)
    batches = iter(torch.randperm(task.size).split(1024))

    def step() -> None:
        trainer._step(next(batches))

    step()
    seconds = inputs.median_seconds(lambda: [step() for _ in range(4)]) / 4 / 2048
    entity, relation, answer = as_queries(data.train[:256]).T
    loss = F.cross_entropy(_as_the_peers(model, graph, data)(entity, relation), answer)
    return {
        "work_seconds": round(10_000 * seconds, 3),
        "queries_per_second": round(1 / seconds),
        "gflop": 3 * _product_gflop(10_000, data),
        "result": loss.item(),
    }


def time_to_target() -> dict[str, Any]:
    data = inputs.dataset()
    torch.optim.Adam([torch.zeros(1, device=inputs.DEVICE)])  # Its imports are no training.
    return train_along(inputs.Curve(data), validation_steps=100)


def train_along(curve: inputs.Curve, **changes: Any) -> dict[str, Any]:
    """ComplEx, until the curve reaches its target or its limit."""
    data = curve.data
    model, graph, plan = _complex(data, patience=1000, **changes)
    model, graph = model.to(inputs.DEVICE), graph.to(inputs.DEVICE)

    class Watched(LinkTask):
        def mrr(self, model: Any, most: int | None = None) -> float:
            return curve.look(lambda: Ranker(model, graph))

    with contextlib.suppress(inputs.Reached):
        task = Watched(model, graph, Validation(data, 1, inputs.DEVICE), plan.training)
        Trainer(model, task, plan.training).fit(time.monotonic())
        raise SystemExit("The target was not reached.")
    return curve.figures()


def graph_layer() -> dict[str, Any]:
    return inputs.graph_layer(mmkg.nn.RGCNConv, repeats=3)


def paths() -> dict[str, Any]:
    data = inputs.dataset()
    index, (start, end) = build_index(data.train, len(data.graph.entities)), inputs.pairs(data).T
    most = int(index.degree.max())

    def search() -> Any:
        return paths_between(index, start, end, 2, most_paths=(most, 20 * most, 0), most_edges=most)

    counts = np.bincount(search().pair, minlength=len(start))
    return {"work_seconds": inputs.median_seconds(search), "result": counts.tolist()}


def encoding() -> dict[str, Any]:
    texts, encoder, found = inputs.texts(), Encoders(EncoderSettings(), "cpu").text, {}
    encoder(texts[:8])

    def encode() -> None:
        with tempfile.TemporaryDirectory() as os.environ["MMKG_CACHE"]:
            found.update(encode_texts(encoder, texts))

    seconds = inputs.median_seconds(encode, 1)
    x = torch.stack([found[text]["pooled"] for text in texts])
    return {"work_seconds": seconds, "texts": len(texts), "result": x.abs().amax(1).tolist()}
