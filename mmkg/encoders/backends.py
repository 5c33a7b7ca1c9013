"""Loading pretrained networks through `transformers` and `open_clip`, which import slowly."""

from typing import Any

import torch

from mmkg.encoders.source import OPEN_CLIP_CONFIG, ModelSource

_TOKENIZER_FILES = ("tokenizer.json", "vocab.*", "*.model")


def load_pretrained(kind: Any, source: ModelSource, **options: Any) -> Any:
    """`kind.from_pretrained`, from files that are here and without the library's own chatter."""
    from transformers.utils import logging

    verbosity = logging.get_verbosity()
    logging.set_verbosity_error()
    hook = logging.set_tqdm_hook(lambda bar, args, kwargs: bar(*args, **kwargs | {"disable": True}))
    try:
        # Left unsaid, the library would offer to run code that came with the model.
        return kind.from_pretrained(source.folder, trust_remote_code=False, **options)
    finally:
        logging.set_verbosity(verbosity)
        logging.set_tqdm_hook(hook)


def load_tokenizer(source: ModelSource) -> Any:
    from transformers import AutoTokenizer

    source.fetch(*_TOKENIZER_FILES)
    # The library would make up a tokenizer to which every word is unknown.
    if not source.has(*_TOKENIZER_FILES):
        raise ValueError("its files lack a tokenizer")
    return load_pretrained(AutoTokenizer, source)


def load_transformer(source: ModelSource, part: str | None = None) -> Any:
    """The model, or a T5's encoder. Of FLAVA's several, `part` picks the "text" or "image" one."""
    from transformers import AutoModel, AutoModelForTextEncoding

    source.fetch()
    is_t5 = source.read("config.json").get("model_type") in ("t5", "mt5", "umt5")
    kind = AutoModelForTextEncoding if is_t5 else AutoModel
    model, report = load_pretrained(kind, source, dtype=torch.float32, output_loading_info=True)
    # The library fills missing weights with noise. Only the pooler, which we never read, may be.
    missing = sorted(key for key in report["missing_keys"] if "pooler" not in key)
    if missing:
        raise ValueError(f"its files lack weights such as {missing[0]}")
    if part and model.config.model_type == "flava":
        model = getattr(model, f"{part}_model")
    return model.eval()


def layers_of(model: Any) -> list[Any]:
    """The transformer layers of a model from either library: its longest list of modules."""
    return list(max((m for m in model.modules() if _is_stack(m)), key=len))


def _is_stack(module: Any) -> bool:
    return isinstance(module, torch.nn.ModuleList | torch.nn.Sequential) and any(
        isinstance(part, torch.nn.LayerNorm) for layer in module[:1] for part in layer.modules()
    )


def load_open_clip(source: ModelSource) -> tuple[Any, Any]:
    """The model and its evaluation transform."""
    import open_clip
    from transformers import AutoConfig

    source.fetch()
    changes = {}
    if tower := source.text_tower:
        # open_clip would let transformers offer to run a text tower's own code. This refuses first.
        load_pretrained(AutoConfig, tower)
        pinned = {"hf_model_name": str(tower.folder), "hf_model_pretrained": False}
        changes["text_cfg"] = _text_config(source) | pinned
    model, _, transform = open_clip.create_model_and_transforms(
        f"local-dir:{source.folder}", require_pretrained=True, **changes
    )
    return model.eval(), transform


def load_clip_tokenizer(source: ModelSource) -> Any:
    """From the model's own files, whichever repository its configuration names."""
    import open_clip

    if _text_config(source).get("hf_tokenizer_name"):
        load_tokenizer(source)  # Refuses one that is code; open_clip would ask.
    return open_clip.get_tokenizer(f"local-dir:{source.folder}")


def _text_config(source: ModelSource) -> dict[str, Any]:
    return source.read(OPEN_CLIP_CONFIG)["model_cfg"].get("text_cfg", {})
