"""The peers' side of `catalogue.py`: python catalogue_peers.py PEER SHEET OPTIONS

It imports neither torch nor mmkg, never opens a sheet's answers, and prints JSON like that of
`mmkg fill`. OPTIONS is JSON: `vectors`, the settings found `earlier` for each column, and
CatBoost's `limit` in seconds. Each column has its own model, with settings chosen on known cells.
"""

import json
import sys
import time
import warnings
from collections.abc import Callable
from functools import cached_property, partial
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd
from scipy.linalg import cholesky, solve_triangular
from scipy.special import softmax
from sklearn.decomposition import PCA
from sklearn.feature_extraction.text import TfidfVectorizer
from sklearn.kernel_ridge import KernelRidge
from sklearn.linear_model import LogisticRegression
from sklearn.preprocessing import MultiLabelBinarizer, SplineTransformer, normalize
from sklearn.utils.extmath import safe_sparse_dot

FOLDS = 5
MOST_VALUES = {"logistic": 150, "catboost": 40}
"""A column's rarer values are one class to these, whose probability ridge regression shares out."""
RIDGE_START = {"alpha": 0.3, "texts": 1, "links": 1, "numbers": 0.25, "vectors": 1}
RIDGE_STEP = 3
MOST_STEPS = 3

Settings = dict[str, Any]
Predict = Callable[[np.ndarray, np.ndarray], np.ndarray]
"""From the rows to learn from and the rows asked, to a score for each of those and each value."""


class Sheet:
    def __init__(self, folder: Path, vectors: bool) -> None:
        self.roles = json.loads((folder / "roles.json").read_text())
        self.frame = pd.read_csv(folder / "data/catalogue.csv", dtype=str, keep_default_na=False)
        self.vectors = dict(np.load(folder / "vectors.npz")) if vectors else {}
        self.values, self.labels = {}, {}
        for name in self.columns("link", "links"):
            cells = [cell.split("; ") if cell else [] for cell in self.frame[name]]
            binarizer = MultiLabelBinarizer()
            self.labels[name] = binarizer.fit_transform(cells).astype(np.float32)
            self.values[name] = binarizer.classes_

    def columns(self, *roles: str) -> list[str]:
        return [name for name, role in self.roles.items() if role in roles]

    @cached_property
    def numbers(self) -> pd.DataFrame:
        found = self.frame[self.columns("number")].apply(pd.to_numeric, errors="coerce")
        for name in self.columns("date"):
            dates = pd.to_datetime(self.frame[name], errors="coerce", format="ISO8601")
            found[name] = dates.dt.year + dates.dt.day_of_year / 366
        return found

    @cached_property
    def products(self) -> dict[str, np.ndarray]:
        """The rows' inner products in each group of features. The linear models need no more, and
        are far quicker with these than with tens of thousands of n-grams."""
        words = TfidfVectorizer(token_pattern=r"\w+", ngram_range=(1, 2), sublinear_tf=True)
        letters = TfidfVectorizer(analyzer="char_wb", ngram_range=(2, 5), sublinear_tf=True)
        # Splines over quantiles let a linear model single out a range.
        splines = SplineTransformer(n_knots=12, degree=2, handle_missing="zeros")
        quantiles = self.numbers.rank(pct=True).dropna(axis=1, how="all")
        groups = {
            "texts": [
                terms.fit_transform(self.frame[name]) / 2**0.5
                for name in self.columns("name", "text")
                for terms in (words, letters)
            ],
            "numbers": [splines.fit_transform(quantiles[[name]]) for name in quantiles],
            "vectors": [normalize(own - own.mean(0)) for own in self.vectors.values()],
        }
        return {group: sum(map(_products, parts)) for group, parts in groups.items() if parts}


def _products(features: Any) -> np.ndarray:
    features = features.astype(np.float32)
    return safe_sparse_dot(features, features.T, dense_output=True)


