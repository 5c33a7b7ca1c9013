"""Each kind of model gives the vector that its configuration describes, or is refused by name."""

import open_clip
import pytest
import safetensors.torch
import torch
import torch.nn.functional as F
import transformers
from PIL import Image, ImageOps

import mmkg
from mmkg.encoders.batches import encode_texts
from mmkg.encoders.image import ImageEncoder
from mmkg.encoders.text import TextEncoder
from tests import towers
from tests.graphs import drawing
from tests.towers import VIT, WORDS, add_sentence_modules, save_tiny_bert, write_json

TEXTS = ["oak", "red tin thing : blue clay shelf"]
RESNET = {"layers": [1, 1, 1, 1], "width": 8, "head_width": 8}
CONVNEXT = {"timm_model_name": "test_convnext", "timm_pool": "", "timm_proj": "linear"}
TIMM_VIT = {"timm_model_name": "test_vit", "timm_pool": "token", "image_size": 160}


def assert_pools(folder, pool, kind=transformers.AutoModel, texts=TEXTS, **options):
    """`pool` gets the tokens of one text, which has no padding."""
    model, tokenize = (
        kind.from_pretrained(folder),
        transformers.AutoTokenizer.from_pretrained(folder),
    )
    tokens = (model(torch.tensor([tokenize.encode(text)])).last_hidden_state[0] for text in texts)
    found = encode_texts(TextEncoder(str(folder), **options), TEXTS)
    for text, x in zip(TEXTS, tokens, strict=True):
        torch.testing.assert_close(found[text]["pooled"], F.normalize(pool(x), dim=0))


def mean(x):
    return x.mean(0)


@pytest.mark.parametrize(
    ("config", "pool"),
    [
        ({"pooling_mode_cls_token": True, "pooling_mode_mean_tokens": False}, lambda x: x[0]),
        ({"pooling_mode_max_tokens": True}, lambda x: x.amax(0)),
        ({"pooling_mode_lasttoken": True}, lambda x: x[-1]),
        ({"pooling_mode": "weightedmean"}, lambda x: torch.arange(1.0, len(x) + 1) @ x),
        (
            {"pooling_mode": ["mean", "mean_sqrt_len_tokens"]},
            lambda x: torch.cat([x.mean(0), x.sum(0) / len(x) ** 0.5]),
        ),
    ],
)
def test_a_models_own_pooling_has_its_own_cache(tmp_path, config, pool):
    save_tiny_bert(tmp_path)
    add_sentence_modules(tmp_path, config, "Normalize")
    assert_pools(tmp_path, mean, modules=False)
    assert_pools(tmp_path, pool)


def test_dense_layers_and_prompts(tmp_path):
    save_tiny_bert(tmp_path)
    add_sentence_modules(tmp_path, {"pooling_mode": "mean"}, "Normalize", "Dense")
    dense = torch.nn.ModuleDict({"linear": torch.nn.Linear(64, 5)})
    write_json(tmp_path / "3_Dense/config.json", {"in_features": 64, "out_features": 5})
    safetensors.torch.save_model(dense, tmp_path / "3_Dense/model.safetensors")
    prompts = {"prompts": {"query": "green: ", "other": "b"}, "default_prompt_name": "query"}
    write_json(tmp_path / "config_sentence_transformers.json", prompts)

    def pool(x):
        return dense.linear(F.normalize(x.mean(0), dim=0)).tanh()

    assert_pools(tmp_path, pool, texts=[f"green: {text}" for text in TEXTS])
    assert_pools(tmp_path, pool, texts=[f"black {text}" for text in TEXTS], prompt="black")
    write_json(tmp_path / "sentence_bert_config.json", {"max_seq_length": 5})
    assert_pools(tmp_path, pool, texts=["green: oak", "green: red"])


def test_unknown_modules_and_a_missing_tokenizer_are_refused(tmp_path):
    save_tiny_bert(tmp_path)
    add_sentence_modules(tmp_path, {"pooling_mode": "mean"}, "LSTM")
    with pytest.raises(mmkg.InputError, match=rf"{tmp_path.name}.*LSTM"):
        TextEncoder(str(tmp_path))(TEXTS)
    for file in tmp_path.glob("tokenizer*"):
        file.unlink()
    with pytest.raises(mmkg.InputError, match="lack a tokenizer"):
        TextEncoder(str(tmp_path), modules=False)(TEXTS)


