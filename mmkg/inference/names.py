"""From what a user typed to an entity or a relation."""

from collections.abc import Iterable

import torch
from torch import Tensor

from mmkg.console import a_few
from mmkg.errors import InputError, did_you_mean
from mmkg.graph.spellings import Spellings
from mmkg.graph.vocabulary import Vocabulary

Names = str | Iterable[str] | None


def chosen(vocabulary: Vocabulary, typed: Names, kind: str) -> Tensor:
    """A mask of these ids or names; of all for None."""
    mask = torch.full((len(vocabulary),), typed is None)
    for one in [typed] if isinstance(typed, str) else () if typed is None else typed:
        mask[resolve(vocabulary, one, kind)] = True
    return mask


def resolve(vocabulary: Vocabulary, typed: object, kind: str) -> int:
    position = find(vocabulary, typed, kind)
    if position is None:
        text = str(typed).strip()
        hint = did_you_mean(text, [*vocabulary.ids, *vocabulary.names])
        examples = f" The run knows {a_few([repr(name) for name in vocabulary.names], 8)}."
        raise InputError(f"There is no {kind} {text!r}.{hint or examples}")
    return position


def find(vocabulary: Vocabulary, typed: object, kind: str) -> int | None:
    """The position of an id or a name; None if there is none."""
    position = vocabulary.position(text := str(typed).strip())
    return Spellings(vocabulary, kind).find(text) if position is None else position
