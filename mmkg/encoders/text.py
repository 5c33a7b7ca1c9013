"""Frozen text encoders."""

from collections.abc import Callable, Sequence
from dataclasses import astuple, replace
from functools import cached_property
from typing import Any

import torch
import torch.nn.functional as F
from torch import Tensor

from mmkg.encoders.backends import (
    load_clip_tokenizer,
    load_open_clip,
    load_tokenizer,
    load_transformer,
)
from mmkg.encoders.cache import Features
from mmkg.encoders.languages import MULTILINGUAL, is_foreign
from mmkg.encoders.sentences import SentenceModules
from mmkg.encoders.source import ModelSource, loading
from mmkg.runtime.products import frozen_layers

# Texts to tokens [B, L, D], and which of those [B, L] are no padding.
Network = Callable[[list[str]], tuple[Tensor, Tensor]]


class TextEncoder:
    """Texts to unit vectors: a transformer's pooled tokens, or a CLIP text tower's output.

    With `modules`, a sentence-transformers model has its own prompt, pooling and dense layers;
    otherwise the vector is the mean token. `prompt` and a space go before each text, in place of
    the model's own prompt. With `spans`, also the mean token of each of that many equal parts of
    the text. Without `layers`, the tokens are the word embeddings themselves.
    The weights load at the first call, so a run that finds all in the cache never loads them.
    """

    def __init__(
        self,
        name: str,
        max_tokens: int = 128,
        device: str = "cpu",
        spans: int = 0,
        layers: bool = True,
        *,
        revision: str | None = None,
        modules: bool = True,
        prompt: str | None = None,
    ) -> None:
        self.source = ModelSource.find(name, revision)
        self.modules = SentenceModules()
        # The English defaults take the mean token, so they need no file beyond a plain BERT's.
        if modules and layers and not self.source.open_clip and name not in MULTILINGUAL:
            with loading(name):
                self.modules = SentenceModules.of(self.source, max_tokens)
        if prompt is not None:
            self.modules = replace(self.modules, prompt=prompt and f"{prompt} ")
        self.max_tokens = self.modules.max_tokens or max_tokens
        self.device = device
        self.identity = f"text 1 {self.source.revision} {max_tokens}"
        self.identity += f" spans {spans}" * bool(spans) + " no layers" * (not layers)
        self.identity += f" {astuple(self.modules)}" * (self.modules != SentenceModules())
        self.spans, self.layers = spans, layers

    def __call__(self, texts: Sequence[str]) -> Features:
        network, pool = self._network, self._pool
        with frozen_layers():
            tokens, mask = network(list(map(self.modules.prepared, texts)))
            features = {"pooled": F.normalize(pool(tokens, mask))}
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

    def unread(self, word: str) -> float:
        """The share of a word that is lost on this encoder, from 0 to 1."""
        # These spell Cyrillic, Greek or Arabic letter by letter, and know none of the words.
        if self.source.name in MULTILINGUAL and is_foreign(word):
            return 1.0
        own = self._tokenizer
        # CLIP's own tokenizer falls back on bytes, and has no unknown token.
        if self.source.open_clip and (own := getattr(own, "tokenizer", None)) is None:
            return 0.0
        ids = own.encode(word, add_special_tokens=False)
        if ids and own.unk_token_id not in ids:
            return 0.0
        kept = own.decode(ids, skip_special_tokens=True).replace(" ", "")
        return max(0.0, 1 - len(kept) / len(word))

    @cached_property
    def _tokenizer(self) -> Any:
        with loading(self.source.name):
            return (load_clip_tokenizer if self.source.open_clip else load_tokenizer)(self.source)

    @cached_property
    def _pool(self) -> Callable[[Tensor, Tensor], Tensor]:
        with loading(self.source.name):
            return self.modules.pooling(self.source, self.device)

    @cached_property
    def _network(self) -> Network:
        with loading(self.source.name), torch.no_grad():
            network = self._clip_tower() if self.source.open_clip else self._transformer()
            network(["a", "a b c"])  # A model that needs more than a text is refused here, by name.
        return network

    def _clip_tower(self) -> Network:
        if not self.layers:
            raise ValueError("pretrained_layers=false needs a BERT-like text model")
        model, tokenize = load_open_clip(self.source)[0].to(self.device), self._tokenizer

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
        # GPT-2 has no token for padding. Any will do, as it comes last and is masked.
        tokenizer.pad_token = tokenizer.pad_token or tokenizer.eos_token
        tokenizer.padding_side = "right"

        def all_tokens(texts: list[str]) -> tuple[Tensor, Tensor]:
            tokens = tokenizer(
                texts, padding=True, truncation=True, max_length=length, return_tensors="pt"
            ).to(self.device)
            mask = tokens["attention_mask"].bool()
            if self.layers:
                return model(**tokens).last_hidden_state, mask
            return model.get_input_embeddings()(tokens["input_ids"]), mask

        return all_tokens
