"""Odd sheets are filled as far as they can be, and the files around them are safe."""

import io
import json
import random
import re
from zipfile import ZipFile

import numpy as np
import openpyxl
import pandas as pd
import pytest
import torch

import mmkg
from mmkg.errors import InputError
from tests.graphs import drawing
from tests.sheets import KINDS, blanked, contents, furniture, marked

TRUTH = furniture(40)[["sku", "name", "kind"]]
SHEET = blanked(TRUTH, kind=slice(0, None, 8))
SIZES = TRUTH.kind.map({kind: 100 * at for at, kind in enumerate(KINDS)}) + TRUTH.index / 7
ROLES = {"kind": "link"}


def named(*words):
    return TRUTH.kind.map(dict(zip(KINDS, words, strict=True))) + TRUTH.index.astype(str)


TELLING = {
    "numbers only": SHEET[["sku", "kind"]].assign(weight=SIZES),
    "links only": SHEET[["sku", "kind"]].assign(room=TRUTH.kind.str[::-1]),
    "long texts": SHEET.assign(description=TRUTH.name + " and so on" * 2000),
    "markup": SHEET.assign(name="<p><b>" + TRUTH.name + "</b>&nbsp;</p>"),
    "Thai": SHEET.assign(name=named("เก้าอี้ไม้", "โต๊ะกลม", "โคมไฟ", "เตียงนอน")),
    "Chinese": SHEET.assign(name=named("木椅子", "圆桌", "吊灯", "双人床")),
    "categorical": SHEET.astype({"kind": "category"}),
}
SILENT = {
    "one row": SHEET[:1],
    "one known row": SHEET[1:2],
    "one known cell": blanked(TRUTH, kind=slice(1, None)),
    "no known cell": blanked(TRUTH, kind=slice(None)),
    "no empty cell": TRUTH,
    "only a link column": SHEET[["kind"]],
    "only ids": SHEET[["sku", "kind"]],
    "identical names": SHEET.assign(name="Thing"),
    "no value twice": SHEET.assign(kind=SHEET.kind + SHEET.sku),
}


@pytest.mark.parametrize("name", TELLING)
def test_whatever_tells_the_value_is_used(fill, name):
    filled = fill(TELLING[name])
    assert marked(filled, TRUTH).right.mean() >= 0.8
    assert filled.frame.dtypes.equals(TELLING[name].dtypes)


@pytest.mark.parametrize("name", SILENT)
def test_where_nothing_tells_nothing_is_written_or_doubted(fill, name, tmp_path):
    sheet = SILENT[name]
    for out in ("new.csv", "from the run.xlsx"):
        filled = fill(sheet, tmp_path / out, run=tmp_path / "run", roles=ROLES)
        json.dumps(filled.to_dict(), allow_nan=False)
        assert not (filled.suggestions.probability > 0.7).any()
        assert not (filled.doubts.probability > 0.5).any()
        pd.testing.assert_frame_equal(filled.frame, sheet)


def test_an_empty_column_and_one_of_one_value_do_not_hinder_the_others(fill):
    sheet = SHEET.assign(room=None, unit=["piece"] * 39 + [None])
    filled = fill(sheet, roles={"room": "link", "unit": "link"})
    found = dict([*filled.suggestions.groupby("column")])
    assert found["room"]["values"].tolist() == [[]] * 40
    assert found["unit"]["values"].tolist() == [["piece"]]
    assert [own[0] for own in found["kind"]["values"]] == TRUTH.kind[::8].tolist()
    assert filled.to_dict()["accuracy"]["room"] == {"accuracy": None, "commonest": None, "known": 0}


