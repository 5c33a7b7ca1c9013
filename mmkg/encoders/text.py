"""Frozen text encoders."""

from collections.abc import Callable, Sequence
from functools import cached_property
from typing import Any

import torch
import torch.nn.functional as F
from torch import Tensor

from mmkg.encoders.backends import load_open_clip, load_pretrained, load_transformer
from mmkg.encoders.cache import Features
from mmkg.encoders.source import ModelSource, loading

# Texts to tokens [B, L, D], and which of those [B, L] are no padding.
Network = Callable[[list[str]], tuple[Tensor, Tensor]]


class TextEncoder:
    """Texts to unit vectors: a BERT-like model's mean token, or a CLIP text tower's output.

    With `spans`, also the mean token of each of that many equal parts of the text. Without
    `layers`, the tokens are the word embeddings themselves.
    The weights load at the first call, so a run that finds all in the cache never loads them.
    """

    def __init__(
        self,
        name: str,
        max_tokens: int = 128,
        device: str = "cpu",
        spans: int = 0,
        layers: bool = True,
    ) -> None:
        self.source = ModelSource.find(name)
        self.max_tokens = max_tokens
        self.device = device
        self.identity = f"text 1 {self.source.version} {max_tokens}"
        self.identity += f" spans {spans}" * bool(spans) + " no layers" * (not layers)
        self.spans, self.layers = spans, layers

    def __call__(self, texts: Sequence[str]) -> Features:
        network = self._network
        with torch.no_grad():
            tokens, mask = network(list(texts))
        features = {"pooled": F.normalize((tokens * mask.unsqueeze(2)).sum(1))}
        if self.spans:
            parts = (
                F.adaptive_avg_pool1d(own[real].T, self.spans).T
                for own, real in zip(tokens, mask, strict=True)
            )
            features["regions"] = F.normalize(torch.stack(list(parts)), dim=2)
        return {name: x.cpu() for name, x in features.items()}

    def lengths(self, texts: Sequence[str]) -> list[int]:
        """In tokens, which is what a batch is padded by; in letters for a CLIP tower."""
        if not texts or self.source.open_clip:
            return list(map(len, texts))
        encoded = self._tokenizer(list(texts), truncation=True, max_length=self.max_tokens)
        return list(map(len, encoded["input_ids"]))

    @cached_property
    def _tokenizer(self) -> Any:
        from transformers import AutoTokenizer

        with loading(self.source.name):
            return load_pretrained(AutoTokenizer, self.source)

    @cached_property
    def _network(self) -> Network:
        with loading(self.source.name):
            return self._clip_tower() if self.source.open_clip else self._transformer()

    def _clip_tower(self) -> Network:
        import open_clip
        from transformers import AutoTokenizer

        if not self.layers:
            raise ValueError("pretrained_layers=false needs a BERT-like text model")
        source = self.source
        model = load_open_clip(source)[0].to(self.device)
        if (source.folder / "tokenizer_config.json").exists():
            load_pretrained(AutoTokenizer, source)  # Refuses one that is code; open_clip would ask.
        tokenize = open_clip.get_tokenizer(
            source.name if source.repository else f"local-dir:{source.folder}"
        )

        def one_token(texts: list[str]) -> tuple[Tensor, Tensor]:
            token = model.encode_text(tokenize(texts).to(self.device)).unsqueeze(1)
            return token, torch.ones_like(token[..., 0], dtype=torch.bool)

        return one_token

    def _transformer(self) -> Network:
        model = load_transformer(self.source, "text").to(self.device)
        if model.main_input_name != "input_ids" or hasattr(model, "vision_model"):
            raise ValueError("it is not a BERT-like text model")
        tokenizer = self._tokenizer
        length = min(self.max_tokens, tokenizer.model_max_length)

        def all_tokens(texts: list[str]) -> tuple[Tensor, Tensor]:
            tokens = tokenizer(
                texts, padding=True, truncation=True, max_length=length, return_tensors="pt"
            ).to(self.device)
            mask = tokens["attention_mask"].bool()
            if self.layers:
                return model(**tokens).last_hidden_state, mask
            return model.get_input_embeddings()(tokens["input_ids"]), mask

        return all_tokens
