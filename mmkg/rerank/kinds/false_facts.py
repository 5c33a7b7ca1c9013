"""Evidence from the training facts that are known to be false."""

import torch
from torch import Tensor

from mmkg.graph.answers import KnownAnswers
from mmkg.graph.facts import as_queries, cell_counts
from mmkg.graph.knowledge_graph import facts_of
from mmkg.rerank.evidence import Evidence, stacked
from mmkg.rerank.queries import Queries


class FalseFactEvidence(Evidence):
    """Whether the candidate is a false answer to the query, or shares a neighbour with several of
    those and with no true one; and how many false facts each side has under the relation. It reads
    the context's `false`."""

    name = "false"
    columns = ("is false", "like one", "like several", "of query", "of candidate")
    prior = {"is false": -5.0, "like several": -0.3}
    scores_relations = shows_columns = False

    def forward(self, queries: Queries, candidates: Tensor) -> Tensor:
        if FalseFactEvidence not in self.context.cache:
            self.context.cache[FalseFactEvidence] = self._laid_out()
        false, links = self.context.cache[FalseFactEvidence]
        entity, relation, ends = (x.cpu() for x in (queries.entity, queries.relation, candidates))

        def marks(answers: KnownAnswers) -> Tensor:
            """[entities, Q]."""
            row, answer = answers.of(entity, relation)
            return torch.zeros(len(links), len(entity)).index_put_((answer, row), torch.ones(()))

        is_false = marks(false)
        # For each entity, how many false answers it is next to, unless it is next to a true one.
        shared = (links @ is_false) * (links @ marks(self.context.trained()) == 0)
        alike = ((links @ own).log1p() for own in (shared, shared * (shared - 1)))
        columns = (
            *(x.T.gather(1, ends) for x in (is_false, *alike)),
            false.counts(entity, relation)[:, None].log1p(),
            false.counts(ends, (relation[:, None] ^ 1).expand_as(ends)).log1p(),
        )
        return stacked(columns, candidates)

    def _laid_out(self) -> tuple[KnownAnswers, Tensor]:
        size = len(self.context.graph.entities)
        source, _, target = as_queries(facts_of(self.context.graph)).T
        links = cell_counts(source, target, size, size).bool().float()
        return KnownAnswers(self.context.false), links
