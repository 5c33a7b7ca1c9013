"""Find the missing facts in a knowledge graph from its structure, texts and pictures."""

import importlib
from typing import TYPE_CHECKING, Any

from mmkg.errors import InputError

if TYPE_CHECKING:
    from mmkg import former, models, nn, paths
    from mmkg.graph.conversions import to_networkx, to_pykeen
    from mmkg.graph.dataset import Dataset
    from mmkg.graph.facts import Facts
    from mmkg.graph.vectors import attach_vectors
    from mmkg.report.demo import demo
    from mmkg.report.page import write_report
    from mmkg.tasks.add import add
    from mmkg.tasks.data import inspect, load_dataset
    from mmkg.tasks.encoding import encode
    from mmkg.tasks.run import Run, load
    from mmkg.tasks.train import train, train_analogies

__version__ = "0.1.0"
__all__ = [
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
    "Dataset": "graph.dataset",
    "Facts": "graph.facts",
    "Run": "tasks.run",
    "add": "tasks.add",
    "attach_vectors": "graph.vectors",
    "demo": "report.demo",
    "encode": "tasks.encoding",
    "inspect": "tasks.data",
    "load": "tasks.run",
    "load_dataset": "tasks.data",
    "to_networkx": "graph.conversions",
    "to_pykeen": "graph.conversions",
    "train": "tasks.train",
    "train_analogies": "tasks.train",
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
