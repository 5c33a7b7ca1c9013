import openpyxl
import pandas as pd
import pytest
from hypothesis import given
from hypothesis import strategies as st

import mmkg
from mmkg.graph.growing import grown
from mmkg.paths import build_index, count_rules
from mmkg.tasks.links.additions import no_additions
from tests.graphs import dataset_of, grouped_facts, named, small_graphs, write_rows
from tests.labelled import QUICK, Row, labelled, rows_of

ROLES = ["head", "relation", "tail"]
WRONG, RIGHT = ("item0", "colour", "colour3"), ("item0", "colour", "colour0")
ODD_IDS = [("=1+1", "maker", "007"), ("_:b", "maker", "two words")]
TRAIN = [WRONG if fact == RIGHT else fact for fact in grouped_facts(30)] + ODD_IDS
VALID, TEST = [TRAIN.pop(40), TRAIN.pop(45)], [TRAIN.pop(50), TRAIN.pop(55)]


def table(*facts, **columns):
    return pd.DataFrame(facts, columns=ROLES).assign(**columns)


def facts_in(found):
    return set(found[ROLES].itertuples(index=False))


def removed(run):
    return named(run.data, run.data.removed)


@pytest.fixture(scope="module")
def run():
    return mmkg.train(labelled(train=TRAIN, valid=VALID, test=TEST), epochs=40, rank=16)


@pytest.fixture(scope="module")
def cleaned(run, tmp_path_factory):
    out = tmp_path_factory.mktemp("cleaned")
    mmkg.add(run, out=out, remove=table(WRONG, VALID[0], TEST[0]))
    return mmkg.load(out)


@pytest.fixture(scope="module")
def suspects(run):
    return run.suspect(None)


def test_a_fact_leaves_whichever_split_held_it(run, cleaned):
    assert {*named(run.data)} - {*named(cleaned.data)} == {WRONG, VALID[0], TEST[0]}
    assert facts_in(cleaned.ranks("test")) == {TEST[1]}
    assert cleaned.record.metrics == run.record.metrics
    assert WRONG in named(run.data)


def test_a_removed_fact_is_not_suggested_nor_walked_nor_suspected(run, cleaned):
    def walked(own):
        found = own.predict("item0", "colour", k=None, explain=True)
        found = pd.concat([found, own.predict("item3", "maker", k=None, explain=True)])
        return {tuple(fact) for paths in found["paths"] for path in paths for fact in path}

    for asked in range(3):
        question = [None if at == asked else part for at, part in enumerate(WRONG)]
        assert WRONG not in facts_in(cleaned.predict(*question, None, exclude_known=False))
    assert WRONG not in facts_in(cleaned.complete(exclude_known="train"))
    assert WRONG not in facts_in(cleaned.suspect(None))
    assert WRONG in walked(run)
    assert WRONG not in walked(cleaned)


@pytest.mark.parametrize("change", ["remove", "add"])
def test_rules_are_counted_again(run, tmp_path, change):
    new = table(*(("newcomer", *fact[1:]) for fact in TRAIN if fact[0] == TRAIN[0][0]))
    new.to_csv(file := tmp_path / "new.csv", index=False)
    given = (file, None) if change == "add" else (None, table(*TRAIN[:3]))
    mmkg.add(run, given[0], out=tmp_path / "run", remove=given[1])
    cleaned = mmkg.load(tmp_path / "run")
    before, after = (own.stages.second_stage for own in (run, cleaned))
    index = build_index(cleaned.data.train, len(cleaned.data.graph.entities))
    support = count_rules(index, after.record.hops).support.tolist()
    assert after.rules.support.tolist() == support != before.rules.support.tolist()


def test_the_memorised_fact_leaves_its_probability_to_the_others():
    run = mmkg.train(labelled(train=TRAIN, valid=[]), **QUICK | {"epochs": 100, "rank": 32})
    cleaned = mmkg.add(run, remove=table(WRONG))
    for question in (("item0", "colour", None), ("item0", None, "colour3")):
        assert cleaned.predict(*question, k=None)["probability"].sum() > 0.7
    assert facts_in(cleaned.predict("item0", "colour", k=1)) == {RIGHT}


