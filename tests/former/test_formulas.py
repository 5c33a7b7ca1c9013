"""The M-Encoder, the cue layer and the adapters, beside their formulas worked one token at a time.

The literal versions read the modules' weights and call none of their code. They have no masks:
padding is simply not in their lists.
"""

import copy
import math
from itertools import combinations, product

import numpy as np
import pytest
import torch

from mmkg.former import CueLayer, FormerSettings, Towers
from mmkg.former.adapters import adapt, squared_updates
from mmkg.former.backbones import MEncoder, Pictures, Text

WIDTH = 8
BERT = {"width": WIDTH, "heads": 2, "hidden": 10, "norm_first": False, "eps": 1e-12}
CLIP = {"heads": 4, "hidden": 6, "norm_first": True, "activation": "quick gelu", "eps": 1e-5}
# Which places hold a token. Padding lies at the end, and within, where a text was short.
WORDS = torch.tensor([[1, 1, 1, 0, 0], [1, 0, 1, 1, 0], [1, 1, 0, 1, 1], [1, 1, 1, 1, 1]]).bool()
PICTURED = [0, 2, 3]
PATCHES = torch.tensor([[1, 1, 1, 1], [0, 0, 1, 1], [1, 1, 1, 0]]).bool()


def randomised(module):
    """Fresh norms and fusion maps are ones and zeros, behind which a fault could hide."""
    for name, parameter in module.double().named_parameters():
        is_gain = parameter.dim() == 1 and name.endswith("weight")
        parameter.data.normal_(float(is_gain), 0.3)
    return module


def weights_of(module):
    return {name: x.detach().numpy().copy() for name, x in module.named_parameters()}


def under(name, weights):
    return {k.removeprefix(f"{name}."): x for k, x in weights.items() if k.startswith(f"{name}.")}


def affine(weights, name, x):
    return weights[f"{name}.weight"] @ x + weights.get(f"{name}.bias", 0)


def layer_norm(weights, name, z, eps):
    mean = sum(z) / len(z)
    variance = sum((z - mean) ** 2) / len(z)
    return (
        weights[f"{name}.weight"] * (z - mean) / math.sqrt(variance + eps) + weights[f"{name}.bias"]
    )


def softmax_sum(logits, vectors):
    shares = [math.exp(logit) for logit in logits]
    return sum(share * vector for share, vector in zip(shares, vectors, strict=True)) / sum(shares)


def attention(query, keys, values, heads, bias):
    size, context = len(query) // heads, []
    for head in range(heads):
        own = slice(head * size, (head + 1) * size)
        logits = [query[own] @ key[own] / math.sqrt(size) + bias[j] for j, key in enumerate(keys)]
        context.extend(softmax_sum(logits, [value[own] for value in values]))
    return np.array(context)


def vision_layer(w, patches, text_keys, text_values):
    """Prefix-guided interaction: K = [K_text; K_vis] and V = [V_text; V_vis]."""
    normed = [layer_norm(w, "first_norm", x, CLIP["eps"]) for x in patches]
    keys = text_keys + [affine(w, "key", x) for x in normed]
    values = text_values + [affine(w, "value", x) for x in normed]
    outputs = []
    for x, own in zip(patches, normed, strict=True):
        context = attention(affine(w, "query", own), keys, values, CLIP["heads"], [0] * len(keys))
        a = x + affine(w, "output", context)
        hidden = affine(w, "expand", layer_norm(w, "second_norm", a, CLIP["eps"]))
        outputs.append(a + affine(w, "reduce", hidden / (1 + np.exp(-1.702 * hidden))))
    return outputs


