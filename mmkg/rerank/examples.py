"""What a mixer learns from: the shortlists of held-out facts, with their evidence."""

import torch
from torch import Tensor

from mmkg.graph.answers import KnownAnswers
from mmkg.graph.facts import QUESTIONS
from mmkg.rerank.kinds.counts import RELATION_SIZE
from mmkg.rerank.kinds.paths import PathEvidence
from mmkg.rerank.mixer import fold_of
from mmkg.rerank.mixer_fit import Examples
from mmkg.rerank.stages import Stages
from mmkg.runtime.budget import Budget
from mmkg.runtime.console import progress


def mixed_columns(stages: Stages, asked: str) -> dict[str, float]:
    """Each with its prior weight. Those about paths of one length stand side by side: the order
    decides each column's starting weights, and so what a seed gives."""
    reranker = stages.reranker(asked)
    prior = reranker.prior()
    if asked == "entities":
        prior.pop(RELATION_SIZE, None)  # It is the same for all candidates.
    kinds = [kind for kind in reranker.evidence if isinstance(kind, PathEvidence)]
    lengths = {n: c[-1] for k in kinds for n, c in zip(k.input_names, k.columns, strict=True)}
    by_length = iter(sorted(lengths, key=lengths.__getitem__))
    return {name: prior[name] for name in (next(by_length) if n in lengths else n for n in prior)}


def examples_of(
    stages: Stages, asked: str, facts: Tensor, most: int, budget: Budget
) -> tuple[Examples, int]:
    """From a sample of the queries of [n, 3] `facts`, which `stages` have not learned from; and the
    number of their answers."""
    data, reranker, ask = stages.data, stages.reranker(asked), QUESTIONS[asked]
    facts, names = data.of_trained_relations(facts), [*mixed_columns(stages, asked)]
    held_out = KnownAnswers(facts, ask=ask)
    # Without any, a training query gives the examples their shape. It has no right answer.
    queries = ask(facts if len(facts) else data.train[:1])[:, :2].unique(dim=0)
    queries = queries[torch.randperm(len(queries))[:most]]
    parts, answers = [], 0
    with progress(f"Weighing evidence for {asked}", len(queries), unit=" queries") as bar:
        for chunk in stages.in_chunks(queries, budget):
            given = chunk[:, 0].contiguous(), chunk[:, 1].contiguous()
            listed, cells = reranker.shortlist(given), held_out.of(*given)
            x, right = reranker.inputs(listed, names).half(), listed.marks(cells)
            wrong = ~right & ~listed.marks(listed.trained)
            examples = Examples(
                x, reranker.group(listed.given), fold_of(*listed.given), right, wrong
            )
            parts.append(examples[right.any(1)])
            answers += len(cells[0])
            bar.update(len(chunk))
    return Examples.cat(parts), answers
