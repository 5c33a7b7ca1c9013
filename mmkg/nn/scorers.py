"""Scorers: how well each candidate answers (entity, relation, ?)."""

import math
from typing import Any

import torch
from torch import Tensor, nn

from mmkg.nn.distances import summed_distances
from mmkg.nn.losses import ProductCrossEntropy
from mmkg.nn.relation_text import RelationText
from mmkg.nn.tables import INITIAL_SCALE, small_embedding
from mmkg.runtime.products import linear, suits_onednn

LEAST_FOR_NUMPY = 1_000_000


class Scorer(nn.Module):
    """Turns a query into a vector, so that one matrix product scores every candidate.

    A query's entity is its own nearest neighbour, and seldom the answer. Its logit is therefore
    not that product but one learned number per relation. Distances have no natural zero, so there
    the number is added.

    A subclass defines `query`, and may define `match`, `score_relations` and `norm_penalty`.

    Args:
        channels: The width of the relation vectors, and so as a rule of the entity vectors.
        num_relations: Twice the graph's, as each is asked both ways.
        scale: The standard deviation of the relation vectors' starting values.
    """

    # Lets the self score travel as far as a product does, under the embeddings' learning rate.
    SELF_SCORE_GAIN = 5.0
    SELF_SCORE_REPLACES = True

    def __init__(self, channels: int, num_relations: int, scale: float = INITIAL_SCALE) -> None:
        super().__init__()
        self.relations = small_embedding(num_relations, channels, scale)
        self.self_score = small_embedding(num_relations, 1, 0.0)

    def query(self, x: Tensor, relation: Tensor) -> Tensor:
        """Query vectors from entity vectors `x` and `relation` vectors, `[Q, channels]` each."""
        raise NotImplementedError

    def relation_vectors(self, relation: Tensor) -> Tensor:
        """What `query` gets for the ids `relation` `[Q]`."""
        return self.relations(relation)

    def match(self, queries: Tensor, targets: Tensor) -> Tensor:
        """Logits `[Q, C]`: the dot products of Q `queries` and C candidates' vectors `targets`."""
        is_plain = queries.is_cpu and queries.dtype == targets.dtype == torch.float32
        is_large = targets.numel() >= LEAST_FOR_NUMPY and not torch.is_grad_enabled()
        # On AMD processors oneDNN is the quickest with AVX-512. Without, numpy's BLAS is quicker
        # than torch's, unless their threads compete.
        if suits_onednn(queries, targets) and torch.backends.cpu.get_cpu_capability() == "AVX512":
            return linear(queries, targets)
        if is_plain and is_large and torch.get_num_threads() == 1:
            return torch.from_numpy(queries.detach().numpy() @ targets.detach().numpy().T)
        return queries @ targets.T

    def forward(
        self,
        x: Tensor,
        entity: Tensor,
        relation: Tensor,
        candidates: Tensor | None = None,
        query_x: Tensor | None = None,
    ) -> Tensor:
        """The logits `[Q, C]` of the candidates as answers to each query.

        Args:
            x: Entity vectors `[N, channels]`.
            entity: Each query's row of `x`, `[Q]`.
            relation: Each query's relation, `[Q]`.
            candidates: Rows of `x`, `[C]`. By default all.
            query_x: Vectors like `x`, to take the queries' entities from instead.
        """
        queries, self_logit = self._queries(x if query_x is None else query_x, entity, relation)
        if candidates is None:
            logits = self.match(queries, x)
            put = logits.scatter_ if self.SELF_SCORE_REPLACES else logits.scatter_add_
            return put(1, entity.unsqueeze(1), self_logit.to(logits.dtype))
        logits = self.match(queries, x.index_select(0, candidates))
        self_logit = self_logit if self.SELF_SCORE_REPLACES else self_logit + logits
        return torch.where(candidates == entity.unsqueeze(1), self_logit, logits)

    def _queries(self, x: Tensor, entity: Tensor, relation: Tensor) -> tuple[Tensor, Tensor]:
        queries = self.query(x.index_select(0, entity), self.relation_vectors(relation))
        return queries, self.self_score(relation) * self.SELF_SCORE_GAIN

    def penalty(self, x: Tensor, entity: Tensor, relation: Tensor, answer: Tensor) -> Tensor:
        """The mean `norm_penalty` of `relation`, and of `entity` and `answer` in `x`; ids `[Q]`."""
        of_entities = self._penalty_of(x, torch.cat([entity, answer]))
        return (of_entities + self._penalty_of(self.relations.weight, relation)) / len(entity)

    def _penalty_of(self, table: Tensor, rows: Tensor) -> Tensor:
        if len(table) > len(rows):
            return self.norm_penalty(table.index_select(0, rows)).sum()
        return self.norm_penalty(table).index_select(0, rows).sum()

    def softmax_loss(
        self, x: Tensor, entity: Tensor, relation: Tensor, answer: Tensor, correction: Tensor
    ) -> Tensor | None:
        """The mean cross-entropy of `forward(x, entity, relation)` for the rows `answer` `[Q]`,
        with `correction` `[N]` added to wrong ones. None unless that is one matrix product."""
        kind = type(self)
        is_product = (kind.match, kind.forward) == (Scorer.match, Scorer.forward)
        if not (is_product and self.SELF_SCORE_REPLACES):
            return None
        queries, self_logit = self._queries(x, entity, relation)
        return ProductCrossEntropy.apply(queries, x, self_logit, entity, answer, correction)

    def score_relations(self, entity_x: Tensor, answer_x: Tensor) -> Tensor | None:
        """Logits `[Q, num_relations]` of the link from `entity_x` to `answer_x`; or None."""
        return None

    def norm_penalty(self, x: Tensor) -> Tensor:
        """The N3 norms `[N]` of `x` `[N, channels]`: the sums of their cubed magnitudes."""
        return x.abs().pow(3).sum(1)


