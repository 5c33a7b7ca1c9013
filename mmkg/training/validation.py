"""The figure that training watches."""

import torch

from mmkg.evaluation.metrics import summarise
from mmkg.evaluation.ranks import ScoreAll, filtered_ranks
from mmkg.graph.answers import KnownAnswers
from mmkg.graph.dataset import Dataset
from mmkg.graph.facts import as_queries
from mmkg.runtime.tensors import sampled


class Validation:
    """MRR on a fixed sample of the validation facts.

    The filter lacks the test facts, which may not steer training. So this figure is lower than the
    one that `evaluate` gives for the same split.

    Args:
        data: The data set. Its validation facts are ranked both ways.
        most_facts: The size of the sample.
        device: The model's.
    """

    def __init__(self, data: Dataset, most_facts: int, device: torch.device | str) -> None:
        facts = data.held_out("valid")
        self.facts = sampled(facts, most_facts).to(device)
        self.known = KnownAnswers(torch.cat([data.train, facts]), device)
        self.num_entities = len(data.graph.entities)

    def __len__(self) -> int:
        return len(self.facts)

    def mrr(self, score_all: ScoreAll, most_facts: int | None = None) -> float:
        """The filtered MRR of `score_all`, a `Ranker`, on the sample or its first `most_facts`."""
        queries = as_queries(self.facts[:most_facts])
        return summarise(filtered_ranks(score_all, queries, self.known, self.num_entities))["mrr"]
