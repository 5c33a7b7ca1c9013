import pytest
import torch

import mmkg
from mmkg.graph.vocabulary import Vocabulary
from tests.graphs import all_scores

QUICK = {"model": "mlsff", "modalities": "structure,text", "epochs": 1, "rank": 8}
QUICK |= {"multimodal_steps": 2, "lstm_width": 8, "mixer": "prior"}


@pytest.fixture(scope="module")
def run(gallery, tiny, tmp_path_factory):
    with pytest.MonkeyPatch.context() as patch:
        patch.setenv("MMKG_CACHE", str(tmp_path_factory.mktemp("cache")))
        out = tmp_path_factory.mktemp("run")
        return mmkg.train(gallery, out, text_encoder=tiny["text_encoder"], **QUICK)


def renamed(gallery):
    data = mmkg.load_dataset(gallery)
    data.graph.relations = Vocabulary(data.graph.relations.ids, ["red", "oak", "blue shelf"])
    return data


@pytest.mark.parametrize("is_read", [True, False])
def test_a_relations_name_changes_the_scores_if_it_is_read(gallery, tiny, is_read):
    settings = QUICK | {"text_encoder": tiny["text_encoder"], "relation_text": is_read}
    one, other = (mmkg.train(data, **settings) for data in (gallery, renamed(gallery)))
    assert torch.equal(all_scores(one), all_scores(other)) != is_read


def test_the_scorer_and_the_path_encoder_have_the_texts_and_a_stored_run_keeps_them(run):
    again = mmkg.load(run.path)
    assert torch.equal(all_scores(again), all_scores(run))
    for part in (again.model.scorer, again.stages.second_stage.evidence["lstm"].model):
        expected = run.data.graph.relation_features.repeat_interleave(2, 0)
        torch.testing.assert_close(part.relation_text.features, expected, atol=1e-3, rtol=0)


def test_a_later_training_encodes_a_new_relation_and_keeps_the_others(run, gallery, tmp_path):
    more = "".join(f"item{n}\tblue\titem{n + 1}\n" for n in range(40))
    (tmp_path / "triples.tsv").write_text((gallery / "triples.tsv").read_text() + more)
    (tmp_path / "entities.tsv").write_text((gallery / "entities.tsv").read_text())
    later = mmkg.train(tmp_path, start_from=run.path, epochs=1, final=True)
    before, after = (own.model.scorer.relation_text.features[::2] for own in (run, later))
    kept = later.data.graph.relations.positions(run.data.graph.relations.ids)
    assert torch.equal(after[kept], before)
    torch.testing.assert_close(after.norm(dim=1), torch.ones(4))


def test_text_features_of_the_users_own_have_no_encoder_for_relations(pictured):
    run = mmkg.train(pictured, **QUICK)
    assert run.record.settings.model.relation_text is False
    assert run.model.scorer.relation_text is None
