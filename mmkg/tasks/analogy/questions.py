"""Analogy questions: MARS's own, or drawn from a graph's facts."""

from collections.abc import Iterator, Mapping
from dataclasses import dataclass, field
from typing import TYPE_CHECKING

import torch
from torch import Tensor

from mmkg.errors import InputError
from mmkg.graph.answers import KnownAnswers, query_keys
from mmkg.graph.dataset import Dataset
from mmkg.graph.facts import among, as_queries, mirrored
from mmkg.runtime.tensors import prefixed, sampled, under

if TYPE_CHECKING:
    from mmkg.tasks.analogy.mars import Mars

ENTITY, TEXT, PICTURE = range(3)
"""The forms of an input. Only the first carries an id."""
FORMS = ("entity", "text", "picture")
MODES = torch.tensor(
    [
        [ENTITY, ENTITY, PICTURE],
        [PICTURE, PICTURE, ENTITY],
        [PICTURE, ENTITY, PICTURE],
        [PICTURE, PICTURE, PICTURE],
        [ENTITY, ENTITY, ENTITY],
    ]
)
"""The forms of A, B and C. The first three modes are MARS's."""
EXAMPLE_DRAWS = 20
QUESTIONS_PER_PASS = 128


@dataclass(frozen=True)
class Questions:
    given: Tensor
    """[Q, 3]: the entities A, B and C."""
    forms: Tensor
    answer: Tensor
    relation: Tensor
    """The query relation, or -1. It serves training and the filter, and is never an input."""

    def __len__(self) -> int:
        return len(self.answer)

    def __getitem__(self, rows: Tensor | slice) -> "Questions":
        return Questions(*(own[rows] for own in vars(self).values()))

    def passes(self) -> Iterator["Questions"]:
        """In parts that are scored at once."""
        return (
            self[at : at + QUESTIONS_PER_PASS] for at in range(0, len(self), QUESTIONS_PER_PASS)
        )


