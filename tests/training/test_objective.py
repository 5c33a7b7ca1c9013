import pytest
import torch
import torch.nn.functional as F

from mmkg.graph.facts import as_queries
from mmkg.models import EntityEncoder, LinkPredictor, Pipeline, Residual
from mmkg.nn import DistMult, RGCNConv
from mmkg.nn.losses import sampled_cross_entropy
from mmkg.training.batches import BatchMaker
from mmkg.training.objective import batch_loss
from mmkg.training.settings import TrainingSettings


def batch_maker(graph, batch_size, negatives, reads_edges=False, hops=0, **settings):
    model = LinkPredictor()
    model.reads_edges, model.hops = reads_edges, hops
    return BatchMaker(
        graph, model, TrainingSettings(batch_size=batch_size, negatives=negatives, **settings)
    )


def test_the_loss_and_gradient_equal_plain_cross_entropy():
    scores = (5 * torch.randn(6, 9)).requires_grad_()
    answer, correction = torch.randint(9, (6,)), torch.rand(9)
    plain = F.cross_entropy(scores + correction * (1 - F.one_hot(answer, 9)), answer)
    results = [
        (loss, *torch.autograd.grad(3 * loss, scores))
        for loss in (sampled_cross_entropy(scores, answer, correction), plain)
    ]
    torch.testing.assert_close(*results)


def test_the_whole_objective_equals_its_formula(grouped):
    model = Pipeline(EntityEncoder(grouped.graph, 4), [], DistMult(4, 8))
    for parameter in model.parameters():
        torch.nn.init.normal_(parameter)
    graph = model.prepare(grouped.graph.to_flat())
    batch = batch_maker(graph, 20, negatives=0)(torch.arange(0, 200, 10))
    x, relations = model.embed(graph), model.scorer.relations.weight
    h, r, t = x[batch.entity], relations[batch.relation], x[batch.answer]
    expected = (
        F.cross_entropy(model.score(x, batch.entity, batch.relation), batch.answer)
        + 2 * F.cross_entropy((h * t) @ relations.T, batch.relation)
        + 0.1 * sum(part.abs().pow(3).sum(1).mean() for part in (h, r, t))
    )
    loss = batch_loss(model, batch, TrainingSettings(relation_weight=2, n3=0.1))
    torch.testing.assert_close(loss, expected)


def test_corrected_samples_stand_for_all_entities(grouped):
    maker = batch_maker(grouped.graph.to_flat(), 8, negatives=10)
    sizes = [maker(torch.randperm(288)[:8]).correction.exp().sum() for _ in range(300)]
    assert torch.stack(sizes).mean() == pytest.approx(114, rel=0.03)


@pytest.mark.parametrize("reads_edges", [True, False])
@pytest.mark.parametrize("negatives", [0, 10])
def test_a_batch_asks_its_facts_both_ways_and_hides_them(grouped, reads_edges, negatives):
    rows = torch.tensor([3, 100, 200])
    batch = batch_maker(grouped.graph.to_flat(), 3, negatives, reads_edges)(rows)
    ids = batch.graph.n_id
    candidates = ids if batch.candidates is None else ids[batch.candidates]
    assert torch.equal(candidates[batch.answer_column], ids[batch.answer])
    asked = set(
        zip(
            ids[batch.entity].tolist(),
            ids[batch.answer].tolist(),
            batch.relation.tolist(),
            strict=True,
        )
    )
    facts = grouped.train[rows].tolist()
    assert asked == {(h, t, 2 * r) for h, r, t in facts} | {(t, h, 2 * r + 1) for h, r, t in facts}
    if reads_edges:
        edges = set(
            zip(*batch.graph.edge_index.tolist(), batch.graph.edge_type.tolist(), strict=True)
        )
        assert len(edges) == 2 * 288 - 6
        assert not edges & asked


@pytest.mark.parametrize("hops", [1, 2])
def test_sampled_neighbours_are_few_real_and_never_the_batch(grouped, hops):
    rows = torch.tensor([3, 100, 200])
    graph = grouped.graph.to_flat()
    batch = batch_maker(graph, 3, 5, reads_edges=True, hops=hops, neighbours=4)(rows)
    source, target = batch.graph.n_id[batch.graph.edge_index].tolist()
    edges = list(zip(source, batch.graph.edge_type.tolist(), target, strict=True))
    allowed = set(map(tuple, as_queries(grouped.train).tolist()))
    allowed -= set(map(tuple, as_queries(grouped.train[rows]).tolist()))
    assert len(edges) == len(set(edges)) > 0
    assert set(edges) <= allowed
    assert torch.tensor(target).bincount().max() == 4


def test_enough_neighbours_give_the_vectors_of_the_whole_graph(grouped):
    layers = [Residual(RGCNConv(4, 4, 8, num_bases=2)) for _ in range(2)]
    model = Pipeline(EntityEncoder(grouped.graph, 4), layers, DistMult(4, 8)).eval()
    for parameter in model.parameters():
        torch.nn.init.normal_(parameter)
    graph, rows = model.prepare(grouped.graph.to_flat()), torch.tensor([3, 100])
    part = batch_maker(graph, 2, 3, reads_edges=True, hops=2, neighbours=99)(rows)
    whole = batch_maker(graph, 2, 3, reads_edges=True)(rows)
    kept = slice(part.kept_rows)
    expected = model.embed(whole.graph)[part.graph.n_id[kept]]
    torch.testing.assert_close(model.embed(part.graph)[kept], expected, atol=1e-4, rtol=1e-4)
