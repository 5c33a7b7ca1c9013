import itertools

import pytest

import mmkg
from mmkg.encoders.attach import attach_features
from mmkg.encoders.languages import ENGLISH, MULTILINGUAL, why_multilingual
from mmkg.encoders.of_run import RunEncoders
from mmkg.tasks.links.new_entities import described
from tests.graphs import grouped_facts, write_rows
from tests.towers import save_tiny_bert

QUICK = {"epochs": 1, "rank": 4, "rerank": False}
FORMER = {"max_steps": 1, "pretraining_steps": 1, "held_out_questions": 4}
LETTERS = "กขคงจชดต"
THAI = ["".join(word) for word in itertools.permutations(LETTERS, 2)][:48]
PLAIN = [f"oak thing {n}" for n in range(98)]


@pytest.fixture(autouse=True)
def _encoders(request, tmp_path):
    """Tiny models under the real ones' names."""
    if "hub" in request.fixturenames:
        hub = request.getfixturevalue("hub")
        for english, other in MULTILINGUAL.items():
            hub.publish(english, save_tiny_bert(tmp_path / "english"))
            hub.publish(other, save_tiny_bert(tmp_path / "other", LETTERS))


def catalogue(folder, names):
    write_rows(folder / "triples.tsv", grouped_facts(48))
    rows = [(f"item{n}", name) for n, name in enumerate(names[:48])]
    write_rows(folder / "entities.tsv", [("id", "name"), *rows, ("colour0", "red")])
    return folder


def count_vectors(graph):
    nodes = graph["entity"]
    return len(nodes.x_text[nodes.has_text].round(decimals=4).unique(dim=0))


@pytest.mark.parametrize(
    "name",
    ["โต๊ะ", "桌", "의자", "いす", "طاولة", "שולחן", "стол", "τραπέζι", "मेज़", "KALLAX 77 书架"],
)
def test_a_few_names_in_another_script_need_a_multilingual_encoder(name):
    texts = [f"{name}: a table of oak for six people, with a drawer"] * 2
    assert "2 of 100" in why_multilingual([*PLAIN, *texts, ""])
    assert why_multilingual([*PLAIN * 5, *texts]) is None


def test_accents_count_only_where_they_are_the_rule():
    assert "accents" in why_multilingual(["bàn gỗ sồi", "ghế", "tủ quần áo", "oak"])
    loans = ["café table", "Beyoncé", "5 kΩ", "10 µF", "α-pinene", "ＴＶ", "sofa ™ ★"]
    assert why_multilingual([*PLAIN[:8], *loans * 2]) is None
    assert why_multilingual([]) is None


def test_thai_names_get_a_vector_each(hub, tmp_path, capsys):
    data = catalogue(tmp_path / "data", THAI)
    assert count_vectors(mmkg.encode(mmkg.load_dataset(data).graph)) == 49
    capsys.readouterr()
    run = mmkg.train(data, tmp_path / "run", **QUICK)
    assert capsys.readouterr().err.count(MULTILINGUAL[ENGLISH]) == 1
    assert count_vectors(run.data.graph) == 49
    resumed = mmkg.train(data, tmp_path / "run", resume=True, **QUICK)
    later = mmkg.train(catalogue(tmp_path / "plain", PLAIN), start_from=run, epochs=1)
    for own in (run, resumed, later):
        assert own.record.settings.encoders.text_encoder == MULTILINGUAL[ENGLISH]


def test_formers_and_recipes_choose_too(hub, tmp_path):
    data = catalogue(tmp_path / "data", THAI)
    for run in (
        mmkg.train(data, model="mkgformer", max_steps=1),
        mmkg.train_analogies(data, model="r-mkg", **FORMER),
    ):
        assert count_vectors(run.data.graph) == 49
        assert len(run.model.former.towers.tokenize(THAI, 2).unique(dim=0)) == 48
    paper = mmkg.train(data, model="mlsff-paper", filters=2, multimodal_layers=1, **QUICK)
    assert "bert-base-multilingual" in paper.record.settings.encoders.text_encoder


def test_a_named_encoder_is_kept_with_a_warning(hub, tmp_path, tiny, capsys):
    data = catalogue(tmp_path / "data", THAI)
    for name in (tiny["text_encoder"], ENGLISH):
        run = mmkg.train(data, tmp_path / "run", overwrite=True, text_encoder=name, **QUICK)
        assert run.record.settings.encoders.text_encoder == name
        assert "cannot read much of 48 texts" in capsys.readouterr().err
    resumed = mmkg.train(data, tmp_path / "run", resume=True, **QUICK)
    assert resumed.record.settings.encoders.text_encoder == ENGLISH


def test_an_english_run_refuses_what_it_cannot_read(hub, tmp_path, capsys):
    data = catalogue(tmp_path / "data", PLAIN)
    run = mmkg.train(data, **QUICK)
    assert run.record.settings.encoders.text_encoder == ENGLISH
    with pytest.raises(mmkg.InputError, match="knows only English"):
        mmkg.train(catalogue(tmp_path / "thai", THAI), start_from=run)
    encoders = RunEncoders(run.record.settings.encoders, run.data.graph, "cpu")
    attach_features(described(run.data.graph, ["text"], "กข: oak thing", None), ["text"], encoders)
    assert "cannot read much of 1 text" in capsys.readouterr().err
    solver = mmkg.train_analogies(data, model="r-mkg", **FORMER)
    for text in (THAI[0], "дубовый стол", "🛋"):
        with pytest.raises(mmkg.InputError, match=f"cannot read '{text}'"):
            solver.solve("item0", "colour0", text)


def test_an_emoji_or_one_foreign_name_among_others_is_taken_in(hub, tmp_path):
    run = mmkg.train(catalogue(tmp_path / "data", PLAIN), **QUICK)
    assert len(run.predict(relation="colour", text="oak 🛋️ ✨", k=1)) == 1
    rows = [("id", "name"), ("n1", "oak thing"), ("n2", "red thing"), ("n3", THAI[0])]
    grown = mmkg.add(run, write_rows(tmp_path / "new/entities.tsv", rows).parent)
    assert grown.data.graph.entities.ids[-3:] == ["n1", "n2", "n3"]


def test_a_loaded_runs_data_remembers_its_encoder(hub, tmp_path):
    first = mmkg.train(catalogue(tmp_path / "data", THAI), tmp_path / "run", **QUICK)
    again = mmkg.train(mmkg.load(tmp_path / "run").data, **QUICK)
    for key in ("text_encoder", "text_revision"):
        assert again.record.settings.flat()[key] == first.record.settings.flat()[key]
