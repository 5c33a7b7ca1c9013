"""The one error that users are meant to see."""

import difflib
from collections.abc import Iterable, Iterator
from contextlib import contextmanager


class InputError(Exception):
    """Something the user supplied cannot be used. The message gives the cause and the cure."""


def did_you_mean(word: str, choices: Iterable[str]) -> str:
    """A sentence, led by a space, that names the choices nearest to `word`; or nothing."""
    spelling = {choice.casefold(): choice for choice in choices if choice}
    wanted = word.casefold()
    near = difflib.get_close_matches(wanted, spelling, n=3, cutoff=0.7)
    if len(wanted) > 2:
        near += sorted((key for key in spelling if wanted in key and key not in near), key=len)
    if not near:
        return ""
    return f" Did you mean {' or '.join(repr(spelling[key]) for key in near[:3])}?"


def first_line(error: BaseException) -> str:
    """What a library's error says, short enough to quote inside one of ours."""
    lines = str(error).strip().splitlines()
    return lines[0][:200].rstrip(".") if lines else type(error).__name__


@contextmanager
def loading_weights(refusal: str) -> Iterator[None]:
    """Turns torch's error about weights that do not fit into this `refusal`, with its cause."""
    try:
        yield
    except RuntimeError as error:
        raise InputError(f"{refusal} {' '.join(str(error).split())[:300]}") from error
