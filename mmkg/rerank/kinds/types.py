"""Evidence from the types of entities."""

import numpy as np
import pandas as pd
import torch
from torch import Tensor

from mmkg.graph.answers import KnownAnswers
from mmkg.graph.entity_types import types_of
from mmkg.graph.facts import as_queries, cell_counts
from mmkg.graph.knowledge_graph import KnowledgeGraph, facts_of
from mmkg.graph.vocabulary import loose
from mmkg.rerank.evidence import Evidence, stacked
from mmkg.rerank.queries import Queries

# With fewer facts whose answers have types, a type that is not among them may yet get its turn.
LEAST_FACTS = 50


class TypeEvidence(Evidence):
    """How usual a candidate's types are among the answers to the relation, in all and for entities
    of the query's types. A type that never answers it also keeps a candidate off the shortlist."""

    name = "types"
    columns = ("usual", "usual for the query's", "never", "same", "untyped")
    prior = {"usual": 0.5, "never": -2.0}
    shows_columns = False

    def forward(self, queries: Queries, candidates: Tensor) -> Tensor:
        counts, relation = self._counts, queries.relation.cpu()
        of_query, own = counts.kind[queries.entity.cpu(), None], counts.kind[candidates.cpu()]
        usual, never = (x.gather(1, own) for x in counts.of_relation(relation))
        is_typed = counts.is_typed[own]
        pair = counts.of_pairs(relation[:, None], of_query, own) * is_typed
        return stacked([usual, pair, never, (own == of_query) & is_typed, ~is_typed], candidates)

    def rules_out(self, relation: Tensor) -> Tensor:
        """[Q, entities]: those with types of which none answers the query `relation` [Q]."""
        return self._counts.of_relation(relation)[1][:, self._counts.kind]

    @property
    def _counts(self) -> "_Counts":
        if TypeEvidence not in self.context.cache:
            self.context.cache[TypeEvidence] = _Counts(self.context.graph)
        return self.context.cache[TypeEvidence]


class _Counts:
    """A *kind* is a set of types, which several entities share."""

    def __init__(self, graph: KnowledgeGraph) -> None:
        sets = (tuple(sorted({*map(loose, own)})) for own in types_of(graph))
        kind, kinds = pd.factorize(np.fromiter(sets, object))
        owner = torch.repeat_interleave(torch.tensor([len(own) for own in kinds]))
        member, types = pd.factorize(np.array([name for own in kinds for name in own], object))
        self.kind, self.size = torch.from_numpy(kind), len(kinds)
        self.members = cell_counts(owner, torch.from_numpy(member), self.size, len(types))
        self.widths = torch.bincount(owner, minlength=self.size)
        self.is_typed = self.widths > 0
        self.shares = torch.bincount(self.kind) / len(kind)

        entity, relation, answer = as_queries(facts_of(graph)).T
        relations = 2 * len(graph.relations)
        answering = cell_counts(relation, answer, relations, len(kind)).indices()
        self.by_relation = cell_counts(answering[0], self.kind[answering[1]], relations, self.size)
        typed = torch.bincount(relation[self.is_typed[self.kind[answer]]], minlength=relations)
        self.is_settled = typed >= LEAST_FACTS
        # Each fact is its own "answer", so that `counts` counts facts.
        asker, own, row = self._asker(relation, self.kind[entity]), self.kind[answer], torch.arange
        self.askers, asker = asker.unique(return_inverse=True)
        self.totals = torch.bincount(asker)
        self.pairs = KnownAnswers(torch.stack([own, asker, row(len(own))], 1), ask=lambda x: x)

    def of_relation(self, relation: Tensor) -> tuple[Tensor, Tensor]:
        """[Q, kinds]: the mean log ratio of its types' answers to those expected by chance, and
        whether the relation rules the kind out."""
        distinct, row = relation.unique(return_inverse=True)
        by_kind = self.by_relation.index_select(0, distinct).to_dense()
        found = self.members.t() @ by_kind.T
        expected = (self.members.t() @ self.shares[:, None]) * by_kind.sum(1)
        usual = self.members @ ((found + 1) / (expected + 1)).log()
        never = (self.members @ found == 0) & self.is_typed[:, None] & self.is_settled[distinct]
        return (usual / self.widths.clamp(min=1)[:, None]).T[row], never.T[row]

    def of_pairs(self, relation: Tensor, of_query: Tensor, own: Tensor) -> Tensor:
        """The like ratio for whole kinds, among the facts that start at the query's kind."""
        wanted = self._asker(relation, of_query)
        asker = torch.searchsorted(self.askers, wanted).clamp(max=len(self.askers) - 1)
        found, expected = self.pairs.counts(own, asker), self.totals[asker] * self.shares[own]
        return ((found + 1) / (expected + 1)).log() * (self.askers[asker] == wanted)

    def _asker(self, relation: Tensor, kind: Tensor) -> Tensor:
        return relation * self.size + kind
