"""Evidence from entities that share a fact with either side."""

import numpy as np
from torch import Tensor

from mmkg.paths.peers import TALLY, peers_of_candidate, peers_of_query
from mmkg.rerank.evidence import Evidence, Reason, stacked
from mmkg.rerank.kinds.paths import on_log_scale, path_reason
from mmkg.rerank.queries import Queries
from mmkg.runtime.compiled import in_parts

SIDES = {"query": peers_of_query, "candidate": peers_of_candidate}


class PeerEvidence(Evidence):
    """Rules that name an entity: "those who play for this club were born in that city"."""

    name = "peers"
    columns = tuple(f"{measure} {side}" for side in SIDES for measure in TALLY)
    prior = {"best query": 0.1, "best candidate": 0.1}
    scores_relations = shows_columns = False

    def forward(self, queries: Queries, candidates: Tensor) -> Tensor:
        index, arrays = self.context.index, queries.arrays(candidates)

        def count(rows: slice) -> list[np.ndarray]:
            return [side(index, *(x[rows] for x in arrays))[0] for side in SIDES.values()]

        sides = map(np.concatenate, zip(*in_parts(count, len(queries)), strict=True))
        columns = [on_log_scale(m, x[..., at]) for x in sides for at, m in enumerate(TALLY)]
        return stacked(columns, candidates)

    def explain(self, query: Queries, candidate: int) -> list[Reason]:
        arrays = query.arrays(query.entity.new_tensor([[candidate]]))
        paths = (side(self.context.index, *arrays)[1][0, 0] for side in SIDES.values())
        return [path_reason(self.context, edges) for edges in paths if edges[0] >= 0]
