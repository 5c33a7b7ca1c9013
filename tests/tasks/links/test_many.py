import json

import pandas as pd
import pytest
import torch
from hypothesis import given
from hypothesis import strategies as st

import mmkg
from mmkg.tasks.links import predict
from tests.graphs import dataset_of, named, write_rows

ROLES = ["head", "relation", "tail"]
QUERIES = [("item0", "colour", None), (None, "maker", "maker1"), ("item5", None, "size2")]


def facts(table):
    return [*table[ROLES].itertuples(index=False, name=None)]


@pytest.mark.parametrize("options", [{"k": 3}, {"k": None, "exclude_known": False}])
def test_many_queries_get_the_answers_of_single_ones(citizens, monkeypatch, options):
    monkeypatch.setattr("mmkg.evaluation.ranks.chunk_size", lambda _: 4)
    rows = named(citizens.data, citizens.data.test)[::6]
    queries = [
        [None if at == n % 3 else x for at, x in enumerate(row)] for n, row in enumerate(rows)
    ]
    queries += queries[:3]
    found = citizens.predict_many(queries, **options)
    assert found["query"].is_monotonic_increasing
    for at, query in enumerate(queries):
        alone, own = citizens.predict(*query, **options), found[found["query"] == at]
        assert facts(own)[:3] == facts(alone)[:3]
        assert own["rank"].tolist() == [*range(1, len(alone) + 1)]
        assert {*own["asked"]} <= {alone.attrs["asked"]}
        for column in ("score", "probability"):
            assert own[column].tolist() == pytest.approx(alone[column].tolist(), abs=0.01)


@given(
    st.lists(st.lists(st.integers(-2, 2), min_size=5, max_size=5), min_size=1), st.integers(1, 6)
)
def test_the_highest_cells_are_those_of_a_stable_sort(rows, k):
    allowed, hidden = torch.tensor([1, 1, 0, 1, 1]).bool(), (torch.tensor([0]), torch.tensor([1]))
    found = predict._highest(torch.tensor(rows).float(), allowed, [hidden], k)
    open_ = [[c for c in (0, 1, 3, 4) if (r, c) != (0, 1)] for r in range(len(rows))]
    best = [sorted(own, key=lambda c, r=r: -rows[r][c])[:k] for r, own in enumerate(open_)]
    assert torch.stack(found, 1).tolist() == [[r, c] for r, own in enumerate(best) for c in own]


@pytest.mark.parametrize(
    ("name", "text", "rows"),
    [
        ("q.tsv", "item0\tcolour\t\n\tmaker\tmaker1\nitem5\t\tsize2\n", [0, 1, 2]),
        ("q.csv", "head,relation,tail\nOak table,has colour,?\n?,maker,maker1\n", [0, 1]),
        ("q.csv", "Object;Note;Subject;Predicate\n;x;ITEM0;colour\n", [0]),
        ("q.csv", "Queries\n\nhead,relation\nitem0,colour\nitem0,colour\n", [0, 0]),
        ("q.txt", "item0 colour ?\n", [0]),
        ("q.tsv", "item0\thas colour\n", [0]),
        ("q.tsv", "maker\tmaker1\n", [1]),
        ("q.tsv", "item5\tsize2\n", [2]),
        ("q.jsonl", '{"head": "item0", "relation": "colour", "tail": null}\n', [0]),
    ],
)
def test_a_file_of_queries_reads_as_it_is_meant(shop, tmp_path, name, text, rows):
    (tmp_path / name).write_text(text)
    expected = shop.predict_many([QUERIES[at] for at in rows], 2)
    assert len(expected) == 2 * len(rows)
    pd.testing.assert_frame_equal(shop.predict_many(tmp_path / name, 2), expected)


@pytest.mark.parametrize("call", ["score", "predict_many"])
def test_an_empty_file_is_refused_and_an_empty_list_is_not(shop, tmp_path, call):
    assert getattr(shop, call)([]).empty
    with pytest.raises(mmkg.InputError, match="holds no row"):
        getattr(shop, call)(write_rows(tmp_path / "empty.tsv", [ROLES]))


def test_every_row_of_a_file_is_scored_whatever_its_label(shop, tmp_path):
    rows = [("item0", "colour", f"colour{n}", label) for n, label in enumerate(["1", "", "0", "?"])]
    file = write_rows(tmp_path / "a.csv", [("subject", "predicate", "object", "label"), *rows], ",")
    assert facts(shop.score(file)) == [row[:3] for row in rows]