@dataclass(frozen=True)
class Analogies:
    """`data` is the graph. No held-out question's own fact is among its training facts."""

    data: Dataset
    background: Tensor
    """The facts of MarT's first stage."""
    candidates: Tensor
    questions: dict[str, Questions]
    pairs: Tensor
    """Rows of (entity, query relation, answer), as often as training shows each."""
    is_drawn: bool
    words: Mapping[int, list[str]] = field(default_factory=dict)
    """What some entities stand for, where that is not their name. A run keeps only its features."""

    @classmethod
    def of_mars(cls, mars: "Mars") -> "Analogies":
        """A training example is as good a pair as its question, so each row also serves swapped."""
        train, relation = mars.questions["train"], 2 * mars.relations
        swapped = train[:, [2, 3, 0, 1, 4]]
        rows = {**mars.questions, "train": torch.cat([train, swapped])}
        questions = {
            split: Questions(
                own[:, :3],
                MODES[own[:, 4]],
                own[:, 3],
                relation.repeat(2) if split == "train" else torch.full_like(own[:, 0], -1),
            )
            for split, own in rows.items()
        }
        shown = questions["train"]
        pairs = torch.stack([shown.given[:, 2], shown.relation, shown.answer], 1)
        questions["train"] = shown[torch.isin(shown.answer, mars.candidates)]
        return cls(mars.data, mars.background, mars.candidates, questions, pairs, False, mars.words)

    @classmethod
    def drawn_from(cls, data: Dataset, most_held_out: int) -> "Analogies":
        """Each fact is asked both ways, after a training fact of its relation as the example."""
        train = data.train
        pairs = as_queries(train)
        questions = {"train": _with_examples(pairs, pairs)}
        if not len(questions["train"]):
            raise InputError(
                "No analogy can be drawn from this graph: that takes two facts of one relation "
                "with different heads and different tails."
            )
        for split in ("valid", "test"):
            queries = as_queries(data.of_trained_relations(_unlearned(data, split)))
            questions[split] = sampled(_with_examples(queries, pairs), most_held_out)
        return cls(data, train, torch.arange(len(data.graph.entities)), questions, pairs, True)

    def left_out(self, split: str) -> int:
        """How many held-out facts are no questions, as they or their mirror images were learned."""
        facts = self.data.splits[split]
        return len(facts) - len(_unlearned(self.data, split)) if self.is_drawn else 0

    def place(self, questions: Questions) -> Tensor:
        """Of each answer among the candidates."""
        return torch.searchsorted(self.candidates, questions.answer.contiguous())

    def is_seen(self, questions: Questions) -> Tensor:
        """Whether training shows C and the answer as a pair, in this order."""
        shown = query_keys(self.pairs[:, 0], self.pairs[:, 2])
        return torch.isin(query_keys(questions.given[:, 2], questions.answer), shown)

    def other_answers(self, *splits: str) -> KnownAnswers:
        """What a ranking sets aside. MARS is ranked raw, as published."""
        facts = torch.cat([self.data.splits[split] for split in splits])
        return KnownAnswers(facts if self.is_drawn else facts[:0])

    def barred(self, c: Tensor, chances: Tensor | None) -> Tensor:
        """[Q, candidates]: blank nodes, and answers that are known to be false for the entities `c`
        under the likeliest of the relations' `chances`, which an answer is shown with."""
        barred = self.data.graph.entities.is_blank.repeat(len(c), 1)
        if chances is not None:
            barred[KnownAnswers(self.data.refuted).of(c.cpu(), chances.argmax(1).cpu())] = True
        return barred[:, self.candidates]

    def tensors(self) -> dict[str, Tensor]:
        found = {name: getattr(self, name) for name in ("background", "candidates", "pairs")}
        for split, questions in self.questions.items():
            found |= prefixed(split, vars(questions))
        return found | {"is_drawn": torch.tensor(self.is_drawn)}

    @classmethod
    def unpack(cls, data: Dataset, tensors: Mapping[str, Tensor]) -> "Analogies":
        questions = {split: Questions(**under(split, tensors)) for split in data.splits}
        background, candidates, pairs = (tensors[n] for n in ("background", "candidates", "pairs"))
        if is_drawn := bool(tensors["is_drawn"]):
            # A stored run may have drawn test questions from facts that validation has too.
            test, fair = questions["test"], as_queries(_unlearned(data, "test"))
            asked = torch.stack([test.given[:, 2], test.relation, test.answer], 1)
            questions["test"] = test[among(asked, fair)]
        return cls(data, background, candidates, questions, pairs, is_drawn)


def _unlearned(data: Dataset, split: str) -> Tensor:
    """The mirror image of a symmetric fact is that same fact."""
    facts = data.held_out(split)
    learned = torch.cat([data.train, data.valid]) if split == "test" else data.train
    return facts[~among(mirrored(facts), learned)]


class Examples:
    """Draws examples from `pairs`, rows of (entity, query relation, answer)."""

    def __init__(self, pairs: Tensor) -> None:
        self.pairs = pairs[pairs[:, 1].argsort(stable=True)]
        self.sizes = torch.bincount(pairs[:, 1])
        self.starts = self.sizes.cumsum(0) - self.sizes

    def drawn_for(self, queries: Tensor, generator: torch.Generator | None = None) -> Tensor:
        """[Q, 2]: A and B, or -1 where none was found. An example is about another entity, and is
        not the fact reversed. Else its choice is blind to the answer, or it would give hints."""
        entity, relation, answer = queries.unbind(1)
        example = torch.full_like(queries[:, :2], -1)
        for _ in range(EXAMPLE_DRAWS):
            draw = torch.randint(2**31, relation.shape, generator=generator)
            a, _, b = self.pairs[self.starts[relation] + draw % self.sizes[relation]].unbind(1)
            fits = (example[:, 0] < 0) & (a != entity) & ((a != answer) | (b != entity))
            example[fits] = torch.stack([a, b], 1)[fits]
        return example


def _with_examples(queries: Tensor, pairs: Tensor) -> Questions:
    """A query for which there is none is dropped."""
    generator = torch.Generator().manual_seed(0)
    entity, relation, answer = queries.unbind(1)
    example = Examples(pairs).drawn_for(queries, generator)
    forms = MODES[torch.randint(len(MODES), relation.shape, generator=generator)]
    given = torch.cat([example, entity.unsqueeze(1)], 1)
    return Questions(given, forms, answer, relation)[example[:, 0] >= 0]
