"""The parts of an .xlsx file, changed as text.

An XML library would rename the prefixes that `mc:Ignorable` lists, which Excel takes for damage,
and would need a gigabyte for a large sheet.
"""

import io
import posixpath
import re
import zipfile
from collections.abc import Collection, Iterator
from copy import copy
from itertools import count
from typing import NamedTuple
from urllib.parse import unquote
from xml.sax.saxutils import escape

from openpyxl.utils import get_column_letter
from openpyxl.xml.constants import ARC_CONTENT_TYPES, PKG_REL_NS, REL_NS

HEAD = '<?xml version="1.0" encoding="UTF-8" standalone="yes"?>\n'
_ATTRIBUTES = r"""(?:[^>"']++|"[^"]*+"|'[^']*+')*+"""
_TAG = re.compile(rf"<!--.*?-->|<!\[CDATA\[.*?]]>|<(/?)([\w.-]+:)?(\w[\w.-]*){_ATTRIBUTES}>", re.S)
_UNWRITABLE = re.compile(r"[\x00-\x08\x0b-\x1f\ud800-\udfff\ufffe\uffff]|_(?=x[0-9A-Fa-f]{4})")


class Element(NamedTuple):
    name: str
    start: int
    end: int


class Package:
    """Parts that were not set are copied as they are."""

    def __init__(self, content: io.BytesIO) -> None:
        self.archive = zipfile.ZipFile(content)
        self.members = {member.filename: member for member in self.archive.infolist()}
        self.changed: dict[str, str] = {}

    def __getitem__(self, name: str) -> str:
        if name in self.changed:
            return self.changed[name]
        return self.archive.read(name).decode(errors="surrogateescape")

    def __setitem__(self, name: str, xml: str) -> None:
        self.members.setdefault(name, zipfile.ZipInfo(name))
        self.changed[name] = xml

    def related(self, part: str, kind: str, id_: str | None = None) -> str | None:
        """The part of this kind that `part` refers to. The package itself is the part ""."""
        for link in elements(self._links(part), "Relationship"):
            if attribute(link, "Type").endswith(f"/{kind}") and id_ in (
                None,
                attribute(link, "Id"),
            ):
                path = posixpath.join("/", posixpath.dirname(part), attribute(link, "Target"))
                name = posixpath.normpath(path).lstrip("/")
                spelt = {own.lower(): own for own in self.members}
                return spelt.get(name.lower()) or spelt.get(unquote(name).lower())
        return None

    def add(self, owner: str, kind: str, name: str, content_type: str, xml: str) -> tuple[str, str]:
        """Add a part whose `name` has {} for a free number. Returns its name and its link's id."""
        taken = {own.lower() for own in self.members}
        name = next(name.format(n) for n in count(1) if name.format(n).lower() not in taken)
        self[name] = xml
        override = f'<Override PartName="/{name}" ContentType="{content_type}"/>'
        self[ARC_CONTENT_TYPES] = appended(self[ARC_CONTENT_TYPES], override)
        links = self._links(owner)
        id_ = next(f"rId{n}" for n in count(1) if not re.search(rf"\brId{n}\b", links))
        target = posixpath.relpath(f"/{name}", f"/{posixpath.dirname(owner)}")
        link = f'<Relationship Id="{id_}" Type="{REL_NS}/{kind}" Target="{target}"/>'
        self[links_of(owner)] = appended(links, link)
        return name, id_

    def content(self) -> bytes:
        with zipfile.ZipFile(content := io.BytesIO(), "w") as archive:
            for name, member in self.members.items():
                if name in self.changed:
                    data = self.changed[name].encode(errors="surrogateescape")
                    archive.writestr(copy(member), data, zipfile.ZIP_DEFLATED)
                else:
                    archive.writestr(copy(member), self.archive.read(name))
        return content.getvalue()

    def _links(self, part: str) -> str:
        if links_of(part) in self.members:
            return self[links_of(part)]
        return f'{HEAD}<Relationships xmlns="{PKG_REL_NS}"/>'


def links_of(part: str) -> str:
    return posixpath.join(posixpath.dirname(part), "_rels", f"{posixpath.basename(part)}.rels")


def root(xml: str) -> re.Match[str]:
    """The first tag, whose groups 2 and 3 are its prefix and its name."""
    return next(tag for tag in _TAG.finditer(xml) if tag[3])


def children(xml: str) -> Iterator[Element]:
    depth = start = 0
    for tag in _TAG.finditer(xml, root(xml).end()):
        if tag[3]:
            start = start if depth else tag.start()
            depth += -1 if tag[1] else not tag[0].endswith("/>")
            if not depth:
                yield Element(tag[3], start, tag.end())


def elements(xml: str, name: str) -> list[str]:
    """The children of this name."""
    return [xml[child.start : child.end] for child in children(xml) if child.name == name]


def attribute(xml: str, name: str) -> str:
    """Of the element that `xml` starts with; "" if it has none. `name` may be a pattern."""
    found = re.match(rf"""<[^>]*?\s{name}\s*=\s*(["'])(.*?)\1""", xml)
    return found[2] if found else ""


def with_attributes(xml: str, **values: object) -> str:
    """With these attributes of its first element set, or removed by None."""
    start, end = root(xml).span()
    tag = xml[start:end]
    for name, value in values.items():
        tag = re.sub(rf"""\s{name}\s*=\s*("[^"]*"|'[^']*')""", "", tag)
        if value is not None:
            at = len(tag) - 1 - tag.endswith("/>")
            tag = f'{tag[:at]} {name}="{value}"{tag[at:]}'
    return xml[:start] + tag + xml[end:]


def prefixed(new: str, prefix: str | None) -> str:
    """With this prefix before each name of an element that has none."""
    return re.sub(r"(</?)(?=\w+[\s/>])", rf"\g<1>{prefix}", new) if prefix else new


def appended(xml: str, new: str, before: Collection[str] = ()) -> str:
    """With new children: last, but for the children that the schema wants them `before`."""
    tag = root(xml)
    new = prefixed(new, tag[2])
    if tag[0].endswith("/>"):
        return f"{xml[: tag.end() - 2]}>{new}</{tag[2] or ''}{tag[3]}>{xml[tag.end() :]}"
    at = xml.rindex("</")
    if before:
        at = max((own.end for own in children(xml) if own.name not in before), default=tag.end())
    return xml[:at] + new + xml[at:]


def address(line: int, place: int) -> str:
    return f"{get_column_letter(place + 1)}{line}"


def text_element(text: str) -> str:
    """Excel spells what XML cannot hold as `_x0001_`."""
    text = _UNWRITABLE.sub(lambda found: f"_x{ord(found[0]):04X}_", text)
    return f'<t xml:space="preserve">{escape(text)}</t>'
