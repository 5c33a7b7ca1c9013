import json

import pandas as pd
import pytest

import mmkg
from tests.sheets import blanked, furniture, verdicts

TRUTH = furniture(80)[["sku", "name", "kind", "tags", "description"]]


@pytest.fixture(scope="module")
def kept(tiny, tmp_path_factory):
    """A sheet with a mistake, a second spelling and brackets, and its run."""
    folder, sheet = tmp_path_factory.mktemp("fill"), blanked(TRUTH, kind=[0, 1], tags=[2])
    seats = sheet.index[sheet.kind == "Seats"]
    sheet.loc[seats[:2], "kind"] = ["Beds", "seats"]
    sheet.loc[seats[0], "name"] += " [/b]"
    sheet.rename(columns={"tags": "[red]tags"}).to_csv(folder / "a.csv", index=False)
    with pytest.MonkeyPatch.context() as patch:
        patch.setenv("MMKG_CACHE", str(tmp_path_factory.mktemp("cache")))
        mmkg.fill(folder / "a.csv", run=folder / "run", **tiny)
    return folder / "a.csv", "--run", folder / "run"


def test_json_has_the_documented_shape_and_equals_its_python_twin(cli, kept, tmp_path):
    found = json.loads(cli("fill", *kept, "--out", tmp_path / "b.csv", "--json"))
    twin = mmkg.fill(kept[0], tmp_path / "b.csv", run=kept[2], overwrite=True)
    assert found == twin.to_dict()
    assert [*found["roles"].values()] == ["id", "name", "link", "links", "text"]
    assert [*found["accuracy"]] == ["kind", "[red]tags"]
    assert [own["id"] for own in found["suggestions"]] == ["P0000", "P0001", "P0002"]
    assert {"id", "column", "value", "instead", "probability", "reason"} <= {*found["doubts"][0]}
    sheet = pd.read_csv(tmp_path / "b.csv", index_col="sku")
    for own in found["suggestions"]:
        assert own["reason"]
        assert own["probability"] == own["probabilities"][0] == max(own["probabilities"])
        assert own["written"] is (own["values"][0] in str(sheet.at[own["id"], own["column"]]))


def test_the_summary_has_figures_doubts_spellings_and_files(cli, kept, tmp_path):
    wrong = TRUTH.sku[2:][TRUTH.kind == "Seats"].iloc[0], "kind", "Beds", "wrong"
    verdicts(wrong).to_csv(file := tmp_path / "verdicts.csv", index=False)
    printed = cli("fill", *kept, "--out", tmp_path / "b.xlsx", "--verdicts", file)
    for part in ("[red]tags=links", "commonest value", "[/b]", "seats / Seats"):
        assert part in printed
    files = sorted(tmp_path.glob("b.*"))
    assert [file.name for file in files] == ["b.review.html", "b.review.xlsx", "b.xlsx"]
    assert all(str(file) in printed for file in files)


def test_options_reach_the_work(cli, kept, tiny, tmp_path):
    out, files = tmp_path / "b.csv", [tmp_path / "1.csv", tmp_path / "2.csv"]
    for at, file in enumerate(files):
        verdicts((f"P000{at}", "kind", "Rugs", "accept")).to_csv(file, index=False)
    out.write_text("old")
    options = ["--verdicts", files[0], "--verdicts", files[1], "--precision", 1, "--overwrite"]
    options += ["--role", "description=ignore", "--set", f"text_encoder={tiny['text_encoder']}"]
    found = json.loads(cli("fill", kept[0], "--out", out, "--json", *options))
    assert found["roles"]["description"] == "ignore"
    assert [own["written"] for own in found["suggestions"]] == [True, True, False]
    assert pd.read_csv(out).kind[:2].tolist() == ["Rugs", "Rugs"]


def test_a_column_without_known_cells_has_no_figures(cli, tmp_path):
    (tmp_path / "a.csv").write_text("id,kind\n1,\n2,\n")
    printed = cli("fill", tmp_path / "a.csv", "--out", tmp_path / "b.csv", "--role", "kind=link")
    assert "%" not in printed


def test_a_refusal_is_a_message_and_no_traceback(cli, kept, tmp_path):
    assert "never overwritten" in cli("fill", kept[0], "--out", kept[0], "--overwrite", code=2)
    assert "no file" in cli("fill", tmp_path / "a.csv", "--out", tmp_path / "b.csv", code=2)
