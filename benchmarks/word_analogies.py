"""Word analogies from a plain list of pairs: python benchmarks/word_analogies.py [valid]

The pairs are those of the word2vec analogy test (Mikolov et al., 2013), read from
$MMKG_DATA/google-analogies/questions-words.txt. gensim ships that file. They are dealt into three
files of head, relation and tail, with nothing else. With `valid`, nothing is recorded.
"""

import os
import random
import sys
import tempfile
import time
from dataclasses import replace
from functools import partial
from pathlib import Path
from typing import Any

import record
import torch
import torch.nn.functional as F

import mmkg
from mmkg.tasks.analogy.metrics import figures
from mmkg.tasks.analogy.questions import ENTITY, TEXT, Questions

SEEDS = (0, 1, 2)
# mmkg reads the words with two encoders. The ratio is to the better of their offsets.
OFFSETS = {"offset": "x_text", "offset, name encoder": "x_second_name"}
SHARES = {"train": 0.6, "valid": 0.15, "test": 0.25}


def write_pairs(folder: Path, seed: int) -> None:
    pairs: dict[tuple[str, str], str] = {}
    relation, file = "", Path(os.environ["MMKG_DATA"], "google-analogies/questions-words.txt")
    for words in map(str.split, file.read_text("utf-8").splitlines()):
        if words[0] == ":":
            # The two sections of capitals are one relation.
            relation = "capital" if words[1].startswith("capital") else words[1]
        else:
            pairs |= dict.fromkeys([(words[0], words[1]), (words[2], words[3])], relation)
    rows = [f"{head}\t{relation}\t{tail}\n" for (head, tail), relation in pairs.items()]
    random.Random(seed).shuffle(rows)
    start = 0
    for split, share in SHARES.items():
        end = start + round(share * len(rows))
        (folder / f"{split}.tsv").write_text("".join(rows[start:end]), "utf-8")
        start = end


def measure(seed: int, split: str) -> dict[str, Any]:
    with tempfile.TemporaryDirectory() as folder:
        write_pairs(Path(folder), seed)
        start = time.perf_counter()
        run = mmkg.train_analogies(folder, seed=seed)
        found: dict[str, Any] = {"seconds": round(time.perf_counter() - start)}
    solver = run.solver

    def offset(x: torch.Tensor, asked: Questions) -> torch.Tensor:
        """B - A + C on the same vectors. As is usual, none of the three is an answer."""
        a, b, c = asked.given.T
        scores = (x[b] - x[a] + x[c]) @ x.T
        return scores.scatter(1, asked.given, -9)

    asked = solver.analogies.questions[split]
    rankers = {"mmkg": lambda some: solver.score(some, split == "valid")}
    for name, attribute in OFFSETS.items():
        rankers[name] = partial(offset, F.normalize(solver.flat[attribute].float()))
    for name, form in (("entities", ENTITY), ("typed", TEXT)):
        forms = torch.tensor([ENTITY, ENTITY, form]).expand_as(asked.forms)
        own = replace(asked, forms=forms)
        found[name] = {k: figures(score, own, solver.analogies) for k, score in rankers.items()}
    return found


def summary(runs: list[dict[str, Any]], form: str) -> dict[str, float]:
    errors = {
        ranker: sum(1 - run[form][ranker]["hits@1"] for run in runs) / len(runs)
        for ranker in ("mmkg", *OFFSETS)
    }
    return errors | {"ratio": errors["mmkg"] / min(errors[name] for name in OFFSETS)}


if __name__ == "__main__":
    commit, asked = record.commit(), (sys.argv[1:] or ["test"])[0]
    measured = [measure(seed, asked) for seed in SEEDS]
    errors = {form: summary(measured, form) for form in ("entities", "typed")}
    print(errors)
    if asked == "test":
        result = {"errors": errors, "runs": measured}
        record.write("word-analogies", "python benchmarks/word_analogies.py", commit, result)