def test_a_run_with_texts_and_pictures_needs_nothing_new(gallery_run):
    fact = named(gallery_run.data, gallery_run.data.train)[0]
    found = mmkg.add(gallery_run, remove=table(fact)).predict(*fact[:2], k=None, explain=True)
    assert len(found)
    assert fact not in facts_in(found)


@pytest.mark.parametrize("suffix", ["csv", "xlsx", "nt"])
def test_what_suspect_wrote_is_read_back(run, suspects, monkeypatch, tmp_path, suffix):
    wanted = [WRONG, *ODD_IDS]
    kept = suspects[[fact in wanted for fact in suspects[ROLES].itertuples(index=False)]]
    monkeypatch.setattr("mmkg.tasks.completing.suspects", lambda *_: kept)
    for rows in (3, 1):
        kept = kept[:rows]
        run.suspect(out=tmp_path / f"wrong.{suffix}", overwrite=True)
        assert removed(mmkg.add(run, remove=tmp_path / f"wrong.{suffix}")) == sorted(facts_in(kept))
    assert removed(mmkg.add(run, remove=kept)) == sorted(facts_in(kept))


def test_rows_that_were_cleared_in_a_workbook_stay(run, suspects, monkeypatch, tmp_path):
    monkeypatch.setattr("mmkg.tasks.completing.suspects", lambda *_: suspects[:20])
    run.suspect(out=(file := tmp_path / "wrong.xlsx"))
    book = openpyxl.load_workbook(file)
    for row in book.active["A3:H20"]:
        for cell in row:
            cell.value = None
    book.save(file)
    assert removed(mmkg.add(run, remove=file)) == sorted(facts_in(suspects.iloc[[0, 19]]))


def test_the_command_takes_names_and_says_what_it_did(shop, cli, tmp_path, capsys):
    rows = [("oak table", "has colour", "colour0"), ("item7", "size", "huge")]
    file = write_rows(tmp_path / "wrong.tsv", rows)
    assert "mmkg complete" in cli("add", shop.path, "--remove", file, "--out", tmp_path / "run")
    assert removed(mmkg.load(tmp_path / "run")) == [RIGHT]
    assert "--remove" in cli("add", shop.path, "--out", tmp_path / "other", code=2)
    mmkg.add(shop, remove=file)
    said = capsys.readouterr().err
    assert "Removed 1 fact" in said
    assert "that the run does not have: (item7, size, huge)." in said


@pytest.mark.parametrize(
    ("columns", "roles", "count"),
    [
        ({"label": ["no", "yes"]}, {}, 1),
        ({"label": ["0", ""]}, {}, 1),
        ({"wrong": ["x", ""]}, {}, 1),
        ({"keep": ["no", "yes"]}, {"keep": "label"}, 1),
        ({"label": ["yes", "yes"]}, {"label": "ignore"}, 2),
    ],
)
def test_with_labels_only_the_false_facts_go(run, columns, roles, count):
    cleaned = mmkg.add(run, remove=table(WRONG, TRAIN[1], **columns), roles=roles)
    assert removed(cleaned) == [WRONG, TRAIN[1]][:count]


@pytest.mark.parametrize(
    ("remove", "message"),
    [
        (table(WRONG, label="yes"), "marks no fact as false"),
        (table(WRONG, wrong="no"), "may say which facts are wrong"),
        (table(WRONG, TRAIN[1], verdict=["reject", "accept"]), "may say which facts are wrong"),
        (table(RIGHT, ("a", "b", "c")), "has none of the facts"),
        (table(), "holds no fact"),
        (table(*TRAIN), "no training fact is left"),
        ("absent.csv", "is not a file"),
        ([WRONG], "a file or a DataFrame"),
    ],
)
def test_a_removal_that_makes_no_sense_is_refused(run, tmp_path, remove, message):
    with pytest.raises(mmkg.InputError, match=message):
        mmkg.add(run, out=tmp_path / "run", remove=remove)
    assert not (tmp_path / "run").exists()


