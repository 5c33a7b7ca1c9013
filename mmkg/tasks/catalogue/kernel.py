"""How alike two items are for the purpose of one column, and learning that from its known cells."""

from collections.abc import Iterable, Mapping, Sequence
from itertools import cycle
from typing import Any

import numpy as np
import torch
import torch.nn.functional as F
from torch import Tensor, nn

from mmkg.runtime.fitting import minimise
from mmkg.tasks.catalogue.items import Items, Links, View, present
from mmkg.tasks.catalogue.terms import add_products, as_matrix, owners, taken, transposed

SAMPLES, SAMPLE_SIZE, STEPS, LEARNING_RATE = 3, 700, 24, 0.3
# Of a Gaussian prior on the logarithms, so that a few cells leave the weights nearly equal.
PRECISION = 0.5
RIDGE, LEAST_RIDGE, SHARPNESS = 0.1, 2e-3, 8.0
CONTENT, ALL = 0, 1
COMMON = 0.1


class Comparison:
    """Weighted sums of the similarities, in some `views`, of any items to the `reference` items."""

    def __init__(self, views: Sequence[View], weights: Iterable[float], reference: np.ndarray):
        self.weights, self.size = dict(zip(views, weights, strict=True)), len(reference)
        own = {view: view.of(reference, {}) for view in views}
        self.diagonal = self._to_itself(own, len(reference))
        # A term that many items have is multiplied sooner as a column of a matrix.
        self.common, self.by_term = {}, {}
        for view in (view for view in views if view.terms):
            assert view.terms is not None
            is_common = (
                np.bincount(own[view].term, minlength=len(view.terms.index)) > COMMON * self.size
            )
            place = np.where(is_common, is_common.cumsum(dtype=np.int32) - 1, -1)
            self.common[view] = place, int(is_common.sum())
            self.by_term[view] = transposed(own[view], len(is_common), is_common)
        scaled = [self._dense(view, own[view]) * self.weights[view] for view in views]
        self.vectors = torch.cat([torch.zeros(len(reference), 0), *scaled], 1)

    def __call__(
        self, items: np.ndarray, edited: Mapping[str, Sequence[Any]] = {}, to: Tensor | None = None
    ) -> tuple[Tensor, Tensor]:
        """The similarities [Q, N] of these `items` to the reference, and [Q] to themselves. The
        first may be added `to` others, in place."""
        own = {view: view.of(items, edited) for view in self.weights}
        out = torch.zeros(len(items), self.size) if to is None else to
        if own:
            out.addmm_(torch.cat([self._dense(*pair) for pair in own.items()], 1), self.vectors.T)
        for view, by_term in self.by_term.items():
            add_products(out, own[view], by_term, self.weights[view])
        return out, self._to_itself(own, len(items))

    def _dense(self, view: View, features: Any) -> Tensor:
        return as_matrix(features, *self.common[view]) if view.terms else features

    def _to_itself(self, features: Mapping[View, Any], size: int) -> Tensor:
        return sum((self.weights[v] * present(x) for v, x in features.items()), torch.zeros(size))


