import json
import shlex
import subprocess
import sys

import pytest

import mmkg
from tests.graphs import SHOP, grouped_facts, write_rows


def test_inspect_prints_counts(cli, grouped_file):
    about = json.loads(cli("inspect", grouped_file, "--json"))
    assert (about["entities"], about["relations"], about["with_text"]) == (114, 4, 0)
    assert about["facts"] == {"train": 288, "valid": 36, "test": 36}
    assert "288" in cli("inspect", grouped_file)


def test_train_takes_settings_and_suggests_a_question_that_works(cli, tmp_path):
    data = write_rows(tmp_path / "a.csv", [(t, h, r) for h, r, t in grouped_facts()], ",")
    options = [
        "--epochs",
        2,
        "--seed",
        4,
        "--columns",
        "2,3,1",
        "--set",
        "rank=4",
        "n3=0",
        "--set",
        "negatives=9",
    ]
    printed = cli("train", data, "--out", tmp_path / "my run", *options)
    settings = mmkg.load(tmp_path / "my run").record.settings.flat()
    assert [settings[key] for key in ("epochs", "seed", "rank", "n3", "negatives")] == [
        2,
        4,
        4,
        0,
        9,
    ]
    assert "probability" in cli(*shlex.split(printed.splitlines()[-1])[1:])


def test_evaluate_equals_its_python_twin(cli, shop):
    assert json.loads(cli("evaluate", shop.path, "--split", "valid", "--json")) == shop.evaluate(
        "valid"
    )
    assert f"{shop.evaluate()['mrr']:.3f}" in cli("evaluate", shop.path)


def test_predict_equals_its_python_twin(cli, shop):
    question = ["--tail", "size1", "--relation", "size", "-k", 3, "--exclude-known", "none"]
    expected = shop.predict(relation="size", tail="size1", k=3, exclude_known=False)
    assert json.loads(cli("predict", shop.path, *question, "--json")) == expected.to_dict("records")


def test_explanations_and_rules_equal_their_python_twins(cli, shop):
    question = ["--tail", "size1", "--relation", "size", "--exclude-known", "train", "--explain"]
    found = shop.predict(relation="size", tail="size1", exclude_known="train", explain=True)
    assert json.loads(cli("predict", shop.path, *question, "--json")) == found.to_dict("records")
    assert found["path_names"].sum()[0] in cli("predict", shop.path, *question)
    rules = shop.rules("size")
    printed = cli("rules", shop.path, "--relation", "size", "--json")
    assert json.loads(printed) == rules.to_dict("records")
    assert rules["body_name"][0] in cli("rules", shop.path, "--relation", "size")


def test_names_show_literally_and_cannot_steer_the_terminal(cli, tmp_path):
    names = ["[red]x[/red]", "[/b]", ":smile:", "<b>bold</b>", "-dash", "a\x1b[2Jb"]
    write_rows(tmp_path / "triples.tsv", [(name, "a.b/c__d", "keys") for name in names])
    printed = cli("train", tmp_path, "--out", tmp_path / "run", "--epochs", 1)
    assert "no accuracy figure" in printed
    question = ["--tail", "keys", "--relation", "a.b/c__d", "--exclude-known", "none"]
    printed = cli("predict", tmp_path / "run", *question)
    assert all(name in printed for name in [*names[:-1], "a\\x1b[2Jb"])


def test_bad_input_exits_with_2_and_leaves_no_run(cli, tmp_path, shop):
    short = write_rows(tmp_path / "short.tsv", [*SHOP, ("jug", "matches")])
    out = tmp_path / "run"
    assert "short.tsv, line 8" in cli("train", short, "--out", out, code=2)
    assert "short.tsv'?" in cli("train", tmp_path / "shrot.tsv", "--out", out, code=2)
    assert "KEY=VALUE" in cli("train", short, "--out", out, "--set", "rank", code=2)
    assert "is not a run" in cli("evaluate", out, code=2)
    assert "Did you mean" in cli(
        "predict", shop.path, "--head", "stol", "--relation", "size", code=2
    )
    assert not out.exists()


def test_help_does_not_import_torch():
    command = [sys.executable, "-X", "importtime", "-m", "mmkg", "train", "--help"]
    result = subprocess.run(command, capture_output=True, text=True, check=True)
    assert "time-limit" in result.stdout
    assert "torch" not in result.stderr


@pytest.mark.parametrize("variables", [{"RANK": "64"}, {"RANK": "1", "WORLD_SIZE": "2"}])
def test_a_clusters_variables_without_torchrun_change_no_answer(
    cli, shop, tmp_path, monkeypatch, variables
):
    (tmp_path / "asked.csv").write_text("head,relation,tail\nitem0,colour,\n")
    commands = ["evaluate", shop.path], ["predict", shop.path, "--queries", tmp_path / "asked.csv"]
    wanted = [cli(*command, "--json") for command in commands]
    for name, value in variables.items():
        monkeypatch.setenv(name, value)
    assert [cli(*command, "--json") for command in commands] == wanted
    cli(*commands[1], "--out", tmp_path / "found.csv")
    assert "item0" in (tmp_path / "found.csv").read_text()
