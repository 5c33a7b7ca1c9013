"""The likeliest missing facts of a whole graph."""

from collections.abc import Callable
from dataclasses import dataclass, replace

import numpy as np
import pandas as pd
import torch
from torch import Tensor

from mmkg.evaluation.calibration import Calibration
from mmkg.evaluation.ranks import Chunk, checked, chunk_size, distinct_chunks, for_each
from mmkg.evaluation.truth import DOUBT, Truth
from mmkg.graph.answers import KnownAnswers
from mmkg.graph.facts import among, distinct
from mmkg.rerank.stages import Stages
from mmkg.runtime.console import counted, note, progress
from mmkg.tasks.links.explain import PathExplanation
from mmkg.tasks.links.names import chosen
from mmkg.tasks.links.query_prior import QueryPrior, fit_chance
from mmkg.tasks.links.wording import fact_table, facts_in, path_facts

ANSWERS_PER_QUESTION = 20
FITTED_QUESTIONS, MOST_FITTED_FACTS = 2000, 2000
# About so many paths are taken away in turn, and each may need scores for all entities.
PROBES_PER_QUERY = 8
NO_PATH = "no path raised this score"


@dataclass(frozen=True)
class Scope:
    """Masks over entities and relations, and limits."""

    entities: Tensor
    answers: Tensor
    relations: Tensor
    k: int
    least_probability: float
    most_queries: int
    hides_held_out: bool


def complete(
    stages: Stages, calibration: Calibration, truth: Truth | None, scope: Scope
) -> tuple[pd.DataFrame, Callable[[], str]]:
    """The facts, and a function that says why if there are none. A `truth` is fitted unless given.

    P(validation fact) = P(its question has a validation answer) P(the answer is this one | it has).
    Questions are asked in the order of the first factor, until it alone is too small for the list.
    """
    weights = question_weights(stages)
    truth = truth or fit_truth(stages, calibration, weights)
    search = _Search(stages, calibration, weights, scope, truth)
    best = search.best(scope.k, scope.least_probability)
    if search.was_cut_short:
        note(f"Only the {len(search.queries):,} likeliest questions were asked (--questions).")
    return _with_reasons(stages, best), search.why_nothing


def too_unlikely(likeliest: float, scope: Scope) -> str:
    return (
        f"the likeliest has a probability of {likeliest:.3g}, below the least that was asked for, "
        f"{scope.least_probability:g} (--least-probability)"
    )


def question_weights(stages: Stages) -> Tensor:
    data = stages.data
    valid = data.of_trained_relations(data.held_out("valid"))
    return fit_chance(data.train, valid, data.graph.num_nodes, stages.first_stage.num_relations)


def fit_truth(stages: Stages, calibration: Calibration, weights: Tensor) -> Truth | None:
    """Fitted on the whole graph, so that no limit changes a probability."""
    data = stages.data
    held_out = data.of_trained_relations(torch.cat([data.held_out("valid"), data.held_out("test")]))
    if not len(held_out):
        return None
    graph = data.graph
    entities, relations = (chosen(own, None, "") for own in (graph.entities, graph.relations))
    k = min(MOST_FITTED_FACTS, 2 * len(held_out))
    scope = Scope(entities, entities, relations, k, 0.0, FITTED_QUESTIONS, hides_held_out=False)
    search = _Search(stages, calibration, weights, scope, None)
    search.hidden = KnownAnswers(data.train)  # False facts are filtered, and change no number.
    if (best := search.best(k, 0.0)).empty:
        return None
    chance, is_held_out = (
        torch.tensor(best["probability"].tolist()),
        among(facts_in(best), held_out),
    )
    return Truth.fit(chance, is_held_out, len(held_out), len(data.train) + len(held_out))


