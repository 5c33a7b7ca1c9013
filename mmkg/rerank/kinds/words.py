"""Evidence from the words of entities' texts."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np
import pandas as pd
import regex
from torch import Tensor

from mmkg.graph.knowledge_graph import ENTITY, entity_names
from mmkg.graph.vocabulary import canonical
from mmkg.rerank.derived import Arrays
from mmkg.rerank.evidence import Evidence, stacked
from mmkg.rerank.queries import Queries
from mmkg.runtime.bounds import are_positions, are_starts
from mmkg.runtime.compiled import compiled

WORD = regex.compile(r"[\p{L}\p{N}][\p{L}\p{N}\p{M}]*")
# Words count as equal if they start alike, which forgives most endings in most languages.
STEM_LETTERS = 6
MOST_WORDS = 64
BAGS = ("named", "mentioned", "early", "whole", "spelling")
PAIRS = (
    *(("mentioned", "named"), ("named", "mentioned"), ("early", "named"), ("named", "early")),
    *(("whole", "whole"), ("spelling", "spelling")),
)
"""For each column, the bags of the query's entity and of the candidate."""


class Bags(NamedTuple):
    """A sparse row of weighted terms for each entity."""

    start: np.ndarray
    term: np.ndarray
    weight: np.ndarray


class WordEvidence(Evidence):
    """Whether two entities' texts name each other, or share rare words or spelling. One vector for
    a whole text blurs that."""

    name = "words"
    columns = (
        *("query names candidate", "candidate names query"),
        *("query names candidate early", "candidate names query early"),
        *("texts", "spelling"),
    )
    scores_relations = shows_columns = False

    def forward(self, queries: Queries, candidates: Tensor) -> Tensor:
        graph, cache = self.context.graph, self.context.cache
        if "text" not in self.context.modalities:
            return stacked([0] * len(self.columns), candidates)
        if WordEvidence not in cache:
            arrays = self.context.derived.get(
                self.name,
                lambda: _bag_arrays(entity_names(graph), graph[ENTITY].texts),
                lambda stored: _are_bags(stored, len(graph.entities)),
            )
            bags = _bags_in(arrays)
            cache[WordEvidence] = bags, 1 + max(int(b.term.max(initial=0)) for b in bags.values())
        (bags, num_terms), (entity, _, ends, _) = cache[WordEvidence], queries.arrays(candidates)
        products = (_products(bags[a], bags[b], entity, ends, num_terms) for a, b in PAIRS)
        return stacked([*products], candidates)


def _bags_in(arrays: Arrays) -> dict[str, Bags]:
    return {name: Bags(*(arrays[f"{name} {part}"] for part in Bags._fields)) for name in BAGS}


def _are_bags(arrays: Arrays, owners: int) -> bool:
    if arrays.keys() != {f"{name} {part}" for name in BAGS for part in Bags._fields}:
        return False
    all_terms = sum(map(len, arrays.values()))
    return all(
        are_starts(start, owners, len(weight)) and are_positions(term, len(weight), all_terms)
        for start, term, weight in _bags_in(arrays).values()
    )


def _bag_arrays(names: Sequence[str], texts: Sequence[str]) -> Arrays:
    size = len(texts)
    terms = _terms([_stems(text) for text in (*texts, *names)])
    text, name = terms[terms.owner < size], terms[terms.owner >= size]
    name = name.assign(owner=name.owner - size)
    rarity = _rarity(text, size, len(terms))
    in_name = rarity[name.term]
    named = _bags(name, in_name / np.bincount(name.owner, in_name)[name.owner], size)
    mentioned = _bags(text, np.ones(len(text)), size)
    # The words right after the name tend to say what kind of thing it is.
    leading = [len(_stems(n)) * t.startswith(n) for n, t in zip(names, texts, strict=True)]
    after_name = text.place - np.array(leading)[text.owner]
    early = _bags(text, np.where(after_name < 0, 0, 3 / (3 + after_name.clip(0))), size)
    whole = _unit_bags(text, rarity, size)
    letters = _terms([_trigrams(name) for name in names])
    spelling = _unit_bags(letters, _rarity(letters, size, len(letters)), size)
    bags = zip(BAGS, (named, mentioned, early, whole, spelling), strict=True)
    return {f"{name} {part}": x for name, own in bags for part, x in own._asdict().items()}


def _stems(text: str) -> list[str]:
    return [word[:STEM_LETTERS] for word in WORD.findall(canonical(text).casefold())[:MOST_WORDS]]


def _trigrams(name: str) -> list[str]:
    padded = f" {' '.join(WORD.findall(canonical(name).casefold()))} "[:MOST_WORDS]
    return [padded[at : at + 3] for at in range(len(padded) - 2)]


def _terms(rows: list[list[str]]) -> pd.DataFrame:
    """Each owner's distinct terms as numbers, with the place where each first stands."""
    sizes = np.array([len(row) for row in rows])
    owner = np.repeat(np.arange(len(rows)), sizes)
    term = pd.factorize(np.array([term for row in rows for term in row], object))[0]
    place = np.arange(len(owner)) - (sizes.cumsum() - sizes)[owner]
    frame = pd.DataFrame({"owner": owner, "term": term, "place": place})
    return frame.drop_duplicates(["owner", "term"])


def _rarity(terms: pd.DataFrame, owners: int, num_terms: int) -> np.ndarray:
    return np.log((owners + 2) / (np.bincount(terms.term, minlength=num_terms) + 1))


def _bags(terms: pd.DataFrame, weights: np.ndarray, owners: int) -> Bags:
    start = terms.owner.to_numpy().searchsorted(np.arange(owners + 1)).astype(np.int32)
    return Bags(start, np.array(terms.term, np.int32), np.array(weights, np.float32))


def _unit_bags(terms: pd.DataFrame, rarity: np.ndarray, owners: int) -> Bags:
    weights = rarity[terms.term]
    return _bags(
        terms, weights / np.sqrt(np.bincount(terms.owner, weights**2))[terms.owner], owners
    )


@compiled
def _products(
    of_query: Bags, of_candidate: Bags, entities: np.ndarray, candidates: np.ndarray, num_terms: int
) -> np.ndarray:
    products = np.zeros(candidates.shape, np.float32)
    weights = np.zeros(num_terms, np.float32)
    for query in range(len(entities)):
        own = range(of_query.start[entities[query]], of_query.start[entities[query] + 1])
        for at in own:
            weights[of_query.term[at]] = of_query.weight[at]
        for column in range(candidates.shape[1]):
            candidate = candidates[query, column]
            for at in range(of_candidate.start[candidate], of_candidate.start[candidate + 1]):
                products[query, column] += weights[of_candidate.term[at]] * of_candidate.weight[at]
        for at in own:
            weights[of_query.term[at]] = 0
    return products
