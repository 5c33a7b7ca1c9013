"""Whether two entities' texts name each other, which one vector for a whole text blurs."""

import re
from collections.abc import Sequence
from typing import NamedTuple

import numpy as np
import pandas as pd

from mmkg.rerank.questions import Columns, Questions
from mmkg.runtime.compiled import compiled

WORD = re.compile(r"[^\W_]+")
# Words count as equal if they start alike, which forgives most endings in most languages.
STEM_LETTERS = 6
MOST_WORDS = 64


class Bags(NamedTuple):
    """A sparse row of weighted terms for each entity."""

    start: np.ndarray
    term: np.ndarray
    weight: np.ndarray


class Words:
    def __init__(self, names: Sequence[str], texts: Sequence[str]) -> None:
        """An entity without a text has no name either: its id says nothing."""
        names = [name if text else "" for name, text in zip(names, texts, strict=True)]
        size = len(texts)
        terms = _terms([_stems(text) for text in (*texts, *names)])
        text, name = terms[terms.owner < size], terms[terms.owner >= size]
        name = name.assign(owner=name.owner - size)
        rarity = _rarity(text, size, len(terms))
        in_name = rarity[name.term]
        named = _bags(name, in_name / np.bincount(name.owner, in_name)[name.owner], size)
        mentioned = _bags(text, np.ones(len(text)), size)
        # The words right after the name tend to say what kind of thing it is.
        after_name = text.place - np.bincount(name.owner, minlength=size)[text.owner]
        early = _bags(text, np.where(after_name < 0, 0, 3 / (3 + after_name.clip(0))), size)
        whole = _unit_bags(text, rarity, size)
        letters = _terms([_trigrams(name) for name in names])
        spelling = _unit_bags(letters, _rarity(letters, size, len(letters)), size)
        self._pairs = {
            "asker names candidate": (mentioned, named),
            "candidate names asker": (named, mentioned),
            "asker names candidate early": (early, named),
            "candidate names asker early": (named, early),
            "texts": (whole, whole),
            "spelling": (spelling, spelling),
        }
        self._num_terms = max(terms.term.to_numpy().max(initial=0), len(letters)) + 1

    def __call__(self, asked: Questions) -> Columns:
        return {
            f"words/{name}": _products(*bags, asked.first, asked.candidates, self._num_terms)
            for name, bags in self._pairs.items()
        }


def _stems(text: str) -> list[str]:
    return [word[:STEM_LETTERS] for word in WORD.findall(text.casefold())[:MOST_WORDS]]


def _trigrams(name: str) -> list[str]:
    padded = f" {' '.join(WORD.findall(name.casefold()))} "[:MOST_WORDS]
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
    start = terms.owner.to_numpy().searchsorted(np.arange(owners + 1))
    return Bags(start, np.array(terms.term, np.int32), np.array(weights, np.float32))


def _unit_bags(terms: pd.DataFrame, rarity: np.ndarray, owners: int) -> Bags:
    weights = rarity[terms.term]
    return _bags(
        terms, weights / np.sqrt(np.bincount(terms.owner, weights**2))[terms.owner], owners
    )


@compiled
def _products(
    of_asker: Bags, of_candidate: Bags, entities: np.ndarray, candidates: np.ndarray, num_terms: int
) -> np.ndarray:
    products = np.zeros(candidates.shape, np.float32)
    weights = np.zeros(num_terms, np.float32)
    for query in range(len(entities)):
        own = range(of_asker.start[entities[query]], of_asker.start[entities[query] + 1])
        for at in own:
            weights[of_asker.term[at]] = of_asker.weight[at]
        for column in range(candidates.shape[1]):
            candidate = candidates[query, column]
            for at in range(of_candidate.start[candidate], of_candidate.start[candidate + 1]):
                products[query, column] += weights[of_candidate.term[at]] * of_candidate.weight[at]
        for at in own:
            weights[of_asker.term[at]] = 0
    return products