class _Search:
    """`weights` are the `question_weights`. Without a `truth`, it finds validation facts."""

    def __init__(
        self,
        stages: Stages,
        calibration: Calibration,
        weights: Tensor,
        scope: Scope,
        truth: Truth | None,
    ) -> None:
        data, num_relations = stages.data, stages.first_stage.num_relations
        size, train, named = data.graph.num_nodes, data.train, ~data.graph.entities.is_blank
        self.stages, self.calibration, self.truth = stages, calibration, truth
        self.scope = replace(scope, entities=scope.entities & named, answers=scope.answers & named)
        features = "features" in stages.context.models and stages.context.ranker("features")
        shape = size, num_relations, features.x.cpu() if features else None
        prior, known, supplied = QueryPrior(train, *shape), train, None
        if scope.hides_held_out:
            known = distinct(data.of_trained_relations(torch.cat(list(data.splits.values()))))
            supplied = QueryPrior(known, *shape)
            prior.also_count(known)
        self.prior = prior

        def chances(rows: Tensor) -> Tensor:
            """[rows, query relations, 2]: of an answer that is missing, and of a validation one."""
            valid = (prior.inputs(rows) @ weights).sigmoid().double()
            missing = self._true(valid)
            if supplied:
                missing = missing.maximum((1 - DOUBT) * supplied.is_lacking(rows))
            return torch.stack([missing, valid], 2)

        self.queries, self.chances, self.allowed = _likeliest_queries(prior, chances, self.scope)
        self.hidden = KnownAnswers(torch.cat([known, data.false_facts]))
        self.loops = train[train[:, 0] == train[:, 2], 1]
        self.was_cut_short = self.met_an_answer = False

    def best(self, k: int, floor: float) -> pd.DataFrame:
        stages, queries, size = self.stages, self.queries, self.stages.context.flat.num_nodes
        best, score, step = _Best(k), stages.scorer("entities"), chunk_size(size)
        with progress("Asking", len(queries), unit=" questions") as bar:
            for asked, chance in zip(queries.split(step), self.chances.split(step), strict=True):
                if not len(asked) or chance[0, 0] < floor:
                    break
                entity, relation = asked.T.contiguous()
                scores = checked(score(entity.to(stages.device), relation.to(stages.device))).cpu()
                open_ = self.allowed(relation ^ 1) & self.scope.answers
                open_[torch.arange(len(entity)), entity] &= torch.isin(relation // 2, self.loops)
                self.met_an_answer = self.met_an_answer or bool(open_.any())
                open_[self.hidden.of(entity, relation)] = False
                top, answers = scores.masked_fill(~open_, -torch.inf).topk(
                    min(size, max(ANSWERS_PER_QUESTION, -(-k // len(queries))))
                )
                trained = stages.context.trained().of(entity, relation)
                share = self.calibration.probabilities(scores, trained, answers)
                found = self._true(share * chance[:, 1:])
                if self.scope.hides_held_out:
                    # Without any answer, the rivals are known not to be held out either.
                    is_bare = self.prior.counts(entity, relation)[:, None] == 0
                    found = found.maximum(is_bare * share * chance[:, :1])
                row, column = (top.isfinite() & (found >= floor)).nonzero().T
                best.add(entity[row], relation[row], answers[row, column], found[row, column])
                floor = max(floor, best.floor)
                bar.update(len(asked))
            else:
                is_full = len(queries) == self.scope.most_queries
                self.was_cut_short = is_full and bool(self.chances[-1, 0] >= floor)
            bar.total = bar.n
        return best.table

    def _true(self, chance: Tensor) -> Tensor:
        return self.truth(chance, self.scope.hides_held_out) if self.truth else chance

    def why_nothing(self) -> str:
        scope = self.scope
        if not scope.relations[self.stages.data.train[:, 1]].any():
            return "no chosen relation has a training fact"
        for mask, kind in ((scope.entities, "entity"), (scope.answers, "candidate")):
            if not mask.any():
                return f"no {kind} is chosen, not counting blank nodes"
        full = "as many answers as such entities have"
        if not len(self.queries):
            held_out = ", counting held-out facts" * scope.hides_held_out
            return (
                "no question makes sense. Each entity asked about is unlike those that have the "
                f"relation, or already has {full}{held_out}"
            )
        # Asked again, as the least probability is the cause only if there is something below it.
        if scope.least_probability and len(below := self.best(1, 0.0)):
            return too_unlikely(below["probability"].iloc[0], scope)
        asked = counted(len(self.queries), "question")
        if self.met_an_answer:
            return f"every sensible answer to the {asked} is known already, as true or as false"
        return (
            f"no candidate makes sense as an answer to the {asked}. Each is unlike those that have "
            f"the relation, or already has {full}"
        )


class _Allowed:
    """For each query relation, one bit for each entity."""

    def __init__(self, size: int, num_relations: int) -> None:
        self.bits = np.zeros((size, -(-num_relations // 8)), np.uint8)

    def __call__(self, relation: Tensor) -> Tensor:
        byte, bit = np.divmod(relation.numpy(), 8)
        return torch.from_numpy(self.bits.T[byte] & (128 >> bit).astype(np.uint8)[:, None] > 0)


def _likeliest_queries(
    prior: QueryPrior, chances_of: Callable[[Tensor], Tensor], scope: Scope
) -> tuple[Tensor, Tensor, _Allowed]:
    allowed = _Allowed(*prior.shape)
    wanted = scope.relations.repeat_interleave(2)[: prior.shape[1]]
    queries, chances = torch.zeros(0, 2, dtype=torch.long), torch.zeros(0, 2)
    for rows in prior.passes(torch.arange(prior.shape[0])):
        sensible = prior.allows(rows)
        allowed.bits[rows.numpy()] = np.packbits(sensible.numpy(), axis=1)
        row, relation = (sensible & wanted & scope.entities[rows, None]).nonzero().T
        queries = torch.cat([queries, torch.stack([rows[row], relation], 1)])
        chances = torch.cat([chances, chances_of(rows)[row, relation]])
        kept = chances[:, 0].topk(min(len(chances), scope.most_queries)).indices
        queries, chances = queries[kept], chances[kept]
    return queries, chances, allowed


class _Best:
    """The `k` likeliest facts so far. A fact that is found from both ends counts once."""

    def __init__(self, k: int) -> None:
        self.k = k
        none = torch.zeros(0, dtype=torch.long)
        self.table = self._rows(none, none, none, none)

    @property
    def floor(self) -> float:
        return self.table["probability"].iloc[-1] if len(self.table) == self.k else 0.0

    def add(self, entity: Tensor, relation: Tensor, answer: Tensor, probability: Tensor) -> None:
        table = pd.concat([self.table, self._rows(entity, relation, answer, probability)])
        table = table.sort_values("probability", ascending=False, kind="stable")
        self.table = table.drop_duplicates(["head", "relation", "tail"]).head(self.k)

    @staticmethod
    def _rows(
        entity: Tensor, relation: Tensor, answer: Tensor, probability: Tensor
    ) -> pd.DataFrame:
        backwards = relation % 2 == 1
        columns = {
            "head": answer.where(backwards, entity),
            "relation": relation // 2,
            "tail": entity.where(backwards, answer),
            "backwards": backwards,
            "probability": probability.double(),
        }
        return pd.DataFrame({name: column.numpy() for name, column in columns.items()})


def _with_reasons(stages: Stages, best: pd.DataFrame) -> pd.DataFrame:
    graph, best = stages.data.graph, best.reset_index(drop=True)
    head, relation, tail = facts_in(best).T
    backwards = torch.tensor(best["backwards"].to_numpy(bool))
    queries = torch.stack([tail.where(backwards, head), 2 * relation + backwards], 1)
    answer = head.where(backwards, tail)
    texts, paths = [NO_PATH] * len(best), [list[list[str]]() for _ in range(len(best))]

    @torch.no_grad()
    def explain(chunk: Chunk) -> None:
        own = answer[chunk.rows].tolist(), chunk.row
        explanation = PathExplanation(stages, "entities", chunk.given, *own)
        found = explanation.paths(backwards[chunk.rows].tolist())
        for row, reasons in zip(chunk.rows.tolist(), found, strict=True):
            for _, reason in reasons[:1]:
                texts[row] = reason.text
                paths[row] = path_facts(graph, stages.context.index, reason.path)

    chunks = distinct_chunks(queries, PROBES_PER_QUERY * len(graph.entities))
    for_each(explain, chunks, stages.scorer("entities"), "Finding reasons")
    return fact_table(graph, facts_in(best), probability=best["probability"]).assign(
        reason=texts, path=paths
    )
