"""Several examples, relations of two steps, explanations, and the final fit."""

import json

import pytest
import torch

import mmkg
from mmkg.tasks.analogy.terms import AnalogyQueries, Terms
from tests.graphs import named, write_rows

QUICK = {"max_steps": 4, "pretraining_steps": 1, "link_rank": 16, "link_feature_width": 32}
PEOPLE, TOWNS, LANDS = 120, 24, 6


def world():
    """Those of even number work where they were born. The first six lack a birthplace."""
    facts = [(f"land{n}", "pays in", f"coin{n}") for n in range(LANDS)]
    facts += [(f"town{n}", "lies in", f"land{n % LANDS}") for n in range(TOWNS)]
    facts += [(f"land{n}", "capital", f"town{n}") for n in range(LANDS)]
    facts.remove(("land5", "pays in", "coin5"))
    facts += [(f"coin{n}", "minted in", f"town{n}") for n in range(LANDS)]
    for n in range(PEOPLE):
        facts += [(f"person{n}", "born in", f"town{n % TOWNS}")] * (n >= 6)
        facts += [(f"person{n}", "works in", f"town{(n + n % 2 * 5) % TOWNS}")]
        facts += [(f"person{n}", "schooled in", f"school{n % TOWNS}")]
    return facts


@pytest.fixture(scope="module")
def run(tiny, tmp_path_factory):
    folder = tmp_path_factory.mktemp("world")
    held_out = {(f"person{n}", "born in", f"town{n % TOWNS}") for n in range(90, PEOPLE)}
    write_rows(folder / "train.tsv", [fact for fact in world() if fact not in held_out])
    write_rows(folder / "valid.tsv", sorted(held_out))
    with pytest.MonkeyPatch.context() as patch:
        patch.setenv("MMKG_CACHE", str(tmp_path_factory.mktemp("cache")))
        return mmkg.train_analogies(folder, folder / "run", link_epochs=40, **QUICK, **tiny)


def best(run, *terms, **options):
    return run.solve(*terms, k=1, **options).iloc[0]


@pytest.mark.parametrize(
    ("terms", "answer", "relation"),
    [
        (("town7", "coin1", "town8"), "coin2", "lies in + pays in"),
        (("town7", "town1", "town2"), "town2", "lies in + capital"),
        (("person7", "land1", "person9"), "land3", "born in + lies in"),
        (("person7", "land0", "person9"), "land2", "works in + lies in"),
        (("school7", "town12", "school9"), "town14", "inverse of schooled in + works in"),
    ],
)
def test_a_relation_of_two_steps_is_solved(run, terms, answer, relation):
    found = best(run, *terms)
    assert (found["answer"], found["relation"], found["known"]) == (answer, relation, True)
    assert (len(found["steps"]), found["backwards"]) == (2, False)
    assert 0.5 < found["probability"] <= 1


def test_a_step_that_the_graph_lacks_is_predicted_and_said_to_be(run):
    found = best(run, "person7", "land1", "person3", explain=True)
    assert (found["answer"], found["known"]) == ("land3", False)
    assert found["relation_reasons"] == ["the graph has person7 -born in-> town7 -lies in-> land1"]
    assert found["reasons"] == [
        "predicted: person3 -born in-> town3",
        "the graph has town3 -lies in-> land3",
    ]


def test_an_example_may_lack_a_fact_of_its_path(run):
    found = best(run, "person3", "land3", "person8", explain=True)
    assert (found["answer"], found["known"]) == ("land2", True)
    assert found["relation_reasons"][0] == "predicted: person3 -born in-> town3"


def test_each_answer_is_shown_with_a_path_that_the_graph_has(run):
    """Two paths join a capital to its coin, and only one leaves a town that is no capital."""
    found = best(run, "town1", "town7", "town8", explain=True)
    assert found["known"]
    assert found["reasons"][0].startswith("the graph has town8 -lies in-> land2 <-lies in- ")
    found = run.solve("person8", "land2", "person9", k=2, explain=True)
    assert found["known"].all()
    assert sorted(own[0].split(" -")[1][:4] for own in found["reasons"]) == ["born", "work"]


