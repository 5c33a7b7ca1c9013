"""The words of a text that may be HTML."""

import html
import re

import pandas as pd
import pyarrow.compute as pc

from mmkg.io.columns import Column
from mmkg.io.tables import matches

_HAS_MARKUP = r"(?is).*(</\w+>|<(br|p|li|hr) ?/?>|<img [^<>]*=).*"
_BETWEEN_WORDS = r"(?is)<style.*?</style>|<script.*?</script>|</?(p|br|div|li|tr|td|h\d)\b[^>]*>"
_ENTITY = re.compile(r"&#?\w+;")


def texts_in(column: Column) -> list[str]:
    """Each row's cell without tags, with characters for entities, and with single spaces."""
    places, codes = pd.factorize(column.codes)
    texts = column.table.words.take(codes)
    bare = pc.replace_substring_regex(texts, _BETWEEN_WORDS, " ")
    bare = pc.replace_substring_regex(bare, r"(?s)<!--.*?-->|<[/!?]?[a-zA-Z][^>]*>", "")
    texts = pc.if_else(matches(texts, _HAS_MARKUP), bare, texts)
    words = [" ".join((_unescaped(t) if "&" in t else t).split()) for t in texts.tolist()]
    return [words[at] for at in places.tolist()]


def _unescaped(text: str) -> str:
    # Alone, `html.unescape` would also change the `&copy` of `a&copy=1`.
    return _ENTITY.sub(lambda found: html.unescape(found.group()), text)
