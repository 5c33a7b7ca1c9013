import pytest
import torch

from mmkg.nn import ConvTransE, IrrelevanceFilter, WindowLSTM


def one_path_slowly(model, relations):
    table = model.relations + model.relation_text()
    x = [table[relation] for relation in relations]
    while True:
        width = min(model.window, len(x))
        windows = [torch.stack(x[at : at + width]) for at in range(len(x) - width + 1)]
        states = torch.stack([model.lstm(window)[1][0][0] for window in windows])
        mu = model.window_score(states).flatten().softmax(0)
        y = mu @ states
        known = torch.cat([table, y[None]])
        theta = (model.key(known) @ model.query(y) / len(y) ** 0.5).softmax(0)
        if width in (1, len(x)):
            return theta.log(), theta @ known
        x[mu.argmax() : mu.argmax() + width] = [theta @ known]


@pytest.mark.parametrize("window", [1, 2, 3])
def test_the_window_lstm_equals_its_formula(window):
    model = WindowLSTM(6, 8, window, torch.randn(3, 5))
    torch.nn.init.normal_(model.window_score.weight, std=5)
    paths = [torch.randint(6, (length,)).tolist() for length in [1, 2, 3, 4, 5, 6] * 4]
    padded = torch.tensor([path + [-1] * (6 - len(path)) for path in paths])
    log_theta, z = map(torch.stack, zip(*(one_path_slowly(model, p) for p in paths), strict=True))
    torch.testing.assert_close(model(padded), log_theta)
    torch.testing.assert_close(model.with_vectors(padded), (log_theta, z))


def test_window_widths_differ_on_long_paths_only():
    two, three = WindowLSTM(6, 8, 2), WindowLSTM(6, 8, 3)
    three.load_state_dict(two.state_dict())
    paths = torch.tensor([[0, 1, -1, -1, -1], [0, 1, 2, 3, 4]])
    short, long = (two(paths) - three(paths)).abs().amax(1)
    assert short == 0 < 0.01 < long


def test_the_convolutions_penalty_follows_the_size_of_its_scores():
    scorer, x, ids = ConvTransE(8, 2, dropout=0), torch.randn(50, 8), torch.arange(50)
    before = scorer.penalty(x, ids, ids % 2, ids)
    with torch.no_grad():
        scorer.network[-2].weight *= 10
    # The same scores, from a tenth of the entity vectors.
    assert scorer.penalty(x / 10, ids, ids % 2, ids) > before


def test_the_window_probabilities_learn():
    model = WindowLSTM(6, 8)
    model(torch.tensor([[0, 1, 2]]))[0, 3].backward()
    assert model.window_score.weight.grad.abs().sum() > 0


@pytest.mark.parametrize("fusion", ["gate", "sum", "product"])
def test_the_filter_equals_its_formula_and_ignores_a_missing_picture(fusion):
    layer = IrrelevanceFilter(4, fusion)
    text, picture = torch.randn(2, 3, 4), torch.randn(2, 5, 4)
    picture[1] = torch.nan
    fused = layer(text, picture, torch.tensor([True, False]))
    assert torch.equal(fused[1], text[1])
    for word, found in zip(text[0], fused[0], strict=True):
        seen = (picture[0] @ word / 2).softmax(0) @ picture[0]
        if fusion == "gate":
            gate = layer.agreement(layer.of_picture(seen) * layer.of_text(word)).sigmoid()
            expected = gate * seen + (1 - gate) * word
        else:
            expected = seen + word if fusion == "sum" else seen * word
        torch.testing.assert_close(found, expected)
