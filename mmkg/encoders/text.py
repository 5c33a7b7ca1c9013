"""Frozen text encoders."""

from collections.abc import Callable, Sequence
from functools import cached_property

import torch
import torch.nn.functional as F
from torch import Tensor

from mmkg.encoders.backends import load_open_clip, load_pretrained, load_transformer
from mmkg.encoders.cache import Features
from mmkg.encoders.source import ModelSource, loading


class TextEncoder:
    """Texts to unit vectors: a BERT-like model's mean token, or a CLIP text tower's output.

    The weights load at the first call, so a run that finds all in the cache never loads them.
    """

    def __init__(self, name: str, max_tokens: int = 128, device: str = "cpu") -> None:
        self.source = ModelSource.find(name)
        self.max_tokens = max_tokens
        self.device = device
        self.identity = f"text 1 {self.source.version} {max_tokens}"

    def __call__(self, texts: Sequence[str]) -> Features:
        network = self._network
        with torch.no_grad():
            return {"pooled": F.normalize(network(list(texts)).cpu())}

    @cached_property
    def _network(self) -> Callable[[list[str]], Tensor]:
        with loading(self.source.name):
            return self._clip_tower() if self.source.open_clip else self._transformer()

    def _clip_tower(self) -> Callable[[list[str]], Tensor]:
        import open_clip
        from transformers import AutoTokenizer

        source = self.source
        model = load_open_clip(source)[0].to(self.device)
        if (source.folder / "tokenizer_config.json").exists():
            load_pretrained(AutoTokenizer, source)  # Refuses one that is code; open_clip would ask.
        tokenize = open_clip.get_tokenizer(
            source.name if source.repository else f"local-dir:{source.folder}"
        )
        return lambda texts: model.encode_text(tokenize(texts).to(self.device))

    def _transformer(self) -> Callable[[list[str]], Tensor]:
        from transformers import AutoTokenizer

        model = load_transformer(self.source).to(self.device)
        if model.main_input_name != "input_ids" or hasattr(model, "vision_model"):
            raise ValueError("it is not a BERT-like text model")
        tokenizer = load_pretrained(AutoTokenizer, self.source)
        length = min(self.max_tokens, tokenizer.model_max_length)

        def mean_token(texts: list[str]) -> Tensor:
            tokens = tokenizer(
                texts, padding=True, truncation=True, max_length=length, return_tensors="pt"
            ).to(self.device)
            mask = tokens["attention_mask"].unsqueeze(2)
            return (model(**tokens).last_hidden_state * mask).sum(1) / mask.sum(1)

        return mean_token
