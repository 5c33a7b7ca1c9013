"""Telling from their letters whether texts need a multilingual encoder."""

import re
import unicodedata
from collections.abc import Callable, Sequence

ENGLISH = "sentence-transformers/all-MiniLM-L6-v2"
MULTILINGUAL = {
    ENGLISH: "sentence-transformers/paraphrase-multilingual-MiniLM-L12-v2",
    "google-bert/bert-base-uncased": "google-bert/bert-base-multilingual-cased",
}
"""The counterpart of each English encoder that is some recipe's default."""

NOTABLE_WORDS = 0.25
NOTABLE_TEXTS = 0.01
ACCENTED_WORDS = 0.2

BEYOND_LATIN = re.compile("[^\x00-\u036f\u1e00-\u1eff\u2000-\u206f]")
_ACCENTED = re.compile("[À-ÖØ-öø-\u024f\u0300-\u036f\u1e00-\u1eff]")
_FIRST_CJK = "\u2e80"


def is_foreign(word: str) -> bool:
    """Whether it is in a script other than Latin. A lone letter, as in kΩ, is a symbol."""
    letters = [
        letter
        for letter in BEYOND_LATIN.findall(unicodedata.normalize("NFKC", word))
        if letter.isalpha() or unicodedata.combining(letter) or unicodedata.category(letter) == "Mc"
    ]
    return len(letters) > 1 or any(letter >= _FIRST_CJK for letter in letters)


def share_of_words(text: str, measure: Callable[[str], float]) -> float:
    """The mean of `measure` over the words, where it is 0 for a word in Latin letters."""
    if not BEYOND_LATIN.search(text):
        return 0.0
    words = text.split()
    return sum(measure(word) for word in words if BEYOND_LATIN.search(word)) / max(len(words), 1)


def is_notable(text: str, measure: Callable[[str], float]) -> bool:
    """The name counts by itself too, as it may be all that tells two texts apart."""
    parts = text, text.partition(": ")[0]
    return any(share_of_words(part, measure) >= NOTABLE_WORDS for part in parts)


def why_multilingual(texts: Sequence[str]) -> str | None:
    """Why an English encoder will not do for these texts; None if it will."""
    given, others = sum(map(bool, texts)), [text for text in texts if not text.isascii()]
    foreign = sum(is_notable(text, is_foreign) for text in others)
    if foreign and foreign >= max(NOTABLE_TEXTS * given, min(given, 2)):
        return f"{foreign:,} of {given:,} texts are not in Latin letters"
    # English encoders drop accents, which in Vietnamese or Czech tell words apart.
    accented = sum(bool(_ACCENTED.search(word)) for text in others for word in text.split())
    if accented > 1 and (share := accented / sum(len(t.split()) for t in texts)) >= ACCENTED_WORDS:
        return f"{share:.0%} of the texts' words have accents"
    return None
