import pytest
import torch
from hypothesis import HealthCheck, settings

import mmkg
from tests.graphs import citizen_facts, dataset_of, grouped_facts, write_rows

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
