"""Ranked suggestions for queries."""

from collections.abc import Callable, Mapping
from dataclasses import dataclass
from functools import cached_property, partial
from typing import Any, Literal

import numpy as np
import pandas as pd
import torch
from torch import Tensor

from mmkg.errors import InputError
from mmkg.evaluation.calibration import Calibration
from mmkg.evaluation.ranks import Chunk, Result, checked, distinct_chunks, for_each
from mmkg.graph.answers import KnownAnswers
from mmkg.graph.facts import QUESTIONS, query_relation
from mmkg.rerank.stages import Stages
from mmkg.tasks.links.asked import ASKED_FOR
from mmkg.tasks.links.explain import Explanation
from mmkg.tasks.links.names import resolve
from mmkg.tasks.links.wording import ROLES, fact_table, path_facts

ExcludeKnown = bool | Literal["train"]
_KINDS = {"head": "entity", "relation": "relation", "tail": "entity"}


@dataclass(frozen=True)
class Wanted:
    """Which answers to show. `entities` is a mask."""

    k: int | None
    exclude_known: ExcludeKnown
    entities: Tensor

    def __post_init__(self) -> None:
        if self.exclude_known not in (True, "train", False):
            given = self.exclude_known
            raise InputError(f"exclude_known takes True, 'train' or False, not {given!r}.")


class Predictor:
    def __init__(self, stages: Stages, calibrations: Mapping[str, Calibration]) -> None:
        self.stages = stages
        self.calibrations = calibrations
        self.graph = graph = stages.data.graph
        self.words = {"head": graph.entities, "relation": graph.relations, "tail": graph.entities}

    @cached_property
    def _held_out(self) -> dict[str, KnownAnswers]:
        data = self.stages.data
        facts = data.of_trained_relations(torch.cat([data.valid, data.test]))
        return {asked: KnownAnswers(facts, ask=ask) for asked, ask in QUESTIONS.items()}

    @cached_property
    def _refuted(self) -> dict[str, KnownAnswers]:
        facts = self.stages.data.of_trained_relations(self.stages.data.refuted)
        return {asked: KnownAnswers(facts, ask=ask) for asked, ask in QUESTIONS.items()}

    def predict(
        self,
        head: str | None,
        relation: str | None,
        tail: str | None,
        wanted: Wanted,
        explain: bool,
        is_new: bool = False,
    ) -> pd.DataFrame:
        """`is_new` says that the given entity is not the graph's, and so no answer."""
        if [head, relation, tail].count(None) != 1:
            raise InputError("Give two of head, relation and tail, to get the third.")
        fact = [
            ASKED_FOR if typed is None else resolve(self.words[role], typed, _KINDS[role])
            for role, typed in zip(ROLES, (head, relation, tail), strict=True)
        ]
        at, asked = fact.index(ASKED_FOR), "relations" if relation is None else "entities"
        query = tuple(self._queries(torch.tensor([fact]), asked).T)
        _, best, score, probability = self._best(asked, query, wanted, is_new)
        facts = torch.tensor([fact]).repeat(len(best), 1)
        facts[:, at] = best
        found = fact_table(self.graph, facts, score=score.numpy(), probability=probability.numpy())
        found.attrs["asked"] = ROLES[at]
        if not explain:
            return found
        return found.assign(**self._explanations(asked, query, best.tolist(), head is None))

    def predict_many(self, facts: Tensor, wanted: Wanted) -> pd.DataFrame:
        """For [n, 3] `facts`, of each of which one part is `ASKED_FOR`."""
        at, none = (facts == ASKED_FOR).byte().argmax(1), facts[:0, 0]
        parts: list[tuple[Tensor, ...]] = [(none, none, none, none.double(), none.double())]
        groups = {"entities": (at != 1).nonzero()[:, 0], "relations": (at == 1).nonzero()[:, 0]}
        queries = {asked: self._queries(facts[own], asked) for asked, own in groups.items()}
        for asked, own in groups.items():
            work = partial(self._suggestions, asked, own, wanted)
            parts += ask_in_chunks(work, queries[asked], self.stages, asked)
        joined = [torch.cat(column) for column in zip(*parts, strict=True)]
        order = joined[0].argsort(stable=True)
        query, rank, best, score, probability = (column[order] for column in joined)
        facts = facts[query].scatter_(1, at[query, None], best[:, None])
        found = fact_table(self.graph, facts, score=score.numpy(), probability=probability.numpy())
        return found.assign(
            query=query.numpy(), asked=np.array(ROLES)[at[query].numpy()], rank=rank.numpy()
        )

    def _suggestions(
        self, asked: str, numbers: Tensor, wanted: Wanted, chunk: Chunk
    ) -> tuple[Tensor, ...]:
        """For each: its query's one of the `numbers`, its rank, answer, score and probability."""
        owner, *columns = self._best(asked, chunk.given, wanted)
        counts = torch.bincount(owner, minlength=len(chunk.given[0]))
        query, rank = _places(counts[chunk.row])
        cells = (counts.cumsum(0) - counts)[chunk.row][query] + rank
        return numbers[chunk.rows][query], rank + 1, *(column[cells] for column in columns)

    def _queries(self, facts: Tensor, asked: str) -> Tensor:
        """[n, 2]: what they give."""
        head, relation, tail = facts.T
        if asked == "relations":
            return torch.stack([head, tail], 1)
        require_trained(self.stages, relation)
        return torch.stack([head.maximum(tail), query_relation(relation, head == ASKED_FOR)], 1)

    def _best(
        self, asked: str, query: tuple[Tensor, ...], wanted: Wanted, is_new: bool = False
    ) -> tuple[Tensor, Tensor, Tensor, Tensor]:
        """Each suggestion's query, answer, score and probability: by query, and best first."""
        on_device = (part.contiguous().to(self.stages.device) for part in query)
        scores = checked(self.stages.scorer(asked)(*on_device)).float().cpu()
        trained = self.stages.context.trained(asked).of(*query)
        if asked == "entities":
            allowed = wanted.entities & ~self.graph.entities.is_blank
        elif not wanted.entities.all():
            raise InputError("--type limits heads and tails, and a query here asks for a relation.")
        else:
            allowed = self.stages.first_stage.knows(2 * torch.arange(scores.size(1)))
        hidden = [self._refuted[asked].of(*query)]
        hidden += [trained] if wanted.exclude_known else []
        if wanted.exclude_known and wanted.exclude_known != "train":
            hidden.append(self._held_out[asked].of(*query))
        if asked == "entities" and is_new:
            hidden.append((torch.arange(len(scores)), query[0]))
        row, answer = _highest(scores, allowed, hidden, wanted.k)
        place = _places(torch.bincount(row))[1]
        columns = answer.new_zeros(len(scores), int(place.max()) + 1 if len(place) else 0)
        columns[row, place] = answer
        probabilities = self.calibrations[asked].probabilities(scores, trained, columns)
        return row, answer, scores[row, answer].double(), probabilities[row, place]

    def _explanations(
        self, asked: str, query: Any, answers: list[int], from_tail: bool
    ) -> dict[str, list[Any]]:
        explanation = Explanation(self.stages, asked, query, answers)
        index = self.stages.context.index
        paths = explanation.paths([from_tail] * len(answers))
        return {
            "paths": [[path_facts(self.graph, index, r.path) for _, r in own] for own in paths],
            "path_weights": [[weight for weight, _ in own] for own in paths],
            "path_names": [[reason.text for _, reason in own] for own in paths],
            "modality_weights": explanation.modality_weights(),
            "evidence_weights": explanation.evidence_weights,
            "reasons": explanation.texts(),
        }


