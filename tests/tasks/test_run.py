import json
import shutil
import subprocess
import sys

import pytest
import torch

import mmkg
from tests.graphs import all_scores


class Translation(torch.nn.Module):
    """A user's model that has the two required methods and nothing else."""

    def __init__(self, width=16):
        super().__init__()
        self.entities = torch.nn.Embedding(114, width)
        self.relations = torch.nn.Embedding(8, width)

    def embed(self, graph):
        return self.entities.weight

    def score(self, x, entity, relation, candidates=None):
        return -torch.cdist(
            x[entity] + self.relations(relation), x if candidates is None else x[candidates]
        )


def test_a_users_own_module_trains_and_reloads(grouped, tmp_path):
    run = mmkg.train(grouped, tmp_path, model=Translation(), epochs=40, negatives=50)
    assert run.evaluate()["mrr"] > 0.4
    assert torch.equal(all_scores(mmkg.load(tmp_path, model=Translation())), all_scores(run))
    with pytest.raises(mmkg.InputError, match=r"needs \S*Translation.*load\(path, model=\.\.\.\)"):
        mmkg.load(tmp_path)
    with pytest.raises(mmkg.InputError, match="do not fit"):
        mmkg.load(tmp_path, model=Translation(width=3))


def test_a_bare_graph_is_split(grouped):
    run = mmkg.train(grouped.graph, epochs=1)
    assert [len(facts) for facts in run.data.splits.values()] == [230, 29, 29]
    assert grouped.graph.num_edges == 288


def test_a_moved_run_gives_the_same_scores_in_a_new_process(shop, tmp_path):
    moved = shutil.copytree(shop.path, tmp_path / "moved")
    question = ["--head", "item7", "--relation", "maker", "-k", "200", "--json"]
    command = [sys.executable, "-m", "mmkg", "predict", moved, *question]
    printed = subprocess.run(command, capture_output=True, check=True).stdout
    assert json.loads(printed) == shop.predict("item7", "maker", k=200).to_dict("records")


def test_training_in_a_new_process_gives_the_same_scores(grouped_file, tmp_path):
    command = [
        sys.executable,
        "-m",
        "mmkg",
        "train",
        grouped_file,
        "--out",
        tmp_path,
        "--epochs",
        "3",
    ]
    subprocess.run(command, capture_output=True, check=True)
    assert torch.equal(
        all_scores(mmkg.load(tmp_path)), all_scores(mmkg.train(grouped_file, epochs=3))
    )


def test_a_loss_of_ones_own_is_recorded_and_a_resumed_run_must_keep_it(grouped, tmp_path):
    options = {"model": "complex", "epochs": 1}
    run = mmkg.train(grouped, tmp_path, loss=torch.nn.MultiMarginLoss(), **options)
    assert run.record.loss_function.endswith(".MultiMarginLoss")
    with pytest.raises(mmkg.InputError, match=r"MultiMarginLoss \(now softmax\)"):
        mmkg.train(grouped, tmp_path, resume=True, **options)


def test_a_module_without_a_hook_refuses_the_setting_that_weighs_it(grouped):
    mmkg.train(grouped, model=Translation(), epochs=1, n3=0)
    with pytest.raises(mmkg.InputError, match="It needs a method penalty"):
        mmkg.train(grouped, model=Translation(), n3=0.1)


def test_features_without_a_mask_count_for_every_entity(grouped, tmp_path):
    grouped.graph["entity"].x_vector = torch.randn(114, 3)
    mmkg.train(grouped, tmp_path, epochs=1, rerank=False)
    assert mmkg.load(tmp_path).data.graph["entity"].has_vector.all()
