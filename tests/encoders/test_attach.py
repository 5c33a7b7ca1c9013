import math
from concurrent.futures import ThreadPoolExecutor

import pytest
import torch

import mmkg
from mmkg.encoders.cache import FeatureCache
from mmkg.encoders.image import ImageEncoder
from mmkg.encoders.numbers import encode_numbers
from mmkg.encoders.text import TextEncoder
from tests.graphs import SHOP, drawing, grouped_facts, write_rows
from tests.towers import save_tiny_vit


@pytest.fixture
def vit(tmp_path):
    return save_tiny_vit(tmp_path / "vit")


@pytest.fixture
def folder(tmp_path):
    folder = tmp_path / "data"
    write_rows(folder / "triples.tsv", SHOP)
    write_rows(folder / "entities.tsv", [("jug", "a jug"), ("tin", "a metal")])
    (folder / "images/jug").mkdir(parents=True)
    for name, colour in {"clay": "red", "tray": "blue", "jug/a": "red", "jug/b": "blue"}.items():
        drawing(colour).save(folder / f"images/{name}.png")
    (folder / "images/tin.png").write_text("<html>")
    return folder


def encoded(folder, vit, modalities=None):
    return mmkg.encode(mmkg.load_dataset(folder).graph, modalities, image_encoder=vit)


def test_entities_have_no_picture_one_or_many(folder, vit, capsys):
    graph = encoded(folder, vit)
    nodes, ids = graph["entity"], graph.entities.ids
    assert [ids[at] for at in nodes.has_image.nonzero()] == ["clay", "jug", "tray"]
    assert [ids[at] for at in nodes.has_text.nonzero()] == ["jug", "tin"]
    for x in (nodes.x_image, nodes.x_image_regions):
        clay, jug, tray = x[nodes.has_image]
        torch.testing.assert_close(jug, (clay + tray) / 2)
        assert not torch.equal(clay, tray)
    assert "tin.png: not a picture" in capsys.readouterr().err


def test_a_second_run_loads_no_model_even_for_moved_files(folder, vit, monkeypatch):
    first = encoded(folder, vit)["entity"]
    monkeypatch.delattr(ImageEncoder, "__call__")
    monkeypatch.delattr(TextEncoder, "__call__")
    second = encoded(folder.rename(folder.with_name("moved")), vit)["entity"]
    assert torch.equal(first.x_image, second.x_image)
    assert torch.equal(first.x_text, second.x_text)


def test_new_content_or_new_weights_are_encoded_anew(folder, vit, tmp_path):
    before = encoded(folder, vit, "image")["entity"].x_image
    drawing("green").save(folder / "images/clay.png")
    redrawn = encoded(folder, vit, "image")["entity"].x_image
    assert (before != redrawn).any(1).sum() == 1
    retrained = encoded(folder, save_tiny_vit(tmp_path / "vit"), "image")["entity"].x_image
    assert (retrained != redrawn).any(1).sum() == 3


def test_an_interruption_loses_one_batch_and_changes_no_feature(tmp_path, vit, monkeypatch):
    write_rows(tmp_path / "triples.tsv", grouped_facts())
    (tmp_path / "images").mkdir()
    for item in range(40):
        drawing(offset=item).save(tmp_path / f"images/item{item}.png")
    unbroken = encoded(tmp_path, vit)["entity"].x_image
    monkeypatch.setenv("MMKG_CACHE", str(tmp_path / "another cache"))
    sizes, encode = [], ImageEncoder.__call__

    def interrupted_once(self, pictures):
        sizes.append(len(pictures))
        if len(sizes) == 2:
            raise KeyboardInterrupt
        return encode(self, pictures)

    monkeypatch.setattr(ImageEncoder, "__call__", interrupted_once)
    with pytest.raises(KeyboardInterrupt):
        encoded(tmp_path, vit)
    assert torch.equal(encoded(tmp_path, vit)["entity"].x_image, unbroken)
    assert sizes == [16, 16, 16, 8]


def test_training_goes_on_when_no_picture_can_be_read(tmp_path, vit):
    write_rows(tmp_path / "triples.tsv", SHOP)
    write_rows(tmp_path / "images/jug.png", [["<html>"]])
    assert mmkg.train(tmp_path, epochs=1, image_encoder=vit).record.modalities == ["structure"]


def test_training_uses_attached_features_unless_told_to_encode_otherwise(folder, vit):
    data = mmkg.load_dataset(folder)
    mmkg.encode(data.graph, "image", image_encoder=vit)
    kept = mmkg.train(data, modalities="image", epochs=1)
    assert kept.record.settings.encoders.image_encoder == vit
    again = mmkg.train(data, modalities="image", epochs=1, region_grid=1)
    assert again.data.graph["entity"].x_image_regions.size(1) == 1
    assert data.graph["entity"].x_image_regions.size(1) == 4


def test_an_encoder_that_cannot_be_had_leaves_no_run(folder, tmp_path, monkeypatch):
    monkeypatch.setattr("huggingface_hub.constants.HF_HUB_OFFLINE", True)
    with pytest.raises(mmkg.InputError, match=r"'no/such-model'.*--modalities structure"):
        mmkg.train(folder, tmp_path / "run", text_encoder="no/such-model")
    assert not (tmp_path / "run").exists()


def test_writers_can_share_a_cache():
    def fill(start):
        for key in range(start, start + 30):
            FeatureCache("shared").put({str(key): {"pooled": torch.tensor([key])}})

    with ThreadPoolExecutor() as pool:
        list(pool.map(fill, [0, 10, 20]))
    found = FeatureCache("shared").get(map(str, range(60)))
    assert [features["pooled"].item() for features in found.values()] == list(range(50))


def test_a_damaged_cache_is_named():
    cache = FeatureCache("damaged")
    write_rows(cache.path, [["not a database"] * 50])
    with pytest.raises(mmkg.InputError, match=cache.path.name):
        cache.get(["key"])


def test_numbers_become_quantiles_with_a_flag():
    numbers = torch.tensor([[1.0], [2.0], [3.0], [1e30], [math.nan]], dtype=torch.float64)
    features = encode_numbers(numbers, numbers)
    assert features.tolist() == [[-0.75, 1], [-0.25, 1], [0.25, 1], [0.75, 1], [0, 0]]
