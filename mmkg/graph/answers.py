"""Looking up the known answers to many queries at once."""

from collections.abc import Callable

import numpy as np
import torch
from torch import Tensor

from mmkg.graph.facts import as_queries, distinct, no_facts


def query_keys(entity: Tensor, relation: Tensor) -> Tensor:
    """[n] one number for each query of [n] `entity` and [n] `relation`."""
    return relation << 32 | entity


class KnownAnswers:
    """The answers that some facts give to any query, as a filter or labels need them.

    Args:
        facts: [n, 3] rows of (head, relation, tail), on the CPU.
        device: Where the queries will be.
        ask: Turns facts into rows of two givens and an answer.
    """

    def __init__(
        self,
        facts: Tensor,
        device: torch.device | str = "cpu",
        ask: Callable[[Tensor], Tensor] = as_queries,
    ) -> None:
        entity, relation, answer = distinct(ask(facts)).to(device).unbind(1)
        self._keys, self._answers = query_keys(entity, relation), answer.clone()

    @classmethod
    def from_arrays(cls, keys: np.ndarray, answers: np.ndarray) -> "KnownAnswers":
        """The inverse of `arrays`, on the CPU. It shares the `keys` and the `answers`."""
        known = cls(no_facts())
        known._keys, known._answers = torch.from_numpy(keys), torch.from_numpy(answers)
        return known

    def arrays(self) -> dict[str, np.ndarray]:
        """For each answer: its query's number under "keys", sorted, and itself under "answers"."""
        return {"keys": self._keys.cpu().numpy(), "answers": self._answers.cpu().numpy()}

    def of(self, entity: Tensor, relation: Tensor) -> tuple[Tensor, Tensor]:
        """All the known answers of a batch of queries.

        Args:
            entity: [queries] the known entities.
            relation: [queries] the query relations.

        Returns:
            Two [answers] tensors: the position of a query, and one of its answers.
        """
        start, counts = self._spans(entity, relation)
        rows = torch.repeat_interleave(counts)
        shift = start - (counts.cumsum(0) - counts)
        return rows, self._answers[torch.arange(len(rows), device=rows.device) + shift[rows]]

    def counts(self, entity: Tensor, relation: Tensor) -> Tensor:
        """[queries] how many known answers each has, for `entity` and `relation` as in `of`."""
        return self._spans(entity, relation)[1]

    def _spans(self, entity: Tensor, relation: Tensor) -> tuple[Tensor, Tensor]:
        keys = query_keys(entity, relation)
        start = torch.searchsorted(self._keys, keys)
        return start, torch.searchsorted(self._keys, keys, right=True) - start
