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
TORCHKGE_RECIPES = {"transe": (0.003, 4096, 2), "complex": (0.01, 4096, 2)}
"""Adam's rate, the batch size and the negatives for each fact."""
LOOKS = 5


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


def pykeen_to_target(name: str, limit: str) -> dict[str, Any]:
    data = inputs.dataset()
    (model, triples), (kind, rate, size) = _model(data, scale=0.01), RECIPES[name]
    optimizer = getattr(torch.optim, kind)(model.to(inputs.DEVICE).parameters(), rate)
    curve = inputs.Curve(data, float(limit), LOOKS)
    _train(model, triples, optimizer, size, lambda _: curve.look_if_due(lambda: _score_all(model)))
    return {"recipe": RECIPES[name], **curve.figures()}


def torchkge_to_target(name: str, limit: str) -> dict[str, Any]:
    """The loop of its tutorials: it has no 1-N training."""
    import pandas as pd
    import torchkge
    from torchkge.models import ComplExModel, TransEModel

    data = inputs.dataset()
    sizes = len(data.graph.entities), len(data.graph.relations)
    entities, relations = ({at: at for at in range(size)} for size in sizes)
    frame = pd.DataFrame(data.train.numpy(), columns=["from", "rel", "to"])
    graph = torchkge.KnowledgeGraph(frame, ent2ix=entities, rel2ix=relations)
    rate, size, negatives = TORCHKGE_RECIPES[name]
    if name == "transe":
        model, loss = TransEModel(inputs.RANK, *sizes, "L1"), torchkge.MarginLoss(3.0)
    else:
        model, loss = ComplExModel(inputs.RANK, *sizes), torchkge.LogisticLoss()
    sampler = torchkge.sampling.UniformNegativeSampler(graph, n_neg=negatives)
    optimizer = torch.optim.Adam(model.to(inputs.DEVICE).parameters(), rate, fused=True)
    facts = data.train.to(inputs.DEVICE)

    @torch.no_grad()
    def score_all(entity: torch.Tensor, asked: torch.Tensor) -> torch.Tensor:
        """Its own scores, without its tensor of queries x entities x channels."""
        sign = (1 - 2 * (asked % 2))[:, None]
        if name == "transe":
            x = F.normalize(model.ent_emb.weight)
            return -torch.cdist(x[entity] + sign * model.rel_emb(asked // 2), x, p=1)
        x = torch.complex(model.re_ent_emb.weight, model.im_ent_emb.weight)
        relation = torch.complex(model.re_rel_emb(asked // 2), sign * model.im_rel_emb(asked // 2))
        return ((x[entity] * relation) @ x.conj().T).real

    curve = inputs.Curve(data, float(limit), LOOKS)
    with contextlib.suppress(inputs.Reached):
        while True:
            for batch in facts[torch.randperm(len(facts))].split(size):
                head, relation, tail = batch.T
                optimizer.zero_grad()
                wrong = sampler.corrupt_batch(head, tail, relation)
                loss(*model(head, tail, relation, *wrong)).backward()
                optimizer.step()
                curve.look_if_due(lambda: score_all)
            model.normalize_parameters()
    return {"recipe": TORCHKGE_RECIPES[name], **curve.figures()}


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
