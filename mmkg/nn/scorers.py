"""Scorers: how well each candidate answers (entity, relation, ?)."""

import math
from typing import Any

import torch
from torch import Tensor, nn

from mmkg.nn.distances import summed_distances
from mmkg.nn.product_loss import product_cross_entropy
from mmkg.nn.tables import INITIAL_SCALE, small_embedding

LEAST_FOR_NUMPY = 1_000_000


class Scorer(nn.Module):
    """Turns a query into a vector, so that one matrix product scores every candidate.

    The asking entity is its own nearest neighbour, and seldom the answer. Its score is therefore
    not that product but one learned number per relation. Distances have no natural zero, so there
    the number is added.

    A subclass defines `query`, and may define `match`, `score_relations` and `norm_penalty`.
    """

    # Lets the self score travel as far as a product does, under the embeddings' learning rate.
    SELF_SCORE_GAIN = 5.0
    SELF_SCORE_REPLACES = True

    def __init__(self, channels: int, num_relations: int, scale: float = INITIAL_SCALE) -> None:
        super().__init__()
        self.relations = small_embedding(num_relations, channels, scale)
        self.self_score = small_embedding(num_relations, 1, 0.0)

    def query(self, x: Tensor, relation: Tensor) -> Tensor:
        """Entity vectors and relation vectors, both [Q, channels], to query vectors."""
        raise NotImplementedError

    def match(self, queries: Tensor, targets: Tensor) -> Tensor:
        is_plain = queries.is_cpu and queries.dtype == targets.dtype == torch.float32
        is_large = targets.numel() >= LEAST_FOR_NUMPY and not torch.is_grad_enabled()
        # On AMD processors numpy's BLAS is quicker than torch's, unless their threads compete.
        if is_plain and is_large and torch.get_num_threads() == 1:
            return torch.from_numpy(queries.detach().numpy() @ targets.detach().numpy().T)
        return queries @ targets.T

    def forward(
        self,
        x: Tensor,
        entity: Tensor,
        relation: Tensor,
        candidates: Tensor | None = None,
        asking: Tensor | None = None,
    ) -> Tensor:
        """Scores [Q, C] of the `candidates`, or of all. They and `entity` are rows of `x`.

        `asking` has other vectors for the same entities, for when they ask.
        """
        askers = (x if asking is None else asking).index_select(0, entity)
        queries = self.query(askers, self.relations(relation))
        own = self.self_score(relation) * self.SELF_SCORE_GAIN
        if candidates is None:
            scores = self.match(queries, x)
            put = scores.scatter_ if self.SELF_SCORE_REPLACES else scores.scatter_add_
            return put(1, entity.unsqueeze(1), own.to(scores.dtype))
        scores = self.match(queries, x.index_select(0, candidates))
        own = own if self.SELF_SCORE_REPLACES else own + scores
        return torch.where(candidates == entity.unsqueeze(1), own, scores)

    def penalty(self, x: Tensor, entity: Tensor, relation: Tensor, answer: Tensor) -> Tensor:
        """N3 of each query's three vectors, averaged."""
        of_entities = self._penalty_of(x, torch.cat([entity, answer]))
        return (of_entities + self._penalty_of(self.relations.weight, relation)) / len(entity)

    def _penalty_of(self, table: Tensor, rows: Tensor) -> Tensor:
        if len(table) > len(rows):
            return self.norm_penalty(table.index_select(0, rows)).sum()
        return self.norm_penalty(table).index_select(0, rows).sum()

    def softmax_loss(
        self, x: Tensor, entity: Tensor, relation: Tensor, answer: Tensor, correction: Tensor
    ) -> Tensor | None:
        """The cross-entropy of `forward` among all rows of `x`, if that is one matrix product."""
        kind = type(self)
        if (kind.match, kind.forward) != (Scorer.match, Scorer.forward):
            return None
        if not self.SELF_SCORE_REPLACES:
            return None
        queries = self.query(x.index_select(0, entity), self.relations(relation))
        own = self.self_score(relation) * self.SELF_SCORE_GAIN
        return product_cross_entropy(queries, x, own, entity, answer, correction)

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


class DistanceScorer(Scorer):
    """Scores by minus a distance. A margin would change no softmax.

    An entity of which nothing is known has a zero vector, and the origin is near every query. So it
    is put as far away as an unrelated vector of the query's size would be.
    """

    SELF_SCORE_REPLACES = False
    MODULI = False

    def match(self, queries: Tensor, targets: Tensor) -> Tensor:
        factor = torch.where(targets.any(1), -1.0, -math.sqrt(2))
        return summed_distances(queries, targets, self.MODULI) * factor


class TransE(DistanceScorer):
    """s = -||h + r - t||_1 (Bordes et al., 2013)."""

    def query(self, x: Tensor, relation: Tensor) -> Tensor:
        return x + relation


class RotatE(DistanceScorer):
    """s = -sum_k |h_k exp(i phi_k) - t_k| (Sun et al., 2019).

    The real parts come first and then the imaginary ones, so `channels` is twice the rank.
    """

    MODULI = True
    # Phases must travel further than coordinates, under the same learning rate.
    PHASE_GAIN = 4.0
    # A row of `x` is an embedding less this number. Embeddings then start away from the origin,
    # where a turn can carry all heads towards one tail.
    START = 0.4

    def __init__(self, channels: int, num_relations: int) -> None:
        if channels % 2:
            raise ValueError(f"RotatE needs an even number of channels, not {channels}.")
        super().__init__(channels // 2, num_relations, scale=0.05)

    def query(self, x: Tensor, relation: Tensor) -> Tensor:
        phase = self.PHASE_GAIN * relation
        (real, imaginary), cos, sin = x.chunk(2, 1), phase.cos(), phase.sin()
        real = real + self.START
        return torch.cat(
            [real * cos - imaginary * sin - self.START, real * sin + imaginary * cos], 1
        )


class ConvTransE(Scorer):
    """SACN's convolutional scorer (Shang et al., 2019), with h and r as two channels:

    s = ReLU(BN(W vec(ReLU(BN(conv1d(BN([h; r]))))))) . t

    A pair's relation comes from a small network of its own, as one pass per relation is too dear.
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
        self.relation_head = nn.Sequential(
            nn.Linear(2 * channels, channels), nn.ReLU(), nn.Linear(channels, num_relations)
        )

    def query(self, x: Tensor, relation: Tensor) -> Tensor:
        return self.network(torch.stack([x, relation], 1))

    def score_relations(self, entity_x: Tensor, answer_x: Tensor) -> Tensor:
        return self.relation_head(torch.cat([entity_x, answer_x], 1))


def _as_complex(x: Tensor) -> Tensor:
    return torch.view_as_complex(
        x.to(torch.promote_types(x.dtype, torch.float32)).contiguous().unflatten(1, (-1, 2))
    )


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
