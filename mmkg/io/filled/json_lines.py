"""Filling JSON Lines."""

import json
import re
from collections.abc import Iterator, Sequence
from itertools import accumulate
from pathlib import Path
from typing import Any

from mmkg.io.filled.frames import FrameSheet
from mmkg.io.filled.saved_text import LINE_END, SavedText
from mmkg.io.filled.sheet import FilledCell, by_column, is_blank, typed
from mmkg.io.formats import read_json_lines
from mmkg.io.options import ReadOptions
from mmkg.io.text_files import plain_lines

Keys = tuple[str | int, ...]
_GAP = re.compile(r"[\ufeff \t,:]*")


class _Number(str):
    """A number as it is written."""


_DECODER = json.JSONDecoder(parse_int=_Number, parse_float=_Number)


class JsonLinesSheet(FrameSheet):
    def __init__(self, path: Path, options: ReadOptions) -> None:
        self.saved = SavedText(path, options)
        super().__init__(read_json_lines(path, plain_lines(self.saved.text)))
        pieces = re.split(f"({LINE_END})", self.saved.text)
        self.lines, self.starts = pieces[::2], [0, *accumulate(map(len, pieces))][::2]
        self.parsed = [_DECODER.decode(line.strip("\ufeff \t") or "null") for line in self.lines]
        named = {".".join(map(str, keys)): keys for row in self.parsed for keys in _paths(row)}
        self.keys = [named[name] for name, _ in self.columns]

    def is_empty(self, line: int, place: int) -> bool:
        if not super().is_empty(line, place):
            return False
        row, keys = self.parsed[line - 1], self.keys[place]
        has_such_keys = isinstance(row, list if isinstance(keys[0], int) else dict)
        return has_such_keys and is_blank(_content(row, keys))

    def rows(self) -> dict[int, list[str]]:
        return {line: row for line, row in super().rows().items() if any(row)}

    def filled(self, cells: Sequence[FilledCell], form: str) -> bytes:
        lines = {cell.line - 1: self.lines[cell.line - 1] for cell in cells}
        for place, own in by_column(cells).items():
            keys = self.keys[place]
            contents = typed((_content(row, keys) for row in self.parsed), own)
            for cell, content in zip(own, contents, strict=True):
                line = lines[cell.line - 1]
                lines[cell.line - 1] = self._put(line, _skip(line, 0), keys, content)
        return self.saved.edited(
            (self.starts[at], self.starts[at] + len(self.lines[at]), lines[at]) for at in lines
        )

    def _put(self, line: str, start: int, keys: Keys, content: Any) -> str:
        """The line, with the content under these keys of the value at `start`."""
        value, end = _DECODER.raw_decode(line, start)
        if not keys or not isinstance(value, list if isinstance(keys[0], int) else dict):
            return line[:start] + self._dump(content, keys) + line[end:]
        if keys[0] in (members := dict(_members(line, start))):
            return self._put(line, members[keys[0]], keys[1:], content)
        space = " " * bool(re.search('": |", "', line))
        added = [self._dump(content, keys[1:])]
        if isinstance(keys[0], int):
            added[:0] = ["null"] * (keys[0] - len(value))
        else:
            added[0] = f"{self._dump(keys[0])}:{space}{added[0]}"
        return line[: end - 1] + f",{space}".join([""] * bool(value) + added) + line[end - 1 :]

    def _dump(self, content: Any, keys: Keys = ()) -> str:
        if keys:
            return f"{{{self._dump(keys[0])}: {self._dump(content, keys[1:])}}}"
        if isinstance(content, list):
            return f"[{', '.join(map(self._dump, content))}]"
        if isinstance(content, _Number):
            return content
        return json.dumps(content, ensure_ascii=self.saved.text.isascii())


def _paths(value: Any, above: Keys = ()) -> Iterator[Keys]:
    """The keys that lead to each cell of a row."""
    if isinstance(value, dict):
        for key, inner in value.items():
            yield from _paths(inner, (*above, key))
    elif above:
        yield above
    elif isinstance(value, list):
        yield from ((at,) for at in range(len(value)))


def _content(row: Any, keys: Keys) -> Any:
    """What is under the keys, or whatever stands in their way."""
    value = dict(enumerate(row)) if isinstance(row, list) else row
    for key in keys:
        value = value.get(key) if isinstance(value, dict) else value
    return value


def _skip(line: str, at: int) -> int:
    gap = _GAP.match(line, at)
    return gap.end() if gap else at


def _members(line: str, start: int) -> Iterator[tuple[str | int, int]]:
    """The key and the start of each value in the object or array at `start`."""
    at, count = _skip(line, start + 1), 0
    while line[at] not in "]}":
        key = count
        if line[start] == "{":
            key, at = _DECODER.raw_decode(line, at)
        yield key, (at := _skip(line, at))
        at, count = _skip(line, _DECODER.raw_decode(line, at)[1]), count + 1
