"""The other ways in which people and spreadsheets write an id."""

import re
from collections import defaultdict

from mmkg.console import a_few
from mmkg.errors import InputError
from mmkg.graph.vocabulary import Vocabulary, canonical

_NUMERAL_OR_IRI = re.compile(r"0*(\d+)(?:[.,]0+)?|<(\w+:.+)>")


def loose(text: str) -> str:
    """One form for all letter cases, for `013`, `13` and `13.0`, and for an IRI in `<>` or not."""
    text = " ".join(canonical(text).casefold().split())
    found = text[:1] in "0123456789<" and _NUMERAL_OR_IRI.fullmatch(text)
    return found.group(1) or found.group(2) if found else text


class Spellings:
    """Finds an entity or a relation (the `kind`) by its id or its name, however it is spelt."""

    def __init__(self, vocabulary: Vocabulary, kind: str) -> None:
        self.vocabulary, self.kind = vocabulary, kind
        self._alike: dict[str, list[int]] = defaultdict(list)
        for at, words in enumerate(zip(vocabulary.ids, vocabulary.names, strict=True)):
            for key in set(map(loose, set(words))):
                self._alike[key].append(at)

    def find(self, text: str) -> int | None:
        """An id wins over a name, and an exact spelling over a loose one. A tie is refused."""
        ids, names = self.vocabulary.ids, self.vocabulary.names
        if (position := self.vocabulary.position(text)) is not None:
            return position
        alike = self._alike.get(loose(text), [])
        found = [at for at in alike if canonical(names[at]) == canonical(text)] or alike
        if len(found) > 1:
            raise InputError(
                f"More than one {self.kind} is called {text!r}. Give one of the ids "
                f"{a_few([repr(ids[at]) for at in found], 10)}."
            )
        return found[0] if found else None