def test_several_examples_speak_for_the_narrower_relation(run):
    more = [("land2", "town2"), ("land3", "town3")]
    assert best(run, "land1", "town1", "land4")["relation_probability"] < 0.6
    found = run.solve("land1", "town1", "land4", examples=more)
    assert (found["relation"][0], found["known"].sum()) == ("capital", 1)
    assert found["relation_probability"][0] > 0.9


def test_the_way_there_and_back_does_not_answer_with_the_question(run):
    found = run.solve("town12", "town6", "town1", k=3)
    assert {*found["answer"]} == {"town7", "town13", "town19"}
    assert found["relation"][0] == "lies in + inverse of lies in"


def test_a_stated_fact_is_not_taken_for_a_path(run):
    assert best(run, "town7", "land1", "town8")["steps"] == [
        {"relation": "lies in", "backwards": False}
    ]


@pytest.mark.parametrize(
    ("second", "relation", "answer"),
    [
        (("person7", "town7"), "born in", "town9"),
        (("person7", "town12"), "works in", "town14"),
        (("person7", "land1"), "born in + lies in", "land3"),
        (("person7", "land0"), "works in + lies in", "land2"),
    ],
)
def test_a_second_example_settles_what_the_first_leaves_open(run, second, relation, answer):
    first = "person8", "town8" if "town" in answer else "land2"
    assert best(run, *first, "person9")["relation_probability"] < 0.6
    for one, other in ((first, second), (second, first)):
        found = best(run, *one, "person9", examples=[other])
        assert (found["relation"], found["answer"]) == (relation, answer)
        assert found["relation_probability"] > 0.8


def test_examples_that_disagree_leave_the_relation_in_doubt(run):
    found = best(run, "person7", "town7", "person9", examples=[("person11", "school11")])
    assert found["relation_probability"] < 0.7


@pytest.mark.parametrize("examples", [["person7", "town7"], [("person7",)], [("a", "b")] * 100])
def test_examples_must_be_a_few_pairs(run, examples):
    with pytest.raises(mmkg.InputError, match=r"takes pairs|at most 100"):
        run.solve("person8", "town8", "person9", examples=examples)


def test_an_explanation_names_the_fact_or_the_pairs_behind_the_relation(run):
    stated = best(run, "town7", "person7", "town9", explain=True)
    assert stated["relation_reasons"] == ["the graph has town7 <-born in- person7"]
    assert stated["reasons"] == [f"the graph has town9 <-born in- {stated['answer']}"]
    guessed = best(run, "school1000", "person1000", "school9", explain=True)
    (reason,) = guessed["relation_reasons"]
    start, _, pairs = reason.partition(" are: ")
    assert start == "its pairs most like school1000 and person1000"
    facts = {f"{t} <-{r}- {h}" for h, r, t in named(run.data)}
    facts |= {f"{h} -{r}-> {t}" for h, r, t in named(run.data)}
    assert all(pair in facts and guessed["relation"] in pair for pair in pairs.split("; "))


def test_an_explanation_changes_no_answer_and_its_weights_add_up_to_the_scores(run):
    asked = "person7", "town7", "person4"
    plain, found = run.solve(*asked, k=5), run.solve(*asked, k=5, explain=True)
    assert found[plain.columns].equals(plain)
    assert found["reasons"][0][0].startswith("path: person4 -")
    # The mixer is linear, so two scores differ by what their evidence weighs.
    totals = [sum(w for n, w in own.items() if "/" not in n) for own in found["evidence_weights"]]
    parts = [sum(w for n, w in own.items() if "/" in n) for own in found["evidence_weights"]]
    wholes = [own["resemblance"] for own in found["evidence_weights"]]
    assert torch.tensor(totals).diff() == pytest.approx(
        found["score"].diff()[1:].tolist(), abs=1e-3
    )
    assert torch.tensor(parts).diff() == pytest.approx(torch.tensor(wholes).diff(), abs=1e-3)


def test_one_example_scores_as_in_the_evaluation(run):
    ids, solver = run.data.graph.entities, run.solver
    asked = "person7", "town7", "person4"
    scores = solver(AnalogyQueries([Terms.of_entity(solver.flat, ids[id_]) for id_ in asked]))[0]
    found = run.solve(*asked, k=None)
    assert found["score"].tolist() == scores[ids.positions(found["answer"])].tolist()


