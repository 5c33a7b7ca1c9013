import contextlib
import shutil
from pathlib import Path

import pandas as pd
import pytest
import torch
from huggingface_hub import hf_hub_download

import mmkg
from mmkg.encoders.image import ImageEncoder
from mmkg.encoders.languages import ENGLISH
from mmkg.encoders.of_run import RunEncoders
from mmkg.encoders.text import TextEncoder
from mmkg.former import FormerSettings
from mmkg.former.adapters import adapt
from mmkg.former.pretrained import load_towers
from mmkg.runs.migrations import migrated
from mmkg.runs.record import RunRecord
from tests import towers
from tests.graphs import drawing
from tests.towers import add_sentence_modules, save_tiny_bert, save_tiny_clip, save_tiny_vit

QUICK = {"epochs": 1, "rank": 4, "rerank": False}
NAMES = {"text_encoder": "own/bert", "image_encoder": "own/vit"}
NEW_SETTINGS = ("text_revision", "image_revision", "sentence_modules", "picture_crop")


def publish(hub, folder):
    """New weights, which the client's cache then takes for the main branch."""
    commits = [
        hub.publish("own/bert", save_tiny_bert(folder / "bert")),
        hub.publish("own/vit", save_tiny_vit(folder / "vit")),
    ]
    for name in NAMES.values():
        hf_hub_download(name, "config.json")
    return commits


def without_new_settings(run):
    stored = run.record.model_dump() | {"format": 1, "second_stage": None}
    stored["settings"] = {k: v for k, v in stored["settings"].items() if k not in NEW_SETTINGS}
    migrated(stored, {})
    settings = RunRecord.model_validate(stored).settings
    return mmkg.Run(run.stages, run.record.model_copy(update={"settings": settings}))


def test_a_run_keeps_its_revisions_when_the_hub_moves_on(hub, gallery, tmp_path, monkeypatch):
    commits = publish(hub, tmp_path)
    run = mmkg.train(gallery, tmp_path / "run", **NAMES, **QUICK)
    assert [run.record.settings.flat()[key] for key in NEW_SETTINGS[:2]] == commits
    asked = {"relation": "colour", "text": "red oak", "image": gallery / "images/item0.png"}
    before = run.predict(**asked)
    shutil.rmtree(hub.cache)
    monkeypatch.setenv("MMKG_CACHE", str(tmp_path / "another cache"))
    publish(hub, tmp_path)
    fresh = mmkg.train(gallery, **NAMES, **QUICK)
    pd.testing.assert_frame_equal(mmkg.load(tmp_path / "run").predict(**asked), before)
    resumed = mmkg.train(gallery, tmp_path / "run", resume=True, **NAMES, **QUICK)
    later = mmkg.train(gallery, start_from=tmp_path / "run", epochs=1)
    for name in ("x_text", "x_image"):
        old, new, *kept = (r.data.graph["entity"][name] for r in (run, fresh, resumed, later))
        torch.testing.assert_close(kept, [old, old])
        assert not torch.allclose(old, new, atol=0.01)


@pytest.mark.parametrize("modalities", ["structure,text,image", "structure"])
def test_a_resumed_former_keeps_its_towers(hub, gallery, tmp_path, modalities):
    publish(hub, tmp_path)
    options = {"modalities": modalities, "model": "r-mkg", "held_out_questions": 4, **NAMES}
    options |= {"max_steps": 1, "pretraining_steps": 1}
    run = mmkg.train_analogies(gallery, tmp_path / "run", **options)
    publish(hub, tmp_path)
    resumed = mmkg.train_analogies(gallery, tmp_path / "run", resume=True, **options)
    torch.testing.assert_close(resumed.model.state_dict(), run.model.state_dict())


def test_a_folder_that_changed_or_went_is_refused_by_name(gallery, tmp_path):
    folder = tmp_path / "bert"
    options = {"text_encoder": save_tiny_bert(folder), "modalities": "text", **QUICK}
    add_sentence_modules(folder, {"pooling_mode": "mean"})
    run = mmkg.train(gallery, tmp_path / "run", **options)
    (folder / "README.md").write_text("This changes no vector.")
    moved = shutil.copytree(folder, tmp_path / "moved")
    mmkg.train(gallery, start_from=run, text_encoder=moved, epochs=1)
    add_sentence_modules(folder, {"pooling_mode": "cls"})
    for use in (
        lambda: run.predict(relation="maker", text="oak"),
        lambda: mmkg.train(gallery, tmp_path / "run", resume=True, **options),
        lambda: mmkg.train(gallery, start_from=run),
    ):
        with pytest.raises(mmkg.InputError, match="bert' have changed"):
            use()
    with pytest.raises(mmkg.InputError, match="not those that the encoder"):
        mmkg.train(gallery, start_from=run, text_encoder=save_tiny_bert(moved))
    shutil.rmtree(folder)
    with pytest.raises(mmkg.InputError, match="bert' is gone"):
        run.predict(relation="maker", text="oak")


def test_another_encoder_does_not_get_the_revision_of_attached_features(gallery, tiny, tmp_path):
    data = mmkg.load_dataset(gallery)
    before = mmkg.encode(data.graph, "text", **tiny).encoded_with["text_revision"]
    other = save_tiny_bert(tmp_path, "æ")
    run = mmkg.train(data, modalities="text", text_encoder=other, **QUICK)
    assert run.record.settings.encoders.text_revision not in (before, None)


