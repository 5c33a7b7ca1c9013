"""Importing PyG without the parts that mmkg seldom needs.

`import torch_geometric` also imports its data sets, and through them transformers, and torch's
compiler. That takes as long as torch itself. Here each part comes at its first use instead.
"""

import importlib
import sys
from types import ModuleType
from typing import Any

import lazy_loader

PYG = "torch_geometric"
PYG_PARTS = ("datasets", "explain", "nn", "profile", "transforms")
# torch imports this one by itself when it is asked for.
COMPILER = "torch._dynamo"


class _Placeholder(ModuleType):
    """Satisfies a plain `import`. If anything is read from it, the real module takes its place."""

    def __getattr__(self, name: str) -> Any:
        if name.startswith("__") and name != "__path__":
            raise AttributeError(name)
        self.withdraw()
        return getattr(importlib.import_module(self.__name__), name)

    def withdraw(self) -> None:
        if sys.modules.get(self.__name__) is self:
            del sys.modules[self.__name__]


def import_pyg() -> None:
    if PYG in sys.modules:
        return
    importlib.import_module("torch")
    placeholders = [*map(_Placeholder, (COMPILER, *(f"{PYG}.{part}" for part in PYG_PARTS)))]
    for placeholder in placeholders:
        sys.modules.setdefault(placeholder.__name__, placeholder)
    try:
        pyg = importlib.import_module(PYG)
    finally:
        for placeholder in placeholders:
            placeholder.withdraw()
    vars(pyg).setdefault("__getattr__", lazy_loader.attach(PYG, PYG_PARTS)[0])
