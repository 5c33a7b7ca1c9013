"""Values of one column that seem to be one value, spelt two ways."""

import re
import unicodedata
from collections import Counter, defaultdict
from collections.abc import Iterator

from mmkg.graph.vocabulary import spelling_key

SHORTEST_WORD, LONGEST_VALUE, RARER = 5, 60, 3
_ACCENTS = re.compile("[\u0300-\u036f]")
# Signs that tell values apart stay: C and C++, A+ and A-, 1.5 and 15, min -20 and min 20.
_BETWEEN = re.compile(r"(?<=[^\W\d])(?! [.-]\d)[ .,'’_/-]+(?=\w)|(?<=\d) (?=[^\W\d])|[.,;:]+$")
_PLURAL = re.compile(r"(?<=[a-z]{2}[^s\W])s\b")


def same_but_for_form(counts: Counter[str]) -> dict[str, str]:
    """For each spelling that differs from a commoner one only in case, spacing, accents,
    punctuation or a plural's s: that one."""
    first: dict[str, str] = {}
    ordered = sorted(counts, key=lambda own: (-counts[own], own))
    found = {own: first.setdefault(_bare(own), own) for own in ordered}
    return {own: usual for own, usual in found.items() if own != usual}


def possible_typos(counts: Counter[str]) -> dict[str, str]:
    """For each rare spelling that is one letter of a long word from a common one: that one."""
    common = defaultdict(list)
    for spelling in sorted(counts, key=lambda own: (-counts[own], own)):
        for key in _shortened(spelling) if counts[spelling] >= RARER else ():
            common[key].append(spelling)
    found = {}
    for spelling, count in counts.items():
        near = (other for key in _shortened(spelling) for other in common.get(key, ()))
        if usual := [other for other in near if counts[other] >= RARER * count]:
            found[spelling] = max(usual, key=counts.__getitem__)
    return found


def _bare(value: str) -> str:
    plain = _ACCENTS.sub("", unicodedata.normalize("NFD", spelling_key(value)))
    return _BETWEEN.sub("", _PLURAL.sub("", plain.replace("&", "and"))) or value


def _shortened(value: str) -> Iterator[str]:
    """The value, and the value without each one of its letters but a word's first."""
    yield (key := spelling_key(value))
    for word in re.finditer(rf"[^\W\d_]{{{SHORTEST_WORD},}}", key[:LONGEST_VALUE]):
        yield from (key[:at] + key[at + 1 :] for at in range(word.start() + 1, word.end()))
