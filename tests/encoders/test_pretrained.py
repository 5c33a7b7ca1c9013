"""These download real weights at their first run."""

import json

import open_clip
import pytest
import torch
import transformers

import mmkg
from mmkg.encoders.attach import EncoderSettings
from mmkg.encoders.image import ImageEncoder
from mmkg.encoders.text import TextEncoder
from tests.graphs import drawing

DEFAULTS = EncoderSettings()


def test_the_text_encoder_knows_meaning_and_ignores_padding():
    encoder = TextEncoder(DEFAULTS.text_encoder)
    cat, kitten, tax = encoder(["a cat", "a kitten", "the law of income tax " * 200])["pooled"]
    assert cat @ kitten > cat @ tax + 0.4
    torch.testing.assert_close(encoder(["a cat"])["pooled"][0], cat, atol=1e-5, rtol=0)


def test_clip_matches_pictures_to_their_captions():
    pictures = [drawing("red", size=(48, 48)), drawing("blue", "rectangle", size=(48, 48))]
    features = ImageEncoder(DEFAULTS.image_encoder)(pictures)
    captions = TextEncoder(DEFAULTS.image_encoder)(["a red circle", "a blue square"])["pooled"]
    assert (features["pooled"] @ captions.T).argmax(1).tolist() == [0, 1]
    assert features["regions"].shape == (2, 4, 768)


def test_a_vit_from_transformers_has_regions_that_know_where():
    pictures = [drawing(size=(100, 100), offset=offset) for offset in (0, 52)]
    left, right = ImageEncoder("facebook/dinov2-small")(pictures)["regions"]
    top_left, top_right, bottom_left, bottom_right = (left - right).norm(dim=1)
    assert min(top_left, top_right) > 1.5 * max(bottom_left, bottom_right)


def test_a_siglip_tower_loads_from_a_folder(tmp_path):
    config = open_clip.get_model_config("ViT-B-16-SigLIP")
    config["embed_dim"] = 192
    config["vision_cfg"] |= {"timm_model_name": "vit_tiny_patch16_224", "image_size": 224}
    config["text_cfg"] |= {"layers": 1, "width": 24, "heads": 2, "vocab_size": 10}
    model = open_clip.CustomTextCLIP(**{k: v for k, v in config.items() if k != "custom_text"})
    torch.save(model.state_dict(), tmp_path / "open_clip_pytorch_model.bin")
    (tmp_path / "open_clip_config.json").write_text(json.dumps({"model_cfg": config}))
    features = ImageEncoder(str(tmp_path), grid=3)([drawing()])
    assert (features["pooled"].shape, features["regions"].shape) == ((1, 192), (1, 9, 192))


def test_a_model_of_the_wrong_kind_is_refused():
    with pytest.raises(mmkg.InputError, match="not a plain ViT"):
        ImageEncoder(DEFAULTS.text_encoder)([drawing()])


def test_missing_weights_are_not_filled_with_noise(tmp_path):
    config = transformers.BertConfig(hidden_size=8, num_attention_heads=1, num_hidden_layers=1)
    transformers.BertModel(config).save_pretrained(tmp_path)
    config.num_hidden_layers = 2
    config.save_pretrained(tmp_path)
    with pytest.raises(mmkg.InputError, match="lack weights"):
        TextEncoder(str(tmp_path))(["a"])


@pytest.mark.parametrize("as_clip_tower", [False, True])
def test_code_in_an_encoders_folder_is_never_run(tmp_path, monkeypatch, as_clip_tower):
    if as_clip_tower:
        config = open_clip.get_model_config("ViT-S-32-alt")
        config["text_cfg"] = {"hf_model_name": str(tmp_path)}
        (tmp_path / "open_clip_config.json").write_text(json.dumps({"model_cfg": config}))
    monkeypatch.setattr("builtins.input", lambda *_: "y")
    (tmp_path / "own.py").write_text(f"open({str(tmp_path / 'ran')!r}, 'w')\n")
    (tmp_path / "config.json").write_text(
        '{"model_type": "own", "auto_map": {"AutoConfig": "own.C", "AutoModel": "own.M"}}'
    )
    with pytest.raises(mmkg.InputError, match="could not be loaded"):
        TextEncoder(str(tmp_path))(["a"])
    assert not (tmp_path / "ran").exists()
