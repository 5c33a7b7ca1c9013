"""Adaptive interaction, and the losses of MarT's second stage, on whole models."""

import math
from dataclasses import replace

import pytest
import torch

import mmkg
from mmkg.former import PromptInput
from mmkg.former.model import AnalogyStates
from mmkg.former.shortcut import SELF_SCORE_GAIN, SHIFT_GAIN, Shortcut
from mmkg.tasks.analogy.mart import relaxation_loss
from mmkg.tasks.analogy.questions import MODES
from tests.former.test_former import BACKBONES, former, things

TO_QUESTION, TO_EXAMPLE = range(2)


def shut(model, gate):
    model.gates.weight.data[0, gate] = -torch.inf


def other_things(seed, pictured):
    """With other words, fewer or more of them, and other pictures or none."""
    return PromptInput(*(field.roll(1, 0) for field in things(seed, pictured)))


@pytest.mark.parametrize("backbone", BACKBONES)
@pytest.mark.parametrize("c_is_pictured", [True, False])
def test_a_shut_gate_hides_the_example(tiny, backbone, c_is_pictured):
    model, c = former(tiny, awake=True, backbone=backbone), things(2, [c_is_pictured] * 3)
    examples = (
        (things(0), things(1)),
        (other_things(3, [True, True, False]), other_things(4, [False] * 3)),
        (things(5, [False] * 3), things(6, [False] * 3)),
    )

    def largest_change():
        first, *others = (model.ask_analogy(*example, c) for example in examples)
        fields = ("answer", "question", "question_relation")
        changes = [getattr(own, name) - getattr(first, name) for own in others for name in fields]
        return torch.stack(changes).abs().amax(2)

    assert largest_change().min() > 1e-3
    shut(model, TO_EXAMPLE)
    assert largest_change().max() < 2e-5


@pytest.mark.parametrize("backbone", BACKBONES)
def test_the_other_gate_hides_the_question_from_the_example(tiny, backbone):
    model, example = former(tiny, awake=True, backbone=backbone), (things(0), things(1))

    def change():
        questions = things(2), other_things(3, [False, True, True])
        one, other = (model.ask_analogy(*example, c).example_relation for c in questions)
        return (one - other).abs().amax(1)

    assert change().min() > 1e-4
    shut(model, TO_QUESTION)
    assert change().max() < 2e-5


def test_gates_on_the_text_alone_let_the_example_through(tiny):
    """So the tests above fail if the mask lacks the cues, the opening token or the pictures."""
    model = former(tiny, awake=True, gate_scope="text", pair_cue=False)
    shut(model, TO_EXAMPLE)
    one, other = (model.ask_analogy(things(n), things(n + 1), things(9)).answer for n in (0, 2))
    assert (one - other).abs().amax(1).min() > 1e-4


def test_a_trained_r_mkg_uses_its_example_until_its_gate_is_shut(gallery, tiny):
    run = mmkg.train_analogies(gallery, model="r-mkg", max_steps=60, **tiny)
    found = run.evaluate()
    assert found["mrr"] > 0.5
    assert found["shuffled_examples"]["mrr"] < 2 / 3 * found["mrr"]
    for example, relation, wanted in (("red", "colour", "green"), ("oak", "maker", "tin")):
        best = run.solve("item0", example, "item1").iloc[0]
        assert (best["relation"], best["backwards"], best["answer"]) == (relation, False, wanted)

    shut(run.model.former, TO_EXAMPLE)
    asked = run.solver.analogies.questions["test"]
    given, forms = asked.given.clone(), asked.forms.clone()
    given[:, :2], forms[:, :2] = given[:, :2].roll(7, 0), MODES[1, :2]
    other = replace(asked, given=given, forms=forms)
    torch.testing.assert_close(run.solver.score(asked), run.solver.score(other), atol=1e-3, rtol=0)


def test_the_relaxation_loss_follows_its_formula():
    def cosine(one, other):
        products = sum(x * y for x, y in zip(one, other, strict=True))
        return products / math.hypot(*one) / math.hypot(*other)

    states = AnalogyStates(*torch.randn(5, 40, 3, generator=torch.Generator().manual_seed(0)))
    total = 0
    for _, head, example_relation, question, question_relation in zip(
        *(own.tolist() for own in states), strict=True
    ):
        total += 1 - cosine(example_relation, question_relation) + max(0, cosine(head, question))
    assert relaxation_loss(states).item() == pytest.approx(total / 40, rel=1e-5)


def test_the_shortcut_follows_its_formula():
    layer, token, blank = Shortcut(4, 3), torch.randn(1, 4), torch.randn(1, 4)
    for weights in layer.parameters():
        weights.data.normal_()
    chances, x = [0.2, 0.7, 0.1], token[0]
    normed = (x - x.mean()) / (x.var(correction=0) + 1e-5).sqrt()
    state, self_score = layer.blank_gain * blank[0], 0
    for chance, row in zip(chances, layer.relations.weight, strict=True):
        state = state + chance * ((1 + row[:4]) * normed + SHIFT_GAIN * row[4:8])
        self_score = self_score + chance * SELF_SCORE_GAIN * row[8:]
    found = layer(token, torch.tensor([chances]), blank)
    torch.testing.assert_close(found, (state[None], self_score[None]))
