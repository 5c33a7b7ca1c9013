"""Find the missing facts in a knowledge graph from its structure, texts and pictures."""

import importlib
from typing import TYPE_CHECKING, Any

from mmkg.errors import InputError

if TYPE_CHECKING:
    from mmkg import former, models, nn, paths
    from mmkg.api.add import add
    from mmkg.api.analogy_run import AnalogyRun
    from mmkg.api.analogy_train import train_analogies
    from mmkg.api.data import inspect, load_dataset
    from mmkg.api.encoding import encode
    from mmkg.api.run import Run
    from mmkg.api.storage import load
    from mmkg.api.train import train
    from mmkg.demo_run import demo
    from mmkg.graph.conversions import to_networkx, to_pykeen
    from mmkg.graph.dataset import Dataset
    from mmkg.graph.facts import Facts
    from mmkg.graph.vectors import attach_vectors
    from mmkg.report.page import write_report

__version__ = "0.1.0"
__all__ = [
    "AnalogyRun",
    "Dataset",
    "Facts",
    "InputError",
    "Run",
    "add",
    "attach_vectors",
    "demo",
    "encode",
    "former",
    "inspect",
    "load",
    "load_dataset",
    "models",
    "nn",
    "paths",
    "to_networkx",
    "to_pykeen",
    "train",
    "train_analogies",
    "write_report",
]

# Imported on first use, so that `mmkg --help` does not wait for torch.
_HOMES = {
    "AnalogyRun": "api.analogy_run",
    "Dataset": "graph.dataset",
    "Facts": "graph.facts",
    "Run": "api.run",
    "add": "api.add",
    "attach_vectors": "graph.vectors",
    "demo": "demo_run",
    "encode": "api.encoding",
    "inspect": "api.data",
    "load": "api.storage",
    "load_dataset": "api.data",
    "to_networkx": "graph.conversions",
    "to_pykeen": "graph.conversions",
    "train": "api.train",
    "train_analogies": "api.analogy_train",
    "write_report": "report.page",
}


def __getattr__(name: str) -> Any:
    if name in _HOMES:
        return getattr(importlib.import_module(f"mmkg.{_HOMES[name]}"), name)
    if name in __all__:
        return importlib.import_module(f"mmkg.{name}")
    raise AttributeError(f"module 'mmkg' has no attribute {name!r}")


def __dir__() -> list[str]:
    return __all__
