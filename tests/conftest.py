import sys

import pytest
import torch
from hypothesis import HealthCheck, settings

import mmkg
from mmkg.cli.app import main
from tests.graphs import citizen_facts, dataset_of, grouped_facts, write_gallery, write_rows
from tests.towers import save_tiny_bert, save_tiny_vit

settings.register_profile(
    "quick",
    derandomize=True,
    database=None,
    deadline=None,
    max_examples=40,
    suppress_health_check=[HealthCheck.too_slow, HealthCheck.function_scoped_fixture],
)
settings.load_profile("quick")


@pytest.fixture(autouse=True)
def _isolated(tmp_path_factory, monkeypatch):
    monkeypatch.setenv("MMKG_CACHE", str(tmp_path_factory.mktemp("cache")))
    monkeypatch.delenv("MMKG_DATA", raising=False)
    # What a test prints must not depend on the machine's speed.
    monkeypatch.setattr("mmkg.runtime.console.SECONDS_OF_SILENCE", float("inf"))
    torch.manual_seed(0)


@pytest.fixture(scope="session")
def grouped_file(tmp_path_factory):
    return write_rows(tmp_path_factory.mktemp("grouped") / "triples.tsv", grouped_facts())


@pytest.fixture
def grouped(grouped_file):
    return mmkg.load_dataset(grouped_file)


@pytest.fixture(scope="session")
def shop(tmp_path_factory):
    """A run on a graph with names. Tests must not change it."""
    folder = tmp_path_factory.mktemp("shop")
    write_rows(folder / "data/triples.tsv", grouped_facts())
    names = {"item0": "Oak table", "item1": "Stool", "item2": "Stool", "item3": "[red]Lamp[/red]"}
    write_rows(folder / "data/entities.tsv", [("id", "name"), *names.items()])
    write_rows(folder / "data/relations.tsv", [("id", "name"), ("colour", "has colour")])
    return mmkg.train(folder / "data", folder / "run", modalities="structure", epochs=20, rank=16)


@pytest.fixture(scope="session")
def citizens():
    """A run whose first stage is too weak to know the graph's rule. Tests must not change it."""
    return mmkg.train(dataset_of(citizen_facts()), epochs=3, rank=4, shortlist=32)


@pytest.fixture
def cli(monkeypatch, capsys):
    def run(*arguments, code=0):
        capsys.readouterr()
        monkeypatch.setattr(sys, "argv", ["mmkg", *map(str, arguments)])
        with pytest.raises(SystemExit) as stop:
            main()
        printed = capsys.readouterr()
        assert stop.value.code == code, printed.err
        return printed.out if code == 0 else printed.err

    return run


@pytest.fixture(scope="session")
def tiny(tmp_path_factory):
    """Settings that name a tiny BERT and a tiny ViT."""
    folder = tmp_path_factory.mktemp("towers")
    with torch.random.fork_rng():
        torch.manual_seed(0)
        return {
            "text_encoder": save_tiny_bert(folder / "bert"),
            "image_encoder": save_tiny_vit(folder / "vit"),
        }


@pytest.fixture(scope="session")
def gallery(tmp_path_factory):
    """A folder of items whose pictures show their colour, and whose texts tell their maker."""
    return write_gallery(tmp_path_factory.mktemp("gallery"))


@pytest.fixture(scope="session")
def gallery_run(gallery, tiny, tmp_path_factory):
    """Tests must not change it."""
    out = tmp_path_factory.mktemp("gallery-run")
    with pytest.MonkeyPatch.context() as patch:
        patch.setenv("MMKG_CACHE", str(tmp_path_factory.mktemp("cache")))
        return mmkg.train(gallery, out, epochs=15, rank=16, feature_width=32, **tiny)
