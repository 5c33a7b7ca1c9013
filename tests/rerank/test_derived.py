"""A run stores what would be slow to build from its graph."""

import pytest
import safetensors.torch
import torch

import mmkg
from mmkg.paths import PathIndex
from mmkg.runs.folder import RunFolder
from mmkg.runtime.tensors import to_bytes
from tests.graphs import all_scores, stored_parts

BUILDERS = (
    "mmkg.rerank.context.build_index",
    "mmkg.rerank.context.facts_of",
    "mmkg.rerank.kinds.words._bag_arrays",
    "mmkg.rerank.kinds.profile._regressions",
)
POSITIONS = [
    *(f"index/{name}" for name in PathIndex._fields[:-1]),
    *("words/whole start", "words/spelling term"),
    *("profile/place", "profile/first", "profile/answers"),
]


def rewritten(run, folder, change):
    source = RunFolder(run.path)
    parts, weights = stored_parts(source), "weights.safetensors"
    tensors = change(safetensors.torch.load(parts[weights]))
    RunFolder(folder).write(source.read()[0], parts | {weights: to_bytes(tensors)})
    return mmkg.load(folder)


def test_an_opened_run_builds_nothing_and_scores_the_same(gallery_run, monkeypatch):
    wanted = all_scores(gallery_run)
    for builder in BUILDERS:
        monkeypatch.setattr(builder, None)
    assert all_scores(mmkg.load(gallery_run.path)).equal(wanted)


def test_a_run_without_them_scores_the_same(gallery_run, tmp_path):
    def bare(tensors):
        return {name: x for name, x in tensors.items() if "/derived/" not in name}

    assert all_scores(rewritten(gallery_run, tmp_path, bare)).equal(all_scores(gallery_run))


@pytest.mark.parametrize("name", POSITIONS)
def test_an_array_that_points_outside_is_built_again(gallery_run, tmp_path, name):
    def changed(tensors):
        tensors[f"second_stage/derived/{name}"][1:-1] = -(2**30) if len(name) % 2 else 2**30
        return tensors

    run = rewritten(gallery_run, tmp_path, changed)
    assert all_scores(run).equal(all_scores(gallery_run))
    assert run.stages.context.derived.tensors()[name].abs().max() < 2**30


def test_a_neighbour_that_is_no_entity_is_refused(gallery_run, tmp_path):
    def changed(tensors):
        tensors["second_stage/evidence/ridge/views.facts.neighbour"][0] = 10**6
        return tensors

    with pytest.raises(mmkg.InputError, match="none of the entities"):
        rewritten(gallery_run, tmp_path, changed)


def test_writing_to_an_opened_runs_tensors_leaves_its_files(gallery_run):
    mmkg.load(gallery_run.path).data.graph["entity"].x_text.zero_()
    assert torch.any(mmkg.load(gallery_run.path).data.graph["entity"].x_text != 0)
