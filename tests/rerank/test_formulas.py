"""Each column of the `words` and `likeness` evidence, beside its formula worked one pair at a time.

The literal versions read lists of texts, facts and vectors, and call none of the package's code.
"""

import math
import unicodedata
from itertools import groupby

import numpy as np
import pytest
import torch
from hypothesis import given
from hypothesis import strategies as st

import mmkg
from mmkg.graph import as_queries
from mmkg.graph.knowledge_graph import build_graph
from mmkg.graph.vocabulary import Vocabulary
from mmkg.rerank import Context, LikenessEvidence, Queries, WordEvidence
from mmkg.training import LinkPredictor
from tests.graphs import small_graphs, write_rows


def graph_of(facts, names):
    entities = Vocabulary([f"e{at}" for at in range(len(names))], names)
    return build_graph(entities, Vocabulary("abc"), torch.tensor(facts))


def said(kind, queries, candidates):
    """By column, [queries, candidates]."""
    return dict(
        zip(kind.columns, kind(queries, candidates).numpy().transpose(2, 0, 1), strict=True)
    )


def assert_says(kind, queries, candidates, formula):
    """`formula(query's row, candidate)` gives every column by name."""
    found = said(kind, queries, candidates)
    wanted = [
        [formula(row, own) for own in listed] for row, listed in enumerate(candidates.tolist())
    ]
    assert found.keys() == wanted[0][0].keys()
    for column, x in found.items():
        table = [[pair[column] for pair in row] for row in wanted]
        np.testing.assert_allclose(x, table, atol=1e-5, err_msg=column)


def words_of(text):
    return ["".join(run) for is_word, run in groupby(text.casefold(), str.isalnum) if is_word]


def stems_of(text):
    return [word[:6] for word in words_of(text)[:64]]


def trigrams_of(name):
    padded = (" " + " ".join(words_of(name)) + " ")[:64]
    return [a + b + c for a, b, c in zip(padded, padded[1:], padded[2:], strict=False)]


def idf(term, documents):
    return math.log((len(documents) + 2) / (sum(term in own for own in documents) + 1))


def idf_cosine(one, other, documents):
    """Of two sets of terms: how often a term stands in one does not count."""
    if not (one and other):
        return 0

    def squares(terms):
        return sum(idf(term, documents) ** 2 for term in terms)

    return squares({*one} & {*other}) / math.sqrt(squares({*one}) * squares({*other}))


def words_formula(names, texts, entities):
    names = [name if text else "" for name, text in zip(names, texts, strict=True)]
    stems, trigrams = [*map(stems_of, texts)], [*map(trigrams_of, names)]

    def mentions(speaker, named, early=False):
        """The share of a name that is in a text, each word weighed by its rarity in the texts.

        Early, a word counts 3 / (3 + k) if it first stands k words after the speaker's own name.
        """
        found, whole = 0, 0
        for stem in {*stems_of(names[named])}:
            whole += idf(stem, stems)
            if stem in stems[speaker]:
                k = stems[speaker].index(stem) - len(stems_of(names[speaker]))
                found += idf(stem, stems) * (1 if not early else 3 / (3 + k) if k >= 0 else 0)
        return found / whole if whole else 0

    def formula(row, candidate):
        entity = int(entities[row])
        return {
            "query names candidate": mentions(entity, candidate),
            "candidate names query": mentions(candidate, entity),
            "query names candidate early": mentions(entity, candidate, early=True),
            "candidate names query early": mentions(candidate, entity, early=True),
            "texts": idf_cosine(stems[entity], stems[candidate], stems),
            "spelling": idf_cosine(trigrams[entity], trigrams[candidate], trigrams),
        }

    return formula


def all_pairs(size):
    entities = torch.arange(size)
    return Queries(entities, torch.zeros_like(entities)), entities.expand(size, -1)


def assert_words_follow_their_formulas(entities):
    """Of (name, description), joined as the readers do; None for an entity without a text."""
    names = [own[0] if own else "oak 7" for own in entities]
    texts = [": ".join(filter(None, own or ())) for own in entities]
    graph, kind = graph_of([(0, 0, 0)], names), WordEvidence()
    graph["entity"].texts = texts
    kind.fit(graph)
    queries, candidates = all_pairs(len(names))
    assert_says(kind, queries, candidates, words_formula(names, texts, queries.entity))


WORDS = st.sampled_from(
    [
        "oak",
        "OAK",
        "tin",
        "a",
        "7",
        "paint",
        "painter",
        "painted",
        "paints",
        "Straße",
        "STRASSE",
        "木",
    ]
)
GAPS = st.sampled_from([" ", ", ", "_", "-", "'"])
NAMES = st.lists(WORDS, min_size=1, max_size=3, unique_by=lambda word: stems_of(word)[0])
NAMED = st.builds(str.join, GAPS, NAMES) | st.just("?")
DESCRIBED = st.builds(str.join, GAPS, st.lists(WORDS, max_size=6))


