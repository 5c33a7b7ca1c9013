"""Loading pretrained networks through `transformers` and `open_clip`, which import slowly."""

import json
from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any

import torch

from mmkg.encoders.source import OPEN_CLIP_CONFIG, ModelSource


def load_pretrained(kind: Any, source: ModelSource, **options: Any) -> Any:
    """`kind.from_pretrained`, at the pinned version and without the library's own chatter."""
    # Left unsaid, the library would offer to run code that came with the model.
    options["trust_remote_code"] = False
    with _quiet_transformers():
        if source.repository is None:
            return kind.from_pretrained(source.folder, **options)
        return kind.from_pretrained(source.repository, revision=source.version, **options)


def load_transformer(source: ModelSource, part: str | None = None) -> Any:
    """The model. FLAVA holds several, of which `part` picks the "text" or the "image" one."""
    from transformers import AutoModel

    model, report = load_pretrained(
        AutoModel, source, dtype=torch.float32, output_loading_info=True
    )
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

    # open_clip would let transformers offer to run a text tower's own code. This refuses first.
    config = json.loads((source.folder / OPEN_CLIP_CONFIG).read_bytes())
    if tower := config["model_cfg"]["text_cfg"].get("hf_model_name"):
        AutoConfig.from_pretrained(tower, trust_remote_code=False)
    if source.repository is not None:
        _fetch_open_clip_weights(source.repository, source.version)
    model, _, transform = open_clip.create_model_and_transforms(
        f"local-dir:{source.folder}", require_pretrained=True
    )
    return model.eval(), transform


def _fetch_open_clip_weights(repository: str, commit: str) -> None:
    from huggingface_hub import hf_hub_download
    from huggingface_hub.errors import EntryNotFoundError

    try:
        hf_hub_download(repository, "open_clip_model.safetensors", revision=commit)
    except EntryNotFoundError:
        hf_hub_download(repository, "open_clip_pytorch_model.bin", revision=commit)


@contextmanager
def _quiet_transformers() -> Iterator[None]:
    from transformers.utils import logging

    verbosity = logging.get_verbosity()
    logging.set_verbosity_error()
    hook = logging.set_tqdm_hook(lambda bar, args, kwargs: bar(*args, **kwargs | {"disable": True}))
    try:
        yield
    finally:
        logging.set_verbosity(verbosity)
        logging.set_tqdm_hook(hook)