def test_a_sheet_of_three_rows_comes_back_as_it_was(fill, tmp_path):
    text = (
        'SKU,Name,Categories,Tags,Price\nA1,Oak box,Storage,"wood, oak",9\n'
        'A2,Ash box,Storage,"wood, ash",11\nB1,Tin pail,Garden,,3.5\n'
    )
    (tmp_path / "a.csv").write_text(text)
    assert len(fill(tmp_path / "a.csv", tmp_path / "b.csv").suggestions) == 1
    assert (tmp_path / "b.csv").read_text() == text


def test_cells_that_are_lists_are_filled_with_lists(fill):
    truth = furniture(60)[["sku", "description", "tags"]]
    sheet = blanked(truth.assign(tags=truth.tags.str.split("; ")), tags=[0, 1])
    sheet.at[1, "tags"] = []
    frame = fill(sheet, precision=0.7).frame
    assert [*map(sorted, frame.tags)] == [*map(sorted, truth.tags.str.split("; "))]


def test_a_product_with_variant_rows_is_asked_once_and_written_in_its_first_row(fill):
    first = pd.DataFrame({"Handle": TRUTH.sku, "Title": TRUTH.name, "Type": SHEET.kind})
    rows = [first.assign(size="S"), first[["Handle"]].assign(size="L")]
    sheet = pd.concat(rows).sort_index(kind="stable").reset_index(drop=True)
    filled = fill(sheet.rename(columns={"size": "Option1 Value"}), precision=0.6)
    assert filled.suggestions["id"].tolist() == TRUTH.sku[::8].tolist()
    assert filled.frame.Type[::2].tolist() == TRUTH.kind.tolist()
    assert filled.frame.Type[1::2].isna().all()


def test_a_workbook_keeps_its_formulas_and_gets_tinted_cells_with_notes(fill, store, tmp_path):
    book = openpyxl.Workbook()
    for row in [store.sheet.columns, *store.sheet.to_numpy(object, na_value=None)]:
        book.active.append(list(row))
    book.active["D3"], book.active["E12"] = "=D2*2", '=IF(D2>0,"","")'
    book.create_sheet("Totals")["A1"] = "=SUM(Sheet!D:D)"
    book.save(saved := io.BytesIO())
    with ZipFile(saved) as plain, ZipFile(tmp_path / "a.xlsx", "w") as computed:
        for name in plain.namelist():
            # The results, as a spreadsheet program stores them.
            part = re.sub(
                rb"(D2\*2</f>)<v ?/>", rb"\1<v>8</v>", plain.read(name).replace(b"<v></v>", b"<v/>")
            )
            computed.writestr(name, part.replace(b'<c r="E12"', b'<c r="E12" t="str"'))
    filled = fill(tmp_path / "a.xlsx", tmp_path / "b.xlsx", run=store.run)
    book = openpyxl.load_workbook(tmp_path / "b.xlsx")
    own, cell = filled.findings.suggestions[0], book.active["E2"]
    assert (cell.value, cell.fill.patternType) == (store.truth.kind[0], "solid")
    assert own.reason in cell.comment.text
    assert f" {int(own.probability * 100 + 1e-4)}%" in cell.comment.text
    formulas = book.active["D3"], book.active["E12"], book["Totals"]["A1"]
    assert [own.value for own in formulas] == ["=D2*2", '=IF(D2>0,"","")', "=SUM(Sheet!D:D)"]
    assert not filled.suggestions.query('id == "P0010"').written.any()


@pytest.mark.parametrize("readable", [0, 3])
def test_unreadable_pictures_are_named_and_done_without(fill, tmp_path, capsys, readable):
    SHEET.to_csv(tmp_path / "catalogue.csv", index=False)
    (tmp_path / "images").mkdir()
    (tmp_path / "images/P0009.png").write_bytes(b"no picture")
    for id_ in SHEET.sku[:readable]:
        drawing().save(tmp_path / f"images/{id_}.png")
    filled = fill(tmp_path, tmp_path / "filled.csv", run=tmp_path / "run")
    assert "P0009.png" in capsys.readouterr().err
    assert len(filled.findings.thumbnails) == readable
    assert marked(fill(tmp_path, run=tmp_path / "run"), TRUTH).right.mean() >= 0.8