@pytest.mark.parametrize("kind", ["t5", "gpt2", "llama"])
def test_models_with_a_decoder(tmp_path, kind):
    config = transformers.AutoConfig.for_model(kind, vocab_size=len(WORDS), **VIT)
    auto = transformers.AutoModelForSeq2SeqLM if kind == "t5" else transformers.AutoModelForCausalLM
    auto.from_config(config).save_pretrained(tmp_path)
    vocabulary = {word: at for at, word in enumerate(WORDS)}
    transformers.PreTrainedTokenizerFast(
        tokenizer_object=transformers.BertTokenizer(vocab=vocabulary).backend_tokenizer,
        eos_token="[SEP]",
        padding_side="left",
    ).save_pretrained(tmp_path)
    loader = transformers.T5EncoderModel if kind == "t5" else transformers.AutoModel
    assert_pools(tmp_path, (lambda x: x[-1]) if kind == "llama" else mean, loader)


def test_a_model_that_needs_more_than_a_text_is_refused(tmp_path):
    sizes = {"d_model": 16, "encoder_layers": 1, "decoder_layers": 1, "vocab_size": len(WORDS)}
    transformers.PegasusModel(transformers.PegasusConfig(**sizes)).save_pretrained(tmp_path)
    towers.save_tokenizer(tmp_path)
    with pytest.raises(mmkg.InputError, match=tmp_path.name):
        TextEncoder(str(tmp_path))(TEXTS)


def test_dinov2_sees_a_pictures_borders(tmp_path):
    folder = towers.save_tiny_dino(tmp_path)
    plain = Image.new("RGB", (256, 256), "white")
    framed = ImageOps.expand(plain.resize((248, 248)), 4, "red")
    whole, cropping = ImageEncoder(folder), ImageEncoder(folder, crop=True)
    assert whole.identity != cropping.identity
    torch.testing.assert_close(*cropping([plain, framed])["pooled"])
    assert torch.dist(*whole([plain, framed])["pooled"]) > 0.01
    process = transformers.AutoImageProcessor.from_pretrained(folder)
    pixels = process([framed], size={"shortest_edge": 56}, return_tensors="pt")
    wanted = transformers.AutoModel.from_pretrained(folder)(**pixels).pooler_output
    torch.testing.assert_close(whole([framed])["pooled"], F.normalize(wanted))


def test_a_vit_that_shuffles_its_patches_is_refused(tmp_path):
    towers.save_tiny_vit(tmp_path)
    config = transformers.ViTMAEConfig(image_size=64, **VIT)
    transformers.ViTMAEModel(config).save_pretrained(tmp_path)
    with pytest.raises(mmkg.InputError, match="not a plain ViT"):
        ImageEncoder(str(tmp_path))([drawing()])


@pytest.mark.parametrize("vision", [None, TIMM_VIT, RESNET, CONVNEXT])
def test_clip_towers_give_open_clips_vector(tmp_path, vision):
    folder, picture = towers.save_tiny_clip(tmp_path, vision), drawing(size=(64, 64))
    model, _, transform = open_clip.create_model_and_transforms(f"local-dir:{folder}")
    features = ImageEncoder(folder)([picture])
    wanted = model.eval().encode_image(transform(picture).unsqueeze(0), normalize=True)
    torch.testing.assert_close(features["pooled"], wanted)
    assert features["regions"].shape[:2] == (1, 4)
    assert ("tokens" in features) == (vision in (None, TIMM_VIT))


def test_a_former_refuses_a_tower_without_tokens(tmp_path, gallery, tiny):
    encoders = tiny | {"image_encoder": towers.save_tiny_clip(tmp_path, RESNET)}
    with pytest.raises(mmkg.InputError, match=rf"{tmp_path.name}' is no ViT"):
        mmkg.train(gallery, model="mkgformer", **encoders)
