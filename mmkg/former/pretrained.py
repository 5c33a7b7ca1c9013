"""Moving the weights of published text and vision transformers into `Towers`."""

from collections.abc import Sequence
from dataclasses import asdict
from typing import Any

import torch
from torch import Tensor, nn

from mmkg.encoders.backends import layers_of, load_open_clip, load_tokenizer, load_transformer
from mmkg.encoders.source import ModelSource, loading
from mmkg.former.block import ACTIVATIONS, Block, Shape
from mmkg.former.towers import STACKS, Towers

_PARTS = ("output", "expand", "reduce", "first_norm", "second_norm", "query", "key", "value")
_BERT = ("attention.output.dense", "intermediate.dense", "output.dense")
_VIT_NORMS = ("layernorm_before", "layernorm_after")
# How each library names `_PARTS`. A last, single name stands for query, key and value in one.
_LAYOUTS = {
    "bert": (
        *(*_BERT, "attention.output.LayerNorm", "output.LayerNorm"),
        *(f"attention.self.{part}" for part in _PARTS[5:]),
    ),
    "flava": (*_BERT, *_VIT_NORMS, *(f"attention.attention.{part}" for part in _PARTS[5:])),
    "vit": (
        *("attention.o_proj", "mlp.fc1", "mlp.fc2", *_VIT_NORMS),
        *(f"attention.{letter}_proj" for letter in "qkv"),
    ),
    "open_clip": ("attn.out_proj", "mlp.c_fc", "mlp.c_proj", "ln_1", "ln_2", "attn.in_proj"),
    "timm": ("attn.proj", "mlp.fc1", "mlp.fc2", "norm1", "norm2", "attn.qkv"),
}


def load_towers(
    text_encoder: str,
    image_encoder: str | None,
    top: int,
    joint: bool,
    text_revision: str | None = None,
    image_revision: str | None = None,
) -> Towers:
    """`Towers` with published weights.

    Args:
        text_encoder: A BERT or FLAVA, by its name on the hub or its folder.
        image_encoder: A ViT, CLIP, SigLIP or FLAVA; None for no vision tower.
        top: How many of the vision tower's last layers to take.
        joint: Whether to take a FLAVA checkpoint's third encoder too.
        text_revision: The text encoder's commit on the hub.
        image_revision: The image encoder's.
    """
    stacks: dict[str, list[Block]] = {name: [] for name in STACKS}
    source = ModelSource.find(text_encoder, text_revision)
    with loading(text_encoder):
        whole = None if source.open_clip else load_transformer(source)
        if whole is None or whole.config.model_type not in ("bert", "flava"):
            raise ValueError("a former's text tower must be a BERT or FLAVA")
        text = getattr(whole, "text_model", whole)
        tokenizer = load_tokenizer(source)
        stacks["text"] = _blocks(text, layers_of(text))
        if joint and whole is not text:
            stacks["joint"] = _blocks(whole.multimodal_model, layers_of(whole.multimodal_model))
    if image_encoder:
        source = ModelSource.find(image_encoder, image_revision)
        with loading(image_encoder):
            if source.open_clip:
                vision = load_open_clip(source)[0].visual
            else:
                vision = load_transformer(source, "image")
            stacks["vision"] = _blocks(vision, layers_of(vision)[-top:])

    file = bytearray(tokenizer.backend_tokenizer.to_str().encode())
    parts = text.embeddings
    tables = parts.word_embeddings, parts.position_embeddings, parts.token_type_embeddings
    towers = Towers(
        {
            **{name: [asdict(block.shape) for block in stacks[name]] for name in STACKS},
            "embeddings": [table.num_embeddings for table in tables],
            "special": {n: getattr(tokenizer, f"{n}_token_id") for n in ("cls", "sep", "mask")},
            "tokenizer": len(file),
        }
    )
    towers.tokenizer_file.copy_(torch.frombuffer(file, dtype=torch.uint8))
    filled = {
        **{name: nn.ModuleList(stacks[name]) for name in STACKS},
        **dict(zip(("words", "positions", "segments"), tables, strict=True)),
        "norm": parts.LayerNorm,
    }
    if stacks["joint"]:
        towers.joint_start.data.copy_(whole.multimodal_model.cls_token)
        filled["joint_norm"] = whole.multimodal_model.layernorm
        filled["text_to_joint"] = whole.text_to_mm_projection
        if stacks["vision"]:
            filled["vision_to_joint"] = whole.image_to_mm_projection
    with loading(text_encoder):
        for name, module in filled.items():
            towers.get_submodule(name).load_state_dict(module.state_dict())
    return towers


@torch.no_grad()
def _blocks(model: Any, layers: Sequence[Any]) -> list[Block]:
    """Each block is run beside its layer, so a variant that we do not know cannot pass as one."""
    heads = model.config.num_attention_heads if hasattr(model, "config") else None
    blocks = []
    for layer in layers:
        layout, weights = _renamed(layer)
        hidden, width = weights["expand.weight"].shape
        sizes = width, heads or layer.attn.num_heads, hidden, layout != "bert"
        eps = layer.get_submodule(_LAYOUTS[layout][3]).eps
        probe = torch.randn(1, 4, width, generator=torch.Generator().manual_seed(0))
        wanted = layer(probe)[0] if layout == "flava" else layer(probe)
        block, errors = Block(Shape(*sizes, eps=eps)), {}
        block.load_state_dict(weights)
        for activation in ACTIVATIONS:
            block.shape = Shape(*sizes, activation, eps)
            errors[block.shape] = (block(probe, torch.zeros(1, 1, 1, 4)).x - wanted).norm().item()
        block.shape = min(errors, key=errors.__getitem__)
        if errors[block.shape] > 1e-4 * wanted.norm():
            raise ValueError("its layers are not plain transformer layers")
        blocks.append(block)
    return blocks


def _renamed(layer: nn.Module) -> tuple[str, dict[str, Tensor]]:
    state = {name.replace("in_proj_", "in_proj."): x for name, x in layer.state_dict().items()}
    for layout, names in _LAYOUTS.items():
        if all(f"{name}.{kind}" in state for name in names for kind in ("weight", "bias")):
            weights: dict[str, Tensor] = {}
            for kind in ("weight", "bias"):
                found = [state[f"{name}.{kind}"] for name in names]
                if len(found) < len(_PARTS):
                    found[-1:] = found[-1].chunk(3)
                weights |= {f"{part}.{kind}": x for part, x in zip(_PARTS, found, strict=True)}
            return layout, weights
    raise ValueError("a former takes the layers of BERT, ViT, CLIP, SigLIP and FLAVA only")
