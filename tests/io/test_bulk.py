import pytest
from hypothesis import given
from hypothesis import strategies as st

import mmkg
from mmkg.io import triples
from tests.graphs import named

ROWS = [f"e{n}|r{n % 3}|{('007', 'NA', 'é')[n % 3]}" for n in range(30)]
ODDITIES = [
    "",
    " ",
    "# a comment",
    "head|relation|tail",
    " e1|r0|x ",
    "e1||x",
    "e1|r0",
    "a|r0|b|c",
    "a|r0|b|",
]


@given(
    st.lists(st.tuples(st.integers(0, 30), st.sampled_from(ODDITIES)), max_size=2),
    st.sampled_from("\t,;"),
    st.booleans(),
)
def test_a_long_file_reads_as_it_would_row_by_row(tmp_path, oddities, separator, header):
    rows = ["head|relation|tail"] * header + ROWS
    for at, row in oddities:
        rows.insert(at, row)
    (tmp_path / "a.csv").write_text("\r\n".join(rows).replace("|", separator), "utf-8", newline="")

    def outcome(bulk):
        with pytest.MonkeyPatch.context() as patch:
            patch.setattr(triples, "SAMPLE_ROWS", 10)
            patch.setattr(triples, "regular_facts", bulk)
            try:
                data = mmkg.load_dataset(tmp_path / "a.csv")
            except mmkg.InputError as error:
                return str(error)
        return named(data), data.warnings

    found, real = [], triples.regular_facts
    assert outcome(lambda *given: found.append(real(*given)) or found[0]) == outcome(
        lambda *_: None
    )
    assert oddities or len(found[0]) == 30