def text_layer(w, words, bias, coupling, patches):
    """Correlation-aware fusion: F = softmax(C X^T) X and FFN = W_2 GELU(W_1 a + W_3 F)."""
    keys, values = ([affine(w, name, x) for x in words] for name in ("key", "value"))
    outputs = []
    for i, x in enumerate(words):
        context = attention(affine(w, "query", x), keys, values, BERT["heads"], bias[i])
        a = layer_norm(w, "first_norm", x + affine(w, "output", context), BERT["eps"])
        hidden = affine(w, "expand", a)
        if patches:
            fused = softmax_sum([context @ patch for patch in patches], patches)
            hidden = hidden + affine(coupling, "fuse", fused)
        gelu = [z * (1 + math.erf(z / math.sqrt(2))) / 2 for z in hidden]
        outputs.append(layer_norm(w, "second_norm", a + affine(w, "reduce", gelu), BERT["eps"]))
    return outputs, keys, values


def m_encoder(towers, encoder, layers, words, bias, patches):
    """One prompt. The towers' last layers run side by side, as far down as both have any."""
    text_layers, vision_layers = layers
    keys, values = [], []
    for layer in range(text_layers):
        left = text_layers - layer
        coupling, seen = under(f"couplings.{min(layers) - left}", encoder), []
        if patches and left <= vision_layers:
            # Ours, not the paper's: the maps between unequal widths, and the norm of X.
            is_bridged = len(patches[0]) != WIDTH
            if is_bridged:
                keys = [affine(coupling, "key", key) for key in keys]
                values = [affine(coupling, "value", value) for value in values]
            own = under(f"vision.{vision_layers - left}", towers)
            patches = vision_layer(own, patches, keys, values)
            seen = [layer_norm(coupling, "to_text.0", x, 1e-5) for x in patches]
            if is_bridged:
                seen = [affine(coupling, "to_text.1", x) for x in seen]
        words, keys, values = text_layer(
            under(f"text.{layer}", towers), words, bias, coupling, seen
        )
    return np.array(words)


def towers_of(text_layers=3, vision_layers=2, vision_width=12):
    stacks = {
        "text": [BERT] * text_layers,
        "vision": [CLIP | {"width": vision_width}] * vision_layers,
        "joint": [],
    }
    return randomised(Towers({**stacks, "embeddings": [4, 4, 2], "special": {}, "tokenizer": 0}))


def batch(vision_width=12):
    """Padding holds noise like any token, and the bias differs for each pair, as gates make it."""
    rows, places = WORDS.shape
    bias = torch.rand(rows, 1, places, places).log().where(WORDS[:, None, None], -1e9)
    text = Text(torch.randn(rows, places, WIDTH).double(), WORDS, bias.double())
    patches = torch.randn(*PATCHES.shape, vision_width).double()
    return text, Pictures(torch.tensor(PICTURED), patches, PATCHES)


def assert_follows_the_formulas(encoder, towers, tower_weights, text, pictures):
    found = encoder(towers, text, pictures).detach()
    weights = tower_weights, weights_of(encoder)
    layers = len(towers.text), len(towers.vision)
    for row, real in enumerate(WORDS):
        patches = []
        if pictures and row in PICTURED:
            at = PICTURED.index(row)
            patches = list(pictures.x[at, PATCHES[at]].numpy())
        words, bias = list(text.x[row, real].numpy()), text.bias[row, 0][real][:, real].numpy()
        wanted = m_encoder(*weights, layers, words, bias, patches)
        np.testing.assert_allclose(found[row, real], wanted, atol=1e-9, err_msg=f"row {row}")


@pytest.mark.parametrize("vision_width", [WIDTH, 12, 4])
@pytest.mark.parametrize("layers", [(4, 2), (3, 3), (2, 3)], ids=str)
def test_the_m_encoder_follows_its_formulas(layers, vision_width):
    towers = towers_of(*layers, vision_width)
    encoder = randomised(MEncoder(towers))
    assert_follows_the_formulas(encoder, towers, weights_of(towers), *batch(vision_width))


def test_a_batch_without_pictures_passes_the_text_tower_alone():
    towers = towers_of()
    encoder = randomised(MEncoder(towers))
    assert_follows_the_formulas(encoder, towers, weights_of(towers), batch()[0], None)