def require_trained(stages: Stages, relation: Tensor) -> None:
    """Refuse any of these relations of which the model knows nothing."""
    if len(unknown := relation[~stages.first_stage.knows(2 * relation)]):
        raise InputError(
            f"The relation {stages.data.graph.relations.ids[unknown[0]]!r} has no training "
            "fact, so nothing is known about it. Put some of its facts in the training file."
        )


def ask_in_chunks(
    work: Callable[[Chunk], Result], queries: Tensor, stages: Stages, asked: str
) -> list[Result]:
    """The `work` on each chunk of the distinct ones of [n, 2] `queries`, with a progress bar."""
    chunks = distinct_chunks(queries, len(stages.data.graph.entities))
    return for_each(work, chunks, stages.scorer(asked), "Asking")


def _highest(
    scores: Tensor, allowed: Tensor, hidden: list[tuple[Tensor, Tensor]], k: int | None
) -> tuple[Tensor, Tensor]:
    """The `k` highest cells of each row, in order; of equal ones, the first. Only the columns that
    are `allowed` count, and no cell that is `hidden`."""
    open_ = scores.clamp(min=torch.finfo().min).masked_fill_(~allowed, -torch.inf)
    for own in hidden:
        open_[own] = -torch.inf
    k = min(k or open_.size(1), open_.size(1))
    # Only those that can be among the best are sorted.
    least = open_.topk(k, sorted=False).values.amin(1, keepdim=True).clamp(min=torch.finfo().min)
    cells = np.flatnonzero(open_.numpy() >= least.numpy())
    row, column = np.divmod(cells, open_.size(1))
    order = np.lexsort((-open_.numpy().ravel()[cells], row))
    kept = order[(_places(torch.from_numpy(np.bincount(row)))[1] < k).numpy()]
    return torch.from_numpy(row[kept]), torch.from_numpy(column[kept])


def _places(counts: Tensor) -> tuple[Tensor, Tensor]:
    """For groups of these sizes in a row: each member's group, and its place in that from 0."""
    group = torch.repeat_interleave(counts)
    return group, torch.arange(len(group)) - (counts.cumsum(0) - counts)[group]