def test_the_frame_is_of_the_sheet_as_it_was_given(fill, store):
    sheet = store.sheet.copy()
    filled = fill(sheet, run=store.run)
    sheet.iloc[:] = sheet[::-1].to_numpy()
    pd.testing.assert_frame_equal(filled.frame, store.filled.frame)


def test_a_file_that_was_sorted_meanwhile_gets_no_values_in_wrong_rows(
    fill, store, tmp_path, monkeypatch
):
    def work_while_it_is_saved(*arguments, work=mmkg.api.fill.fill_catalogue):
        store.sheet[::-1].to_csv(file, index=False)
        return work(*arguments)

    store.sheet.to_csv(file := tmp_path / "a.csv", index=False)
    earlier = fill(file, run=store.run)
    monkeypatch.setattr("mmkg.api.fill.fill_catalogue", work_while_it_is_saved)
    with pytest.raises(InputError, match="has changed"):
        fill(file, tmp_path / "b.csv", run=store.run)
    with pytest.raises(InputError, match="has changed"):
        _ = earlier.frame
    assert [*tmp_path.iterdir()] == [file]


@pytest.mark.parametrize("name", ["b.csv", "b.review.html", "b.review.xlsx"])
def test_a_file_is_replaced_only_if_that_is_asked_for(fill, store, tmp_path, name):
    (tmp_path / name).write_text("mine")
    with pytest.raises(InputError, match="exists"):
        fill(store.sheet, tmp_path / "b.csv", run=tmp_path / "run")
    assert contents(tmp_path) == {name: b"mine"}


@pytest.mark.parametrize("out", ["a.review.xlsx", "a.xlsx", "link.xlsx"])
def test_the_sheet_itself_is_never_replaced(fill, tmp_path, out):
    SHEET.to_excel(sheet := tmp_path / "a.review.xlsx", index=False)
    (tmp_path / "link.xlsx").hardlink_to(sheet)
    before = contents(tmp_path)
    with pytest.raises(InputError, match="never overwritten"):
        fill(sheet, tmp_path / out, overwrite=True)
    assert contents(tmp_path) == before


@pytest.mark.parametrize(
    ("options", "cause"),
    [
        ({"precision": 95}, "share above 0"),
        ({"precision": float("nan")}, "share above 0"),
        ({"precison": 0.9}, "precison"),
        ({"verdicts": "nowhere.csv"}, "no file or folder"),
        ({"out": "nowhere/a.csv"}, "no folder"),
        ({"out": "a.pdf"}, "cannot be written"),
        ({"out": "a.csv", "run": "a.csv"}, "--run"),
        ({"device": "abacus"}, "abacus"),
    ],
)
def test_a_wrong_argument_is_refused_and_leaves_nothing(
    fill, tmp_path, monkeypatch, options, cause
):
    monkeypatch.chdir(tmp_path)
    with pytest.raises(InputError, match=cause):
        fill(SHEET, **{"run": "run"} | options)
    assert not [*tmp_path.iterdir()]


def test_the_random_states_and_threads_stay_the_users(fill):
    def state():
        generators = torch.get_rng_state().tolist(), np.random.get_state()[1].tolist()
        position = np.random.get_state()[2], random.getstate()
        return generators, position, torch.get_num_threads(), torch.is_grad_enabled()

    before = state()
    fill(SHEET.assign(name=SHEET.name + " unseen"))
    assert state() == before


def test_a_kept_run_draws_no_random_numbers_of_the_users(fill, tmp_path):
    sheet = furniture(400)[["sku", "kind", "maker", "country", "tags"]]
    fill(sheet, run=tmp_path)
    before = torch.get_rng_state()
    fill(sheet[:3], run=tmp_path)
    assert torch.equal(torch.get_rng_state(), before)
