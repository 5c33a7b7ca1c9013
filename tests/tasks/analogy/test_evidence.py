"""The evidence from a relation's other pairs, and from spelling."""

import math
from dataclasses import replace

import pytest
import torch
from hypothesis import given
from hypothesis import strategies as st

import mmkg
from mmkg.tasks.analogy.kinds import typical
from mmkg.tasks.analogy.kinds.spelling import Change
from mmkg.tasks.analogy.questions import ENTITY, TEXT
from mmkg.tasks.analogy.terms import AnalogyQueries, Terms
from tests.graphs import write_rows

STEMS = [
    first + last for first in ("ba", "do", "fi", "gu", "ke") for last in ("l", "mp", "n", "st")
]
words = st.text("abc", max_size=6)


@pytest.fixture(scope="module")
def run(tiny, tmp_path_factory):
    """A plain list of pairs. The last five stems have no training fact."""
    folder = tmp_path_factory.mktemp("words")
    forms = {"plural": "{}s", "past": "{}ed", "opposite": "un{}"}
    facts = [(stem, name, form.format(stem)) for stem in STEMS for name, form in forms.items()]
    write_rows(folder / "train.tsv", facts[:45])
    write_rows(folder / "valid.tsv", facts[45:48])
    write_rows(folder / "test.tsv", facts[48:])
    with pytest.MonkeyPatch.context() as patch:
        patch.setenv("MMKG_CACHE", str(tmp_path_factory.mktemp("cache")))
        return mmkg.train_analogies(folder, max_steps=2, link_epochs=3, link_rank=8, **tiny)


@given(words, words)
def test_a_change_turns_its_own_word_into_the_other(one, other):
    change = Change.between(one, other)
    if one != other and min(len(one), len(other)) > 1:
        assert bool(change) == (one[:2] == other[:2] or one[-2:] == other[-2:])
    assert change is None or change.of(one) == other


def test_a_change_of_spelling_carries_over_to_new_words(run):
    found = run.evaluate(given="entity")
    assert found["hits@1"] > 0.9 > 0.6 > found["shuffled_examples"]["hits@1"]
    assert run.solve("zoom", "unzoom", "kest")["answer"][0] == "unkest"


def columns(run, form):
    solver = run.solver
    asked = solver.analogies.questions["train"][:12]
    asked = replace(asked, forms=torch.tensor([ENTITY, ENTITY, form]).expand(12, -1))
    queries = solver.infer(AnalogyQueries.of(solver.flat, asked))
    queries.relations = torch.eye(solver.num_relations)[asked.relation]
    found = {
        name: x
        for kind in solver.resemblance.others
        for name, x in zip(kind.columns, kind.about(queries), strict=True)
    }
    return asked, found


@pytest.mark.parametrize("form", [ENTITY, TEXT])
def test_a_training_pair_does_not_count_as_its_own_evidence(run, form):
    asked, found = columns(run, form)
    at = torch.arange(12), asked.answer
    assert found["as in the relation"][at].expm1().round().tolist() == [14] * 12
    assert found["answers the like of c"][at].tolist() == [0] * 12


def test_typical_evidence_follows_its_formulas(run):
    asked, found = columns(run, ENTITY)
    x, pairs = run.solver.likeness.of_entities["text"].double(), run.solver.pairs.pairs.tolist()
    known = sorted({entity for entity, _, _ in pairs})
    with_one = torch.cat([x, torch.ones(len(x), 1)], 1)
    for row in (0, 5, 11):
        c, relation = int(asked.given[row, 2]), int(asked.relation[row])
        others = [(h, t) for h, r, t in pairs if r == relation and h != c]
        offset = sum(x[t] - x[h] for h, t in others) / len(others)
        torch.testing.assert_close(found["text offset"][row], (x @ offset).float())
        answers = {t for _, r, t in pairs if r == relation}
        for candidate in (int(asked.answer[row]), c, min({*range(len(x))} - {*known})):
            rest = [entity for entity in known if entity != candidate]
            own, y = with_one[rest], torch.tensor([e in answers for e in rest]).double()
            weights = torch.linalg.solve(own.T @ own + typical.RIDGE * torch.eye(65), own.T @ y)
            wanted = min(1, max(typical.LEAST_SHARE, with_one[candidate] @ weights))
            said = found["text like its answers"][row, candidate]
            assert said == pytest.approx(math.log(wanted), abs=1e-2)


def test_who_has_the_one_fact_of_a_relation_is_not_expected_to_get_another(run):
    solver, ids = run.solver, run.data.graph.entities
    queries = AnalogyQueries.of(solver.flat, solver.analogies.questions["train"][:1])
    queries.relations = torch.eye(solver.num_relations)[[2 * run.data.graph.relations["past"]]]
    expected = solver.pairs.about(queries)[-1][0].exp() - 0.01
    # 15 of 80 entities have one such fact, and none has two.
    unused, used = (15 + 2 * 0.1) / (65 + 2), (2 * 1.1) / (15 + 2)
    assert expected[ids["kested"]] / expected[ids["baled"]] == pytest.approx(
        unused / used, rel=1e-3
    )
    assert expected.mean() == pytest.approx(1, rel=1e-3)


def test_walks_from_c_are_counted_over_the_training_facts(run):
    solver, ids = run.solver, run.data.graph.entities
    (kind,) = (own for own in solver.evidence if own.name == "graph")
    terms = [Terms.of_entity(solver.flat, ids[word]) for word in ("dol", "dols", "bals")]
    found = dict(zip(kind.columns, kind.about(solver.infer(AnalogyQueries(terms))), strict=True))
    for column, words in {"walks of 2": ["bals", "baled", "unbal"], "walks of 3": ["bal"]}.items():
        wanted = torch.zeros(len(ids)).index_fill_(0, ids.positions(words), 1 / len(words))
        torch.testing.assert_close(found[column][0].expm1() / 1000, wanted)
