import pytest
import torch

from mmkg.nn import ComplEx, ConvTransE, DistMult, GatedFusion, WeightedGCNConv, Whitening


def randomised(module):
    for parameter in module.parameters():
        torch.nn.init.normal_(parameter)
    return module.double().eval()


@pytest.mark.parametrize("symmetric", [True, False])
@pytest.mark.parametrize("normalize", [True, False])
def test_weighted_gcn_equals_its_dense_formula(symmetric, normalize):
    layer = randomised(WeightedGCNConv(4, 3, 5, symmetric=symmetric, normalize=normalize))
    x = torch.randn(9, 4, dtype=torch.float64, requires_grad=True)
    edge_index, edge_type = torch.randint(8, (2, 30)), torch.randint(5, (30,))
    adjacency, counts = torch.zeros(9, 9, dtype=torch.float64), torch.zeros(9, 1)
    for source, target, relation in zip(*edge_index, edge_type, strict=True):
        for i, j in [(target, source), (source, target)][: 1 + symmetric]:
            adjacency[i, j] += layer.relation_weight[relation]
            counts[i] += 1
    if normalize:
        adjacency = adjacency / counts.clamp(min=1)
    expected = layer.linear(adjacency @ x + layer.self_weight * x)
    results = [
        [out, *torch.autograd.grad(out.sin().sum(), [x, *layer.parameters()])]
        for out in (layer(x, edge_index, edge_type), expected)
    ]
    torch.testing.assert_close(*results)


def test_fusion_equals_its_formula_and_ignores_what_is_masked():
    fusion = randomised(GatedFusion(4, 2))
    a, b = torch.randn(2, 3, 4, dtype=torch.float64)
    b[1:] = torch.nan
    out = fusion([a, b], [torch.tensor([True, True, False]), torch.tensor([True, False, False])])

    def gated(x, m):
        return 2 * torch.sigmoid(x @ fusion.weight[m] + fusion.bias[m]) * x

    expected = [gated(a[0], 0) + gated(b[0], 1), gated(a[1], 0), torch.zeros_like(a[2])]
    torch.testing.assert_close(out, torch.stack(expected))
    out.sum().backward()
    assert fusion.weight.grad.isfinite().all()


def as_complex(x):
    return torch.complex(x[..., 0::2], x[..., 1::2])


@pytest.mark.parametrize(
    ("kind", "formula"),
    [
        (DistMult, lambda h, r, t: (h * r * t).sum(-1)),
        (
            ComplEx,
            lambda h, r, t: (as_complex(h) * as_complex(r) * as_complex(t).conj()).sum(-1).real,
        ),
    ],
)
def test_bilinear_scorers_equal_their_formulas(kind, formula):
    scorer, x = randomised(kind(6, 3)), torch.randn(5, 6, dtype=torch.float64)
    relations = scorer.relations.weight
    scores = scorer(x, torch.tensor([0]), torch.tensor([2]))
    torch.testing.assert_close(scores[0, 1:], formula(x[0], relations[2], x[1:]))
    torch.testing.assert_close(
        scorer.score_relations(x[:1], x[1:2])[0], formula(x[0], relations, x[1])
    )


@pytest.mark.parametrize("kind", [DistMult, ComplEx, ConvTransE])
def test_some_candidates_score_as_among_all(kind):
    scorer, x = randomised(kind(6, 3)), torch.randn(5, 6, dtype=torch.float64)
    entity, relation, candidates = torch.tensor([[0, 3, 3], [2, 1, 0], [4, 3, 1]])
    scores = scorer(x, entity, relation)
    torch.testing.assert_close(scorer(x, entity, relation, candidates), scores[:, candidates])
    assert scores[0, 0] == scorer(-2 * x, entity, relation)[0, 0], "the self score is learned apart"


def test_n3_is_taken_on_complex_moduli():
    x = torch.randn(4, 6, dtype=torch.float64)
    x[0] = 0
    penalty = ComplEx(6, 1).norm_penalty
    torch.testing.assert_close(penalty(x), as_complex(x).abs().pow(3).sum(1))
    assert torch.autograd.gradcheck(penalty, x.requires_grad_())


def test_full_whitening_gives_uncorrelated_unit_features():
    x = torch.randn(500, 6) @ torch.randn(6, 20) + 3
    whitening = Whitening(20, 6, strength=1)
    whitening.fit(x)
    torch.testing.assert_close(whitening(x).T.cov(correction=0), torch.eye(6), atol=1e-3, rtol=0)


@pytest.mark.parametrize("rows", [0, 1, 7])
def test_whitening_finds_nothing_in_identical_rows(rows):
    whitening = Whitening(20, 6)
    whitening.fit(torch.randn(1, 20).repeat(rows, 1))
    assert not whitening(torch.randn(3, 20)).any()
