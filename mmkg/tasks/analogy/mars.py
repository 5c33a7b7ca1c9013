"""The questions of MARS, in the layout in which they are published."""

from dataclasses import dataclass
from pathlib import Path

import torch
from torch import Tensor

from mmkg.errors import InputError
from mmkg.graph.dataset import Dataset
from mmkg.graph.facts import distinct
from mmkg.io.folder import CANDIDATES, read_markg
from mmkg.io.formats import read_table
from mmkg.io.names import plain
from mmkg.io.options import ReadOptions
from mmkg.io.source import FactList, Source
from mmkg.io.tables import PADDING

QUESTION_FILES = {"train": "train.json", "valid": "dev.json", "test": "test.json"}
WORDS = "analogy_entity_to_wiki_qid.txt"
FIELDS = ("example", "question", "answer", "mode")


@dataclass(frozen=True)
class Mars:
    data: Dataset
    """Its facts are MarKG's and the training questions' pairs. None is held out."""
    background: Tensor
    candidates: Tensor
    questions: dict[str, Tensor]
    """Rows of A, B, C, the answer and the mode."""
    relations: Tensor
    """Of the training questions. No other file's are read."""
    words: dict[int, list[str]]
    """By entity, the words for which it was chosen, such as "door" for The Doors."""


def read_mars(folder: Path, options: ReadOptions) -> Mars:
    source = Source(folder, options)
    read_markg(folder, source)
    background, candidates = source.facts["train"], set(source.listed)
    known = {*source.entity_ids()}
    asked = {
        split: _read_questions(folder / name, source, known, candidates, split == "train")
        for split, name in QUESTION_FILES.items()
    }
    if not asked["train"]:
        raise InputError(f"{folder / QUESTION_FILES['train']} holds no questions.")
    pairs = {(q[at], q[5], q[at + 1]) for q in asked["train"] for at in (0, 2)}
    words = zip(background.words, background.codes, strict=True)
    pairs.update(zip(*([own[code] for code in codes] for own, codes in words), strict=True))
    source.facts = {"train": FactList.of(pairs), "valid": FactList.of()}
    source.take_pictures()
    data = source.to_dataset(seed=0)
    entities, relations = data.graph.entities, data.graph.relations
    rows = {
        s: [[*(entities[e] for e in q[:4]), int(q[4])] for q in own] for s, own in asked.items()
    }
    return Mars(
        data,
        distinct(background.numbered(entities, relations).triples),
        entities.positions(candidates).unique(),
        {split: torch.tensor(own, dtype=torch.long).view(-1, 5) for split, own in rows.items()},
        relations.positions(question[5] for question in asked["train"]),
        {entities[id_]: own for id_, own in _read_words(folder, source, known).items()},
    )


def _read_words(folder: Path, source: Source, known: set[str]) -> dict[str, list[str]]:
    words: dict[str, list[str]] = {}
    if (folder / WORDS).exists():
        table = read_table(folder / WORDS, source.options, source.reader)
        for at, row in enumerate(table.rows()):
            if len(row) < 2 or not all(row[:2]) or any(row[2:]):
                raise table.error(at, "a line must have a word and an id.")
            if row[1] in known:
                words.setdefault(row[1], []).append(row[0])
        if len(table) and not words:
            raise table.error(0, "no line has a word and then an entity's id.")
    return words


def _read_questions(
    path: Path, source: Source, known: set[str], candidates: set[str], is_training: bool
) -> list[list[str]]:
    """A, B, C, the answer and the mode; for training also the relation."""
    table = read_table(path, source.options, source.reader)
    header, *rows = list(table.rows()) or [()]
    wanted, questions = (*FIELDS, "relation") if is_training else FIELDS, []
    for at, row in enumerate(rows, 1):
        cells = dict(zip(map(plain, header), row, strict=True))
        if lacking := [name for name in wanted if not cells.get(name)]:
            raise table.error(at, f"the question has no {lacking[0]!r}.")
        example = [id_.strip(PADDING) for id_ in cells["example"].split("\n")]
        if len(example) != 2:
            raise table.error(at, "'example' must be a list of two ids.")
        if cells["mode"] not in ("0", "1", "2"):
            raise table.error(at, f"'mode' must be 0, 1 or 2, not {cells['mode']!r}.")
        questions.append([*example, *(cells[name] for name in wanted[1:])])
        if unknown := [id_ for id_ in questions[-1][:4] if id_ not in known]:
            raise table.error(at, f"{unknown[0]!r} is neither in {CANDIDATES} nor in the graph.")
        if cells["answer"] not in candidates:
            raise table.error(at, f"the answer is not in {CANDIDATES}.")
    return questions
