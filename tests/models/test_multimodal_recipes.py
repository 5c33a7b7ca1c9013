import pytest
import torch
from torch_geometric.loader import RandomNodeLoader

import mmkg
from mmkg.former import FormerSettings
from mmkg.models.recipes import RECIPES
from mmkg.models.settings import ModelSettings
from mmkg.training import Ranker
from tests.graphs import all_scores

SMALL = {"rank": 16, "lstm_width": 8, "multimodal_steps": 20}


@pytest.mark.parametrize(
    "choice",
    [
        {"model": "ikrl"},
        {"model": "transae"},
        {"model": "rsme"},
        {"model": "mlsff"},
        {"model": "mlsff", "rerank": False},
        {"model": "mlsff", "rerank": False, "fusion": "sum", "graph_layer": "rgcn"},
        {"model": "mlsff", "rerank": False, "modalities": "image", "multimodal_layers": 1},
        {"model": "mlsff", "window": 3, "modalities": "structure,text", "graph_layers": 2},
    ],
    ids=str,
)
def test_each_learns_and_reloads(pictured, tmp_path, choice):
    small = SMALL if choice["model"] == "mlsff" else {"rank": 16}
    small = {k: v for k, v in small.items() if k != "lstm_width" or "rerank" not in choice}
    run = mmkg.train(pictured, tmp_path, epochs=18, **small, **choice)
    assert run.evaluate()["mrr"] > 0.4
    assert torch.equal(all_scores(mmkg.load(tmp_path)), all_scores(run))


def test_the_papers_preset_has_its_settings_and_trains_end_to_end(pictured):
    changes = {"warmup_steps": 0, "rerank": False, "filters": 4, "multimodal_layers": 1}
    run = mmkg.train(pictured, model="mlsff-paper", epochs=12, batch_size=32, **changes)
    settings, history = run.record.settings.flat(), run.record.history
    assert [settings[key] for key in ("rank", "window", "loss")] == [200, 2, "binary"]
    assert all(weights.requires_grad for weights in run.model.encoder.tokens.parameters())
    assert history[-1].loss < history[0].loss


def test_a_resumed_mlsff_equals_an_unbroken_one(pictured, tmp_path):
    settings = SMALL | {"model": "mlsff", "multimodal_steps": 20}
    mmkg.train(pictured, tmp_path, epochs=1, **settings)
    longer = mmkg.train(pictured, tmp_path, epochs=3, resume=True, **settings)
    unbroken = mmkg.train(pictured, epochs=3, **settings)
    assert torch.equal(all_scores(longer), all_scores(unbroken))


@pytest.mark.parametrize("name", ["mlsff", "ikrl", "transae", "rsme"])
def test_without_features_each_is_its_structural_scorer(grouped, name):
    model = RECIPES[name].build(grouped.graph, ["structure"], ModelSettings())
    assert type(model.encoder) is mmkg.models.EntityEncoder


def test_a_modality_that_a_model_cannot_read_is_refused(pictured):
    with pytest.raises(mmkg.InputError, match="does not read the modality 'text'"):
        mmkg.train(pictured, model="rsme", modalities="structure,text")


@pytest.mark.parametrize("name", ["mlsff", "mkgformer", "ikrl", "transae", "rsme"])
def test_a_fresh_model_takes_a_loaders_batch_and_then_the_whole_graph(gallery, tiny, name):
    graph = mmkg.load_dataset(gallery).graph
    mmkg.encode(graph, picture_tokens=True, **tiny)
    recipe = RECIPES[name]
    defaults = FormerSettings() if recipe.is_former else ModelSettings()
    settings = defaults.updated(recipe.settings | {"rank": 8})
    model, flat = recipe.build(graph, recipe.modalities, settings), graph.to_flat()
    entity, relation = torch.tensor([[0, 1], [2, 3]])
    model(next(iter(RandomNodeLoader(flat, 2, shuffle=True))), entity, relation).sum().backward()
    wanted = Ranker(model, flat)(entity, relation)
    torch.testing.assert_close(model(flat, entity, relation), wanted, atol=1e-4, rtol=1e-4)
