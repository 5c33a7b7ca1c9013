"""Users' ready-made vectors, which become the modality `vector`."""

from collections.abc import Mapping

import numpy as np
import torch
from numpy.typing import ArrayLike
from torch_geometric.data import HeteroData

from mmkg.console import a_few
from mmkg.errors import InputError
from mmkg.graph.mkg import ENTITY
from mmkg.graph.vocabulary import canonical
from mmkg.io.columns import TITLE_ROWS, columns_for
from mmkg.io.numbers import parse_number
from mmkg.io.tables import Table


def read_vectors(table: Table, decimal: str | None) -> dict[str, np.ndarray]:
    """A row has an id, then a number in each cell, or one list of numbers."""
    vectors: dict[str, np.ndarray] = {}
    rows = list(table.rows)
    header = table.header
    if header is None:
        # Rows above one that names the id column are titles.
        leading = [at for at, row in enumerate(rows[:TITLE_ROWS]) if columns_for("id", row.cells)]
        start = leading[0] + 1 if leading else int(bool(rows) and _is_header(rows[0].cells))
        header, rows = rows[start - 1].cells if start else [], rows[start:]
    if not rows:
        raise InputError(f"{table.source} holds no vector. Each row needs an id and numbers.")
    id_column = next(iter(columns_for("id", header)), 0)
    for row in rows:
        id_ = canonical(row.cell(id_column))
        cells = (cell for column, cell in enumerate(row.cells) if column != id_column)
        parts = [part for cell in cells for part in cell.split("\n")]
        # Vectors have no thousands, so either mark can only be the decimal one.
        numbers = [parse_number(p, decimal or ("," if "," in p else ".")) for p in parts]
        width = len(next(iter(vectors.values()), numbers))
        if None in numbers or not numbers or len(numbers) != width:
            raise table.error(row, f"the row should hold an id and {width or 'its'} numbers.")
        if id_ in vectors and vectors[id_].tolist() != numbers:
            raise table.error(row, f"{id_!r} already has another vector. Keep one of them.")
        vectors[id_] = np.array(numbers)
    return vectors


def _is_header(cells: list[str]) -> bool:
    """It leaves the first cell empty, as pandas does, or has no number."""
    has_number = any(parse_number(cell, mark) is not None for cell in cells[1:] for mark in ".,")
    return not cells[0] or not has_number


def attach_vectors(graph: HeteroData, vectors: Mapping[str, ArrayLike]) -> HeteroData:
    """Give entities, by id, vectors of one length. Those left out are masked. In place."""
    rows = graph.entities.positions(map(str, vectors))
    if strangers := [id_ for id_, row in zip(vectors, rows, strict=True) if row < 0]:
        raise InputError(f"There are vectors for ids that are no entities: {a_few(strangers)}.")
    try:
        x = torch.from_numpy(np.array(list(vectors.values()), np.float32))
        if x.dim() != 2 or not x.numel() or not x.isfinite().all():
            raise ValueError
    except (ValueError, TypeError):
        raise InputError("Vectors must be lists of finite numbers, all of one length.") from None
    nodes = graph[ENTITY]
    nodes.x_vector = x.new_zeros(nodes.num_nodes, x.size(1)).index_copy_(0, rows, x)
    nodes.has_vector = torch.zeros(nodes.num_nodes, dtype=torch.bool).index_fill_(0, rows, True)
    return graph
