"""`make test` gives each worker one thread, so here a whole run splits its work among two."""

import pytest

import mmkg


@pytest.mark.parametrize("model", ["default", "transe", "rotate"])
def test_threads_change_no_result(gallery, tiny, monkeypatch, model):
    monkeypatch.setattr("mmkg.runtime.compiled.LEAST_ROWS_PER_THREAD", 2)
    # Only mmkg's own threads: torch's would spin against the other worker.
    monkeypatch.setattr("torch.set_num_threads", lambda _: None)
    found = []
    for threads in (1, 2):
        monkeypatch.setattr("torch.get_num_threads", lambda threads=threads: threads)
        run = mmkg.train(gallery, model=model, epochs=2, rank=8, **tiny)
        scores = run.predict(head="item0", relation="colour", exclude_known=False)["score"]
        found.append([run.evaluate()["mrr"], *scores])
    assert found[0] == pytest.approx(found[1], abs=1e-3)