def test_text_sees_pictures_only_through_the_fusion_map_which_starts_at_zero():
    towers, (text, pictures) = towers_of(), batch()
    encoder = MEncoder(towers).double()
    torch.testing.assert_close(encoder(towers, text, pictures), encoder(towers, text, None))


def test_gradients_reach_words_and_patches_through_both_interactions():
    towers, (text, pictures) = towers_of(), batch()
    encoder = randomised(MEncoder(towers))

    def states(words, patches):
        return encoder(towers, text._replace(x=words), pictures._replace(x=patches))

    inputs = text.x.requires_grad_(), pictures.x.requires_grad_()
    assert torch.autograd.gradcheck(states, inputs, atol=1e-7, rtol=1e-5, fast_mode=True)


def encoded(w, tokens):
    """Equation 3, with our choice of encoder. Without a token the mean is 0."""
    mean = sum(tokens, np.zeros(w["encoder.weight"].shape[1])) / max(len(tokens), 1)
    return affine(w, "encoder", mean)


def cues_of(w, h, count):
    """Equations 2, 4 and 5. Each cue has its own rows of W_p and b_p."""
    elu = [z if z >= 0 else math.exp(z) - 1 for z in h]
    return [layer_norm(w, "norm", z, 1e-5) for z in np.split(affine(w, "project", elu), count)]


@pytest.mark.parametrize(("in_channels", "count"), [(WIDTH, 1), (5, 3)])
def test_cues_follow_equations_2_to_5(in_channels, count):
    layer = randomised(CueLayer(in_channels, WIDTH, count))
    mask = torch.cat([WORDS, torch.zeros_like(WORDS[:1])])
    tokens = torch.randn(*mask.shape, in_channels).double().where(mask.unsqueeze(2), torch.nan)
    w, found = weights_of(layer), layer(tokens, mask).detach()
    for row, real in enumerate(mask):
        wanted = cues_of(w, encoded(w, list(tokens[row, real].numpy())), count)
        np.testing.assert_allclose(found[row], wanted, atol=1e-10)


def stretches(layer, tokens):
    """|p_i - p_j| / |h_i - h_j| for all pairs of inputs, of one token each."""
    w, mask = weights_of(layer), torch.ones(len(tokens), 1, dtype=torch.bool)
    p = layer(torch.from_numpy(tokens).unsqueeze(1), mask).detach().numpy()
    h = [encoded(w, [token]) for token in tokens]
    pairs = combinations(range(len(tokens)), 2)
    return [np.linalg.norm(p[i] - p[j]) / np.linalg.norm(h[i] - h[j]) for i, j in pairs]


def test_equation_6_holds_with_a_constant_that_cannot_be_lowered():
    """The paper names no L. ELU's slope is at most 1 and the norm divides by at least sqrt(eps),
    so L = max|gamma| |W_p, centred|_2 / sqrt(eps). Without biases, inputs near 0 reach it."""
    layer, random = CueLayer(100, WIDTH, cues=1).double(), np.random.default_rng(0)
    layer.encoder.bias.data.zero_()
    layer.project.bias.data.zero_()
    w = weights_of(layer)
    _, singular, directions = np.linalg.svd(w["project.weight"] - w["project.weight"].mean(0))
    constant = abs(w["norm.weight"]).max() * singular[0] / math.sqrt(1e-5)

    tokens = random.normal(size=(40, 100)) * np.logspace(-6, 2, 40)[:, None]
    assert max(stretches(layer, tokens)) <= constant
    steepest = np.linalg.pinv(w["encoder.weight"]) @ directions[0]
    near_zero = np.outer([0, 1e-7], steepest)
    assert stretches(layer, near_zero) == pytest.approx([constant], rel=1e-5)


