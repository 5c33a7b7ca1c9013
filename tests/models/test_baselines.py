"""Each baseline against its formula. DistMult, ComplEx and R-GCN are in tests/nn."""

import pytest
import torch
import torch.nn.functional as F

from mmkg.models.entity_encoder import FEATURE_SCALE
from mmkg.models.picture_baselines import IKRL, RSME, TransAE
from mmkg.models.settings import ModelSettings
from mmkg.nn import RotatE, TransE

ENTITY, RELATION, ANSWERS = torch.tensor([7, 20]), torch.tensor([1, 4]), torch.arange(30, 70)


def randomised(module):
    for parameter in module.parameters():
        torch.nn.init.normal_(parameter, std=0.5)
    return module


def translation(asking, relations, answering):
    return -((asking[ENTITY] + relations(RELATION))[:, None] - answering[ANSWERS]).abs().sum(2)


def rotation(x, relations):
    z = torch.complex(*x.chunk(2, 1)) + RotatE.START
    turned = z[ENTITY] * torch.exp(1j * RotatE.PHASE_GAIN * relations(RELATION))
    return -(turned[:, None] - z[ANSWERS]).abs().sum(2)


@pytest.mark.parametrize("precision", [torch.float32, torch.float64], ids=["compiled", "plain"])
@pytest.mark.parametrize("kind", [TransE, RotatE])
def test_distance_scorers_and_their_gradients(kind, precision):
    scorer = randomised(kind(10, 8)).to(precision)
    x = torch.randn(70, 10, dtype=precision, requires_grad=True)
    relations = scorer.relations
    expected = translation(x, relations, x) if kind is TransE else rotation(x, relations)
    weights = torch.randn_like(expected)
    results = [
        (scores, *torch.autograd.grad((scores * weights).sum(), [x, relations.weight]))
        for scores in (scorer(x, ENTITY, RELATION, ANSWERS), expected)
    ]
    torch.testing.assert_close(*results, atol=1e-3, rtol=1e-3)


@pytest.mark.parametrize("kind", [TransE, RotatE])
def test_an_entity_without_a_vector_is_not_near_every_query(kind):
    x = torch.randn(200, 256).index_fill(0, torch.tensor(199), 0)
    scores = kind(256, 8)(x, torch.arange(199), torch.zeros(199, dtype=torch.long))
    assert 70 < (scores > scores[:, 199:]).sum(1).float().mean() < 130


def test_ikrl(pictured):
    model = randomised(IKRL(pictured.graph, ["image"], ModelSettings(rank=6, picture_weight=0.3)))
    graph = model.prepare(pictured.graph.to_flat())
    own, visual = model.embedding.weight, []
    for entity, e in enumerate(own):
        views = [project(graph[name][entity]) for name, project in model.projections.items()]
        p = FEATURE_SCALE * torch.cat(views)
        visual.append((p @ e).softmax(0) @ p if graph.has_image[entity] else e)
    both = own, torch.stack(visual)
    pairings = [translation(h, model.scorer.relations, t) for h in both for t in both]
    asked = model.embed(graph), ENTITY, RELATION, ANSWERS
    torch.testing.assert_close(model.training_scores(*asked), pairings)
    torch.testing.assert_close(model.score(*asked), pairings[0] + 0.3 * pairings[3])


def test_transae(pictured):
    del pictured.graph["entity"].x_image_regions, pictured.graph["entity"].x_text_spans
    model = randomised(TransAE(pictured.graph, ["text", "image"], ModelSettings(rank=6)))
    graph = model.prepare(pictured.graph.to_flat())
    features = {"x_text": graph.has_text[:, None], "x_image": graph.has_image[:, None]}
    hidden = [model.encoders[name](graph[name]).relu() * has for name, has in features.items()]
    code, x = model.merge(torch.cat(hidden, 1)), model.embed(graph)
    scores = model.score(x, ENTITY, RELATION, ANSWERS)
    torch.testing.assert_close(scores, translation(code, model.scorer.relations, code))
    halves = model.split(code).relu().chunk(2, 1)
    error = sum(
        F.mse_loss(model.decoders[name](half) * has, graph[name] * has)
        for (name, has), half in zip(features.items(), halves, strict=True)
    )
    torch.testing.assert_close(model.extra_loss(graph, x), error)


def test_rsme_and_its_forget_gate(pictured):
    nodes = pictured.graph["entity"]
    ids = pictured.graph.entities.ids
    nodes.x_image[[name.startswith(("maker", "shelf", "size")) for name in ids]] = torch.randn(8)
    model = randomised(RSME(pictured.graph, ["image"], ModelSettings(rank=3)))
    graph = model.prepare(pictured.graph.to_flat())
    assert model.gate[:2].tolist() == [1, 1], "an item looks like its colour"
    assert model.gate[2::2].tolist() == [0, 0, 0]
    v = graph.x_image[:, 0]
    e = 0.3 * model.embedding.weight + 0.7 * FEATURE_SCALE * model.project(v)
    z, r = (torch.view_as_complex(x.view(-1, 3, 2)) for x in (e, model.scorer.relations.weight))
    structural = ((z[ENTITY] * r[RELATION]) @ z[ANSWERS].conj().T).real
    visual = model.gate[RELATION, None] * F.cosine_similarity(v[ENTITY, None], v[ANSWERS], dim=2)
    scores = model.score(model.embed(graph), ENTITY, RELATION, ANSWERS)
    torch.testing.assert_close(scores, (structural + visual) / 2)
