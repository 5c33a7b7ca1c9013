import pytest

import mmkg
from tests.graphs import citizen_facts, dataset_of, grouped_facts, named, write_rows


def test_a_final_fit_learns_all_facts_and_keeps_the_first_figures(tmp_path, cli):
    facts, options = citizen_facts(100, 20, 5), {"epochs": 3, "rank": 4}
    write_rows(tmp_path / "data/train.tsv", [*facts[:-20], ("Ada", "born in", "city7")])
    write_rows(tmp_path / "data/test.tsv", [*facts[-20:], ("person0", "a new relation", "city0")])
    first = mmkg.train(tmp_path / "data", **options)
    mmkg.train(tmp_path / "data", tmp_path / "run", final=True, **options)
    run = mmkg.load(tmp_path / "run")
    assert run.record.metrics == first.record.metrics
    assert named(run.data, run.data.train) == named(first.data)
    assert run.predict("person0", "a new relation", k=1, exclude_known=False)["tail"][0] == "city0"
    assert "--final" in cli("evaluate", tmp_path / "run", code=2)
    assert run.complete(1, relations="nationality").loc[0, "tail"] == "country2"
    page = mmkg.write_report(run).read_text("utf-8")
    assert all(part in page for part in ("first fit", "popularity baseline", "Calibration"))
    with pytest.raises(mmkg.InputError, match="with --final too"):
        mmkg.train(tmp_path / "data", tmp_path / "run", resume=True, **options)

    # All old facts are learned, so nothing is left to fit a mixer on.
    grown = dataset_of([("person1", "a first relation", "city0"), *named(run.data)])
    later = mmkg.train(grown, tmp_path / "later", start_from=run, epochs=1)
    assert later.record.calibration == first.record.calibration
    assert mmkg.load(tmp_path / "later").predict("Ada", "nationality")["tail"][0] == "country2"


def test_a_final_fit_trains_the_scorer_over_features_no_longer(grouped):
    mmkg.attach_vectors(grouped.graph, {f"item{n}": [n % 6, n % 5] for n in range(90)})
    assert (
        mmkg.train(grouped, epochs=2, rank=4, final=True)
        .stages.second_stage.evidence["features"]
        .best_epochs
        == 2
    )


def test_going_on_keeps_what_was_learned_and_holds_out_nothing_learned(shop):
    data = dataset_of(
        [("a", "a relation", "colour0"), ("b", "a relation", "colour1"), *grouped_facts(120)]
    )
    warm = mmkg.train(data, start_from=shop.path, epochs=1, rerank=False)
    assert warm.record.settings.training.n3 == shop.record.settings.training.n3
    cold = mmkg.train(warm.data, epochs=1, rank=16, rerank=False, learning_rate=0.02)
    assert warm.evaluate()["mrr"] > cold.evaluate()["mrr"] + 0.2
    old, new = (
        {split: set(named(d, own)) for split, own in d.splits.items()}
        for d in (shop.data, warm.data)
    )
    assert old["train"] <= new["train"]
    assert old["test"] <= new["test"]
    assert old["valid"].isdisjoint(new["test"])
    assert named(warm.data) == named(data)
    with pytest.raises(mmkg.InputError, match="such as rank"):
        mmkg.train(data, start_from=shop, rank=5)


def test_results_as_tables_and_in_a_notebook(shop):
    figures, ranks = shop.evaluate(), shop.ranks()
    assert (1 / ranks["rank"]).mean() == pytest.approx(figures["mrr"])
    assert list(figures.table().index) == ["all", "tails", "heads", "relations"]
    assert shop.embeddings().loc["item0"].shape == (32,)
    assert "facts=288" in repr(shop.data.graph)
    for shown in (figures, shop, shop.data, shop.data.graph):
        assert "<table" in shown._repr_html_()
