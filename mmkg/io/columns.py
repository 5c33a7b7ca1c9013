"""The names that people give to columns."""

import re

TITLE_ROWS = 10
"""How far down a header is looked for."""

_ID_WORDS = r"( (id|entity|node|uri|iri))?"
_FACT_ROLES = {
    "head": rf"(head|subject|subj|source|src|from|start){_ID_WORDS}|entity ?1|node ?1|e1|h|s",
    "relation": r"(relation|relationship|predicate|pred|property|rel|edge|link)"
    r"( (id|type|uri|iri|label|name))?|r|p",
    "tail": rf"(tail|object|obj|target|dst|dest|destination|to|end){_ID_WORDS}"
    r"|entity ?2|node ?2|e2|t|o",
}
_ITEM_ROLES = {
    "id": r"id|(entity|relation|node|item|product|object) id|identifier|key|uri|iri",
    "name": r"name|label|(entity|relation|item|product) name",
    "description": r"description|desc|text|comment|definition|abstract|summary",
    "image": r"(image|picture|photo|img)s?( ?(path|file|filename|file name|url|\d+))?",
}
# Names that take a role only where no column has a better claim to it.
_SECOND_CHOICES = {
    "head": r"(head|subject|source) (name|label)",
    "tail": r"(tail|object|target) (name|label)",
    "relation": r"type|label",
    "id": r"entity|relation|node|item|sku|code",
    "name": r"title",
}
FACT_ROLES, ITEM_ROLES = tuple(_FACT_ROLES), tuple(_ITEM_ROLES)
_PATTERNS = _FACT_ROLES | _ITEM_ROLES


def plain(name: str) -> str:
    """`Head_ID`, `headId` and ` head id:` are the same name."""
    spaced = re.sub(r"(?<=[a-z])(?=[A-Z])", " ", name)
    return re.sub(r"[\W_]+", " ", spaced).strip().casefold()


def columns_for(role: str, header: list[str]) -> list[int]:
    """The columns whose name says that they play this role."""
    for pattern in (_PATTERNS[role], _SECOND_CHOICES.get(role)):
        if pattern and (
            found := [at for at, name in enumerate(header) if re.fullmatch(pattern, plain(name))]
        ):
            return found
    return []


def is_header(cells: list[str]) -> bool:
    """Whether at least two cells are known column names."""
    return len({column for role in _PATTERNS for column in columns_for(role, cells)}) >= 2