class Kernel(nn.Module):
    """k = s + c s², where s is a weighted mean of the similarities in the views with these `names`.

    There are two: of the CONTENT views alone, and of ALL. They share the weights, and each has its
    own c, ridge penalty and sharpness. All parameters are logarithms.
    """

    def __init__(self, names: Sequence[str]) -> None:
        super().__init__()
        self.names = list(names)
        self.logarithms = nn.Parameter(torch.zeros(len(names)))
        self.form = nn.Parameter(torch.zeros(2, 3))

    def weights(self, views: Sequence[View]) -> list[float]:
        """A view that it has not learned about counts for nothing."""
        learned = dict(zip(self.names, self._weights.tolist(), strict=True))
        return [learned.get(view.name, 0.0) for view in views]

    @property
    def _weights(self) -> Tensor:
        return self.logarithms.exp() / max(len(self.names), 1)

    def forward(self, similarity: Tensor, which: int) -> Tensor:
        return (similarity * self.form[which, 0].exp()).add_(1).mul_(similarity)

    def matrix(self, similarity: Tensor, which: int) -> Tensor:
        """The regularised kernel matrix, for the `similarity` [N, N] of items to one another."""
        matrix = self(similarity, which)
        # The least penalty follows the matrix's size, or rounding could leave it indefinite.
        least = LEAST_RIDGE * (1 + matrix.detach().diagonal().max())
        matrix.diagonal().add_(RIDGE * self.form[which, 1].exp() + least)
        return matrix

    def fit(self, items: Items, column: str) -> None:
        """Lower the leave-one-out error of ridge regression, on samples of the known cells."""
        links, views = items.links[column], items.views_for(column)
        is_content = torch.tensor([items.is_content(view) for view in views], dtype=torch.bool)
        masks = torch.stack([is_content, torch.ones_like(is_content)])
        rows = np.random.default_rng(0).permutation(links.known)[: SAMPLES * SAMPLE_SIZE]
        parts = np.array_split(rows, -(-len(rows) // SAMPLE_SIZE))
        samples = [own for part in parts if (own := _sample(views, links, part))]
        batches = cycle(samples)

        def loss() -> Tensor:
            similarities, y = next(batches)
            sums = torch.tensordot(self._weights * masks, similarities, 1)
            prior = self.logarithms.square().sum() + self.form.square().sum()
            total = PRECISION * prior / len(rows)
            for which, similarity in enumerate(sums):
                left_out = _LeftOut.apply(self.matrix(similarity, which), y)
                logits = left_out * SHARPNESS * self.form[which, 2].exp()
                total = total + F.cross_entropy(logits, F.normalize(y, p=1))
            return total

        if samples:
            optimizer = torch.optim.Adam(self.parameters(), LEARNING_RATE, betas=(0.7, 0.99))
            with torch.enable_grad():
                minimise(loss, optimizer, STEPS, decay=0.5)


def inverse_of(matrix: Tensor) -> Tensor:
    """Of a positive definite `matrix`. The transpose is the same, and lies in the order of rows."""
    return torch.cholesky_inverse(torch.linalg.cholesky(matrix)).T


class _LeftOut(torch.autograd.Function):
    """Each row of `y` as ridge regression predicts it from the others: y - A y / diag(A), with A
    the inverse of the `matrix`. Its gradient takes one large product, where autograd takes many."""

    @staticmethod
    def forward(ctx: Any, matrix: Tensor, y: Tensor) -> Tensor:
        inverse = inverse_of(matrix)
        ctx.save_for_backward(inverse, coefficients := inverse @ y)
        return y - coefficients / inverse.diagonal()[:, None]

    @staticmethod
    def backward(ctx: Any, gradient: Tensor) -> tuple[Tensor, None]:
        inverse, coefficients = ctx.saved_tensors
        # Products of subnormal numbers, which a softmax's tail gives, are many times slower.
        pull = F.hardshrink(gradient, 1e-12) / inverse.diagonal()[:, None]
        by_diagonal = (pull * coefficients).sum(1) / inverse.diagonal()
        total = inverse @ pull @ coefficients.T
        return total.addmm_(inverse * by_diagonal, inverse, alpha=-1), None


def _sample(views: Sequence[View], links: Links, rows: np.ndarray) -> tuple[Tensor, Tensor] | None:
    """Similarities [views, N, N], and [N, values] marks of the values that several items share."""
    _, y = marks(links, rows)
    if (y := y[:, y.sum(0) > 1]).size(1) < 2 or not views:
        return None
    return torch.stack([Comparison([view], [1], rows)(rows)[0] for view in views]), y


def marks(links: Links, rows: np.ndarray) -> tuple[Tensor, Tensor]:
    """The values [V] that these items have, and [N, V] with 1 where an item has a value."""
    bags = taken(links.bags, rows)
    values, place = np.unique(bags.term, return_inverse=True)
    y = torch.zeros(len(rows), len(values))
    y[owners(bags), place] = 1
    return torch.from_numpy(values).long(), y
