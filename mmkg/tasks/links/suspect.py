"""The training facts that look most wrong, each judged as if the graph did not have it."""

import copy
import math

import pandas as pd
import torch
import torch.nn.functional as F
from torch import Tensor

from mmkg.errors import InputError
from mmkg.graph.dataset import Dataset
from mmkg.graph.facts import among, mirrored, no_facts
from mmkg.graph.knowledge_graph import with_facts
from mmkg.models.architectures import fused
from mmkg.models.recipes import sized_settings
from mmkg.models.settings import ModelSettings
from mmkg.rerank import (
    CountEvidence,
    Mixer,
    PathEvidence,
    PeerEvidence,
    Queries,
    RuleEvidence,
    WordEvidence,
)
from mmkg.rerank.evidence import inputs_of
from mmkg.rerank.mixer import fold_of
from mmkg.rerank.mixer_fit import Examples, fit_mixer
from mmkg.rerank.stages import Stages
from mmkg.runtime.console import progress
from mmkg.tasks.links.wording import fact_table
from mmkg.training.links import fit_link_predictor
from mmkg.training.rankers import Ranker
from mmkg.training.settings import TrainingSettings

FOLDS = 3
LEAST_FACTS = 50
EPOCHS, LEAST_STEPS = 3, 150
MOST_FORGED = 50_000
FACTS_PER_PASS = 512
# Only the top of the list matters here, and weights that fit noise put the wrong facts there.
SHRINKAGE = 4
# The mixer has seen the mistakes as real facts, which hides a few. And where it can hardly tell
# forged facts from real ones, the data puts no bound on them.
LEAST_ERRORS, MOST_ERRORS = 0.01, 0.03


class _Labelled(Examples):
    """Each fact is a query with one candidate, which is `right` if it is forged."""

    def losses(self, scores: Tensor) -> Tensor:
        return F.binary_cross_entropy_with_logits(scores, self.right.float(), reduction="none")


def suspects(stages: Stages, wanted: Tensor, k: int | None) -> pd.DataFrame:
    """The `k` likeliest to be wrong of the training facts in the mask `wanted`."""
    scores, rate = torch.zeros(len(wanted), dtype=torch.float64), 0.0
    if wanted.any():
        scores, of_forged = forgery_scores(stages)
        rate = error_rate(scores, of_forged)
    scores, order = scores[wanted].sort(descending=True, stable=True)
    suspicion = scores[:k].sigmoid()
    # The mixer took the mistakes for real facts, so its odds compare forged facts with all facts.
    # The last factor keeps the surest in their order.
    probability = (rate * scores[:k].exp()).clamp(max=1) * suspicion
    facts = stages.data.train[wanted][order[:k]]
    return fact_table(
        stages.data.graph, facts, suspicion=suspicion.numpy(), probability=probability.numpy()
    )


def error_rate(scores: Tensor, of_forged: Tensor) -> float:
    """The share of mistakes among facts with these `scores`, if mistakes are like forged facts.

    Above any score, the share of the facts is at least that rate times the share of the forged.
    """
    scores, above = scores.sort(descending=True).values, torch.arange(len(scores))
    forged_above = 1 - torch.searchsorted(of_forged.sort().values, scores, right=True) / len(
        of_forged
    )
    # With a margin for chance, as the least of many bounds is taken.
    bounds = (above + 2 * above.sqrt() + 3) / len(scores) / forged_above
    return float(bounds.min().clamp(LEAST_ERRORS, MOST_ERRORS))


def forgery_scores(stages: Stages) -> tuple[Tensor, Tensor]:
    """The log-odds of being forged: for each training fact, and for some forged ones.

    A mixer learns to tell the facts from copies with another head or tail of the same relation. It
    reads the paths and counts with the fact hidden, and the scores of an embedding model that was
    trained on the other folds.
    """
    facts = stages.data.train
    if len(facts) < LEAST_FACTS:
        raise InputError(f"Judging facts by one another takes at least {LEAST_FACTS} of them.")
    rows, forged = _forgeries(facts)
    if not len(rows):
        raise InputError("No fact can look wrong here: each relation links all that it could.")
    judged, hidden = torch.cat([facts, forged]), torch.cat([torch.arange(len(facts)), rows])
    x = torch.cat([_fresh_scores(stages, judged, hidden), _evidence(stages, judged, hidden)], 1)
    is_forged = (torch.arange(len(judged)) >= len(facts)).unsqueeze(1)
    examples = _Labelled(
        x.unsqueeze(1), judged[:, 1], torch.zeros_like(hidden), is_forged, ~is_forged
    )
    # As many real facts as forged ones.
    taught = torch.cat([rows, is_forged.nonzero()[:, 0]])
    names, relations = [*map(str, range(x.size(1)))], len(stages.data.graph.relations)
    mixer = Mixer(names, relations, network=True, folds=0, refit=True)
    fit_mixer(mixer, examples[taught[torch.randperm(len(taught))]], lambda: 1, SHRINKAGE)
    scores = examples.held_out_scores(mixer)[:, 0].double()
    return scores[: len(facts)], scores[len(facts) :]


