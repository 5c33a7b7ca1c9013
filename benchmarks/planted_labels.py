"""Do false facts, weights and types help? python benchmarks/planted_labels.py

Each is planted in a graph of its own, which is trained with and without it, under three seeds.
The tests use these graphs too.
"""

import random
import tempfile
from pathlib import Path
from typing import Any

import pandas as pd

import mmkg

SEEDS = (0, 1, 2)
GENRES, FILMS, VIEWERS = 6, 12, 200
COLUMNS = ["head", "relation", "tail", "label", "weight"]


def _written(folder: Path, splits: dict[str, list[Any]], columns: int) -> Path:
    folder.mkdir(parents=True, exist_ok=True)
    for split, rows in splits.items():
        table = pd.DataFrame(rows, columns=COLUMNS).iloc[:, :columns]
        table.to_csv(folder / f"{split}.csv", index=False)
    return folder


def _viewers(liked: int) -> tuple[dict[str, list[Any]], list[tuple[str, list[str], list[str]]]]:
    """The films' genres, and each viewer with the films of the `liked` genres and the others."""
    draw, films = random.Random(0), [(f"film{n}", n % GENRES) for n in range(GENRES * FILMS)]
    train = [(film, "genre", f"genre{genre}", 1, 1) for film, genre in films]
    viewers = []
    for viewer in range(VIEWERS):
        genres, own = draw.sample(range(GENRES), liked), draw.sample(films, len(films))
        sides = ([film for film, genre in own if (genre in genres) == side] for side in (1, 0))
        viewers.append((f"viewer{viewer}", *sides))
    return {"train": train, "valid": [], "test": []}, viewers


def with_false_facts(folder: Path, used: bool) -> Path:
    """A viewer likes half of the genres. Two true facts show few of them; eight false ones rule the
    others out. The held-out splits have both labels either way."""
    splits, viewers = _viewers(GENRES // 2)
    for viewer, liked, others in viewers:
        for split, true, false in (("train", 2, 8 * used), ("valid", 1, 1), ("test", 2, 2)):
            splits[split] += [(viewer, "likes", liked.pop(), 1, 1) for _ in range(true)]
            own = [others.pop(-(split != "train")) for _ in range(false)]
            splits[split] += [(viewer, "likes", film, 0, 1) for film in own]
    return _written(folder, splits, 4)


def with_weights(folder: Path, used: bool) -> Path:
    """A viewer likes one genre. Two facts are right and weigh 0.9; four are noise and weigh 0.1."""
    splits, viewers = _viewers(1)
    for viewer, liked, others in viewers:
        splits["train"] += [(viewer, "likes", film, 1, 0.1) for film in others[:4]]
        for split, count in (("train", 2), ("valid", 1), ("test", 2)):
            splits[split] += [(viewer, "likes", liked.pop(), 1, 0.9) for _ in range(count)]
    return _written(folder, splits, 3 + 2 * used)


def with_types(folder: Path, used: bool) -> Path:
    """Each of eight teams owns things of one type. A held-out thing has no other fact."""
    splits: dict[str, list[Any]] = {"train": [], "valid": [], "test": []}
    for n in range(1200):
        split = ("train", "train", "train", "valid", "test")[n // 8 % 5]
        splits[split].append((f"team{n % 8}", f"owns{n % 2}", f"thing{n}", 1, 1))
    _written(folder, splits, 3)
    types = [(f"thing{n}", f"type{n % 8}") for n in range(1200)]
    types += [(f"team{n}", f"group{n}") for n in range(8)]
    if used:
        pd.DataFrame(types, columns=["id", "type"]).to_csv(folder / "entities.csv", index=False)
    return folder


GRAPHS = {"false facts": with_false_facts, "weights": with_weights, "types": with_types}


def measure(write: Any, used: bool) -> dict[str, Any]:
    with tempfile.TemporaryDirectory() as folder:
        seeds = mmkg.train(write(Path(folder), used), seeds=len(SEEDS)).record.seeds
    assert seeds
    return {"mean": seeds.mean["test"], "std": seeds.std["test"]}


if __name__ == "__main__":
    import record

    commit = record.commit()
    found = {
        name: {"without": measure(write, False), "with": measure(write, True)}
        for name, write in GRAPHS.items()
    }
    record.write("planted-labels", "python benchmarks/planted_labels.py", commit, found)
