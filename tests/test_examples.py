"""The examples, and the code in the README and the manual, run as written."""

import ast
import importlib
import re
import runpy
import shlex
import subprocess
import sys
from pathlib import Path

import pandas as pd
import pytest

import mmkg
from mmkg.cli.app import app
from mmkg.runs.settings import GROUPS

ROOT = Path(__file__).parent.parent
PAGES = [ROOT / "README.md", *sorted((ROOT / "docs").glob("*.md"))]
BLOCKS = {
    f"{page.name}-{number}": code
    for page in PAGES
    for number, code in enumerate(re.findall(r"```python\n(.*?)```", page.read_text("utf-8"), re.S))
}


@pytest.fixture(autouse=True)
def _in_a_scratch_clone(tmp_path, monkeypatch):
    (tmp_path / "examples").symlink_to(ROOT / "examples")
    monkeypatch.chdir(tmp_path)
    monkeypatch.setenv("PYSTOW_HOME", str(tmp_path))  # Where PyKEEN keeps its files.


def run_example(monkeypatch, name, *arguments):
    monkeypatch.setattr(sys, "argv", [name, "examples/catalogue", "run", *arguments])
    runpy.run_path(f"examples/{name}")


def test_own_folder(monkeypatch, capsys):
    run_example(monkeypatch, "own_folder.py", "Steel bed", "room")
    assert "Bedroom" in capsys.readouterr().out


def test_analogies(monkeypatch, capsys):
    run_example(monkeypatch, "analogies.py", "Walnut table", "walnut", "a chair of brass")
    assert re.search(r"0 +Brass +material", capsys.readouterr().out, re.IGNORECASE)


def test_custom_pipeline(monkeypatch, capsys):
    run_example(monkeypatch, "custom_pipeline.py")
    assert float(re.search(r"'mrr': ([\d.]+)", capsys.readouterr().out).group(1)) > 0.3


def test_own_evidence(monkeypatch, capsys):
    monkeypatch.setattr(sys, "argv", ["own_evidence.py", "run"])
    runpy.run_path("examples/own_evidence.py")
    figures, best = capsys.readouterr().out.splitlines()
    without, with_it = map(float, re.findall(r"0\.\d+", figures))
    assert with_it > without + 0.15
    assert float(re.fullmatch(r"nut-M3-\d \['both are M3'\] thread/same (.*)", best)[1]) > 1


@pytest.mark.parametrize(
    "path", sorted((ROOT / "examples").glob("*.py")), ids=lambda path: path.name
)
def test_an_example_is_short_and_imports_only_public_names(path):
    source = path.read_text("utf-8")
    assert len(source.splitlines()) < 60
    used = [
        (node.module, name.name)
        for node in ast.walk(ast.parse(source))
        if isinstance(node, ast.ImportFrom) and node.module.startswith("mmkg")
        for name in node.names
    ]
    used += [("mmkg", name) for name in re.findall(r"(?<!from )\bmmkg\.(\w+)", source)]
    assert used
    assert [own for own in used if own[1] not in importlib.import_module(own[0]).__all__] == []


@pytest.mark.parametrize("block", BLOCKS)
def test_python_in_the_docs(block, capsys):
    if "pykeen" in block and "import mmkg" not in BLOCKS[block]:
        # PyKEEN's models cannot be imported after bitsandbytes, whose optimisers' names clash.
        printed = subprocess.check_output([sys.executable, "-c", BLOCKS[block]], text=True)
    else:
        exec(BLOCKS[block], {})
        printed = capsys.readouterr().out
    assert printed
    assert "explain=True" not in BLOCKS[block] or "->" in printed.splitlines()[0]


def run_commands(page):
    shell = "".join(re.findall(r"```sh\n(.*?)```", page.read_text("utf-8"), re.S))
    for command in re.findall(r"^mmkg (.*)$", shell, re.M):
        app(shlex.split(command, comments=True), standalone_mode=False)


def test_commands_in_the_guide(capsys):
    run_commands(ROOT / "docs/guide.md")
    printed = capsys.readouterr().out
    assert re.search(r"teapot .* Garden > Tools +Kitchen > Tableware", printed)
    assert "Loom and Lark / Loom & Lark" in printed
    assert pd.read_excel("reviewed.xlsx", index_col="SKU").at["P1123", "Material"] == "Stoneware"
    assert (
        pd.read_excel("new.xlsx", index_col="SKU").at["P1153", "Category"] == "Living > Furniture"
    )
    assert len(mmkg.load("shop2").data.removed) == len(pd.read_excel("wrong.xlsx")) > 0
    assert "Oak bunk bed" in Path("shop3/report.html").read_text("utf-8")


def test_commands_in_the_experiments():
    run_commands(ROOT / "docs/experiments.md")
    assert mmkg.load("tuned").record.model == "complex"


def test_commands_in_the_readme(capsys):
    run_commands(PAGES[0])
    assert "Bedroom" in capsys.readouterr().out
    gaps = pd.read_csv("examples/products.csv").isna().sum().sum()
    assert pd.read_excel("filled.xlsx").isna().sum().sum() < gaps / 2
    assert mmkg.load("run").record.modalities == ["structure", "text", "number"]


def test_every_setting_is_documented():
    page = (ROOT / "docs/settings.md").read_text("utf-8")
    names = [name for kind in GROUPS.values() for name in kind.model_fields]
    assert [name for name in names if f"`{name}`" not in page] == []
    assert len(names) == len(set(names))