@given(st.lists(st.tuples(NAMED, DESCRIBED) | st.none(), min_size=1, max_size=7))
def test_words_follow_their_formulas(entities):
    assert_words_follow_their_formulas(entities)


def test_words_read_64_words_of_a_text_and_64_letters_of_a_name():
    long_name = " ".join(f"part{n}" for n in range(20))
    described = [("jug", "so " * 62 + "oak tin"), (long_name, ""), (long_name[:70] + " oak", "")]
    assert_words_follow_their_formulas([*described, ("oak", ""), ("tin", "")])


def words_in_files(folder, entities):
    """For rows of (id, name, description): what the evidence says of a pair of ids."""
    write_rows(folder / "entities.tsv", [("id", "name", "description"), *entities])
    write_rows(folder / "train.tsv", [(own[0], "near", entities[0][0]) for own in entities[1:]])
    graph, kind = mmkg.load_dataset(folder).graph, WordEvidence()
    kind.fit(graph)
    found, at = said(kind, *all_pairs(graph.num_nodes)), graph.entities
    return lambda one, other: {name: float(x[at[one], at[other]]) for name, x in found.items()}


def test_words_on_an_example_worked_by_hand(tmp_path):
    entities = [("e0", "Jug", "of red clay"), ("e1", "Clay jar", ""), ("e2", "Tin", "")]
    # Of three texts, two have "clay", and one has each other word.
    common, rare = math.log(5 / 3), math.log(5 / 2)
    share = common / (common + rare)
    assert words_in_files(tmp_path, entities)("e0", "e1") == pytest.approx(
        {
            "query names candidate": share,
            "candidate names query": 0,
            "query names candidate early": share * 3 / 5,
            "candidate names query early": 0,
            "texts": common**2 / math.sqrt((3 * rare**2 + common**2) * (rare**2 + common**2)),
            "spelling": 0,
        }
    )


@pytest.mark.parametrize("name", ["Upper Tahiti", "Bora Bora", ""])
def test_the_first_word_of_a_description_is_early_in_full(tmp_path, name):
    entities = [("e0", name, "island in the sea"), ("e1", "Island", ""), ("e2", "Sea", "")]
    assert words_in_files(tmp_path, entities)("e0", "e1")["query names candidate early"] == 1


def test_words_that_differ_in_their_vowel_signs_are_different_words(tmp_path):
    entities = [("e0", "दिल", ""), ("e1", "दाल", ""), ("e2", "घर", "")]
    assert words_in_files(tmp_path, entities)("e0", "e1")["query names candidate"] == 0


def test_an_accent_names_the_same_word_however_it_is_stored(tmp_path):
    decomposed = unicodedata.normalize("NFD", "a bowl for crème")
    entities = [("e0", "Bowl", decomposed), ("e1", "Crème", ""), ("e2", "Tin", "")]
    assert words_in_files(tmp_path, entities)("e0", "e1")["query names candidate"] == 1


def cosine(one, other):
    lengths = math.hypot(*one) * math.hypot(*other)
    return sum(a * b for a, b in zip(one, other, strict=True)) / lengths if lengths else 0


def likeness_formula(facts, spaces, queries):
    spaces = {name: x.flatten(1).tolist() for name, x in spaces.items()}

    def formula(row, candidate):
        entity, (asked, for_heads) = int(queries.entity[row]), divmod(int(queries.relation[row]), 2)
        hidden, answers, askers = queries.hidden[row].tolist(), [], []
        for at, (head, relation, tail) in enumerate(facts):
            asker, answer = (tail, head) if for_heads else (head, tail)
            if relation == asked and at not in hidden:
                answers += [answer] * (asker == entity)
                askers += [asker] * (answer == candidate)
        columns = {}
        for space, x in spaces.items():
            columns[f"pair {space}"] = cosine(x[entity], x[candidate])
            for side, one, others in (("answer", candidate, answers), ("query", entity, askers)):
                cosines = [cosine(x[one], x[other]) for other in others]
                # Being unlike them all counts as having none to be like.
                columns[f"nearest {side} {space}"] = max([0, *cosines])
                columns[f"mean {side} {space}"] = sum(cosines) / len(cosines) if cosines else 0
        return columns

    return formula


class Table(LinkPredictor):
    def __init__(self, x):
        super().__init__()
        self.x = x

    def embed(self, flat):
        return self.x


def likeness_in(graph, model=Table, **spaces):
    context, kind = Context(graph), LikenessEvidence()
    context.models.update({name: model(x) for name, x in spaces.items()})
    kind.attach(context)
    kind.fit(graph)
    return kind


def random_spaces(size):
    """One has parts, as complex vectors do. In the other, the first entity has no features."""
    generator = torch.Generator().manual_seed(0)
    embedding, features = (torch.randn(size, *own, generator=generator) for own in ((2, 3), (19,)))
    features[0] = 0
    return {"embedding": embedding, "features": features}