def adapted_towers(adapter, rank=3, alpha=5):
    """The towers with adapters, and their weights from before."""
    towers = towers_of()
    settings = FormerSettings(adapter=adapter, adapter_rank=rank, adapter_alpha=alpha)
    return adapt(copy.deepcopy(towers), settings), weights_of(towers)


def adapters_of(towers):
    """By name, the maps that must have an adapter: query and value, in each layer of each tower."""
    layers = [
        f"{name}.{at}" for name in ("text", "vision") for at in range(len(getattr(towers, name)))
    ]
    names = map(".".join, product(layers, ("query", "value")))
    return {name: towers.get_submodule(name) for name in names}


def trained(layer):
    """B and A, after B has left 0."""
    layer.lora_B["default"].weight.data.normal_(std=0.2)
    return (own["default"].weight.detach().numpy() for own in (layer.lora_B, layer.lora_A))


@pytest.mark.parametrize(
    ("adapter", "rank", "alpha", "scale"),
    [
        ("lora", 3, 5, 5 / 3),
        ("lora", 2, 1, 1 / 2),
        ("lora-fa", 3, 5, 5 / 3),
        ("rslora", 3, 5, 5 / math.sqrt(3)),
        ("dora", 3, 5, 5 / 3),
    ],
)
def test_adapted_towers_compute_with_w_plus_scaled_b_a(adapter, rank, alpha, scale):
    """Equations 7 to 9. DoRA then gives each row a learned length."""
    towers, weights = adapted_towers(adapter, rank, alpha)
    for name, layer in adapters_of(towers).items():
        w, (b, a) = weights[f"{name}.weight"], trained(layer)
        assert (b.shape, a.shape) == ((len(w), rank), (rank, len(w)))
        for i, j, k in product(range(len(w)), range(len(w)), range(rank)):
            w[i, j] += scale * b[i, k] * a[k, j]
        if adapter == "dora":
            lengths = layer.lora_magnitude_vector["default"].weight.data.uniform_(0.5, 1.5)
            for row, length in zip(w, lengths.tolist(), strict=True):
                row *= length / math.sqrt(row @ row)
    assert_follows_the_formulas(randomised(MEncoder(towers)), towers, weights, *batch())


@pytest.mark.parametrize(
    ("adapter", "learning"), [("lora", "AB"), ("rslora", "AB"), ("lora-fa", "B")]
)
def test_w_is_frozen_b_starts_at_zero_and_a_is_normal(adapter, learning):
    towers = adapted_towers(adapter, rank=4)[0]
    layers = adapters_of(towers).values()
    factors = {x: [getattr(own, f"lora_{x}")["default"].weight for own in layers] for x in "AB"}
    wanted = {id(factor) for x in learning for factor in factors[x]}
    assert {id(own) for own in towers.parameters() if own.requires_grad} == wanted
    assert not any(b.any() for b in factors["B"])
    a = torch.cat([own.detach().flatten() for own in factors["A"]])
    # The kurtosis of a normal distribution is 3, and that of peft's default, a uniform one, 1.8.
    assert 2.4 < a.pow(4).mean() / a.square().mean() ** 2 < 4


def test_the_regulariser_sums_the_squares_of_every_update_and_has_their_gradient():
    """Equation 10 with F = BA, before lambda."""
    towers = adapted_towers("lora")[0]
    factors = {layer: [*trained(layer)] for layer in adapters_of(towers).values()}
    found, wanted = squared_updates(towers), 0
    found.backward()
    for layer, (b, a) in factors.items():
        for i, j in product(range(len(b)), repeat=2):
            wanted += sum(b[i, k] * a[k, j] for k in range(len(a))) ** 2
        np.testing.assert_allclose(layer.lora_B["default"].weight.grad, 2 * b @ a @ a.T)
        np.testing.assert_allclose(layer.lora_A["default"].weight.grad, 2 * b.T @ b @ a)
    assert found.item() == pytest.approx(wanted)
    assert squared_updates(towers_of()) == 0
