"""Every public name has a docstring that names its arguments."""

import ast
import importlib
import inspect
import re
import textwrap
from functools import cached_property
from itertools import pairwise
from types import FunctionType

import pytest
import torch
from torch_geometric.nn import MessagePassing

import mmkg
from mmkg.runs.settings import GROUPS

PACKAGES = ["mmkg", *(f"mmkg.{n}" for n in mmkg.__all__ if inspect.ismodule(getattr(mmkg, n)))]


def is_ours(thing):
    return thing.__module__.startswith(("mmkg.", __name__))


def unnamed(function, text):
    """The arguments that `text` has neither under `Args:` nor in backticks."""
    entries = re.findall(r"^\s+([\w*, ]+?)(?: \(.*?\))?:\s", text, re.M)
    named = re.findall(r"\w+", " ".join([*entries, *re.findall(r"`([^`]+)`", text)]))
    return [
        name
        for name in inspect.signature(function).parameters
        if name not in (*named, "self", "cls") and not name.startswith("_")
    ]


def class_text(kind):
    """The docstrings of a class and of our bases, and the names of the fields that have theirs."""
    parts = [f"`{name}`" for name, field in fields_of_model(kind).items() if field.description]
    for base in filter(is_ours, kind.__mro__):
        tree = tree_of(base)
        parts.append(ast.get_docstring(tree) or "")
        parts += [
            f"`{field.target.id}`"
            for field, after in pairwise(tree.body)
            if isinstance(field, ast.AnnAssign) and isinstance(after, ast.Expr)
        ]
    return "\n".join(parts)


def fields_of_model(kind):
    return getattr(kind, "model_fields", {})


def tree_of(kind):
    """From the source, since dataclasses and named tuples make up a docstring if they have none."""
    return ast.parse(textwrap.dedent(inspect.getsource(kind))).body[0]


def faults_of(name, thing, shared=""):
    """A method's arguments may be named once for all, in its class's `shared` text."""
    if not (inspect.isclass(thing) or inspect.isroutine(thing)) or not is_ours(thing):
        return
    text = ast.get_docstring(tree_of(thing)) if inspect.isclass(thing) else inspect.getdoc(thing)
    if not text or text == inspect.getdoc(torch.nn.Module.forward):
        yield f"{name} has no docstring"
    elif not inspect.isclass(thing):
        yield from (f"{name} does not name {own}" for own in unnamed(thing, f"{text}\n{shared}"))
    # test_examples.py holds that docs/settings.md explains each field of the GROUPS.
    elif has_own_constructor(thing) and thing not in GROUPS.values():
        yield from (f"{name} does not name {own}" for own in unnamed(thing, class_text(thing)))
    for key, member in vars(thing).items() if inspect.isclass(thing) else ():
        is_generated = issubclass(thing, MessagePassing) and key in ("propagate", "collect")
        if key.startswith("_") or is_generated:
            continue
        if isinstance(member, FunctionType | classmethod | staticmethod):
            yield from faults_of(f"{name}.{key}", getattr(thing, key), class_text(thing))
        elif isinstance(member, property | cached_property) and not inspect.getdoc(member):
            yield f"{name}.{key} has no docstring"


def has_own_constructor(kind):
    bases = filter(is_ours, kind.__mro__)
    made = any({"__init__", "__new__"} & vars(base).keys() for base in bases)
    return (made and not getattr(kind, "_is_protocol", False)) or fields_of_model(kind)


@pytest.mark.parametrize("package", PACKAGES)
def test_public_names_are_documented(package):
    module = importlib.import_module(package)
    faults = [fault for name in module.__all__ for fault in faults_of(name, getattr(module, name))]
    assert not faults, "\n".join(faults)


class Careless(torch.nn.Module):
    """The size is in plain words only, but `rate` is named."""

    def __init__(self, size, rate): ...

    def forward(self): ...

    def score(self, x, y, rate):
        """Scores.

        Args:
            x: Named.
        """


def test_the_check_finds_faults():
    assert list(faults_of("C", Careless)) == [
        "C does not name size",
        "C.forward has no docstring",
        "C.score does not name y",
    ]
