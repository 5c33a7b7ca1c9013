"""Evidence from how the spelling of a name changes within a pair."""

import os
from collections import Counter, defaultdict
from collections.abc import Iterator, Sequence
from typing import NamedTuple

import torch
from torch import Tensor

from mmkg.graph.vocabulary import canonical
from mmkg.runtime.tensors import sampled
from mmkg.tasks.analogy.kinds.base import AnalogyEvidence, likely_relations
from mmkg.tasks.analogy.questions import TEXT
from mmkg.tasks.analogy.terms import AnalogyQueries, Terms

MOST_PAIRS = 100_000
LEAST_STEM = 2
CHANGES_TRIED = 30


class Change(NamedTuple):
    """One ending in place of another, as "y" to "ies"; or one beginning."""

    old: str
    new: str
    at_end: bool

    @classmethod
    def between(cls, one: str, other: str) -> "Change | None":
        """The one that keeps most of the word; None if that is too little."""
        start = len(os.path.commonprefix([one, other]))  # noqa: RUF071
        end = len(os.path.commonprefix([one[::-1], other[::-1]]))  # noqa: RUF071
        if max(start, end) < LEAST_STEM or one == other:
            return None
        return (
            cls(one[start:], other[start:], True)
            if start >= end
            else cls(one[:-end], other[:-end], False)
        )

    def of(self, word: str) -> str | None:
        if self.at_end:
            return word.removesuffix(self.old) + self.new if word.endswith(self.old) else None
        return self.new + word.removeprefix(self.old) if word.startswith(self.old) else None


class SpellingEvidence(AnalogyEvidence):
    """Whether the candidate's name is C's after the change that the example shows, or after one
    that other pairs of the relation show.

    Args:
        pairs: Distinct rows of (entity, query relation, answer).
        names: Of all entities; empty for those without a text.
    """

    name = "spelling"
    columns = ("as in the example", "as in the relation")

    def __init__(self, pairs: Tensor, names: Sequence[str]) -> None:
        super().__init__()
        self.names, self.named = [*map(_folded, names)], defaultdict[str | None, list[int]](list)
        for entity, name in enumerate(self.names):
            self.named[name] += [entity] * bool(name)
        self.changing: dict[tuple[int, int, Change], None] = {}
        counts = defaultdict[int, Counter[Change]](Counter)
        for entity, relation, answer in sampled(pairs, MOST_PAIRS).tolist():
            if change := Change.between(self.names[entity], self.names[answer]):
                self.changing[entity, relation, change] = None
                counts[relation][change] += 1
        self.usual = {relation: own.most_common(CHANGES_TRIED) for relation, own in counts.items()}

    def about(self, queries: AnalogyQueries) -> Iterator[Tensor]:
        (a, b, c), entity = map(self._words, queries.terms), queries.c.entity.tolist()
        as_example, as_relation = torch.zeros(2, len(c), len(self.names))
        for row, change in enumerate(map(Change.between, a, b)):
            if change and c[row]:
                as_example[row, self.named.get(change.of(c[row]), [])] = 1
        likely = (own.tolist() for own in likely_relations(queries.chances))
        for row, relation, chance in zip(*likely, strict=True):
            for change, count in self.usual.get(relation, ()) if c[row] else ():
                if found := self.named.get(change.of(c[row])):
                    owners = [entity[row]] if entity[row] >= 0 else self.named.get(c[row], [])
                    own = sum((owner, relation, change) in self.changing for owner in owners)
                    as_relation[row, found] += chance * (count - own)
        yield as_example
        yield as_relation.log1p()

    def _words(self, terms: Terms) -> list[str]:
        """An entity's name, a text's words before any colon, and nothing for a picture."""
        rows = zip(terms.entity.tolist(), terms.form.tolist(), terms.nodes.texts, strict=True)
        return [
            self.names[entity] if entity >= 0 else _folded(text.partition(": ")[0]) * (form == TEXT)
            for entity, form, text in rows
        ]


def _folded(name: str) -> str:
    return canonical(name).casefold()