def test_a_relation_may_be_called_as_its_column_is(tmp_path):
    rows = [(f"a{n}", "relation", f"b{n % 3}") for n in range(9)]
    run = mmkg.train(dataset_of(rows), model="complex", epochs=1)
    assert facts(run.score(write_rows(tmp_path / "a.tsv", [ROLES, *rows]))) == rows
    for header in ([], [ROLES[:2]]):
        file = write_rows(tmp_path / "q.tsv", [*header, rows[0][:2]])
        assert run.predict_many(file, 1)["head"].tolist() == ["a0"]


def test_frames_and_dicts_serve_as_queries(shop):
    frame = pd.DataFrame(QUERIES, columns=ROLES)
    for queries in (
        frame,
        frame.to_dict("records"),
        pd.DataFrame(QUERIES),
        frame.set_index([[7, 3, 5]]),
    ):
        pd.testing.assert_frame_equal(shop.predict_many(queries), shop.predict_many(QUERIES))


def test_whole_facts_are_queries_only_with_a_column_left_out(shop, tmp_path):
    file = write_rows(tmp_path / "test.tsv", [("item0", "colour", "colour0")])
    with pytest.raises(mmkg.InputError, match="line 1: a query gives two"):
        shop.predict_many(file)
    assert shop.predict_many(file, roles={3: "ignore"}).equals(shop.predict_many(QUERIES[:1]))


@pytest.mark.parametrize(
    ("rows", "cause"),
    [
        ([("itme7", "colour", "colour0"), ("zz", "colour", "colour0")], "'item7'.*unknown: 'zz'"),
        ([("Stool", "colour", "colour0")], "More than one entity"),
        ([("item0", "colour", None)], "Row 0"),
        (("item0", "colour", "colour0"), "Row 0"),
        (None, "a DataFrame or rows, not None"),
        ("absent.csv", "not a file"),
    ],
)
def test_a_fact_that_cannot_be_scored_is_named(shop, rows, cause):
    with pytest.raises(mmkg.InputError, match=cause):
        shop.score(rows)


def test_facts_are_scored_in_their_order_as_predict_has_them(citizens, monkeypatch):
    monkeypatch.setattr("mmkg.evaluation.ranks.chunk_size", lambda _: 4)
    rows = named(citizens.data, citizens.data.test)[::-9] * 2
    found = citizens.score(rows)
    assert facts(found) == rows
    assert not found["known"].any()
    for (head, relation, tail), own in zip(rows[:8], found.itertuples(), strict=False):
        tails = citizens.predict(head, relation, k=None, exclude_known="train").set_index("tail")
        heads = citizens.predict(None, relation, tail, None, "train").set_index("head")
        assert own.tail_probability == pytest.approx(tails["probability"][tail], abs=1e-4)
        assert own.head_probability == pytest.approx(heads["probability"][head], abs=1e-4)


def test_true_facts_score_above_wrong_and_senseless_ones(citizens):
    true = [f for f in named(citizens.data, citizens.data.test) if f[1] == "nationality"]
    wrong = [(h, r, f"country{(int(t[7:]) + 1) % 12}") for h, r, t in true]
    senseless = [(f"country{n}", "nationality", f"country{m}") for n in range(4) for m in range(12)]
    found = [citizens.score(own) for own in (true, wrong, senseless)]
    assert found[0]["probability"].median() > 0.5 > 5 * found[1]["probability"].median()
    assert found[2]["probability"].mean() < found[2]["tail_probability"].mean() / 2
    assert found[0]["score"].mean() > found[1]["score"].mean() + 2
    stated = citizens.score(named(citizens.data, citizens.data.train)[:9])
    assert stated["known"].all()
    assert (stated["probability"] == 1).all()


def test_the_commands(shop, cli, tmp_path):
    rows = [("item9", "size", "size1"), ("Oak table", "has colour", "colour0")]
    file = write_rows(tmp_path / "facts.csv", [ROLES, *rows], ",")
    assert json.loads(cli("score", shop.path, file, "--json")) == shop.score(rows).to_dict(
        "records"
    )
    assert "Oak table" in cli("score", shop.path, file)
    cli("score", shop.path, file, "--out", out := tmp_path / "scores.xlsx")
    assert pd.read_excel(out)["head"].tolist() == ["item9", "item0"]
    assert "exists" in cli("score", shop.path, file, "--out", out, code=2)

    asking = "predict", shop.path, "--queries", file, "--role", "tail=ignore", "-k", 4
    cli(*asking, "--out", out := tmp_path / "answers.csv")
    assert pd.read_csv(out)["query"].tolist() == [0] * 4 + [1] * 4
    assert facts(shop.score(out)) == facts(pd.DataFrame(json.loads(cli(*asking, "--json"))))
    assert "leave out" in cli(*asking, "--head", "item0", code=2)
    assert "go with --queries" in cli("predict", shop.path, "--out", out, code=2)
