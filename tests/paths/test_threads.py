"""`make test` gives each worker one thread, so work is split among several only here."""

import pytest
import torch

import mmkg


@pytest.mark.parametrize("model", ["default", "transe", "rotate"])
def test_threads_change_no_result(gallery, tiny, monkeypatch, model):
    monkeypatch.setattr("mmkg.runtime.compiled.LEAST_ROWS_PER_THREAD", 2)
    before, found = torch.get_num_threads(), []
    try:
        for threads in (1, 2):
            torch.set_num_threads(threads)
            run = mmkg.train(gallery, model=model, epochs=2, rank=8, **tiny)
            scores = run.predict(head="item0", relation="colour", exclude_known=False)["score"]
            found.append([run.evaluate()["mrr"], *scores])
    finally:
        torch.set_num_threads(before)
    assert found[0] == pytest.approx(found[1], abs=0.01)