@pytest.mark.parametrize("modality", ["text", "image"])
def test_a_run_without_revisions_is_matched_or_refused(gallery, tmp_path, modality):
    save = {"text": save_tiny_bert, "image": towers.save_tiny_dino}[modality]
    encoder = {f"{modality}_encoder": save(tmp_path), "modalities": modality}
    add_sentence_modules(tmp_path, {"pooling_mode": "cls"})
    old = mmkg.train(gallery, sentence_modules=False, picture_crop=True, **encoder, **QUICK)
    old, name = without_new_settings(old), f"x_{modality}"
    later = mmkg.train(gallery, start_from=old, epochs=1)
    assert torch.equal(later.data.graph["entity"][name], old.data.graph["entity"][name])
    save(tmp_path)
    with pytest.raises(mmkg.InputError, match=f"not those that the encoder '.*{tmp_path.name}'"):
        mmkg.train(gallery, start_from=old, epochs=1)
    encoders = RunEncoders(old.record.settings.encoders, old.data.graph, "cpu")
    with pytest.raises(mmkg.InputError, match="not those that the encoder"):
        encoders.admit_texts(["oak"]) if modality == "text" else encoders.admit_pictures()


def test_open_clips_text_tower_and_tokenizer_are_pinned(hub, tmp_path):
    hub.publish("own/bert", save_tiny_bert(tmp_path / "bert"))
    text = {"hf_model_name": "own/bert", "hf_tokenizer_name": "own/bert"}
    hf_hub_download("own/bert", "config.json")
    folder = save_tiny_clip(tmp_path / "clip", text=text | {"hf_pooler_type": "mean_pooler"})
    towers.save_tokenizer(folder)
    hub.publish("own/clip", folder)
    first = TextEncoder("hf-hub:own/clip")
    wanted = first(["red oak"])
    config = tmp_path / "bert/config.json"
    config.write_text(config.read_text().replace('"gelu"', '"relu"'))
    towers.save_tokenizer(tmp_path / "bert", towers.WORDS[::-1])
    hub.publish("own/bert", tmp_path / "bert")
    hf_hub_download("own/bert", "config.json")
    hub.requests.clear()
    again = TextEncoder("hf-hub:own/clip", revision=first.source.revision)
    torch.testing.assert_close(again(["red oak"]), wanted)
    assert TextEncoder("hf-hub:own/clip").identity != first.identity
    assert hub.requests == []


def test_cached_encoders_touch_no_network(hub, tmp_path):
    publish(hub, tmp_path)
    add_sentence_modules(Path(save_tiny_bert(tmp_path / "cls")), {"pooling_mode": "cls"})
    hub.publish("own/cls", tmp_path / "cls")
    hub.publish("own/clip", save_tiny_clip(tmp_path / "clip"))
    for _ in range(2):
        hub.requests.clear()
        for name in ("own/bert", "own/cls", "hf-hub:own/clip"):
            TextEncoder(name)(["oak"])
        for name in ("own/vit", "hf-hub:own/clip"):
            ImageEncoder(name)([drawing()])
        load_towers("own/bert", "own/vit", 1, joint=False)
    assert hub.requests == []


def test_adapters_keep_their_libraries_from_the_hub(hub, tiny, monkeypatch):
    def asking(towers, config):
        with contextlib.suppress(OSError):
            hf_hub_download("own/kernel", "config.json")
        return towers

    monkeypatch.setattr("peft.get_peft_model", asking)
    adapt(load_towers(tiny["text_encoder"], None, 1, joint=False), FormerSettings())
    assert hub.requests == []


def test_a_cache_that_transformers_filled(hub, tmp_path):
    """It lacks the files of the pooling, which only the default is known to do without."""
    add_sentence_modules(Path(save_tiny_bert(tmp_path / "cls")), {"pooling_mode": "cls"})
    for name in (ENGLISH, "own/cls"):
        hub.publish(name, tmp_path / "cls")
        for file in ("config.json", "model.safetensors", "tokenizer.json", "tokenizer_config.json"):
            hf_hub_download(name, file)
    hub.requests.clear()
    hub.is_down = True
    TextEncoder(ENGLISH)(["oak"])
    TextEncoder("own/cls", modules=False)(["oak"])
    assert hub.requests == []
    with pytest.raises(mmkg.InputError, match=r"own/cls.*out of reach"):
        TextEncoder("own/cls")
    hub.is_down = False
    assert TextEncoder("own/cls").modules.poolings == ("cls",)


def test_new_entities_are_encoded_as_the_run_was(gallery, tmp_path):
    encoder = {"text_encoder": save_tiny_bert(tmp_path), "modalities": "text"}
    add_sentence_modules(tmp_path, {"pooling_mode": "cls"})
    run = mmkg.train(gallery, sentence_modules=False, **encoder, **QUICK)
    asked = {"relation": "maker", "text": "oak"}
    assert without_new_settings(run).predict(**asked).equals(run.predict(**asked))
    with pytest.raises(mmkg.InputError, match="cannot read 'โต๊ะ'"):
        run.predict(relation="maker", text="โต๊ะ")
    save_tiny_bert(tmp_path)
    with pytest.raises(mmkg.InputError, match="not those that the encoder"):
        without_new_settings(run).predict(**asked)