@given(small_graphs, st.integers(0, 100))
def test_likeness_follows_its_formulas_whichever_facts_are_hidden(facts, seed):
    graph, spaces = graph_of(facts, [""] * 9), random_spaces(9)
    facts, random = graph.facts.tolist(), np.random.default_rng(seed)
    entity, relation = torch.cartesian_prod(torch.arange(9), torch.arange(6)).T
    hidden = torch.from_numpy(random.integers(-len(facts), len(facts), (len(entity), 3)))
    queries = Queries(entity, relation, hidden.clamp(min=-1))
    candidates = torch.from_numpy(random.integers(9, size=(len(entity), 3)))
    formula = likeness_formula(facts, spaces, queries)
    assert_says(likeness_in(graph, **spaces), queries, candidates, formula)


@pytest.mark.parametrize("for_heads", [0, 1])
def test_a_training_fact_that_is_hidden_is_no_evidence_for_itself(for_heads):
    facts = [(0, 0, 1), (0, 0, 2), (3, 0, 1), (3, 0, 4), (1, 1, 0), (2, 0, 2)]
    graph, spaces = graph_of(facts, [""] * 5), {"embedding": random_spaces(5)["embedding"]}
    facts, kind = graph.facts.tolist(), likeness_in(graph, **spaces)
    for at, (head, relation, tail) in enumerate(facts):
        entity, answer = (tail, head) if for_heads else (head, tail)
        asked = torch.tensor([entity]), torch.tensor([2 * relation + for_heads])
        answer = torch.tensor([[answer]])
        shown = said(kind, Queries(*asked), answer)
        assert shown["nearest answer embedding"].item() == pytest.approx(1)
        assert shown["nearest query embedding"].item() == pytest.approx(1)
        never_known = likeness_formula(facts[:at] + facts[at + 1 :], spaces, Queries(*asked))
        assert_says(kind, Queries(*asked, torch.tensor([[at, -1, -1]])), answer, never_known)


def test_of_many_known_answers_likeness_compares_24():
    graph = graph_of([(0, 0, tail) for tail in range(1, 41)], [""] * 41)
    # Each entity is like itself alone, so a candidate stands out if it is among those compared.
    found = said(likeness_in(graph, own=torch.eye(41)), *all_pairs(41))
    nearest, mean = found["nearest answer own"][0], found["mean answer own"][0]
    assert sorted(nearest) == [0] * 17 + [1] * 24
    np.testing.assert_allclose(mean, nearest / 24)


def test_likeness_is_the_same_when_threads_share_the_queries(monkeypatch):
    graph, spaces = graph_of([(n % 7, 0, n % 9) for n in range(30)], [""] * 9), random_spaces(9)
    hidden = torch.randint(30, (200, 3))
    queries = Queries(torch.randint(9, (200,)), torch.randint(2, (200,)), hidden)
    monkeypatch.setattr(torch, "get_num_threads", lambda: 3)
    formula = likeness_formula(graph.facts.tolist(), spaces, queries)
    assert_says(likeness_in(graph, **spaces), queries, torch.randint(9, (200, 2)), formula)


def test_likeness_compares_a_models_vectors_and_not_what_else_its_rows_hold():
    class WithWordIds(Table):
        """As a former's rows are."""

        def embed(self, flat):
            return torch.cat([self.x, 1000 + torch.arange(len(self.x)).unsqueeze(1)], 1)

        def vectors(self, x):
            return x[:, :-1]

    facts, spaces = [(0, 0, 1), (0, 0, 2)], {"embedding": torch.randn(3, 4)}
    kind = likeness_in(graph_of(facts, [""] * 3), WithWordIds, **spaces)
    queries, candidates = all_pairs(3)
    assert_says(kind, queries, candidates, likeness_formula(facts, spaces, queries))


def test_in_a_run_both_follow_their_formulas_on_the_training_facts(gallery_run):
    stages, data = gallery_run.stages, gallery_run.data
    kinds = stages.second_stage.evidence
    entity, relation, answer = as_queries(data.test)[::3].T
    queries, candidates = (
        Queries(entity, relation),
        torch.stack([answer, answer.roll(1), entity], 1),
    )
    spaces = {"embedding": stages.first_stage.x, "features": stages.context.ranker("features").x}
    formula = likeness_formula(data.train.tolist(), spaces, queries)
    assert_says(kinds["likeness"], queries, candidates, formula)
    formula = words_formula(data.graph.entities.names, data.graph["entity"].texts, entity)
    assert_says(kinds["words"], queries, candidates, formula)


def test_words_say_nothing_where_text_may_not_be_read():
    graph, kind = graph_of([(0, 0, 1)], ["oak", "oak jug"]), WordEvidence()
    graph["entity"].texts = graph.entities.names
    kind.fit(graph)
    assert kind(*all_pairs(2)).any()
    kind.attach(kind.context.without("text"))
    assert not kind(*all_pairs(2)).any()
