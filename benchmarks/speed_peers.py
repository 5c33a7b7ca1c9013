"""The peers' side of `speed.py`. Where a batch size matters, the best of several is taken."""

import contextlib
import time
from collections.abc import Callable
from typing import Any

import speed_inputs as inputs
import torch
import torch.nn.functional as F

import mmkg
from mmkg.evaluation.metrics import asked_facts
from mmkg.graph.facts import as_queries

SAMPLED_PAIRS = 500
RECIPES = {"adagrad": ("Adagrad", 0.2, 256), "adam": ("Adam", 0.01, 256)}


def _model(data: Any, scale: float | None = None) -> tuple[Any, Any]:
    """With reciprocal relations; from the shared weights, or from noise of this `scale`."""
    from pykeen.models import ComplEx

    triples = mmkg.to_pykeen(data, create_inverse_triples=True)["train"]
    # Its DistMult is no quicker: that scores all tails by broadcasting, not by a matrix product.
    model = ComplEx(
        triples_factory=triples,
        embedding_dim=inputs.RANK,
        loss="crossentropy",
        regularizer=None,
        regularizer_kwargs={},
        random_seed=0,
    )
    _fill(model, data, scale)
    # Its training loop would draw the weights again, at a scale of 1, from which it learns slowly.
    model.reset_parameters_ = lambda: model
    return model, triples


def _fill(model: Any, data: Any, scale: float | None) -> None:
    tables = model.entity_representations[0], model.relation_representations[0]
    for table, values in zip(tables, inputs.weights(data), strict=True):
        table.regularizer = None
        table._embeddings.weight.data.copy_(values if scale is None else values * scale / 0.3)


def _train(
    model: Any, triples: Any, optimizer: Any, size: int, after: Callable[[int], None]
) -> None:
    """1-N training, until `after` raises `Reached`. It is given the batches done."""
    from pykeen.training import LCWATrainingLoop, TrainingCallback

    class Watch(TrainingCallback):
        done = 0

        def post_batch(self, *_: Any, **__: Any) -> None:
            self.done += 1
            after(self.done)

    loop = LCWATrainingLoop(
        model=model,
        triples_factory=triples,
        optimizer=optimizer,
        automatic_memory_optimization=False,
    )
    with contextlib.suppress(inputs.Reached):
        loop.train(triples, 1000, size, use_tqdm=False, callbacks=Watch(), pin_memory=False)


def _score_all(model: Any) -> Any:
    return torch.no_grad()(
        lambda entity, relation: model.score_t(torch.stack([entity, relation], 1))
    )


def evaluation() -> dict[str, Any]:
    """On a sample of the test facts, scaled up to all."""
    from pykeen.evaluation import RankBasedEvaluator

    data = inputs.dataset()
    model, facts = _model(data)[0], asked_facts(data, "test", inputs.PEER_FACTS)
    evaluator = RankBasedEvaluator(metrics=["mrr"], add_defaults=False, clear_on_finalize=False)
    known = list(data.splits.values())

    def seconds(some: torch.Tensor, size: int) -> float:
        evaluator.clear()
        return inputs.median_seconds(
            lambda: evaluator.evaluate(
                model, some, size, additional_filter_triples=known, use_tqdm=False
            ),
            1,
        )

    trials = {size: seconds(facts[:128], size) for size in (4, 16, 64)}
    best, fixed = min(trials, key=trials.__getitem__), seconds(facts[:1], 1)
    each = (seconds(facts, best) - fixed) / (len(facts) - 1)
    ranks = [
        r for side in ("tail", "head") for part in evaluator.ranks[side, "realistic"] for r in part
    ]
    return {
        "work_seconds": round(fixed + each * len(data.test), 1),
        "sampled_facts": len(facts),
        "batch_size": best,
        "result": sorted(map(float, ranks)),
    }


