"""Evidence of your own in the second stage: python examples/own_evidence.py RUN"""

import random
import sys

import pandas as pd
import torch

import mmkg
from mmkg.rerank import Evidence, Reason


class SameThread(Evidence):
    """A bolt fits the nuts of its own thread, which only their part numbers tell."""

    name = "thread"
    columns = ("same",)

    def fit(self, graph):
        self.threads = [id_.split("-")[1] for id_ in graph.entities.ids]
        self.codes = torch.from_numpy(pd.Series(self.threads).factorize()[0])

    def forward(self, queries, candidates):
        same = self.codes[queries.entity].unsqueeze(1) == self.codes[candidates]
        return same.float().unsqueeze(2)  # [queries, candidates, columns]

    def explain(self, query, candidate):
        thread = self.threads[candidate]
        return [Reason(f"both are {thread}")] if thread == self.threads[query.entity] else []


# A planted graph, too sparse for paths: each bolt has two of its thread's ten nuts.
draw = random.Random(0)
facts = [
    (f"bolt-M{bolt % 12}-{bolt}", "fits", f"nut-M{bolt % 12}-{nut}")
    for bolt in range(120)
    for nut in draw.sample(range(10), 2)
]
data = mmkg.load_dataset(pd.DataFrame(facts, columns=["head", "relation", "tail"]))

(out,) = sys.argv[1:]
plain = mmkg.train(data, epochs=10, shortlist=256)
mmkg.train(data, out, epochs=10, shortlist=256, evidence=[SameThread()])

# A run holds weights, never code: to open it, build the evidence again.
run = mmkg.load(out, evidence=[SameThread()])
print(f"MRR without: {plain.evaluate()['mrr']:.3f}, with: {run.evaluate()['mrr']:.3f}")
best = run.predict("bolt-M3-3", "fits", k=1, explain=True).iloc[0]
print(best["tail"], best["reasons"], f"thread/same {best['evidence_weights']['thread/same']:+.2f}")
