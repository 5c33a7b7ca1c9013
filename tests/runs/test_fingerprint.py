"""Resuming when the features have to be encoded again."""

import json
import shutil

import pytest
import torch
from PIL import Image

import mmkg
from mmkg.encoders.image import ImageEncoder
from mmkg.encoders.text import TextEncoder
from mmkg.graph.packing import pack
from mmkg.runs.folder import RunFolder
from mmkg.runtime.tensors import digest_of
from tests.towers import save_tiny_dino

QUICK = {"epochs": 1, "rank": 4, "rerank": False}
ANALOGIES = {"model": "r-mkg", "max_steps": 1, "pretraining_steps": 1, "held_out_questions": 4}


@pytest.fixture
def lose_the_cache(tmp_path, monkeypatch):
    """From then on the encoders round differently, as they do in other batches."""

    def lose():
        monkeypatch.setenv("MMKG_CACHE", str(tmp_path / "another cache"))
        for kind in (TextEncoder, ImageEncoder):

            def rounded(self, items, encode=kind.__call__):
                return {name: x + 1e-6 for name, x in encode(self, items).items()}

            monkeypatch.setattr(kind, "__call__", rounded)

    return lose


@pytest.mark.parametrize(
    ("train", "options"),
    [(mmkg.train, QUICK | {"final": True}), (mmkg.train_analogies, ANALOGIES)],
)
def test_resuming_needs_no_cache(gallery, tiny, tmp_path, lose_the_cache, train, options):
    first = train(gallery, tmp_path / "run", **tiny, **options)
    (tmp_path / "run/run.json").unlink()
    lose_the_cache()
    moved = shutil.copytree(gallery, tmp_path / "moved")
    resumed = train(moved, tmp_path / "run", resume=True, **tiny, **options)
    assert resumed.record.history[-1].loss == first.record.history[-1].loss


def test_changes_too_small_to_show_in_features_are_refused(gallery, tiny, tmp_path):
    mmkg.train(gallery, tmp_path / "run", **tiny, **QUICK)
    texts, pictures = (shutil.copytree(gallery, tmp_path / name) for name in "ab")
    table = texts / "entities.tsv"
    table.write_text(table.read_text().replace("thing 71", "Thing 71"))
    picture = Image.open(pictures / "images/item3.png").convert("RGB")
    picture.putpixel((0, 0), (254, 255, 255))
    picture.save(pictures / "images/item3.png")
    for data in (texts, pictures):
        with pytest.raises(mmkg.InputError, match="other data"):
            mmkg.train(data, tmp_path / "run", resume=True, **tiny, **QUICK)
    with pytest.raises(mmkg.InputError, match=r"max_tokens 128 \(now 4\)"):
        mmkg.train(gallery, tmp_path / "run", resume=True, max_tokens=4, **tiny, **QUICK)


def test_a_checkpoint_with_one_digest_of_all_resumes(gallery, tiny, tmp_path, lose_the_cache):
    options = {**tiny, **QUICK, "image_encoder": save_tiny_dino(tmp_path / "dino")}
    first = mmkg.train(gallery, tmp_path / "run", picture_crop=True, **options)
    words, tensors = pack(first.data, first.record.modalities)
    folder, ids = RunFolder(tmp_path / "run"), [words[k]["ids"] for k in ("entities", "relations")]
    state, weights = folder.read_checkpoint()
    new = ("text_revision", "image_revision", "sentence_modules", "text_prompt", "picture_crop")
    old = {
        "data": digest_of(tensors, json.dumps(ids)),
        "settings": {key: value for key, value in state["settings"].items() if key not in new},
        "progress": state["progress"],
    }
    folder.write_checkpoint(old, {k: x for k, x in weights.items() if "projections/" not in k})
    fewer = mmkg.load_dataset(gallery)
    fewer.valid = fewer.valid[1:]
    with pytest.raises(mmkg.InputError, match="other data"):
        mmkg.train(fewer, folder.path, resume=True, **options)
    lose_the_cache()
    for epochs in (2, 3):
        resumed = mmkg.train(gallery, folder.path, resume=True, **options | {"epochs": epochs})
        x = (run.data.graph["entity"].x_image for run in (first, resumed))
        torch.testing.assert_close(*x)
