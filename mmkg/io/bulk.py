"""The fast way through a long file of facts that holds nothing else."""

import numpy as np

from mmkg.io.fact_list import FactList
from mmkg.io.tables import PADDING, PlainText


def regular_facts(
    plain: PlainText, first_line: int, columns: list[int], width: int, header: list[str] | None
) -> FactList | None:
    """The facts from this line on; None unless each row is one, so that no rule about rows applies.

    Arrow splits the text, and only its distinct cells are looked at.
    """
    import pyarrow
    import pyarrow.csv

    names = [str(at) for at in range(width)]
    start = 0
    for _ in range(first_line - 1):
        start = plain.text.index("\n", start) + 1
    try:
        table = pyarrow.csv.read_csv(
            pyarrow.py_buffer(plain.text[start:].encode()),
            pyarrow.csv.ReadOptions(column_names=names),
            pyarrow.csv.ParseOptions(delimiter=plain.separator, quote_char=False),
            pyarrow.csv.ConvertOptions(column_types=dict.fromkeys(names, pyarrow.large_string())),
        )
    except (pyarrow.ArrowInvalid, ValueError):
        return None
    chunks = [chunk for column in columns for chunk in table[column].chunks]
    cells = pyarrow.concat_arrays(chunks).dictionary_encode()
    words = cells.dictionary.to_pylist()
    if not all(word and word == word.strip(PADDING) for word in words):
        return None
    facts = FactList(words, np.asarray(cells.indices).reshape(3, -1).T)
    return None if header and header[columns[1]] in facts.used(1) else facts
