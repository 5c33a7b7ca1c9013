"""Evidence from the paper's model."""

from typing import NamedTuple

import torch
from torch import Tensor
from torch_geometric.data import Data

from mmkg.former.model import AnalogyStates
from mmkg.models.former_links import FormerLinks
from mmkg.tasks.analogy.kinds.base import AnalogyEvidence, log_probability
from mmkg.tasks.analogy.questions import PICTURE
from mmkg.tasks.analogy.terms import AnalogyQueries


class Reading(NamedTuple):
    """What a former makes of some analogies."""

    logits: Tensor
    """[Q, candidates]."""
    relation_logits: Tensor
    """[Q, query relations], from the question's [R]."""
    states: AnalogyStates


class FormerEvidence(AnalogyEvidence):
    """A former at rest, which scores the `candidates`, prepared nodes, as answers."""

    name = "former"
    columns = ("log probability",)

    def __init__(self, model: FormerLinks, candidates: Data) -> None:
        super().__init__()
        self.model, self.ids = model.eval(), candidates.n_id
        with torch.no_grad():
            self.answers = model.tokens(candidates)

    @torch.no_grad()
    def logits(self, queries: AnalogyQueries) -> Tensor:
        return read(self.model, queries, self.ids, self.answers).logits.float().cpu()

    @torch.no_grad()
    def relations(self, queries: AnalogyQueries) -> Tensor:
        """The chance [Q, query relations] that it gives to each."""
        return read(self.model, queries, self.ids, self.answers).relation_logits.softmax(1).cpu()

    def about(self, queries: AnalogyQueries) -> list[Tensor]:
        return [log_probability(self.logits(queries))]


def read(
    model: FormerLinks, queries: AnalogyQueries, ids: Tensor, answers: tuple[Tensor, Tensor]
) -> Reading:
    """`ids` are the candidates, and `answers` their `FormerLinks.tokens`. The shortcut takes the
    relations that were inferred for the `queries`, if any were, and otherwise the former's own."""
    a, b, c = (
        model.prompt_input(model.prepare(own.nodes), own.form == PICTURE) for own in queries.terms
    )
    states = model.former.ask_analogy(a, b, c)
    relations = states.question_relation @ model.former.relations.weight.T
    is_c = queries.c.entity.to(ids.device)[:, None] == ids
    chances = (
        relations.softmax(1) if queries.relations is None else queries.relations.to(ids.device)
    )
    logits = model.logits(states.answer, c.token, chances, answers, is_c)
    return Reading(logits, relations, states)