def _forgeries(facts: Tensor) -> tuple[Tensor, Tensor]:
    """Rows of facts, and for each a copy with one end taken from another fact of its relation."""
    rows = torch.randperm(len(facts)).repeat(math.ceil(2000 / len(facts)))[:MOST_FORGED]
    sizes, forged = torch.bincount(facts[:, 1]), facts[rows]
    relation = forged[:, 1]
    # Facts are sorted by relation.
    donor = (sizes.cumsum(0) - sizes)[relation] + torch.randint_like(rows, 2**31) % sizes[relation]
    end = 2 * torch.randint_like(rows, 2)
    forged[torch.arange(len(rows)), end] = facts[donor, end]
    is_false = ~among(forged, facts)
    return rows[is_false], forged[is_false]


def _fresh_scores(stages: Stages, judged: Tensor, hidden: Tensor) -> Tensor:
    facts, graph, device = stages.data.train, stages.data.graph, stages.device
    # All facts between two entities share a fold, or one would vouch for its mirror image.
    fold = fold_of(facts[:, [0, 2]].amin(1), facts[:, [0, 2]].amax(1), FOLDS)
    sized = sized_settings(
        len(graph.entities), len(facts), False, stages.modalities != ["structure"]
    )
    steps = max(LEAST_STEPS, EPOCHS * len(facts) * (FOLDS - 1) // FOLDS // sized["batch_size"])
    sized |= {"rank": 64, "feature_rank": 128, "max_steps": steps, "max_epochs": steps}
    settings, scores = TrainingSettings().updated(sized), torch.zeros(len(judged), 2)
    for own in fold.unique().tolist():
        if (fold == own).all():
            break
        rest = Dataset(with_facts(graph, facts[fold != own]), no_facts(), no_facts())
        model = fused(graph, stages.modalities, ModelSettings().updated(sized)).to(device)
        flat = rest.graph.to_flat(stages.modalities).to(device)
        fit_link_predictor(
            model, flat, settings, label=f"Training without fold {own + 1} of {FOLDS}"
        )
        ranker = Ranker(model, flat)
        for rows in (fold[hidden] == own).nonzero().flatten().split(128):
            head, relation, tail = judged[rows].to(device).T.contiguous()
            with torch.no_grad():
                sides = (head, 2 * relation, tail), (tail, 2 * relation + 1, head)
                both = [ranker.model.score(ranker.x, *side).diagonal() for side in sides]
            scores[rows] = torch.stack(both, 1).cpu()
    return scores


def _evidence(stages: Stages, judged: Tensor, hidden: Tensor) -> Tensor:
    facts, context = stages.data.train, copy.copy(stages.context)
    context.hops = 2
    evidence = [RuleEvidence(), PathEvidence(), PeerEvidence(), CountEvidence(), WordEvidence()]
    for kind in evidence:
        kind.attach(context)
    symmetric = among(mirrored(facts), facts).nonzero().flatten()
    places = {tuple(fact): row for row, fact in enumerate(facts[symmetric].tolist())}
    mirror = torch.full((len(facts),), -1)
    mirror[symmetric] = symmetric[[places[t, r, h] for h, r, t in facts[symmetric].tolist()]]
    parts = []
    with progress("Weighing evidence", len(judged), unit=" facts") as bar:
        for some, own in zip(
            judged.split(FACTS_PER_PASS), hidden.split(FACTS_PER_PASS), strict=True
        ):
            unseen = torch.stack([own, mirror[own], torch.full_like(own, -1)], 1)
            queries = Queries(some[:, 0], 2 * some[:, 1], unseen)
            parts.append(
                torch.cat([inputs_of(kind, queries, some[:, 2:]) for kind in evidence])[..., 0].T
            )
            bar.update(len(some))
    return torch.cat(parts)
