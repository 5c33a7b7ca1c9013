import pytest
import torch
import torch.nn.functional as F
from hypothesis import given
from hypothesis import strategies as st

from mmkg.encoders.text import TextEncoder
from mmkg.runtime import products

SIZES = st.integers(1, 40)


@pytest.fixture
def always(monkeypatch):
    monkeypatch.setattr(products, "LEAST_MULTIPLICATIONS", 1)
    with torch.no_grad():
        if not products.suits_onednn(torch.ones(1, 1), torch.ones(1, 1)):
            pytest.skip("needs oneDNN")


@given(st.lists(SIZES, min_size=2, max_size=3), SIZES, st.booleans(), st.booleans())
def test_a_product_equals_torchs(always, shape, width, has_bias, is_strided):
    x, weight = torch.randn(shape), torch.randn(shape[-1], width).T
    x = x.repeat_interleave(2, -1)[..., ::2] if is_strided else x
    bias = torch.randn(width, 2)[:, 0] if has_bias else None
    with torch.no_grad():
        found = products.linear(x, weight, bias)
    torch.testing.assert_close(found, F.linear(x, weight, bias), atol=1e-4, rtol=1e-4)


def test_gradients_still_flow(always):
    x = torch.ones(2, 3, requires_grad=True)
    products.linear(x, torch.ones(4, 3)).sum().backward()
    assert x.grad.eq(4).all()


def test_an_encoder_takes_that_way_and_gives_the_same_features(always, tiny, monkeypatch):
    encoder, texts = TextEncoder(tiny["text_encoder"]), ["red ellipse", "a blue one"]
    encoder(texts)
    with torch.profiler.profile() as profile:
        quick = encoder(texts)
    assert "mkldnn::_linear_pointwise" in {event.key for event in profile.key_averages()}
    monkeypatch.setattr(products, "LEAST_MULTIPLICATIONS", float("inf"))
    torch.testing.assert_close(quick, encoder(texts))
