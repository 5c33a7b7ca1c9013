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
    "type": (rf"{_ITEM}(types?|class(es)?|kind)|labels|rdf type|typ",),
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
_NUMBERED = r"(id|no|nr|num|number|code|key)"
# A catalogue's columns, in its trade's words. `says` tells whether a name is among these.
WORDS = {
    "id": rf"(.+ )?({_NUMBERED}|sku|uuid|guid|ref|reference|référence|referencia|codice|c[oó]digo)"
    r"|(.+ )?(isbn|ean|upc|gtin|asin|mpn|barcode|accession|shelfmark|slug)( ?\d+)?"
    r"|\w*(nummer|nr)|(product|item|object|record)id|cote|signatur|артикул|номер|код|编号|番号|品番|商品コード",
    "group": r"(url )?handle|(parent|master|style|item group|product group) (id|sku|no|code|number)"
    r"|parent",
    "variant": r"variant( .+)?|option ?\d( .+)?|attribute \d+ .+|store view code",
    "size": r"(.+ )?size|grösse|taille|talla|taglia|maat|размер|サイズ",
    "colour": r"(.+ )?colou?r|farbe|couleur|colore|kleur|цвет|色",
    "name": r"(scientific|common|part|wine|recipe|book|film|movie|original|primary) (name|title)"
    r"|(artikel|produkt|product)(name|bezeichnung)|désignation|designation|libellé|titolo|nazwa"
    r"|наименование|商品名|品名|标题",
    "text": r"(.+ )?(description|notes?|comments?|remarks?|summary|synopsis|plot|overview|review"
    r"|instructions|directions|details|caption|alt text|title|tagline|inscription|provenance)"
    r"|\w*beschreibung|bemerkung(en)?|notiz(en)?|notas?|remarques?|omschrijving|descrição|説明|描述",
    "picture": r"(.+ )?(image|picture|photo|thumbnail|poster)s?( (path|file|url|link|src|\d+))?"
    r"|bild(er)?|fotos?|imagen|immagine|afbeelding|фото|画像|图片",
    "link": r"(.+ )?((sub)?categor(y|ie|ia|ía)|catégorie|type?|kind|class(e|ification)?|group"
    r"|family|genus|genre|brand|vendor|manufacturer|maker|supplier|publisher|producer|department"
    r"|collection|series|section|material|colou?r|style|country|region|nationality|language"
    r"|culture|author|artist|creator|director|collector|designer|status|condition|grade|tier|zone"
    r"|cuisine|course|variety|grape|gender|season|format|subject|tag|room"
    r"|writer|composer|illustrator|translator|editor|photographer|painter|architect|performer"
    r"|developer|maintainer|owner|studio|company|winery|brewery|distillery|roaster|mfr|mfg"
    r"|licen[cs]e|platform|origin|appellation|species|theme|franchise|job title)"
    r"( (name|id|code|path|\d+))?|\w*(kategorie|gruppe|klasse)|marke|hersteller|farbe|land|autor"
    r"|autorin|verfasser(in)?|verlag|künstler(in)?|regie|interpret|lieferant|weingut|[ée]diteur"
    r"|réalisateur|artiste|fabricant|fournisseur|editorial|editora|artista|fabricante|proveedor"
    r"|autore|editore|produttore|uitgever|автор|производитель|издательство|著者|作者|出版社|メーカー"
    r"|marque|couleur|pays|auteur|marca|tipo|país|merk|категория|бренд|тип|カテゴリー?|分类|类别|品牌",
    "links": r"(.+ )?(tags|keywords|labels|categories|collections|genres|subjects|topics|themes"
    r"|authors|artists|creators|directors|actors|cast|materials|colou?rs|countries|languages"
    r"|ingredients|allergens|features|grapes|writers|producers|publishers|developers|designers"
    r"|studios|platforms|mechanics|(flavou?r|aroma|top|middle|base) notes)( \d+)?"
    r"|kategorien|schlagw(orte|örter)|zutaten|autoren|auteurs|autores"
    r"|catégories|mots cl[eé]s|étiquettes|categor[ií]as|etiquetas|теги|タグ|标签",
    "people": r"(.+ )?(author|artist|creator|director|collector|designer|writer|editor|composer"
    r"|actor|cast|star|autor|auteur)s?( names?)?|.+ by",
    "scale": r"(.+ )?(rating|stars|generation|level|priority|difficulty|vintage|class|shelf|floor"
    r"|aisle)|bewertung|sterne|jahrgang|regal|millésime",
    "address": r"(.+ )?(url|website|homepage|e ?mail)",
    "measure": r"(.+ )?(price|cost|weight|width|height|length|depth|stock|quantity|qty|count"
    r"|amount|year|age|rating|score)( .+)?",
    "date": r"(.+ )?(date|created|updated|modified|added|acquired)( .+)?|\w*datum|fecha( .+)?",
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


def says(word: str, name: str) -> bool:
    """Whether a catalogue's column has a name of this sort."""
    return bool(re.fullmatch(WORDS[word], plain(name)) or (word in NAMES and fit(word, name)))


def distinct_names(names: Sequence[str]) -> list[str]:
    """A second `Tags` is `Tags (2)`, and a third column without a name is `column 3`."""
    taken: dict[str, None] = {}
    for at, name in enumerate(names):
        own = stem = name or f"column {at + 1}"
        copy = 1
        while own in taken or (own != name and own in names):
            own = f"{stem} ({(copy := copy + 1)})"
        taken[own] = None
    return list(taken)
