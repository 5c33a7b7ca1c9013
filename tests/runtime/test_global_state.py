"""The settings of the user's process stay the user's."""

import threading
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager

import pytest
import torch

import mmkg
from mmkg.models.recipes import RECIPES
from mmkg.runtime import compiled
from mmkg.runtime.device import quick_products, seeded
from mmkg.training.trainer import Trainer

BACKENDS = torch.backends
CHOICES = {
    "nothing": lambda: None,
    "by name": lambda: torch.set_float32_matmul_precision("high"),
    "allow_tf32": lambda: setattr(BACKENDS.cuda.matmul, "allow_tf32", True),
    "for all backends": lambda: setattr(BACKENDS, "fp32_precision", "tf32"),
    "for the CPU": lambda: setattr(BACKENDS.mkldnn.matmul, "fp32_precision", "ieee"),
}


def reset():
    torch.set_float32_matmul_precision("highest")
    for flags in (BACKENDS, BACKENDS.cuda.matmul, BACKENDS.mkldnn.matmul):
        flags.fp32_precision = "none"


@pytest.fixture(autouse=True)
def _default_precision():
    yield
    reset()


def precision():
    read = [flags.fp32_precision for flags in (BACKENDS.mkldnn.matmul, BACKENDS.cuda.matmul)]
    for older in (lambda: BACKENDS.cuda.matmul.allow_tf32, torch.get_float32_matmul_precision):
        try:
            read.append(older())
        except RuntimeError:
            read.append("raises")
    return read


@pytest.mark.parametrize("choice", CHOICES)
def test_precision_flags_read_and_inherit_as_before(choice):
    def now_and_after_a_change():
        now, BACKENDS.fp32_precision = precision(), "ieee"
        return now, precision()

    CHOICES[choice]()
    wanted = now_and_after_a_change()
    reset()
    CHOICES[choice]()
    with quick_products():
        assert precision()[1:3] == wanted[0][1:3]
    assert now_and_after_a_change() == wanted


def test_overlapping_trainings_leave_no_precision_behind():
    before, first, second = precision(), quick_products(), quick_products()
    first.__enter__(), second.__enter__()
    first.__exit__(None, None, None), second.__exit__(None, None, None)
    assert precision() == before


def test_a_users_module_sees_the_users_precision(grouped):
    seen = []

    class Own(torch.nn.Module):
        def __init__(self):
            super().__init__()
            self.table = torch.nn.Embedding(len(grouped.graph.entities), 4)

        def embed(self, graph):
            seen.append(precision())
            return self.table.weight

        def score(self, x, entity, relation, candidates=None):
            return x[entity] @ (x if candidates is None else x[candidates]).T

    mmkg.train(grouped, model=Own(), epochs=1, rerank=False)
    assert seen
    assert all(flags == precision() for flags in seen)


@pytest.mark.parametrize("name", sorted(RECIPES))
def test_every_recipe_trains_with_quick_products(gallery, tiny, monkeypatch, name):
    def update(*_):
        raise StopIteration(BACKENDS.mkldnn.matmul.fp32_precision)

    def fit(trainer, *_):
        trainer._step(torch.arange(4))

    monkeypatch.setattr("mmkg.training.learner.Learner.update", update)
    monkeypatch.setattr(Trainer, "fit", fit)
    with pytest.raises(StopIteration, match="bf16"):
        mmkg.train(gallery, model=name, device="cpu", **tiny)


def test_training_on_the_cpu_seeds_no_gpu(grouped, monkeypatch):
    monkeypatch.setattr("torch.cuda.manual_seed_all", pytest.fail)
    with seeded(3, torch.device("cpu")):
        assert torch.initial_seed() == 3
    mmkg.train(grouped, epochs=1, final=True, device="cpu")


def test_overlapping_rankings_limit_threads_in_turn(monkeypatch):
    both, met = threading.Barrier(2), []

    @contextmanager
    def limits(*_):
        try:
            met.append(both.wait(0.2))
        except threading.BrokenBarrierError:
            both.abort()
        yield

    monkeypatch.setattr(compiled, "threadpool_limits", limits)
    monkeypatch.setattr("torch.get_num_threads", lambda: 2)
    monkeypatch.setattr("torch.set_num_threads", lambda _: None)
    with ThreadPoolExecutor(2) as pool:
        assert list(pool.map(compiled.side_by_side, [abs] * 2, [[-1] * 4] * 2)) == [[1] * 4] * 2
    assert not met