def test_a_fact_is_corrected_in_one_go_with_roles_for_either_table(run, tmp_path, capsys):
    write_rows(tmp_path / "triples.tsv", [(*ROLES, "shop"), (*RIGHT, "a")])
    roles = {"shop": "ignore", "bad": "negated"}
    cleaned = mmkg.add(run, tmp_path, remove=table(WRONG, bad="x"), roles=roles)
    assert {*named(run.data)} ^ {*named(cleaned.data)} == {WRONG, RIGHT}
    assert "Added 0 entities and 1 fact.\nRemoved 1 fact.\n" in capsys.readouterr().err
    with pytest.raises(mmkg.InputError, match="has a column 'typo'"):
        mmkg.add(run, tmp_path, remove=table(WRONG), roles={"typo": "ignore"})


@pytest.mark.parametrize("fact", [WRONG, RIGHT, ("new", "size", "size0")])
def test_a_fact_cannot_be_both_added_and_removed(run, tmp_path, fact):
    write_rows(tmp_path / "triples.tsv", [ROLES, fact])
    with pytest.raises(mmkg.InputError, match="also to be removed"):
        mmkg.add(run, tmp_path, remove=table(WRONG, fact))


def test_later_additions_respect_a_removal(cleaned, tmp_path, capsys):
    again = mmkg.add(cleaned, remove=table(WRONG, TRAIN[1]))
    assert "Removed 1 fact." in capsys.readouterr().err
    later = mmkg.add(again, write_rows(tmp_path / "a.tsv", [ROLES, ("new", "size", "size0")]))
    assert {*removed(later)} == {*removed(cleaned), TRAIN[1]}
    with pytest.raises(mmkg.InputError, match="were removed from the run"):
        mmkg.add(later, write_rows(tmp_path / "b.tsv", [ROLES, WRONG]))


def test_going_on_leaves_it_out_whether_or_not_the_data_was_corrected(tmp_path, capsys):
    run = mmkg.add(mmkg.train(dataset_of(TRAIN), **QUICK), remove=table(WRONG))
    for at, (facts, final) in enumerate([(TRAIN, False), (TRAIN[1:], False), (TRAIN, True)]):
        mmkg.train(dataset_of(facts), tmp_path / str(at), start_from=run, epochs=1, final=final)
        run = mmkg.load(tmp_path / str(at))
        assert rows_of(run.data) == {Row(*fact, fact != WRONG) for fact in TRAIN}
        assert ("Left out 1 fact of the data" in capsys.readouterr().err) == (WRONG in facts)


@pytest.mark.parametrize("relation", ["colour", "size"], ids=["first", "last"])
def test_a_relation_and_an_entity_may_be_left_without_facts(run, tmp_path, relation):
    gone = [fact for fact in TRAIN if fact[1] == relation or fact[0] == "item1"]
    in_memory = mmkg.add(run, out=tmp_path / "run", remove=table(*gone))
    cleaned = mmkg.load(tmp_path / "run")
    found = cleaned.predict("item1", "maker", explain=True)
    assert found.equals(in_memory.predict("item1", "maker", explain=True))
    assert relation not in {*cleaned.predict("item2", None, "maker1", explain=True)["relation"]}
    with pytest.raises(mmkg.InputError, match="has no training fact"):
        cleaned.predict("item2", relation)
    assert relation not in {*cleaned.complete()["relation"], *cleaned.rules(k=None)["relation"]}
    assert mmkg.write_report(cleaned).exists()
    file = write_rows(tmp_path / "new.tsv", [ROLES, ("item1", "maker", "maker2")])
    mmkg.add(cleaned, file, tmp_path / "later")
    data = labelled(train=TRAIN, valid=VALID, test=TEST)
    mmkg.train(data, tmp_path / "on", start_from=tmp_path / "later", epochs=1)
    assert len(mmkg.load(tmp_path / "on").predict("item1", "shelf"))


@given(small_graphs, st.data())
def test_the_other_facts_keep_their_splits_and_weights(facts, draw):
    rows = [Row(f"e{h}", f"r{r}", f"e{t}", True, 1 + h / 4) for h, r, t in facts]
    data = labelled(train=rows, valid=rows[::3], test=rows[::4])
    wrong = data.train[draw.draw(st.lists(st.integers(0, len(data.train) - 1)))]
    cleaned = grown(data, no_additions(data.graph).newcomers, {}, wrong)
    gone = {*named(data, wrong)}
    for split in data.splits:
        kept = {row for row in rows_of(data, split) if row[:3] not in gone}
        false = {Row(*fact, False) for fact in gone if split == "train"}
        assert rows_of(cleaned, split) == kept | false
