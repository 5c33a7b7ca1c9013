"""Tiny transformers with random weights, saved as the published ones are."""

import json
import string
from unittest import mock

import open_clip
import safetensors.torch
import torch
import transformers

WORDS = [
    *("[PAD]", "[UNK]", "[CLS]", "[SEP]", "[MASK]", "[", "]", ":"),
    *("oak", "tin", "clay", "thing", "red", "green", "blue", "black", "shelf"),
    *string.ascii_lowercase + string.digits,
    *(f"##{letter}" for letter in string.ascii_lowercase + string.digits),
]
VIT = {"hidden_size": 16, "num_hidden_layers": 2, "num_attention_heads": 2, "intermediate_size": 16}
BERT = {
    "hidden_size": 64,
    "num_hidden_layers": 3,
    "num_attention_heads": 2,
    "intermediate_size": 64,
}
SIZE = {"height": 64, "width": 64}


def save_tokenizer(folder, words=WORDS):
    vocabulary = {word: at for at, word in enumerate(words)}
    transformers.BertTokenizer(vocab=vocabulary).save_pretrained(folder)


def save_tiny_bert(folder, letters=""):
    """It can also spell words of these `letters`."""
    words = [*WORDS, *(start + letter for letter in sorted({*letters}) for start in ("", "##"))]
    config = transformers.BertConfig(vocab_size=len(words), initializer_range=0.06, **BERT)
    transformers.BertModel(config).save_pretrained(folder)
    save_tokenizer(folder, words)
    return str(folder)


def save_tiny_dino(folder):
    transformers.Dinov2Model(transformers.Dinov2Config(image_size=56, **VIT)).save_pretrained(
        folder
    )
    sizes = {"size": {"shortest_edge": 64}, "crop_size": {"height": 56, "width": 56}}
    transformers.BitImageProcessor(**sizes).save_pretrained(folder)
    return str(folder)


def save_tiny_clip(folder, vision=None, text=None):
    config = {
        "embed_dim": 8,
        "vision_cfg": {"image_size": 64}
        | (vision or {"layers": 2, "width": 16, "head_width": 8, "patch_size": 16}),
        "text_cfg": text or {"layers": 1, "width": 8, "heads": 2},
    }
    write_json(folder / "open_clip_config.json", {"model_cfg": config})
    model = open_clip.create_model(f"local-dir:{folder}", pretrained_text=False)
    safetensors.torch.save_model(model, folder / "open_clip_model.safetensors")
    return str(folder)


def add_sentence_modules(folder, pooling, *later):
    """The files by which sentence-transformers knows what follows the transformer."""
    kinds = enumerate(["Transformer", "Pooling", *later])
    modules = [
        {"path": f"{at}_{kind}" if at else "", "type": f"sentence_transformers.models.{kind}"}
        for at, kind in kinds
    ]
    write_json(folder / "modules.json", modules)
    write_json(folder / "1_Pooling/config.json", pooling)


def write_json(path, content):
    path.parent.mkdir(parents=True, exist_ok=True)
    path.write_text(json.dumps(content))


def save_tiny_vit(folder):
    # trunc_normal_ draws other numbers in older versions of torch.
    with mock.patch("transformers.initialization.trunc_normal_", torch.nn.init.normal_):
        transformers.ViTModel(transformers.ViTConfig(image_size=64, **VIT)).save_pretrained(folder)
    transformers.ViTImageProcessor(size=SIZE).save_pretrained(folder)
    return str(folder)


def save_tiny_flava(folder):
    config = transformers.FlavaConfig(
        text_config={"vocab_size": len(WORDS), **BERT},
        image_config={"image_size": 64, **VIT},
        multimodal_config=VIT | {"hidden_size": 24},
    )
    transformers.FlavaModel(config).save_pretrained(folder)
    transformers.FlavaImageProcessor(size=SIZE, crop_size=SIZE).save_pretrained(folder)
    save_tokenizer(folder)
    return str(folder)
