"""The likeliest missing facts of a whole graph."""

from dataclasses import dataclass, replace

import numpy as np
import pandas as pd
import torch
from torch import Tensor

from mmkg.evaluation.calibration import Calibration
from mmkg.evaluation.ranks import checked, chunk_size
from mmkg.graph.answers import KnownAnswers
from mmkg.graph.facts import distinct
from mmkg.rerank.stages import Stages
from mmkg.runtime.console import counted, note, progress
from mmkg.tasks.links.explain import Explanation
from mmkg.tasks.links.query_prior import QueryPrior, fit_chance
from mmkg.tasks.links.wording import fact_table, path_facts

ANSWERS_PER_QUESTION = 20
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


def complete(stages: Stages, calibration: Calibration, scope: Scope) -> pd.DataFrame:
    """P(fact) = P(its question has a missing answer) P(the answer is this one | it has).

    Questions are asked in the order of the first factor, until it alone is too small for the list.
    Where the list is empty, a note says why.
    """
    search = _Search(stages, calibration, scope)
    best = search.best(scope.k, scope.least_probability)
    if search.was_cut_short:
        note(f"Only the {len(search.queries):,} likeliest questions were asked (--questions).")
    found = _with_reasons(stages, best)
    if found.empty:
        note(f"There is no fact to suggest: {search.why_nothing()}.")
    return found


class _Search:
    def __init__(self, stages: Stages, calibration: Calibration, scope: Scope) -> None:
        data, num_relations = stages.data, stages.first_stage.num_relations
        size, train, named = data.graph.num_nodes, data.train, ~data.graph.entities.is_blank
        self.stages, self.calibration = stages, calibration
        self.scope = replace(scope, entities=scope.entities & named, answers=scope.answers & named)
        features = "features" in stages.context.models and stages.context.ranker("features")
        prior = QueryPrior(train, size, num_relations, features.x.cpu() if features else None)
        known = train
        if scope.hides_held_out:
            known = distinct(data.of_trained_relations(torch.cat(list(data.splits.values()))))
            prior.also_count(known)
        valid = data.of_trained_relations(data.held_out("valid"))
        weights = fit_chance(train, valid, size, num_relations)
        self.queries, self.chances, self.allowed = _likeliest_queries(prior, weights, self.scope)
        self.hidden = KnownAnswers(torch.cat([known, data.false_facts]))
        self.loops = train[train[:, 0] == train[:, 2], 1]
        self.was_cut_short = self.met_an_answer = False

    def best(self, k: int, floor: float) -> pd.DataFrame:
        stages, queries, size = self.stages, self.queries, self.stages.context.flat.num_nodes
        best, score, step = _Best(k), stages.scorer("entities"), chunk_size(size)
        with progress("Asking", len(queries), unit=" questions") as bar:
            for asked, chance in zip(queries.split(step), self.chances.split(step), strict=True):
                if not len(asked) or chance[0] < floor:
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
                found = self.calibration.probabilities(scores, trained, answers) * chance[:, None]
                row, column = (top.isfinite() & (found >= floor)).nonzero().T
                best.add(entity[row], relation[row], answers[row, column], found[row, column])
                floor = max(floor, best.floor)
                bar.update(len(asked))
            else:
                is_full = len(queries) == self.scope.most_queries
                self.was_cut_short = is_full and bool(self.chances[-1] >= floor)
            bar.total = bar.n
        return best.table

    def why_nothing(self) -> str:
        scope = self.scope
        if not scope.relations[self.stages.data.train[:, 1]].any():
            return "no chosen relation has a training fact"
        for chosen, kind in ((scope.entities, "entity"), (scope.answers, "candidate")):
            if not chosen.any():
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
            return (
                f"the likeliest has a probability of {below['probability'].iloc[0]:.3g}, below "
                f"the least that was asked for, {scope.least_probability:g} (--least-probability)"
            )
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
    prior: QueryPrior, weights: Tensor, scope: Scope
) -> tuple[Tensor, Tensor, _Allowed]:
    allowed = _Allowed(*prior.shape)
    wanted = scope.relations.repeat_interleave(2)[: prior.shape[1]]
    queries, chances = torch.zeros(0, 2, dtype=torch.long), torch.zeros(0)
    for rows in prior.passes(torch.arange(prior.shape[0])):
        sensible = prior.allows(rows)
        allowed.bits[rows.numpy()] = np.packbits(sensible.numpy(), axis=1)
        row, relation = (sensible & wanted & scope.entities[rows, None]).nonzero().T
        queries = torch.cat([queries, torch.stack([rows[row], relation], 1)])
        chances = torch.cat([chances, (prior.inputs(rows)[row, relation] @ weights).sigmoid()])
        chances, kept = chances.topk(min(len(chances), scope.most_queries))
        queries = queries[kept]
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
    given_entity = best["tail"].where(best["backwards"], best["head"])
    answer = best["head"] + best["tail"] - given_entity
    texts, paths = [NO_PATH] * len(best), [list[list[str]]() for _ in range(len(best))]
    groups = best.groupby([given_entity, 2 * best["relation"] + best["backwards"]]).indices
    with progress("Finding reasons", len(best), unit=" facts") as bar:
        for (entity, relation), rows in groups.items():
            given = torch.tensor([entity]), torch.tensor([relation])
            explanation = Explanation(stages, "entities", given, answer[rows].tolist())
            for row, own in zip(rows, explanation.reasons(relation % 2)[0], strict=True):
                for _, reason in own[:1]:
                    texts[row] = reason.text
                    paths[row] = path_facts(graph, stages.context.index, reason.path)
            bar.update(len(rows))
    facts = torch.from_numpy(best[["head", "relation", "tail"]].to_numpy(np.int64, copy=True))
    return fact_table(graph, facts, probability=best["probability"]).assign(
        reason=texts, path=paths
    )
