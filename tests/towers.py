"""Tiny transformers with random weights, saved as the published ones are."""

import string
from unittest import mock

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


def save_tokenizer(folder):
    vocabulary = {word: at for at, word in enumerate(WORDS)}
    transformers.BertTokenizer(vocab=vocabulary).save_pretrained(folder)


def save_tiny_bert(folder):
    config = transformers.BertConfig(vocab_size=len(WORDS), initializer_range=0.06, **BERT)
    transformers.BertModel(config).save_pretrained(folder)
    save_tokenizer(folder)
    return str(folder)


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
