"""The training facts that look most wrong, each judged as if the graph did not have it."""

import math

import numpy as np
import torch
import torch.nn.functional as F
from torch import Tensor, nn

from mmkg.errors import InputError
from mmkg.graph.dataset import Dataset
from mmkg.graph.facts import among, mirrored, no_facts
from mmkg.graph.knowledge_graph import with_facts
from mmkg.models.architectures import ModelSettings, fused
from mmkg.models.recipes import sized_settings
from mmkg.paths import count_rules
from mmkg.rerank.counts import counts
from mmkg.rerank.path_evidence import PathEvidence
from mmkg.rerank.questions import Questions
from mmkg.rerank.stages import Stages
from mmkg.runtime.console import progress
from mmkg.training.link_predictor import prepared
from mmkg.training.links import fit_link_predictor
from mmkg.training.rankers import Ranker
from mmkg.training.settings import TrainingSettings

FOLDS = 3
LEAST_FACTS = 50
EPOCHS, LEAST_STEPS = 3, 150
MOST_FORGED = 50_000
FACTS_PER_PASS = 512
HIDDEN = 64


def suspicions(stages: Stages) -> Tensor:
    """From 0 to 1 for each training fact: how much more it is like a forged fact than a real one.

    A small network learns to tell the facts from copies with another head or tail of the same
    relation. It has no weight for any entity. It reads the paths and counts with the fact hidden,
    and the scores of an embedding model that was trained on the other folds.
    """
    facts = stages.data.train
    if len(facts) < LEAST_FACTS:
        raise InputError(f"Judging facts by one another takes at least {LEAST_FACTS} of them.")
    rows, forged = _forgeries(facts)
    if not len(rows):
        raise InputError("No fact can look wrong here: each relation links all that it could.")
    judged, hidden = torch.cat([facts, forged]), torch.cat([torch.arange(len(facts)), rows])
    x = torch.cat([_fresh_scores(stages, judged, hidden), _evidence(stages, judged, hidden)], 1)
    x = (x - x.mean(0)) / x.std(0).clamp(min=0.05)
    judge = _Judge(x.size(1), stages.first.num_relations // 2)
    examples = torch.cat([rows, torch.arange(len(facts), len(judged))])
    steps = int(np.clip(len(examples) // 40, 200, 2500))
    optimizer = torch.optim.AdamW(judge.parameters(), 0.005, weight_decay=0.1)
    for step in range(steps):
        batch = examples[torch.randint(len(examples), (256,))]
        logits, is_forged = judge(x[batch], judged[batch, 1]), batch >= len(facts)
        F.binary_cross_entropy_with_logits(logits, is_forged.float()).backward()
        optimizer.param_groups[0]["lr"] = 0.005 * (1 - step / steps)
        optimizer.step()
        optimizer.zero_grad()
    with torch.no_grad():
        parts = zip(x[: len(facts)].split(65536), facts[:, 1].split(65536), strict=True)
        return torch.cat([judge.eval()(*part) for part in parts]).double().sigmoid()


class _Judge(nn.Module):
    def __init__(self, inputs: int, num_relations: int) -> None:
        super().__init__()
        self.first = nn.Linear(inputs, HIDDEN)
        self.relations = nn.Embedding.from_pretrained(torch.zeros(num_relations, HIDDEN), False)
        self.rest = nn.Sequential(nn.ReLU(), nn.Dropout(0.2), nn.Linear(HIDDEN, 1))

    def forward(self, x: Tensor, relation: Tensor) -> Tensor:
        return self.rest(self.first(x) + self.relations(relation)).squeeze(1)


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
    low, high = facts[:, [0, 2]].sort(1).values.T
    fold = (low * 2654435761 + high * 40503 >> 7) % FOLDS
    chosen = sized_settings(
        len(graph.entities), len(facts), False, stages.modalities != ["structure"]
    )
    steps = max(LEAST_STEPS, EPOCHS * len(facts) * (FOLDS - 1) // FOLDS // chosen["batch_size"])
    chosen |= {"rank": 64, "feature_rank": 128, "max_steps": steps, "max_epochs": steps}
    settings, scores = TrainingSettings().updated(chosen), torch.zeros(len(judged), 2)
    for own in fold.unique().tolist():
        if (fold == own).all():
            break
        rest = Dataset(with_facts(graph, facts[fold != own]), no_facts(), no_facts())
        model = fused(graph, stages.modalities, ModelSettings().updated(chosen)).to(device)
        flat = rest.graph.to_flat(stages.modalities).to(device)
        fit_link_predictor(
            model, flat, settings, label=f"Training without fold {own + 1} of {FOLDS}"
        )
        ranker = Ranker(model, prepared(model, flat))
        for rows in (fold[hidden] == own).nonzero().flatten().split(128):
            head, relation, tail = judged[rows].to(device).T.contiguous()
            with torch.no_grad():
                sides = (head, 2 * relation, tail), (tail, 2 * relation + 1, head)
                both = [ranker.model.score(ranker.x, *side).diagonal() for side in sides]
            scores[rows] = torch.stack(both, 1).cpu()
    return scores


def _evidence(stages: Stages, judged: Tensor, hidden: Tensor) -> Tensor:
    index, facts, second = stages.index, stages.data.train, stages.second
    paths = PathEvidence(index, 2, second.rules if second else count_rules(index, 2), None)
    symmetric = among(mirrored(facts), facts).nonzero().flatten()
    places = {tuple(fact): row for row, fact in enumerate(facts[symmetric].tolist())}
    mirror = torch.full((len(facts),), -1)
    mirror[symmetric] = symmetric[[places[t, r, h] for h, r, t in facts[symmetric].tolist()]]
    parts = []
    with progress("Weighing evidence", len(judged), unit=" facts") as bar:
        for some, own in zip(
            judged.split(FACTS_PER_PASS), hidden.split(FACTS_PER_PASS), strict=True
        ):
            asked = Questions.of(some[:, 0], 2 * some[:, 1], some[:, 2:])
            asked.hidden[:, 0], asked.hidden[:, 1] = own, mirror[own]
            columns = paths.columns(paths.judged(asked), asked.candidates.shape)
            columns |= paths.peers(asked)[0] | counts(index, asked)
            columns |= stages.words(asked) if stages.words else {}
            parts.append(np.concatenate(list(columns.values()), 1, dtype=np.float32))
            bar.update(len(some))
    return torch.from_numpy(np.concatenate(parts))