def test_the_command_takes_several_examples_and_explains(run, cli):
    terms = "person8", "land2", "person7", "land1", "person3"
    shown = cli("analogy", "solve", run.path, *terms, "--explain")
    assert "seems to be: born in + lies in" in shown
    assert "predicted: person3 -born in-> town3" in shown
    assert "evidence: links" in cli(
        "analogy", "solve", run.path, "person7", "town7", "person4", "--explain"
    )
    (row,) = json.loads(cli("analogy", "solve", run.path, *terms, "--explain", "--json", "-k", 1))
    assert len(row["relation_reasons"]) == len(row["steps"]) == 2
    assert "not 4" in cli("analogy", "solve", run.path, *terms[:4], code=2)


@pytest.mark.parametrize("model", ["default", "r-mkg"])
def test_a_final_run_has_learned_the_held_out_facts(grouped_file, tiny, tmp_path, cli, model):
    own = {key: value for key, value in QUICK.items() if model == "default" or "link" not in key}
    options = {"model": model, "held_out_questions": 20, "epochs": 1, **own, **tiny}
    first = mmkg.train_analogies(grouped_file, **options)
    final = mmkg.train_analogies(grouped_file, tmp_path, final=True, **options)
    assert final.record.metrics == first.record.metrics
    assert final.record.calibration == first.record.calibration
    assert len(final.data.train) == sum(map(len, first.data.splits.values()))
    assert not torch.equal(final.model.codes.weight, first.model.codes.weight)

    ids = first.data.graph.entities.ids
    a, b, c = first.solver.analogies.questions["test"].given[0].tolist()
    wanted = ids[first.solver.analogies.questions["test"].answer[0]]
    found = [
        own.solve(ids[a], ids[b], ids[c], k=None) for own in (first, final, mmkg.load(tmp_path))
    ]
    assert found[1].equals(found[2])
    if model == "default":
        assert [own.set_index("answer")["known"][wanted] for own in found[:2]] == [False, True]
    with pytest.raises(mmkg.InputError, match="--final"):
        final.evaluate()
    page = mmkg.write_report(final, tmp_path / "page.html").read_text("utf-8")
    assert "those of the first fit" in page
    assert "no accuracy figure" not in page

    settings = [f"{key}={value}" for key, value in options.items() if key != "model"]
    again = "analogy", "train", grouped_file, "--out", tmp_path, "--model", model, "--resume"
    assert "with --final too" in cli(*again, "--set", *settings, code=2)
    assert "those of the first fit" in cli(*again, "--final", "--set", *settings)
    assert mmkg.load(tmp_path).solve(ids[a], ids[b], ids[c], k=None).equals(found[1])


@pytest.mark.parametrize("train", [mmkg.train, mmkg.train_analogies])
def test_a_final_fit_is_not_added_within_a_time_limit_that_is_used_up(
    grouped, tiny, tmp_path, train
):
    options = {"max_steps": 2, **(tiny if train is mmkg.train_analogies else {})}
    limit = 1.5 * train(grouped, tmp_path, **options).record.training_seconds
    with pytest.raises(mmkg.InputError, match="used up that time limit"):
        train(grouped, tmp_path, final=True, resume=True, time_limit=limit, **options)


@pytest.mark.parametrize(
    ("train", "model"), [(mmkg.train, "mkgformer"), (mmkg.train_analogies, "r-mkg")]
)
def test_tokens_that_a_time_limit_cut_short_go_on_when_resumed(
    gallery, tiny, tmp_path, train, model
):
    options = {"model": model, "max_steps": 3, "token_epochs": 3, **tiny}
    whole, cut = train(gallery, **options), train(gallery, tmp_path, time_limit=0, **options)
    assert not torch.equal(cut.model.codes.weight, whole.model.codes.weight)
    resumed = train(gallery, tmp_path, resume=True, **options).model.state_dict()
    assert all(torch.equal(x, resumed[name]) for name, x in whole.model.state_dict().items())