def training() -> dict[str, Any]:
    data, rates = inputs.dataset(), {}
    model, triples = _model(data, scale=1e-3)
    for size in (256, 1024, 2048):
        times: list[float] = []

        def after(done: int, times: list[float] = times, size: int = size) -> None:
            times.append(time.perf_counter())
            if (done - 1) * size >= 6144:
                raise inputs.Reached

        _train(model, triples, torch.optim.Adagrad(model.parameters(), 0.1), size, after)
        rates[size] = round(size / torch.tensor(times, dtype=torch.float64).diff().median().item())
    _fill(model, data, None)
    entity, relation, answer = as_queries(data.train[:256]).T
    return {
        "work_seconds": round(10_000 / max(rates.values()), 3),
        "queries_per_second": rates,
        "result": F.cross_entropy(_score_all(model)(entity, relation), answer).item(),
    }


def time_to_target(name: str, limit: str) -> dict[str, Any]:
    data, curve = inputs.dataset(), []
    (model, triples), (kind, rate, size) = _model(data, scale=0.01), RECIPES[name]
    began = time.perf_counter()

    def after(_: int) -> None:
        nonlocal began
        now = time.perf_counter()
        if now - began >= float(limit) * (len(curve) + 1) / 3:
            curve.append([round(now - began, 1), inputs.validation_mrr(_score_all(model), data)])
            if curve[-1][1] >= inputs.TARGET or len(curve) == 3:
                raise inputs.Reached
            began += time.perf_counter() - now

    _train(model, triples, getattr(torch.optim, kind)(model.parameters(), rate), size, after)
    reached = curve[-1][1] >= inputs.TARGET
    return {
        "recipe": RECIPES[name],
        "work_seconds": curve[-1][0],
        "reached": reached,
        "curve": curve,
    }


def graph_layer() -> dict[str, Any]:
    from torch_geometric.nn import RGCNConv

    return inputs.graph_layer(RGCNConv, repeats=1)


def paths() -> dict[str, Any]:
    """networkx's path search on a sample, scaled up; and code of our own over its dicts, on all."""
    import networkx as nx

    data, graph = inputs.dataset(), nx.MultiGraph()
    graph.add_nodes_from(range(len(data.graph.entities)))
    graph.add_edges_from(data.train[:, [0, 2]].tolist())
    # It is quicker from the end that has fewer edges.
    pairs = [sorted(pair, key=graph.degree) for pair in inputs.pairs(data).tolist()]
    near = {
        node: {other: list(keys) for other, keys in own.items()} for node, own in graph.adjacency()
    }
    found: dict[str, list[int]] = {}

    def by_search() -> None:
        some = pairs[:SAMPLED_PAIRS]
        found["search"] = [
            len(list(nx.all_simple_edge_paths(graph, a, b, 2))) * (a != b) for a, b in some
        ]

    def joining(a: int, b: int) -> list[Any]:
        between = (near[a].keys() & near[b].keys()) - {a, b}
        two = [(m, one, other) for m in between for one in near[a][m] for other in near[b][m]]
        return [*near[a].get(b, ()), *two] if a != b else []

    def by_hand() -> None:
        found["hand"] = [len(joining(a, b)) for a, b in pairs]

    search, hand = inputs.median_seconds(by_search, 1), inputs.median_seconds(by_hand)
    assert found["search"] == found["hand"][:SAMPLED_PAIRS]
    return {
        "work_seconds": round(search * len(pairs) / SAMPLED_PAIRS, 1),
        "sampled_pairs": SAMPLED_PAIRS,
        "seconds_by_set_intersection": hand,
        "result": found["hand"],
    }


def encoding() -> dict[str, Any]:
    from transformers import AutoModel, AutoTokenizer

    name, texts, parts = "sentence-transformers/all-MiniLM-L6-v2", inputs.texts(), []
    model, tokenizer = AutoModel.from_pretrained(name).eval(), AutoTokenizer.from_pretrained(name)

    @torch.no_grad()
    def encode(some: list[str]) -> torch.Tensor:
        tokens = tokenizer(some, padding=True, truncation=True, max_length=128, return_tensors="pt")
        states = model(**tokens).last_hidden_state
        return F.normalize((states * tokens["attention_mask"].unsqueeze(2)).sum(1))

    encode(texts[:8])
    batches = (texts[start : start + 32] for start in range(0, len(texts), 32))
    seconds = inputs.median_seconds(lambda: parts.extend(map(encode, batches)), 1)
    return {"work_seconds": seconds, "result": torch.cat(parts).abs().amax(1).tolist()}
