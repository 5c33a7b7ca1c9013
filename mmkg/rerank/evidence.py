"""The base of every kind of evidence."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np
import torch
from torch import Tensor, nn

from mmkg.errors import InputError
from mmkg.graph.knowledge_graph import KnowledgeGraph
from mmkg.rerank.context import Context
from mmkg.rerank.queries import Queries

# The mixer's examples are kept in half precision.
LARGEST = 60_000


@dataclass(frozen=True, eq=False)
class Reason:
    """Something that speaks for a candidate.

    Args:
        text: A line for people to read.
        path: Edges of `Context.index` from the query's entity to the candidate, if the reason is a
            path. An explanation shows it only if the score falls when its facts are hidden.
    """

    text: str
    path: np.ndarray | None = None


class Evidence(nn.Module):
    """Numbers for each candidate on a shortlist, which the mixer learns to weigh.

    A subclass names its `columns` and defines `forward`. All else is optional.

    Attributes:
        columns: The names of the numbers.
        name: The kind's name; by default the class's.
        prior: Weights by column. The mixer starts from them, and keeps them if there are too few
            validation queries to learn from. Others start at 0.
        scores_relations: Whether it is asked about (head, ?, tail) too, one fact at a time.
        shows_columns: Whether an explanation lists each column, or the kind as a whole.
        context: What all kinds share. It is set before `fit` is called.
    """

    columns: Sequence[str] = ()
    name = ""
    prior: Mapping[str, float] = {}
    scores_relations = True
    shows_columns = True
    context: Context

    def __init_subclass__(cls) -> None:
        cls.name = cls.name if "name" in vars(cls) else cls.__name__

    def fit(self, graph: KnowledgeGraph) -> None:
        """Learn from a `graph`, which holds the training facts only.

        In a loop of your own, this default gives the module its `context`.
        """
        if "context" not in vars(self) or self.context.graph is not graph:
            self.attach(Context(graph))

    def forward(self, queries: Any, candidates: Tensor) -> Tensor:
        """[Q, K, columns] for `queries` (see `Queries`) and their `candidates` [Q, K], on the
        device of those. Numbers of about unit size work best: take logarithms of counts."""
        raise NotImplementedError

    def explain(self, query: Queries, candidate: int) -> list[Reason]:
        """What speaks for the entity `candidate` as the answer to a `query`, a batch of one."""
        return []

    def propose(self, entity: np.ndarray, relation: np.ndarray, priority: np.ndarray) -> None:
        """Bring candidates into the last quarter of the shortlists of queries `entity` [Q] and
        `relation` [Q]: raise their `priority` [Q, entities] in place. It is the logarithm of a
        rule's confidence."""

    def attach(self, context: Context) -> None:
        """Read the graph through this `context` from now on."""
        self.context = context

    def restore(self, graph: KnowledgeGraph, state: Mapping[str, Tensor]) -> None:
        """Become again what a stored run had: `fit` on its `graph`, then load the `state` dict.

        Override it if fitting is slow and the state is enough.
        """
        self.fit(graph)
        self.load_state_dict(self.state_dict() | dict(state))

    def update(self, changed: Tensor) -> None:
        """Follow a graph that has grown, with no new `fit`. The entities in `changed` [n] are new,
        or have gained or lost a fact. Replace tensors, as the earlier run shares them.

        A run with evidence of your own does not grow, so it calls this only on mmkg's kinds.
        """

    def explain_all(self, queries: Queries, candidates: Tensor) -> list[list[Reason]]:
        """`explain` for each of the `queries` and its one of the `candidates` [Q, 1]."""
        alone = map(Queries, queries.entity[:, None], queries.relation[:, None])
        return [*map(self.explain, alone, candidates[:, 0].tolist())]

    @property
    def input_names(self) -> list[str]:
        """The mixer's names for the columns."""
        return [f"{self.name}/{column}" for column in self.columns]


@torch.no_grad()
def inputs_of(kind: Evidence, queries: Any, candidates: Tensor) -> Tensor:
    """[columns, Q, K] on the CPU: what this `kind` says of the `candidates`, checked."""
    x, shape = kind(queries, candidates), (*candidates.shape, len(kind.columns))
    if not isinstance(x, Tensor) or x.shape != shape:
        found = list(x.shape) if isinstance(x, Tensor) else type(x).__name__
        raise InputError(
            f"The evidence {kind.name} must give a tensor [queries, candidates, columns], here "
            f"{list(shape)}. It gave {found}."
        )
    x = x.detach().float().cpu().permute(2, 0, 1)
    if not -LARGEST < x.numpy().min(initial=0) <= x.numpy().max(initial=0) < LARGEST:
        raise InputError(
            f"The evidence {kind.name} gave NaN, or a number beyond {LARGEST:,}. Give 0 for what "
            "is missing, and scale large numbers down."
        )
    return x


def stacked(columns: Sequence[Any], candidates: Tensor) -> Tensor:
    """[Q, K, columns] like the `candidates`, from arrays or tensors that broadcast to [Q, K]."""
    x = np.empty((len(columns), *candidates.shape), np.float32)
    for row, column in zip(x, columns, strict=True):
        if isinstance(column, Tensor):
            torch.from_numpy(row).copy_(column)
        else:
            row[...] = column
    return torch.from_numpy(x).permute(1, 2, 0).to(candidates.device)
