"""MLSFF's prediction block: the paths' vectors go into the convolutional scorer."""

from functools import partial

import numpy as np
import torch
import torch.nn.functional as F
from torch import Tensor, nn

from mmkg.evaluation.ranks import chunk_size
from mmkg.graph.knowledge_graph import KnowledgeGraph
from mmkg.paths.index import nothing_hidden
from mmkg.rerank.context import Context
from mmkg.rerank.evidence import stacked
from mmkg.rerank.kinds.lstm import LSTMEvidence, conv_scorer, tally_theta
from mmkg.rerank.kinds.paths import FoundPaths, find_paths
from mmkg.rerank.kinds.scorer import FirstStage
from mmkg.rerank.queries import Queries
from mmkg.runtime.device import quick_products
from mmkg.runtime.fitting import minimise

MOST_QUERIES = 16_000
NEGATIVES = 15
NEGATIVES_AMONG = 64
QUERIES_PER_STEP = 64
EPOCHS = 2
LEAST_STEPS = 100
LEARNING_RATE = 0.01
PAIRS_PER_PASS = 256


class PathVectorEvidence(LSTMEvidence):
    """The LSTM's verdicts, and one more column: what a candidate's score gains when the first
    stage's `ConvTransE` gets, in place of the relation's vector `r`,

        Y = r + W mean_p z_p

    over the paths `p` to that candidate (MLSFF, §4.3). `W` learns to rank training facts, each
    hidden from its own paths, above the first stage's favourite wrong answers.
    """

    name = "lstm"

    def attach(self, context: Context) -> None:
        super().attach(context)
        self.columns = [*self.columns, "path vector"]

    def _build(self, graph: KnowledgeGraph) -> None:
        super()._build(graph)
        width = self.context.ranker(FirstStage.name).x.size(1)
        self.to_relation = nn.Linear(self.channels, width, device=self.context.device)
        nn.init.zeros_(self.to_relation.weight)
        nn.init.zeros_(self.to_relation.bias)

    def fit(self, graph: KnowledgeGraph) -> None:
        super().fit(graph)
        examples, budget = self._examples(), self.context.budget.part(0.15)
        size = len(examples[0])

        def loss() -> Tensor:
            rows = torch.randint(size, (QUERIES_PER_STEP,))
            *given, logits = (part[rows] for part in examples)
            return -(logits + self._gains(*given)).log_softmax(1)[:, 0].mean()

        optimizer = torch.optim.Adam(self.to_relation.parameters(), LEARNING_RATE)
        steps = max(LEAST_STEPS, EPOCHS * size // QUERIES_PER_STEP)
        with quick_products():
            minimise(loss, optimizer, steps, 0.5, budget.share_left)

    def forward(self, queries: Queries, candidates: Tensor) -> Tensor:
        found = find_paths(self.context, queries, candidates, self.hops)
        theta, *paths = self._theta_and_means(found, candidates.shape)
        given = queries.entity, queries.relation, candidates, *paths
        gains = self._gains(*(part.to(self.context.device) for part in given))
        verdicts = self._columns(partial(tally_theta, found, theta), candidates)
        return stacked([*verdicts, gains.detach().clamp(-1e3, 1e3)], candidates)

    def _theta_and_means(
        self, found: FoundPaths, shape: torch.Size
    ) -> tuple[np.ndarray, Tensor, Tensor]:
        """Each path's theta; each candidate's mean z [Q, K, channels], and whether it has one."""
        vectors: list[Tensor] = []
        theta, row = self._read(found, vectors)
        is_read = found.hop + 1 >= self.least_hops
        first = torch.from_numpy(found.pair[is_read].searchsorted(np.arange(shape.numel() + 1)))
        means = F.embedding_bag(torch.from_numpy(row[is_read]), torch.cat(vectors), first[:-1])
        return theta, means.view(*shape, -1), first.diff().view(shape) > 0

    def _gains(
        self, entity: Tensor, relation: Tensor, candidates: Tensor, means: Tensor, has_path: Tensor
    ) -> Tensor:
        """[Q, K]: s(h, Y, t) - s(h, r, t), which is 0 for a candidate without a path."""
        x, scorer = self.context.ranker(FirstStage.name).x, conv_scorer(self.context)
        assert scorer
        h, r = x[entity], scorer.relation_vectors(relation).detach()
        plain, gains = scorer.query(h, r), h.new_zeros(candidates.shape)
        for pairs in has_path.nonzero().split(PAIRS_PER_PASS):
            row, column = pairs.T
            y = r[row] + self.to_relation(means[row, column])
            change = scorer.query(h[row], y) - plain[row]
            gains[row, column] = (change * x[candidates[row, column]]).sum(1)
        return gains

    @torch.no_grad()
    def _examples(self) -> list[Tensor]:
        """The arguments of `_gains` for some training facts, and the first stage's logits. Each
        fact's answer is its first candidate."""
        context, index, parts = self.context, self.context.index, []
        first_stage = context.ranker(FirstStage.name)
        budget, edges = context.budget.part(0.1), torch.randperm(len(index.source))[:MOST_QUERIES]
        for some in edges.split(chunk_size(len(index.rank))):
            columns = index.source, index.relation, index.target, index.fact
            entity, relation, answer, fact = (torch.from_numpy(own)[some].long() for own in columns)
            hidden = torch.from_numpy(nothing_hidden(len(some)))
            hidden[:, 0] = fact
            logits = first_stage(entity.to(context.device), relation.to(context.device)).cpu()
            own = logits.gather(1, answer[:, None])
            logits[context.trained().of(entity, relation)] = -torch.inf
            best, wrong = logits.topk(min(NEGATIVES_AMONG, logits.size(1)))
            # Drawn in proportion to their probabilities.
            keys = best - torch.empty_like(best).exponential_().log()
            drawn = keys.argsort(1, descending=True)[:, :NEGATIVES]
            logits = torch.cat([own, best.gather(1, drawn)], 1)
            candidates = torch.cat([answer[:, None], wrong.gather(1, drawn)], 1)
            found = find_paths(context, Queries(entity, relation, hidden), candidates, self.hops)
            _, *paths = self._theta_and_means(found, candidates.shape)
            parts.append((entity, relation, candidates, *paths, logits))
            if not budget.in_time():
                break
        return [torch.cat(own).to(context.device) for own in zip(*parts, strict=True)]
