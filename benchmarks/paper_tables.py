"""MLSFF's comparison, ablation and window tables: python benchmarks/paper_tables.py

Runs the cases that have no result yet, so it can be stopped and started again, and then writes
the tables into docs/benchmarks.md.
"""

from statistics import mean, stdev

import accuracy
import record
from cases import PICTURE_BASELINES, SEEDS, STRUCTURE_BASELINES, WINDOWS

COLUMNS = {"mrr": "MRR", "hits@1": "H@1", "hits@3": "H@3", "hits@10": "H@10", "mr": "MR"}
# MRR / H@1 / H@10 by case. The manual names the sources.
PUBLISHED = {
    "fb15k-237-transe": ".313 / .221 / .497",
    "fb15k-237-distmult": ".343 / .250 / .531",
    "fb15k-237-complex": ".366 / .271 / .557",
    "fb15k-237-rotate": ".337 / .241 / .533",
    "fb15k-237-rgcn": ".248 / .151 / .417",
    "fb15k-237-mlsff": "MKGformer: - / .256 / .504",
    "fb15k-237": "NBFNet: .415 / .321 / .599",
    "wn18-complex": ".951 / .947 / .958",
    "wn18-rotate": ".949 / .944 / .959",
    "wn18-mlsff": "MKGformer: - / .935 / .970",
}
ABLATIONS = {"w/o SinE": "no-encoders", "w/o Flt": "no-filter", "w/o Swin": "no-windows"}

Rows = dict[str, list[str]]
"""The cases behind each label: one for each seed."""


def seeded(case: str) -> list[str]:
    return [f"{case}-{seed}" for seed in SEEDS]


def without_pictures(data: str) -> Rows:
    rows = {model: [f"{data}-{model}"] for model in (*STRUCTURE_BASELINES, "mlsff")}
    return rows | {"mlsff w/o Swin": [f"{data}-mlsff-no-windows"], "default": [data]}


TABLES: dict[str, Rows] = {
    "FB15k-237": without_pictures("fb15k-237"),
    "WN18": without_pictures("wn18"),
    "kanji": {
        **{model: seeded(f"kanji-{model}") for model in ("complex", *PICTURE_BASELINES, "mlsff")},
        **{f"mlsff {label}": seeded(f"kanji-mlsff-{name}") for label, name in ABLATIONS.items()},
    },
    "window width, kanji": {str(width): [f"kanji-mlsff-window-{width}"] for width in WINDOWS},
}


def cells(cases: list[str]) -> list[str]:
    results = [record.read(case) or {} for case in cases]
    figures = {key: [result["test"][key] for result in results] for key in COLUMNS}
    shown = [f"{mean(figures[key]):{',.0f' if key == 'mr' else '.3f'}}" for key in COLUMNS]
    if len(cases) > 1:
        shown[0] += f" ± {stdev(figures['mrr']):.3f}"
    seconds = mean(result["training_seconds"] for result in results)
    return [*(text.replace("0.", ".") for text in shown), f"{seconds:.0f}"]


def markdown(title: str, rows: Rows) -> str:
    lines = [[title, *COLUMNS.values(), "training, s", "published MRR / H@1 / H@10"]]
    lines += [[label, *cells(cases), PUBLISHED.get(cases[0], "")] for label, cases in rows.items()]
    if not any(line[-1] for line in lines[1:]):
        lines = [line[:-1] for line in lines]
    lines.insert(1, ["---"] * len(lines[0]))
    return "".join(f"| {' | '.join(line)} |\n" for line in lines)


if __name__ == "__main__":
    needed = [case for rows in TABLES.values() for cases in rows.values() for case in cases]
    accuracy.measure(case for case in needed if not record.read(case))
    tables = "\n".join(markdown(title, rows) for title, rows in TABLES.items())
    record.rewrite("paper_tables.py", tables)
