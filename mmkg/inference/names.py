"""From what a user typed to an entity or a relation."""

from collections.abc import Iterable

import torch
from torch import Tensor

from mmkg.console import a_few
from mmkg.errors import InputError, did_you_mean
from mmkg.graph.vocabulary import Vocabulary, canonical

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
    """An id wins over a name, and an exact spelling over one in other letter case."""
    text = canonical(str(typed).strip())
    if (position := vocabulary.position(text)) is not None:
        return position
    pairs = list(enumerate(zip(vocabulary.ids, map(canonical, vocabulary.names), strict=True)))
    folded = text.casefold()
    matches = [at for at, (_, name) in pairs if name == text] or [
        at for at, (id_, name) in pairs if folded in (canonical(id_).casefold(), name.casefold())
    ]
    if len(matches) > 1:
        ids = a_few([repr(vocabulary.ids[at]) for at in matches], 10)
        raise InputError(f"More than one {kind} is called {text!r}. Give one of the ids {ids}.")
    return matches[0] if matches else None
