"""The names that people give to columns."""

import re
from collections.abc import Sequence
from functools import lru_cache

FACT = ("head", "relation", "tail")
_ID = r"( ?(id|entity|node|uri|iri|curie|index))?"
_RELATION = r"( ?(id|type|uri|iri))?"
_ITEM = r"((entity|relation|node|item|product|object|display|full) )?"
# For each role, the better names come first. Those of head and tail are pairs.
NAMES = {
    "head": (
        rf"(head|subj|subje[ck]t|sujeto?|头实体){_ID}|(entity|node) ?[1a]( id)?|e1|h|s|x index",
        rf"(source|src){_ID}",
        rf"(from|start){_ID}",
        r"(head|subject|source|from|start) (name|label)",
    ),
    "tail": (
        rf"(tail|obj|obje[ck]t|objeto?|尾实体){_ID}|(entity|node) ?[2b]( id)?|e2|t|o|y index",
        rf"(target|dst|dest|destination){_ID}",
        rf"(to|end){_ID}",
        r"(tail|object|target|to|end) (name|label)",
    ),
    "relation": (
        rf"(predicate|pred|prädikat|prédicat|predicado){_RELATION}|p",
        rf"(relation|relationship|rel){_RELATION}|(edge|link) ?type|r|关系",
        rf"(property|attribute|metaedge|interaction|verb){_RELATION}|edge|link",
        r"(relation|relationship|predicate|property|rel|edge|link) (name|label)",
        r"type|kind",
        r"label",
    ),
    "label": (r"((is|ground) ?)?(label|truth|true|valid|correct|positive|fact|gold|exists)|y",),
    "negated": (r"(is ?)?(negat(ed|ive|ion)|false|wrong|incorrect)|not|qualifier|.+ modifier",),
    "weight": (
        r"(edge )?weight",
        r"confidence( score)?|conf|probability|prob|certainty",
        r"(.+ )?score|strength|rating|count",
    ),
    "id": (
        rf"{_ITEM}id|identifier|key|uri|iri",
        r"entity|relation|node|item|sku|code|handle",
        r"(.+ )?(id|idx|no|nr)",
    ),
    "name": (
        rf"{_ITEM}name|nom|nombre|nome|naam|bezeichnung|название|名前|名称",
        r"(pref )?label",
        rf"{_ITEM}title|titel|titre|título",
    ),
    "text": (
        rf"{_ITEM}((short|long) )?(description|desc)|text|comment|definition|abstract|summary"
        r"|body( html)?|beschreibung|descripción|descrizione|описание",
    ),
    "picture": (r"(image|picture|photo|img)s?( ?(path|file|filename|file name|url|src|\d+))?",),
    # These are no roles. They say why a column has none.
    "index": (r"id|suid|index|idx|key|row|level 0|unnamed \d+|",),
    "kind": (r"(head|tail|subject|object|source|target|src|dst|start|end) (type|kind|class)",),
    "code": (
        r"(.+ )?(ids?|no|nr|key|idx|position|sku|postcode|plz|phone|tel|fax)|(product|item|user)id"
        r"|(.+ )?(ean|upc|gtin|isbn|issn|barcode|zip|zipcode|postal)( ?\d*| code)|post code",
        r"(.+ )?(number|code|index)",
    ),
    "note": (
        r"(.+ )?(source|provenance|note|remark|comment|reference|evidence|reason|date|time|year"
        r"|timestamp|directed|inferred|derived|checked|reviewed|curated|split)s?( (on|by|at))?"
        r"|(head|tail|subject|object|source|target|start|end) .+",
    ),
}
NEO4J = re.compile(r"(.*):(ID|START_ID|END_ID|TYPE|LABEL|IGNORE)(?:\((.+)\))?(?:\{.*\})?")
_NEO4J_TYPE = r"^properties\.|:(int|long|float|double|boolean|string|date|token)(\[\])?$"


def bare(name: str) -> str:
    """Without what Neo4j's exports add to a property's name."""
    return re.sub(_NEO4J_TYPE, "", name)


def id_space(name: str) -> str:
    """What leads the ids of a column such as Neo4j's `:START_ID(Author)`."""
    found = NEO4J.fullmatch(name)
    return f"{found.group(3)}/" if found and found.group(3) else ""


@lru_cache(4096)
def plain(name: str) -> str:
    """`Head_ID`, `headId` and ` head id:` are the same name. Neo4j's `:LABEL` is a class."""
    if keyword := NEO4J.fullmatch(name):
        name = keyword.group(2).replace("LABEL", "class")
    spaced = re.sub(r"(?<=[a-z])(?=[A-Z])", " ", bare(name))
    return re.sub(r"[\W_]+", " ", spaced).strip().casefold()


def fit(role: str, name: str) -> int:
    """How well a name suits a role: 0 if not at all, and more for a better one."""
    found = (at for at, names in enumerate(NAMES[role]) if re.fullmatch(names, plain(name)))
    return len(NAMES[role]) - next(found, len(NAMES[role]))


def roles_named(cells: Sequence[str], roles: Sequence[str] = FACT) -> set[str]:
    return {role for role in roles if any(fit(role, cell) for cell in cells)}