class DistMult(Scorer):
    """`s = sum(h * r * t)` (Yang et al., 2015), as a `Scorer`."""

    def query(self, x: Tensor, relation: Tensor) -> Tensor:
        """`h * r`, for `h` in `x` and `r` in `relation`, `[Q, channels]` each."""
        return x * relation

    def score_relations(self, entity_x: Tensor, answer_x: Tensor) -> Tensor:
        """`s` `[Q, num_relations]` under every relation, from `entity_x` to `answer_x`."""
        return (entity_x * answer_x) @ self.relations.weight.T


class ComplEx(Scorer):
    """`s = Re sum(h * r * conj(t))` (Trouillon et al., 2016), as a `Scorer`.

    Real and imaginary parts alternate, so `channels` is twice the rank.
    """

    def __init__(self, channels: int, num_relations: int) -> None:
        if channels % 2:
            raise ValueError(f"ComplEx needs an even number of channels, not {channels}.")
        super().__init__(channels, num_relations)

    def query(self, x: Tensor, relation: Tensor) -> Tensor:
        """The complex `h * r`, for `h` in `x` and `r` in `relation`, `[Q, channels]` each."""
        return _as_real(_as_complex(x) * _as_complex(relation))

    def score_relations(self, entity_x: Tensor, answer_x: Tensor) -> Tensor:
        """`s` `[Q, num_relations]` under every relation, from `entity_x` to `answer_x`."""
        pairs = _as_real(_as_complex(entity_x).conj() * _as_complex(answer_x))
        return pairs @ self.relations.weight.T

    def norm_penalty(self, x: Tensor) -> Tensor:
        """The sum `[N]` of the cubed moduli in each row of `x` `[N, channels]`."""
        return _CubedModuli.apply(x)


class DistanceScorer(Scorer):
    """Scores by minus a distance. A margin would change no softmax.

    An entity of which nothing is known has a zero vector, and the origin is near every query. So it
    is put as far away as an unrelated vector of the query's size would be.
    """

    SELF_SCORE_REPLACES = False
    MODULI = False

    def match(self, queries: Tensor, targets: Tensor) -> Tensor:
        """Minus the distances `[Q, C]`."""
        factor = torch.where(targets.any(1), -1.0, -math.sqrt(2))
        return summed_distances(queries, targets, self.MODULI) * factor


class TransE(DistanceScorer):
    """`s = -||h + r - t||_1` (Bordes et al., 2013), as a `Scorer`."""

    def query(self, x: Tensor, relation: Tensor) -> Tensor:
        """`h + r`, for `h` in `x` and `r` in `relation`, `[Q, channels]` each."""
        return x + relation


class RotatE(DistanceScorer):
    """`s = -sum_k |h_k exp(i phi_k) - t_k|` (Sun et al., 2019), as a `Scorer`.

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
        """`x` `[Q, channels]`, turned by the phases in `relation` `[Q, channels / 2]`."""
        phase = self.PHASE_GAIN * relation
        (real, imaginary), cos, sin = x.chunk(2, 1), phase.cos(), phase.sin()
        real = real + self.START
        return torch.cat(
            [real * cos - imaginary * sin - self.START, real * sin + imaginary * cos], 1
        )


class ConvTransE(Scorer):
    """SACN's convolutional scorer (Shang et al., 2019; MLSFF, §4.3):

        s = ReLU(BN(W vec(ReLU(BN(conv1d(BN([h; r]))))))) . t

    Args:
        channels: The width of `h`, `r` and `t`.
        num_relations: Twice the graph's.
        filters: The convolution's output channels.
        kernel_size: Its width.
        dropout: The chance to zero a channel after `W`.
        relation_features: `[num_relations / 2, width]` of the relations' texts. Their
            `RelationText` is then a part of `r`.
    """

    def __init__(
        self,
        channels: int,
        num_relations: int,
        filters: int = 32,
        kernel_size: int = 5,
        dropout: float = 0.2,
        relation_features: Tensor | None = None,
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
        self.relation_text = (
            None if relation_features is None else RelationText(relation_features, channels)
        )

    def relation_vectors(self, relation: Tensor) -> Tensor:
        """`r` for the ids `relation` `[Q]`: an embedding, plus what its text adds."""
        own = self.relations(relation)
        return own + self.relation_text().index_select(0, relation) if self.relation_text else own

    def query(self, x: Tensor, relation: Tensor) -> Tensor:
        """The network's output for `h` in `x` and `r` in `relation`, `[Q, channels]` each."""
        return self.network(torch.stack([x, relation], 1))

    def penalty(self, x: Tensor, entity: Tensor, relation: Tensor, answer: Tensor) -> Tensor:
        """N3 on both sides of the product: on the rows `answer` of `x`, and on the last batch
        norm, which alone sets a query's size. It would undo a penalty on `entity` or `relation`."""
        norm = self.network[-2]
        assert isinstance(norm, nn.BatchNorm1d)
        # The ReLU passes about half of a channel's spread, and only a positive bias.
        of_queries = norm.weight.abs().pow(3).sum() / 2 + norm.bias.relu().pow(3).sum()
        return self._penalty_of(x, answer) / len(answer) + of_queries

    def score_relations(self, entity_x: Tensor, answer_x: Tensor) -> Tensor:
        """Logits `[Q, num_relations]` from a small network over `entity_x` and `answer_x`, as a
        pass per relation is too dear."""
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
