"""The facts or queries that a user asks a run about, in its numbers and in their order."""

import os
from collections.abc import Iterable, Mapping, Sequence
from pathlib import Path
from typing import Any, TypeAlias

import pandas as pd
import torch
from torch import Tensor

from mmkg.errors import InputError
from mmkg.graph.knowledge_graph import KnowledgeGraph
from mmkg.graph.vocabulary import Vocabulary
from mmkg.io.folder import read_asked_file
from mmkg.io.formats import as_text
from mmkg.io.options import ReadOptions
from mmkg.io.readers import require_columns
from mmkg.io.source import FactList, Source
from mmkg.runtime.console import a_few, note
from mmkg.tasks.inspection import role_lines
from mmkg.tasks.links.names import resolve
from mmkg.tasks.links.wording import ROLES

Asked: TypeAlias = str | os.PathLike[str] | pd.DataFrame | Iterable[Sequence[Any] | Mapping]
"""A file, a DataFrame, or rows: (head, relation, tail), or dicts with those keys."""
ASKED_FOR = -1


def numbered(
    given: Asked, graph: KnowledgeGraph, options: Mapping[str, Any], are_queries: bool = False
) -> Tensor:
    """[n, 3]. In queries, the part that is asked for is `ASKED_FOR`."""
    if isinstance(given, str | os.PathLike | pd.DataFrame):
        listed = _read(given, graph, ReadOptions(**options), are_queries)
    elif options:
        raise InputError(f"{', '.join(options)}: these options are for reading files.")
    elif not isinstance(given, Iterable):
        raise InputError(f"Give a file, a DataFrame or rows, not {given!r}.")
    else:
        listed = FactList.of(_row(at, row, are_queries) for at, row in enumerate(given))
    kinds = (graph.entities, "entity"), (graph.relations, "relation"), (graph.entities, "entity")
    columns = zip(kinds, listed.words, listed.codes, strict=True)
    return torch.stack([_positions(*kind, words)[codes] for kind, words, codes in columns], 1)


def _read(given: Any, graph: KnowledgeGraph, options: ReadOptions, are_queries: bool) -> FactList:
    is_file = not isinstance(given, pd.DataFrame)
    if is_file and not os.path.isfile(given := Path(os.path.expanduser(given))):
        raise InputError(f"{given} is not a file. Give a table of heads, relations and tails.")
    source = Source(given if is_file else Path("the DataFrame"), options, graph)
    try:
        read_asked_file(given, source, are_queries)
    except (OSError, UnicodeError) as error:
        raise InputError(f"{given} cannot be read: {error}.") from error
    require_columns(source)
    if is_file and not source.facts["train"]:
        raise InputError(" ".join([f"{given} holds no row to ask about.", *source.warnings]))
    source.meet_blank_nodes()
    for line in [*role_lines(source.roles * is_file), *(f"Warning: {w}" for w in source.warnings)]:
        note(line)
    return source.facts["train"]


def _row(at: int, row: Any, is_query: bool) -> list[str]:
    if isinstance(row, Mapping):
        row = [row.get(role) for role in ROLES]
    is_row = isinstance(row, Iterable) and not isinstance(row, str)
    cells = [as_text(x).strip() for x in row] if is_row else []
    cells = ["" if is_query and cell == "?" else cell for cell in cells]
    if len(cells) != 3 or cells.count("") != is_query:
        asked = ", with None for the one that is asked for" * is_query
        raise InputError(f"Row {at} is {row!r}. Give (head, relation, tail){asked}.")
    return cells


def _positions(vocabulary: Vocabulary, kind: str, words: list[str]) -> Tensor:
    positions = vocabulary.positions(words)
    others = [at for at in (positions < 0).nonzero().flatten().tolist() if words[at]]
    found = [vocabulary.find(words[at], kind) for at in others]
    if unknown := [words[at] for at, own in zip(others, found, strict=True) if own is None]:
        try:
            resolve(vocabulary, unknown[0], kind)
        except InputError as error:
            more = f" Also unknown: {a_few([*map(repr, unknown[1:])])}." * (len(unknown) > 1)
            raise InputError(f"{error}{more}") from None
    positions[others] = torch.tensor(found, dtype=torch.long)
    return positions