class Column:
    """The task of filling one link column from all the other columns."""

    def __init__(self, sheet: Sheet, name: str) -> None:
        self.sheet, self.name, self.labels = sheet, name, sheet.labels[name]
        self.known = np.flatnonzero(self.labels.any(1))
        self.empty = np.flatnonzero(~self.labels.any(1))
        self.others = [other for other in sheet.labels if other != name]
        parts = np.array_split(np.random.default_rng(0).permutation(self.known), FOLDS)
        self.folds = [(np.setdiff1d(self.known, part), part) for part in parts if len(part)]

    @cached_property
    def products(self) -> dict[str, np.ndarray]:
        links = np.hstack([normalize(self.sheet.labels[other]) for other in self.others])
        return self.sheet.products | {"links": _products(links)}

    def kernel(self, weights: Settings) -> np.ndarray:
        """The 1 stands for an intercept."""
        return sum((weights[group] * own for group, own in self.products.items()), 1)

    def trial(self, predict: Predict, cells: int) -> tuple[np.ndarray, np.ndarray]:
        """The scores and labels of as many folds as hold so many cells."""
        folds = self.folds[: -(-cells * FOLDS // len(self.known))]
        scores = np.vstack([predict(*fold) for fold in folds])
        return scores, self.labels[np.concatenate([asked for _, asked in folds])]

    def choose(self, trials: dict[Any, tuple[np.ndarray, np.ndarray]]) -> tuple[Any, float]:
        """The best trial, and its figure on the first fold, which all peers share."""
        best = max(trials, key=lambda key: _reciprocal_ranks(*trials[key]).mean())
        return best, float(_reciprocal_ranks(*trials[best])[: len(self.folds[0][1])].mean())


def _reciprocal_ranks(scores: np.ndarray, labels: np.ndarray) -> np.ndarray:
    """Of each cell's best true value. They tell settings apart with less noise than accuracy."""
    best = np.where(labels > 0, scores, -np.inf).max(1, keepdims=True)
    return 1 / (1 + ((scores >= best) & (labels == 0)).sum(1))


def commonest(column: Column, _: Settings) -> Predict:
    return lambda taught, asked: np.tile(column.labels[taught].mean(0), (len(asked), 1))


def _ridge_scores(column: Column, kernel: np.ndarray, alpha: float) -> Predict:
    def predict(taught: np.ndarray, asked: np.ndarray) -> np.ndarray:
        model = KernelRidge(alpha=alpha, kernel="precomputed")
        model.fit(kernel[np.ix_(taught, taught)], column.labels[taught])
        return model.predict(kernel[np.ix_(asked, taught)])

    return predict


def ridge(column: Column, settings: Settings) -> Predict:
    scores = _ridge_scores(column, column.kernel(settings), settings["alpha"])
    return lambda taught, asked: softmax(scores(taught, asked) * settings["sharpness"], 1)


def search_ridge(column: Column, _: Settings) -> Settings:
    """The penalty, then each group's weight, is moved up or down for as long as that helps."""
    trials = {}

    def figure(settings: Settings) -> float:
        if (key := tuple(settings.items())) not in trials:
            predict = _ridge_scores(column, column.kernel(settings), settings["alpha"])
            trials[key] = column.trial(predict, 1000)
        return _reciprocal_ranks(*trials[key]).mean()

    best = RIDGE_START
    for name in ("alpha", *sorted(column.products.keys() - {"texts"})):
        for factor in (RIDGE_STEP, 1 / RIDGE_STEP):
            for _step in range(MOST_STEPS):
                moved = best | {name: float(f"{best[name] * factor:.3g}")}
                if figure(moved) <= figure(best):
                    break
                best = moved
    key, validation = column.choose(trials)
    scores, labels = trials[key]

    def likelihood(sharpness: float) -> float:
        return np.log((softmax(scores * sharpness, 1) * labels).sum(1) + 1e-4).mean()

    sharpness = max((2, 3, 4, 5, 6, 8, 10, 12, 15, 20, 30), key=likelihood)
    return dict(key) | {"sharpness": sharpness, "validation": validation}


def _classify(
    column: Column, settings: Settings, most: int, fit: Callable[..., tuple[Any, np.ndarray]]
) -> Predict:
    """With a classifier of single labels, to which each value of a set is an example.

    `fit` takes the rows taught, each example's place among them, its class and the rows asked. It
    gives the classes and their probabilities.
    """
    common = np.argsort(-column.labels.sum(0), kind="stable")[:most]
    is_rare = ~np.isin(np.arange(column.labels.shape[1]), common)

    def predict(taught: np.ndarray, asked: np.ndarray) -> np.ndarray:
        places, values = np.nonzero(column.labels[taught])
        classes, found = fit(taught, places, np.where(is_rare[values], -1, values), asked)
        probabilities = np.zeros((len(asked), len(is_rare)))
        probabilities[:, classes[classes >= 0]] = found[:, classes >= 0]
        if classes[0] < 0:
            among_rare = ridge(column, settings)(taught, asked)[:, is_rare].astype(float)
            probabilities[:, is_rare] = found[:, :1] * normalize(among_rare, "l1")
        return probabilities

    return predict


def logistic(column: Column, settings: Settings) -> Predict:
    """On a Cholesky factor of the kernel, which gives the same model as the features would."""
    kernel = column.kernel(settings)

    def fit(taught: Any, places: Any, classes: Any, asked: Any) -> tuple[Any, np.ndarray]:
        # Equal rows make the kernel singular.
        jitter = np.eye(len(taught), dtype=np.float32) * kernel.max() * 1e-3
        factor = cholesky(kernel[np.ix_(taught, taught)] - 1 + jitter, lower=True)
        new = solve_triangular(factor, kernel[np.ix_(taught, asked)] - 1, lower=True).T
        model = LogisticRegression(C=settings["C"], max_iter=2000).fit(factor[places], classes)
        return model.classes_, model.predict_proba(new)

    return _classify(column, settings, MOST_VALUES["logistic"], fit)


def search_logistic(column: Column, earlier: Settings) -> Settings:
    """The groups keep the weights that suited ridge regression."""

    def trial(c: int) -> tuple[np.ndarray, np.ndarray]:
        return column.trial(logistic(column, earlier | {"C": c}), 300)

    trials = {c: trial(c) for c in (10, 100)}
    further = 1 if column.choose(trials)[0] == 10 else 1000
    trials[further] = trial(further)
    best, validation = column.choose(trials)
    return earlier | {"C": best, "validation": validation}


class _Deadline:
    def __init__(self, seconds: float) -> None:
        self.end = time.perf_counter() + seconds

    def after_iteration(self, _: Any) -> bool:
        return time.perf_counter() < self.end


def catboost(column: Column, settings: Settings, watch: bool = False) -> Predict:
    """It makes its own features of words and letters. A set is a text with a word for each value.

    `settings` gets the trees that were grown. With `watch`, the rows asked stop it early.
    """
    from catboost import CatBoostClassifier, Pool

    sheet, texts = column.sheet, column.sheet.columns("name", "text")
    frame = sheet.frame[texts].apply(lambda own: own.str.lower()).join(sheet.numbers)
    single = [name for name in column.others if sheet.roles[name] == "link"]
    sets = [name for name in column.others if name not in single]
    frame[single] = sheet.frame[single]
    for name in sets:
        cells = map(np.flatnonzero, sheet.labels[name])
        frame[name] = [" ".join(f"{at:04}" for at in cell) for cell in cells]
    for name, vectors in sheet.vectors.items():
        frame[f"{name} vector"] = list(PCA(64, random_state=0).fit_transform(vectors))
    kinds = {"text_features": texts + sets, "cat_features": single}
    kinds["embedding_features"] = [f"{name} vector" for name in sheet.vectors]

    letters = {"dictionary_id": "letters", "gram_order": "3", "token_level_type": "Letter"}
    # Larger bags leave time for few trees. Its NaiveBayes and BM25 features were weak.
    readings = {"BoW:top_tokens_count=300": ["words"], "BoW:top_tokens_count=150": ["letters"]}
    text_processing = {
        "tokenizers": [{"tokenizer_id": "Space", "delimiter": " "}],
        "dictionaries": [
            own | {"occurrence_lower_bound": "1"} for own in ({"dictionary_id": "words"}, letters)
        ],
        "feature_processing": {
            "default": [
                {"tokenizers_names": ["Space"], "dictionaries_names": own, "feature_calcers": [way]}
                for way, own in readings.items()
            ]
        },
    }

    def fit(taught: Any, places: Any, classes: Any, asked: Any) -> tuple[Any, np.ndarray]:
        model = CatBoostClassifier(
            loss_function="MultiClass",
            iterations=settings["iterations"],
            learning_rate=settings["learning_rate"],
            depth=3,
            rsm=0.1,
            border_count=32,
            max_ctr_complexity=1,
            text_processing=text_processing,
            random_seed=0,
            logging_level="Silent",
            allow_writing_files=False,
        )
        options = {"callbacks": [_Deadline(settings["limit"])]}
        if watch:
            held, values = np.nonzero(column.labels[asked])
            held, values = (own[np.isin(values, classes)] for own in (held, values))
            watched = Pool(frame.iloc[asked[held]], values, **kinds)
            options |= {"eval_set": watched, "early_stopping_rounds": 20}
        model.fit(Pool(frame.iloc[taught[places]], classes, **kinds), **options)
        grown = len(model.evals_result_["learn"]["MultiClass"])
        done = grown >= model.tree_count_ + 20 if watch else grown == settings["iterations"]
        settings.update(trees=model.tree_count_, converged=done)
        return model.classes_, model.predict_proba(Pool(frame.iloc[asked], **kinds))

    return _classify(column, settings, MOST_VALUES["catboost"], fit)


def search_catboost(column: Column, earlier: Settings) -> Settings:
    """A trial at a high rate, in a quarter of the time. If that converges, the rate is halved."""
    trial = earlier | {"iterations": 5000, "learning_rate": 0.5, "limit": earlier["limit"] / 4}
    _, validation = column.choose({0: column.trial(catboost(column, trial, watch=True), 1)})
    slower = {"iterations": round(2.5 * trial["trees"]), "learning_rate": 0.25}
    chosen = trial | (slower if trial["converged"] else {})
    return chosen | {"limit": earlier["limit"], "validation": validation}


MODELS = {"commonest": commonest, "ridge": ridge, "logistic": logistic, "catboost": catboost}
SEARCHES = {"ridge": search_ridge, "logistic": search_logistic, "catboost": search_catboost}


def fill(peer: str, folder: Path, options: Settings) -> dict[str, Any]:
    """`fit_seconds` is for reading, the features, the last fit and the suggestions."""
    start, searched, suggestions, chosen = time.perf_counter(), 0.0, [], {}
    sheet = Sheet(folder, options["vectors"])
    # CatBoost's narrow columns come first, and leave their spare time to the wide ones.
    for at, name in enumerate(sorted(sheet.labels, key=lambda own: len(sheet.values[own]))):
        column, settings = Column(sheet, name), options["earlier"].get(name, {})
        if peer == "catboost":
            left = options["limit"] - (time.perf_counter() - start - searched)
            settings["limit"] = round(left / (len(sheet.labels) - at), 1)
        elif peer != "commonest":
            assert column.products  # Made here, so that it is not counted as search.
        if peer in SEARCHES:
            began = time.perf_counter()
            settings = SEARCHES[peer](column, settings)
            searched += time.perf_counter() - began
        if peer in MOST_VALUES:
            settings["values_left_to_ridge"] = max(0, len(sheet.values[name]) - MOST_VALUES[peer])
        chosen[name] = settings
        if not len(column.empty):
            continue
        found = MODELS[peer](column, settings)(column.known, column.empty)
        for row, own in zip(column.empty, found, strict=True):
            cell = {"id": sheet.frame["id"][row], "column": name}
            suggestions.append(cell | {"values": [sheet.values[name][own.argmax()]]})
    return {
        "suggestions": suggestions,
        "settings": chosen,
        "search_seconds": round(searched, 1),
        "fit_seconds": round(time.perf_counter() - start - searched, 1),
    }


def doubt(folder: Path, options: Settings) -> dict[str, Any]:
    """cleanlab's doubts in each of its rankings. A value of a set competes with the values that
    are not in the cell."""
    from cleanlab.filter import find_label_issues
    from cleanlab.rank import get_label_quality_scores

    start, tables = time.perf_counter(), []
    sheets = {vectors: Sheet(folder, vectors) for vectors in (False, True)}
    for name, settings in options["earlier"].items():
        sheet = sheets[settings["vectors_used"]]
        column = Column(sheet, name)
        found, labels = column.trial(MODELS[settings["peer"]](column, settings), len(column.known))
        places, values = np.nonzero(labels)
        rivals = 1 - labels[places]
        rivals[np.arange(len(values)), values] = 1
        probabilities = normalize((found[places].astype(float) + 1e-12) * rivals, "l1")
        rows = np.concatenate([asked for _, asked in column.folds])[places]
        table = {"id": sheet.frame["id"][rows].to_numpy(), "value": sheet.values[name][values]}
        table["passed"] = ~find_label_issues(values, probabilities, n_jobs=1)
        for method in ("self_confidence", "normalized_margin"):
            table[method] = get_label_quality_scores(values, probabilities, method=method)
        tables.append(pd.DataFrame(table | {"column": name}))
    cells, doubts = pd.concat(tables), {}
    for method in ("self_confidence", "normalized_margin"):
        for label, keys in ((method, [method]), (f"{method}, filtered", ["passed", method])):
            doubts[label] = cells.sort_values(keys)[["id", "column", "value"]].to_dict("records")
    seconds = round(time.perf_counter() - start, 1)
    return {"doubts": doubts, "settings": options["earlier"], "fit_seconds": seconds}


if __name__ == "__main__":
    warnings.filterwarnings("ignore", "The number of unique classes")
    peer, folder, options = sys.argv[1], Path(sys.argv[2]), json.loads(sys.argv[3])
    job = doubt if peer == "cleanlab" else partial(fill, peer)
    print(json.dumps(job(folder, options)))
