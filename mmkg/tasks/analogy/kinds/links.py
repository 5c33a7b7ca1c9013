"""Evidence from the link predictor."""

import torch
from torch import Tensor

from mmkg.graph.nodes import some_nodes
from mmkg.rerank.kinds.scorer import FirstStage, log_probabilities
from mmkg.rerank.stages import Stages
from mmkg.tasks.analogy.kinds.base import LEAST_LOG_PROBABILITY, AnalogyEvidence, likely_relations
from mmkg.tasks.analogy.terms import AnalogyQueries


class LinkEvidence(AnalogyEvidence):
    """What each of its models says of (C, relation, ?), averaged over the likely relations."""

    name = "links"

    def __init__(self, links: Stages) -> None:
        super().__init__()
        self.links, self.columns = links, list(links.context.models)

    def about(self, queries: AnalogyQueries) -> list[Tensor]:
        context, chances, found = self.links.context, queries.chances, []
        row, relation, weight = likely_relations(chances)
        entity = queries.c.entity[row]
        is_new, both_stages = entity < 0, self.links.scorer("entities", queries.cross_validated)
        for name in self.columns:
            ranker, logits = context.ranker(name), torch.empty(len(row), context.flat.num_nodes)
            if not is_new.all():
                known = (x[~is_new].to(context.device) for x in (entity, relation))
                score = both_stages if name == FirstStage.name else ranker
                logits[~is_new] = score(*known).float().cpu()
            if is_new.any():
                nodes = some_nodes(queries.c.nodes, row[is_new].to(context.device))
                own = ranker.for_new_entities(nodes, relation[is_new].to(context.device))
                logits[is_new] = own.float().cpu()
            logs = log_probabilities(logits, context.trained().of(entity, relation))
            shares = logs.clamp_(2 * LEAST_LOG_PROBABILITY, 0).exp_().mul_(weight[:, None])
            mean = torch.zeros(len(chances), shares.size(1)).index_add_(0, row, shares)
            found.append(mean.log_().clamp_(min=LEAST_LOG_PROBABILITY))
        return found
