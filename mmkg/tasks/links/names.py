"""From what a user typed to an entity or a relation."""

from collections.abc import Iterable

import torch
from torch import Tensor

from mmkg.errors import InputError, did_you_mean
from mmkg.graph.vocabulary import Vocabulary
from mmkg.runtime.console import a_few

Names = str | Iterable[str] | None


def chosen(vocabulary: Vocabulary, typed: Names, kind: str) -> Tensor:
    """A mask of these ids or names; of all for None."""
    mask = torch.full((len(vocabulary),), typed is None)
    for one in [typed] if isinstance(typed, str) else () if typed is None else typed:
        mask[resolve(vocabulary, one, kind)] = True
    return mask


def resolve(vocabulary: Vocabulary, typed: object, kind: str) -> int:
    position = vocabulary.find(text := str(typed).strip(), kind)
    if position is None:
        hint = did_you_mean(text, [*vocabulary.ids, *vocabulary.names])
        examples = f" The run knows {a_few([repr(name) for name in vocabulary.names], 8)}."
        raise InputError(f"There is no {kind} {text!r}.{hint or examples}")
    return position
