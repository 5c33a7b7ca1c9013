"""The demo reports what `fill` really did, and replaces only its own files."""

import functools
import re

import pandas as pd
import pytest

import mmkg
from mmkg.datasets.emoji import emoji_sheet, write_emoji_graph


@pytest.fixture(scope="module")
def graph(tmp_path_factory):
    write_emoji_graph(folder := tmp_path_factory.mktemp("emoji"))
    return folder


@pytest.fixture
def whole(graph, tiny, monkeypatch):
    """A part of the sheet, before it is spoilt, which the demo fills with tiny encoders."""
    rows = emoji_sheet(graph)
    rows = rows[rows["kind"].isin(["time", "food-fruit", "animal-bird", "face-concerned"])]
    monkeypatch.setattr("mmkg.api.demo.fetch", lambda _: graph)
    monkeypatch.setattr("mmkg.api.demo.emoji_sheet", lambda _: rows.copy())
    monkeypatch.setattr("mmkg.api.demo.fill", functools.partial(mmkg.fill, **tiny))
    return rows


def read(file):
    return pd.read_excel(file, index_col="id", na_filter=False)


def contents(folder):
    return {file: file.read_bytes() for file in folder.rglob("*") if file.is_file()}


def test_the_sheet_has_each_emoji_with_its_own_cells_and_picture(graph):
    rows = emoji_sheet(graph)
    (party,) = rows[rows["name"] == "party popper"].to_numpy().tolist()
    assert party[1:] == ["event", "Activities", "hooray; party", "images/1f389.png"]
    assert all((graph / name).is_file() for name in rows["picture"])
    assert rows["picture"].is_unique
    assert len(rows) > 1000


def test_the_printed_counts_are_those_of_the_workbooks(cli, whole, tmp_path):
    printed = cli("demo", "--out", tmp_path)
    given, filled = read(tmp_path / "emoji.xlsx"), read(tmp_path / "filled.xlsx")
    assert ((given != "") & (given != whole)).sum().sum() == 10
    assert "planted 10 mistakes" in printed
    suggested = pd.read_excel(tmp_path / "filled.review.xlsx", index_col=[2, 0])["value"]
    for column in "kind", "group":
        true = whole[column][given[column] == ""]
        written = filled[column][true.index]
        commonest = given[column].drop(true.index).mode()[0]
        shares = (
            f"{(true == own).mean():.0%}" for own in (suggested[column][true.index], commonest)
        )
        row = column, len(true), *shares, (written != "").sum(), (written == true).sum()
        assert re.search(" +".join(map(str, row)) + r"\b", printed)
    wrong = given["name"][((given != "") & (given != whole)).any(axis=1)]
    found = re.findall(r"^  (.+?)  .* yes *$", printed, re.M)
    assert found
    assert set(found) <= set(wrong)
    assert f"with {len(found)} of the 10 planted" in printed
    assert str(tmp_path / "filled.review.html") in printed


@pytest.mark.parametrize("name", ["emoji.xlsx", "filled.review.html", "images/1f34c.png"])
def test_a_users_file_is_refused_and_nothing_is_written(whole, tmp_path, name):
    (tmp_path / "images").mkdir()
    (tmp_path / name).write_text("mine")
    with pytest.raises(mmkg.InputError, match=f"{name} is in the way"):
        mmkg.demo(tmp_path, overwrite=True)
    assert contents(tmp_path) == {tmp_path / name: b"mine"}


def test_an_earlier_demo_is_replaced_on_request_unless_it_was_edited(whole, tmp_path, monkeypatch):
    with monkeypatch.context() as patch:
        patch.setattr("mmkg.api.demo.fill", functools.partial(mmkg.fill, precision=2))
        with pytest.raises(mmkg.InputError, match="precision"):
            mmkg.demo(tmp_path)
    with pytest.raises(mmkg.InputError, match="already holds a demo"):
        mmkg.demo(tmp_path)
    workbook = mmkg.demo(tmp_path, overwrite=True).filled.files[2]
    pd.read_excel(workbook).assign(verdict="accept").to_excel(workbook)
    before = contents(tmp_path)
    with pytest.raises(mmkg.InputError, match=r"review\.xlsx is in the way"):
        mmkg.demo(tmp_path, overwrite=True)
    assert contents(tmp_path) == before
