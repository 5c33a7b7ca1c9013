"""What a sentence-transformers model does around its transformer: prompt, pooling, dense layers."""

from collections.abc import Callable
from dataclasses import dataclass

import safetensors.torch
import torch
import torch.nn.functional as F
from torch import Tensor, nn

from mmkg.encoders.source import MODULE_FILES, ModelSource

# Tokens [B, L, D] and their weights [B, L, 1], which are 0 for the padding at the end, to [B, D].
_POOLINGS: dict[str, Callable[[Tensor, Tensor], Tensor]] = {
    "cls": lambda x, real: x[:, 0],
    "max": lambda x, real: x.masked_fill(real == 0, -torch.inf).amax(1),
    "mean": lambda x, real: (x * real).sum(1) / real.sum(1),
    "mean_sqrt_len_tokens": lambda x, real: (x * real).sum(1) / real.sum(1).sqrt(),
    "weightedmean": lambda x, real: _POOLINGS["mean"](x, real * real.cumsum(1)),
    "lasttoken": lambda x, real: x.take_along_dim(real.sum(1, keepdim=True).long() - 1, 1)[:, 0],
}
# Most published models have a flag for each of them in place of a list.
_FLAGS = ("cls_token", "max_tokens", "mean_tokens", "mean_sqrt_len_tokens", "weightedmean_tokens")


@dataclass(frozen=True)
class SentenceModules:
    """The defaults give the mean token, as for a model that has no `modules.json`."""

    prompt: str = ""
    lower_case: bool = False
    max_tokens: int | None = None
    poolings: tuple[str, ...] = ("mean",)
    pools_prompt: bool = True
    layers: tuple[str | None, ...] = ()
    """After the pooling: the folder of a dense layer, or None for a normalisation."""

    @classmethod
    def of(cls, source: ModelSource, max_tokens: int) -> "SentenceModules":
        """The model's own. Its limit on tokens is kept only if it is below `max_tokens`."""
        source.fetch(MODULE_FILES)
        if not (modules := source.read("modules.json")):
            config = source.read("config.json")
            causal = (config.get("architectures") or [""])[0].endswith("ForCausalLM")
            return cls(poolings=("lasttoken",)) if causal and config.get("is_causal", 1) else cls()
        own = (module["type"].startswith("sentence_transformers.") for module in modules)
        kinds = [module["type"].rpartition(".")[2] for module in modules]
        first = source.read("sentence_bert_config.json")
        if (
            not all(own)
            or kinds[:2] != ["Transformer", "Pooling"]
            or {*kinds[2:]} - {"Dense", "Normalize"}
            or modules[0]["path"]
            or first.get("processing_kwargs")
        ):
            raise ValueError(f"its modules ({', '.join(kinds)}) are not the usual ones")
        layers = [m["path"] if k == "Dense" else None for m, k in zip(modules, kinds, strict=True)]
        while len(layers) > 2 and layers[-1] is None:  # Every feature is normalised in the end.
            layers.pop()
        if not (pooling := source.read(f"{modules[1]['path']}/config.json")):
            raise ValueError(f"it lacks {modules[1]['path']}/config.json")
        flags = zip(_POOLINGS, (*_FLAGS, "lasttoken"), strict=True)
        modes = pooling.get("pooling_mode") or [
            m for m, f in flags if pooling.get(f"pooling_mode_{f}")
        ]
        about, limit = source.read("config_sentence_transformers.json"), first.get("max_seq_length")
        return cls(
            about.get("prompts", {}).get(about.get("default_prompt_name")) or "",
            first.get("do_lower_case", False),
            limit if limit and limit < max_tokens else None,
            (modes,) if isinstance(modes, str) else tuple(modes or ["mean"]),
            pooling.get("include_prompt", True),
            tuple(layers[2:]),
        )

    def prepared(self, text: str) -> str:
        """What the tokenizer gets."""
        return (self.prompt + text).lower() if self.lower_case else self.prompt + text

    def pooling(self, source: ModelSource, device: str) -> Callable[[Tensor, Tensor], Tensor]:
        """From tokens [B, L, D] and their mask [B, L] to vectors [B, D'] of any length."""
        if self.prompt and not self.pools_prompt:
            raise ValueError("it leaves its prompt out of the pooling")
        if self.poolings == ("mean",) and not self.layers:
            return lambda tokens, mask: (tokens * mask.unsqueeze(2)).sum(1)
        layers = [_dense(source, path, device) if path else F.normalize for path in self.layers]

        def pool(tokens: Tensor, mask: Tensor) -> Tensor:
            real = mask.unsqueeze(2).float()
            x = torch.cat([_POOLINGS[mode](tokens, real) for mode in self.poolings], 1)
            for layer in layers:
                x = layer(x)
            return x

        return pool


def _dense(source: ModelSource, path: str, device: str) -> Callable[..., Tensor]:
    config, file = source.read(f"{path}/config.json"), source.folder / path / "model.safetensors"
    activation = config.get("activation_function", "torch.nn.Tanh")
    of_tokens = config.get("module_input_name", "sentence_embedding") != "sentence_embedding"
    if of_tokens or config.get("use_residual") or not activation.startswith("torch.nn."):
        raise ValueError(f"its module {path} is no plain dense layer")
    if file.exists():
        weights = safetensors.torch.load_file(file, device)
    else:
        weights = torch.load(file.with_name("pytorch_model.bin"), device, weights_only=True)
    linear = nn.Linear(
        config["in_features"], config["out_features"], "linear.bias" in weights, "meta"
    )
    linear.load_state_dict({k.removeprefix("linear."): x for k, x in weights.items()}, assign=True)
    return nn.Sequential(linear, getattr(nn, activation.rpartition(".")[2])()).float()
