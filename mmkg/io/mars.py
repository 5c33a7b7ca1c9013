"""MARS and its background graph MarKG, in the layout in which they are published."""

from dataclasses import dataclass
from pathlib import Path

import torch
from torch import Tensor

from mmkg.errors import InputError
from mmkg.graph.dataset import Dataset
from mmkg.graph.facts import distinct
from mmkg.io.columns import plain
from mmkg.io.fact_list import FactList
from mmkg.io.options import ReadOptions
from mmkg.io.picture_files import PictureFinder
from mmkg.io.research import read_research_texts
from mmkg.io.source import Source
from mmkg.io.tables import PADDING, read_table
from mmkg.io.triples import read_facts

CANDIDATES = "analogy_entities.txt"
QUESTION_FILES = {"train": "train.json", "valid": "dev.json", "test": "test.json"}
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


@dataclass(frozen=True)
class _Question:
    place: str
    entities: list[str]
    mode: int
    relation: str


def find_mars(path: Path) -> Path | None:
    """The folder of questions, given itself or the one above it."""
    return next((at for at in (path, path / "MARS") if (at / CANDIDATES).is_file()), None)


def read_mars(folder: Path, options: ReadOptions) -> Mars:
    source, graph_folder = Source(options.encoding), folder.resolve().parent / "MarKG"
    triples = graph_folder / "wiki_tuple_ids.txt"
    if not triples.is_file():
        raise InputError(f"{folder} holds MARS's questions, but its graph {triples} is missing.")
    table = read_table(triples, options, source.reader, of_facts=True)
    background = read_facts(table, options, source.warnings)
    listed = read_table(folder / CANDIDATES, options, source.reader, of_facts=False)
    candidates = {row.cells[0] for row in listed.rows}
    asked = {
        split: _read_questions(folder / name, source, options, with_relation=split == "train")
        for split, name in QUESTION_FILES.items()
    }
    if not asked["train"]:
        raise InputError(f"{folder / QUESTION_FILES['train']} holds no questions.")
    pairs = {
        (q.entities[at], q.relation, q.entities[at + 1]) for q in asked["train"] for at in (0, 2)
    }
    source.facts = {"train": FactList.of({*background, *pairs}), "valid": FactList.of()}
    source.listed_entities = candidates
    read_research_texts(graph_folder, source, options)
    # As published, the texts also cover entities that no fact or question has.
    source.warnings[:] = [line for line in source.warnings if " unused, for ids" not in line]
    PictureFinder(folder, options, use_folder=True).finish(source)
    data = source.to_dataset(seed=0)

    entities, relations = data.graph.entities, data.graph.relations
    answers = sorted({entities[id_] for id_ in candidates})
    possible = set(answers)

    def numbered(question: _Question) -> list[int]:
        if strangers := [id_ for id_ in question.entities if id_ not in entities]:
            raise InputError(
                f"{question.place}: {strangers[0]!r} is neither in {CANDIDATES} nor in the graph."
            )
        if entities[question.entities[3]] not in possible:
            raise InputError(f"{question.place}: the answer is not in {CANDIDATES}.")
        return [*(entities[id_] for id_ in question.entities), question.mode]

    def rows(values: list[list[int]], width: int) -> Tensor:
        return torch.tensor(values, dtype=torch.long).view(-1, width)

    return Mars(
        data,
        distinct(rows([[entities[h], relations[r], entities[t]] for h, r, t in background], 3)),
        torch.tensor(answers),
        {split: rows(list(map(numbered, own)), 5) for split, own in asked.items()},
        torch.tensor([relations[question.relation] for question in asked["train"]]),
    )


def _read_questions(
    path: Path, source: Source, options: ReadOptions, with_relation: bool
) -> list[_Question]:
    table = read_table(path, options, source.reader, of_facts=False)
    columns = {plain(name): at for at, name in enumerate(table.header or ())}
    wanted = (*FIELDS, "relation") if with_relation else FIELDS
    questions = []
    for row in table.rows:
        cells = {name: row.cell(columns[name]) for name in wanted if name in columns}
        if lacking := [name for name in wanted if not cells.get(name)]:
            raise table.error(row, f"the question has no {lacking[0]!r}.")
        example = [id_.strip(PADDING) for id_ in cells["example"].split("\n")]
        if len(example) != 2:
            raise table.error(row, "'example' must be a list of two ids.")
        if cells["mode"] not in ("0", "1", "2"):
            raise table.error(row, f"'mode' must be 0, 1 or 2, not {cells['mode']!r}.")
        entities = [*example, cells["question"], cells["answer"]]
        place = f"{path}, line {row.line}"
        questions.append(_Question(place, entities, int(cells["mode"]), cells.get("relation", "")))
    return questions
