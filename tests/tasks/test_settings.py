import json

import pytest
import torch
from hypothesis import given
from hypothesis import strategies as st

import mmkg
from mmkg.models.recipes import RECIPES
from mmkg.runs.settings import GROUPS, RunSettings
from mmkg.tasks.plan import Plan
from tests.graphs import all_scores

OTHER = {
    "gate_scope": "text",
    "scorer": "distmult",
    "graph_layer": "sacn",
    "fusion": "sum",
    "mixer": "prior",
    "hops": 1,
}
OTHER |= {"evidence": "rules", "without": "rules", "table_optimizer": "adam"}


@pytest.mark.parametrize(
    ("choice", "cause"),
    [
        ({"filters": 8}, "default does not read the setting filters. It needs scorer=conv"),
        ({"cues": 2}, "setting cues. Leave it out"),
        ({"fusion": "sum"}, "setting fusion. Leave it out"),
        ({"without": "lstm", "window": 3}, "needs the evidence lstm"),
        ({"model": "complex", "shortlist": 8}, r"needs a second stage \(rerank=true\)"),
        ({"model": "complex", "feature_rank": 8}, "needs other --modalities"),
        ({"model": "transe", "relation_weight": 1}, "needs another scorer"),
        ({"model": "mkgformer", "rank": 8}, "mkgformer does not read the setting rank"),
        ({"model": "mkgformer", "adapter": "full", "adapter_rank": 4}, "needs an adapter"),
        ({"relaxation": 0}, "setting relaxation"),
    ],
)
def test_a_setting_that_the_model_does_not_read_is_refused(grouped, tmp_path, choice, cause):
    with pytest.raises(mmkg.InputError, match=cause):
        mmkg.train(grouped, tmp_path / "run", **choice)
    assert not (tmp_path / "run").exists()


def test_analogies_refuse_such_settings_too(grouped):
    with pytest.raises(mmkg.InputError, match="give it to the link predictor as link_rank"):
        mmkg.train_analogies(grouped, rank=8)
    with pytest.raises(mmkg.InputError, match="r-mkg does not read the setting link_rank"):
        mmkg.train_analogies(grouped, model="r-mkg", link_rank=8)


@pytest.mark.parametrize("model", [name for name in RECIPES if name != "mlsff-paper"])
def test_the_settings_that_a_model_refuses_would_change_nothing(gallery, tiny, model, monkeypatch):
    quick = {"max_steps": 2, "rerank": False, "evaluated_facts": 1, "mixer_facts": 1, **tiny}
    quick |= {"multimodal_steps": 1, "rank": 8} if model == "mlsff" else {}
    data = mmkg.load_dataset(gallery)
    plan = Plan.make(data.graph, model, None, quick)
    usual = plan.settings.flat()

    def other(value):
        return (
            not value
            if isinstance(value, bool)
            else 0.37
            if isinstance(value, float)
            else value + 1
        )

    changes = {key: OTHER.get(key) or other(usual[key]) for key in plan.unread & usual.keys()}
    assert all(usual[key] != value for key, value in changes.items())
    wanted = all_scores(mmkg.train(data, model=model, **quick))
    monkeypatch.setattr(Plan, "make", lambda *_, **__: plan.updated(changes))
    assert torch.equal(all_scores(mmkg.train(data, model=model, **quick)), wanted)


def test_the_settings_in_a_run_json_can_be_given_again(shop):
    stored = json.loads((shop.path / "run.json").read_text())["settings"]
    again = mmkg.train(shop.data, modalities="structure", set=stored)
    assert again.record.settings == shop.record.settings
    assert torch.equal(all_scores(again), all_scores(shop))


@given(st.integers(1, 999), st.floats(0, 9), st.booleans(), st.none() | st.integers(1, 3))
def test_settings_are_the_same_as_keywords_as_text_and_stored(rank, n3, rerank, hops):
    values = {"rank": rank, "n3": n3, "rerank": rerank, "hops": hops}
    usual = RunSettings(**{name: GROUPS[name]() for name in ("encoders", "model", "training")})
    own = usual.updated(values)
    assert (own.model.rank, own.training.n3, own.rerank.hops) == (rank, n3, hops)
    assert usual.updated({key: f" {value} ".lower() for key, value in values.items()}) == own
    assert RunSettings.model_validate_json(own.model_dump_json()) == own


def test_an_encoder_that_nothing_uses_is_reported(grouped, capsys):
    mmkg.train(grouped, model="complex", epochs=1, text_encoder="unused")
    assert "encodes nothing to which text_encoder would apply" in capsys.readouterr().err


def test_going_on_with_another_second_stage_fits_that_one(shop):
    later = mmkg.train(shop.data, start_from=shop, epochs=1, without="lstm")
    assert "lstm" not in later.stages.second_stage.evidence


def test_a_baseline_without_pictures_takes_the_settings_of_its_structural_scorer(grouped):
    runs = [mmkg.train(grouped, model="ikrl", epochs=1, rank=4, n3=n3) for n3 in (0, 0.5)]
    assert not torch.equal(*map(all_scores, runs))
