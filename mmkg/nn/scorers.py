"""Scorers: how well each candidate answers (entity, relation, ?)."""

from typing import Any

import torch
from torch import Tensor, nn

INITIAL_SCALE = 1e-3


def small_embedding(count: int, width: int, scale: float = INITIAL_SCALE) -> nn.Embedding:
    return nn.Embedding.from_pretrained(torch.randn(count, width) * scale, freeze=False)


class Scorer(nn.Module):
    """Turns a query into a vector, so that one matrix product scores every candidate.

    The asking entity is its own nearest neighbour, and seldom the answer. Its score is therefore
    not that product but one learned number per relation.

    A subclass defines `query`, and may define `score_relations` and `norm_penalty`.
    """

    # Lets the self score travel as far as a product does, under the embeddings' learning rate.
    SELF_SCORE_GAIN = 5.0

    def __init__(self, channels: int, num_relations: int, scale: float = INITIAL_SCALE) -> None:
        super().__init__()
        self.relations = small_embedding(num_relations, channels, scale)
        self.self_score = small_embedding(num_relations, 1, 0.0)

    def query(self, x: Tensor, relation: Tensor) -> Tensor:
        """Entity vectors and relation vectors, both [Q, channels], to query vectors."""
        raise NotImplementedError

    def forward(
        self, x: Tensor, entity: Tensor, relation: Tensor, candidates: Tensor | None = None
    ) -> Tensor:
        """Scores [Q, C] of the `candidates`, or of all. They and `entity` are rows of `x`."""
        queries = self.query(x.index_select(0, entity), self.relations(relation))
        own = self.self_score(relation) * self.SELF_SCORE_GAIN
        if candidates is None:
            return (queries @ x.T).scatter_(1, entity.unsqueeze(1), own)
        scores = queries @ x.index_select(0, candidates).T
        return torch.where(candidates == entity.unsqueeze(1), own, scores)

    def score_relations(self, entity_x: Tensor, answer_x: Tensor) -> Tensor | None:
        """Scores [Q, num_relations] for the link of each pair; None if that is not one product."""
        return None

    def norm_penalty(self, x: Tensor) -> Tensor:
        """Each row's N3 norm: the sum of its cubed magnitudes."""
        return x.abs().pow(3).sum(1)


class DistMult(Scorer):
    """s = sum(h * r * t) (Yang et al., 2015)."""

    def query(self, x: Tensor, relation: Tensor) -> Tensor:
        return x * relation

    def score_relations(self, entity_x: Tensor, answer_x: Tensor) -> Tensor:
        return (entity_x * answer_x) @ self.relations.weight.T


class ComplEx(Scorer):
    """s = Re sum(h * r * conj(t)) (Trouillon et al., 2016).

    Real and imaginary parts alternate, so `channels` is twice the rank.
    """

    def __init__(self, channels: int, num_relations: int) -> None:
        if channels % 2:
            raise ValueError(f"ComplEx needs an even number of channels, not {channels}.")
        super().__init__(channels, num_relations)

    def query(self, x: Tensor, relation: Tensor) -> Tensor:
        return _as_real(_as_complex(x) * _as_complex(relation))

    def score_relations(self, entity_x: Tensor, answer_x: Tensor) -> Tensor:
        pairs = _as_real(_as_complex(entity_x).conj() * _as_complex(answer_x))
        return pairs @ self.relations.weight.T

    def norm_penalty(self, x: Tensor) -> Tensor:
        return _CubedModuli.apply(x)


class ConvTransE(Scorer):
    """SACN's convolutional scorer (Shang et al., 2019), with h and r as two channels:

    s = ReLU(BN(W vec(ReLU(BN(conv1d(BN([h; r]))))))) . t
    """

    def __init__(
        self,
        channels: int,
        num_relations: int,
        filters: int = 32,
        kernel_size: int = 5,
        dropout: float = 0.2,
    ) -> None:
        super().__init__(channels, num_relations, scale=channels**-0.5)
        self.network = nn.Sequential(
            nn.BatchNorm1d(2),
            nn.Conv1d(2, filters, kernel_size, padding="same"),
            nn.BatchNorm1d(filters),
            nn.ReLU(),
            nn.Flatten(),
            nn.Linear(filters * channels, channels),
            nn.Dropout(dropout),
            nn.BatchNorm1d(channels),
            nn.ReLU(),
        )

    def query(self, x: Tensor, relation: Tensor) -> Tensor:
        return self.network(torch.stack([x, relation], 1))


def _as_complex(x: Tensor) -> Tensor:
    return torch.view_as_complex(x.contiguous().unflatten(1, (-1, 2)))


def _as_real(z: Tensor) -> Tensor:
    return torch.view_as_real(z).flatten(1)


class _CubedModuli(torch.autograd.Function):
    """sum |z|^3 by row. Its gradient 3|z|z takes one pass and, unlike sqrt's, exists at zero."""

    @staticmethod
    def forward(ctx: Any, x: Tensor) -> Tensor:
        real, imaginary = x[:, 0::2], x[:, 1::2]
        squared = torch.addcmul(real * real, imaginary, imaginary)
        moduli = squared.sqrt()
        ctx.save_for_backward(x, moduli)
        return (squared * moduli).sum(1)

    @staticmethod
    def backward(ctx: Any, grad: Tensor) -> Tensor:
        x, moduli = ctx.saved_tensors
        return _as_real(_as_complex(x) * (moduli * (3 * grad).unsqueeze(1)))
