"""Changing stretches of a text file, and none of its other bytes."""

import codecs
from collections.abc import Iterable
from pathlib import Path

from mmkg.errors import InputError
from mmkg.io.options import ReadOptions
from mmkg.io.text_files import TextReader, read_bytes

LINE_END = r"\r\n|\r|\n"


class SavedText:
    """`text` has the file's own line ends and byte-order mark."""

    def __init__(self, path: Path, options: ReadOptions) -> None:
        self.path, self.content = path, read_bytes(path)
        name = codecs.lookup(TextReader(options.encoding, []).decode(path, self.content)[1]).name
        if name in ("utf-16", "utf-32"):
            name += "-be" if self.content.lstrip(b"\0").startswith(b"\xfe\xff") else "-le"
        self.encoding = "utf-8" if name in ("ascii", "utf-8-sig") else name
        self.text = self.content.decode(self.encoding)

    def edited(self, edits: Iterable[tuple[int, int, str]]) -> bytes:
        """The content with a new text from each start to its end, which must be in order."""
        # Some code pages have two spellings of a letter, so what stays is copied, not encoded.
        if len(self._encode(self.text)) != len(self.content):
            raise InputError(f"{self.path} cannot be written as {self.encoding}. Save it as UTF-8.")
        parts, done, offset = [], 0, 0
        for start, end, new in edits:
            kept = len(self._encode(self.text[done:start]))
            parts += [self.content[offset : offset + kept], self._encode(new)]
            done, offset = end, offset + kept + len(self._encode(self.text[start:end]))
        return b"".join([*parts, self.content[offset:]])

    def _encode(self, text: str) -> bytes:
        try:
            return text.encode(self.encoding)
        except UnicodeError as error:
            raise InputError(
                f"{self.path} is in {self.encoding}, which cannot spell {text[:40]!r}. "
                "Save it as UTF-8, or write an .xlsx file."
            ) from error
