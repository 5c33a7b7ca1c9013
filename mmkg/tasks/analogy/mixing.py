"""Fitting an analogy solver's two mixers."""

from collections.abc import Callable
from dataclasses import dataclass, replace

import numpy as np
import torch
from torch import Tensor

from mmkg.graph.answers import KnownAnswers, query_keys
from mmkg.rerank.mixer import Mixer, fold_of
from mmkg.rerank.mixer_fit import Examples, Prior, fit_group
from mmkg.runtime.budget import Budget
from mmkg.runtime.console import progress
from mmkg.runtime.tensors import sampled
from mmkg.tasks.analogy.questions import ENTITY, FORMS, PICTURE, TEXT, Questions
from mmkg.tasks.analogy.solver import UNPAIRED, Solver
from mmkg.tasks.analogy.terms import AnalogyQueries

NEGATIVES = 96
MOST_TRAINING_PAIRS = 1792
RESEMBLANCE = Prior({"text/like c": 2, "name/like c": 2, "picture/like c": 2, "is c": -3}, 1, 0.1)
_RESEMBLES, _GIVEN = "resemblance/log probability", {"given/repeats the example": 8}
_LINKS = {
    "links/embedding": 0.3,
    "links/features": 0.3,
    "former/log probability": 0.2,
    _RESEMBLES: 0.4,
}
# For each group, its prior and the most validation questions that it is fitted on.
GROUPS = {
    TEXT: (Prior(_LINKS, 10, 0.5), 384),
    UNPAIRED: (Prior(_GIVEN | {_RESEMBLES: 1, "links/features": 0.1}, 10, 0.5), 1024),
    PICTURE: (Prior(_LINKS, 10, 0.5), 640),
    ENTITY: (Prior(_GIVEN | _LINKS | {"pairs/paired": 3}, 10, 0.5), 1024),
}
# The link predictor and the former know an entity's few published pairs by heart, and little else.
PUBLISHED = Prior(
    _GIVEN
    | {_RESEMBLES: 0.8, "links/features": 0.1, "former/log probability": 0.1}
    | {"pairs/paired": 5, "pairs/paired the other way": 2},
    10,
    0.5,
)


def fit_mixers(solver: Solver, budget: Budget) -> None:
    """The resemblances are weighed on training pairs, and then all else on validation ones."""
    analogies = solver.analogies

    def fit(
        mixer: Mixer,
        group: int,
        asked: Questions,
        inputs: Callable[[AnalogyQueries], Tensor],
        prior: Prior,
        others: KnownAnswers,
        budget: Budget,
    ) -> None:
        parts, start = [], prior.of(mixer.names)
        with progress("Weighing evidence", len(asked), unit=" questions", delay=2) as bar:
            for some in asked.passes():
                if budget.in_time():
                    x, c = (
                        inputs(solver.infer(AnalogyQueries.of(solver.flat, some, True))),
                        some.given[:, 2],
                    )
                    known = others.of(c, some.relation)
                    parts.append(SampledExamples.of(x, start, analogies.place(some), known, c))
                    bar.update(len(some))
        mixer.by_group.data[:, group] = start
        if parts:
            found = SampledExamples.cat(parts)
            # MARS repeats a pair with many examples. Together they are one piece of evidence.
            weight = 1 / torch.bincount(found.entity)[found.entity]
            fit_group(mixer, group, found, prior, found.offset, weight)

    train, valid = analogies.questions["train"], analogies.questions["valid"]
    pairs = query_keys(train.given[:, 2], train.answer).numpy()
    train = train[torch.from_numpy(np.unique(pairs, return_index=True)[1])]
    own, others = solver.resemblance, analogies.other_answers("train")
    for form in range(len(FORMS)):
        asked = sampled(_in_group(solver, train, form, unpaired_too=True), MOST_TRAINING_PAIRS)
        fit(own.mixer, form, asked, own.inputs, RESEMBLANCE, others, budget.part(0.1))
    others = analogies.other_answers("train", "valid")
    for done, (group, (prior, most)) in enumerate(GROUPS.items()):
        asked, share = sampled(_in_group(solver, valid, group), most), 1 / (len(GROUPS) - done)
        own_prior = PUBLISHED if group in (ENTITY, UNPAIRED) and not analogies.is_drawn else prior
        fit(
            solver.mixers["mixer"],
            group,
            asked,
            solver.inputs,
            own_prior,
            others,
            budget.part(share),
        )


def _in_group(
    solver: Solver, asked: Questions, group: int, unpaired_too: bool = False
) -> Questions:
    """Those that fall in this group once their C is given in its form."""
    form, c = ENTITY if group == UNPAIRED else group, asked.given[:, 2]
    if form == ENTITY:
        fits = unpaired_too | ((solver.pairs.as_entity[c] > 0) == (group == ENTITY))
    else:
        mask = "has_text" if form == TEXT else "has_image"
        fits = solver.flat[mask].cpu()[c] if mask in solver.flat else c < 0
    return replace(asked, forms=asked.forms.index_fill(1, torch.tensor(2), form))[fits]


@dataclass(frozen=True)
class SampledExamples(Examples):
    """Each answer, its strongest negatives and a sample of the rest."""

    offset: Tensor
    """[Q, K]: the logarithm of the number of candidates that each stands for."""
    entity: Tensor
    """C, by which the repeats of one pair share a fold."""

    @classmethod
    def of(
        cls, x: Tensor, prior: Tensor, answer: Tensor, others: tuple[Tensor, Tensor], entity: Tensor
    ) -> "SampledExamples":
        """From the columns `x` of all candidates. The `others`, known answers, are no negatives."""
        strength = (prior @ x.mT).scatter_(1, answer.unsqueeze(1), -torch.inf)
        strength[others] = -torch.inf
        strong = strength.topk(min(NEGATIVES, strength.size(1)))
        rest = strength.scatter(1, strong.indices, -torch.inf).isfinite()
        drawn = torch.rand(rest.shape).where(rest, -torch.inf).topk(strong.values.size(1))
        chosen = torch.cat([answer.unsqueeze(1), strong.indices, drawn.indices], 1)
        right, offset = torch.zeros_like(chosen, dtype=torch.bool), torch.zeros(chosen.shape)
        wrong = torch.cat([right[:, :1], strong.values.isfinite(), drawn.values.isfinite()], 1)
        right[:, 0] = True
        offset[:, -drawn.values.size(1) :] = (
            (rest.sum(1, keepdim=True) / NEGATIVES).clamp(min=1).log()
        )
        x = x[torch.arange(len(x)).unsqueeze(1), chosen].contiguous()
        return cls(x, torch.zeros_like(answer), fold_of(entity), right, wrong, offset, entity)
