"""Why an answer got its score: what the score loses when something is taken away."""

from dataclasses import dataclass

import numpy as np
import pandas as pd
import torch
from torch import Tensor

from mmkg.paths.bodies import bodies_of
from mmkg.rerank.evidence import Shortlist, log_shares
from mmkg.rerank.questions import Questions
from mmkg.rerank.reranker import Reranker
from mmkg.rerank.stages import Stages

PATHS_TRIED = 6
PATHS_SHOWN = 3
LEAST_WEIGHT = 1e-3


@dataclass(frozen=True)
class Reason:
    """`edges` of the path index lead from the first given entity; `weight` is the score's loss."""

    edges: np.ndarray
    weight: float


def reasons(
    stages: Stages, asked: str, first: Tensor, second: Tensor, answers: list[int]
) -> list[list[Reason]]:
    """For each answer to one question, the paths without whose facts it scores lower, by weight.

    Paths move no score off the shortlist, nor in a run without a second stage.
    """
    found: list[list[Reason]] = [[] for _ in answers]
    reranker = stages.scorer(asked)
    if not isinstance(reranker, Reranker):
        return found
    listed = reranker.evidence.shortlist(first, second)
    places, columns = _on_shortlist(listed, answers)
    if not len(places):
        return found
    question = Questions.of(first, second, listed.candidates[:, columns])
    owner, edges = _worth_trying(reranker, question)

    # One row for each answer as it is, then one for each path that is taken away.
    rows = np.concatenate([np.arange(len(places)), owner])
    probes = question.rows(np.zeros_like(rows))._replace(
        candidates=question.candidates[0, rows, None]
    )
    probes.hidden[len(places) :] = np.where(edges < 0, -1, stages.index.fact[edges])
    scored = {name: x[0, columns[rows], None] for name, x in listed.scored.items()}
    scores = reranker.mix(probes, scored)[:, 0].numpy()
    weights = scores[owner] - scores[len(places) :]
    for path in np.argsort(-weights, kind="stable"):
        own = found[places[owner[path]]]
        if weights[path] >= LEAST_WEIGHT and len(own) < PATHS_SHOWN:
            own.append(Reason(edges[path][edges[path] >= 0], float(weights[path])))
    return found


def modality_weights(
    stages: Stages, asked: str, first: Tensor, second: Tensor, answers: list[int]
) -> list[dict[str, float]]:
    """For each answer, how much lower its log-share is when no entity has a modality."""
    modalities = [name for name in stages.modalities if name != "structure"]
    if not modalities:
        return [{} for _ in answers]
    candidates, trained = None, stages.trained(asked).of(first, second)
    if isinstance(reranker := stages.scorer(asked), Reranker):
        candidates = reranker.evidence.shortlist(first, second).candidates

    def scores(of: Stages) -> Tensor:
        scorer = of.scorer(asked)
        if not isinstance(scorer, Reranker):
            own = scorer(first.to(of.device), second.to(of.device)).cpu()
            return log_shares(own, trained)[0, answers]
        listed = scorer.evidence.shortlist(first, second, candidates)
        mixed = scorer.mix(Questions.of(first, second, listed.candidates), listed.scored)
        places, columns = _on_shortlist(listed, answers)
        values = listed.first_stage[0, answers]
        # Training answers fill up the list of a small graph, but take no share.
        filler = torch.isin(listed.candidates[0], trained[1])
        values[places] = mixed[0].masked_fill(filler, -torch.inf).log_softmax(0)[columns]
        return values

    whole = scores(stages)
    losses = {name: (whole - scores(stages.without(name))).tolist() for name in modalities}
    return [{name: losses[name][at] for name in modalities} for at in range(len(answers))]


def _on_shortlist(listed: Shortlist, answers: list[int]) -> tuple[np.ndarray, np.ndarray]:
    """The places in `answers` of those that the mixer scored, and their places on the list."""
    columns = pd.Index(listed.candidates[0].numpy()).get_indexer(answers)
    mixed = (columns >= 0) & ~torch.isin(torch.tensor(answers), listed.trained[1]).numpy()
    return mixed.nonzero()[0], columns[mixed]


def _worth_trying(reranker: Reranker, question: Questions) -> tuple[np.ndarray, np.ndarray]:
    """Each candidate's most promising paths, different bodies first: its place, and their edges."""
    judged, through_peers = reranker.evidence.witnesses(question)
    table = pd.DataFrame(judged.paths.edges).assign(
        owner=judged.paths.pair,
        body=bodies_of(reranker.evidence.paths.index, judged.paths.edges),
        promise=judged.confidence + judged.theta,
    )
    table = table.sort_values("promise", ascending=False, kind="stable")
    table = table.assign(repeat=table.groupby(["owner", "body"]).cumcount())
    table = table.sort_values("repeat", kind="stable").groupby("owner").head(PATHS_TRIED)
    rows = table[["owner", 0, 1, 2]].to_numpy(np.int64)
    if through_peers is not None:
        rows = np.concatenate([rows, np.column_stack([through_peers.pair, through_peers.edges])])
    rows = np.unique(rows, axis=0)
    return rows[:, 0], rows[:, 1:]
