"""A file's bytes and text, within limits."""

import gzip
import zlib
from pathlib import Path

import chardet

from mmkg.errors import InputError, first_line

MAX_UNPACKED_BYTES = 2 * 1024**3
MAX_LINE_BYTES = 16 * 1024**2
CHUNK_BYTES = 1024**2

# What editors and spreadsheets save in. Rarer code pages only draw wrong guesses from short files.
ENCODINGS = (
    *("ascii", "utf-8", "utf-8-sig", "utf-16", "utf-16-le", "utf-16-be", "utf-32"),
    *("big5", "gb18030", *(f"cp{page}" for page in (874, 932, 949, *range(1250, 1258)))),
)


def format_of(path: Path) -> str:
    """The lower-case extension that names the format: `.tsv` for `a.TSV` and for `a.tsv.gz`."""
    return Path(path.name.lower().removesuffix(".gz")).suffix


def check_size(path: Path, size: int) -> None:
    if size > (most := MAX_UNPACKED_BYTES):
        raise InputError(f"{path} unpacks to more than the limit of {most // 1024**2:,} MiB.")


def read_bytes(path: Path, has_lines: bool = True) -> bytes:
    """The file's content, unpacked. A first pass that keeps nothing checks the limits."""
    try:
        check_size(path, path.stat().st_size)
        with (gzip.open if path.suffix.lower() == ".gz" else open)(path, "rb") as file:
            line, unbroken = 1, 0
            while chunk := file.read(CHUNK_BYTES):
                check_size(path, file.tell())
                line += chunk.count(b"\n")
                unbroken = 0 if b"\n" in chunk or b"\r" in chunk else unbroken + len(chunk)
                if has_lines and unbroken >= MAX_LINE_BYTES:
                    most = f"{MAX_LINE_BYTES // 1024**2} MiB"
                    raise InputError(f"{path}, line {line}: longer than the limit of {most}.")
            file.seek(0)
            return bytes(file.read())
    except (OSError, EOFError, zlib.error) as error:
        raise InputError(f"{path} cannot be read: {first_line(error)}.") from error


class TextReader:
    """Decodes the files of one data set. Those that are not Unicode share one encoding, the named
    or the first one guessed, so that an id is spelt alike in all of them."""

    def __init__(self, encoding: str | None, warnings: list[str]) -> None:
        self.encoding, self.warnings = encoding, warnings

    def read(self, path: Path) -> str:
        """The text, with `\\n` for every line end."""
        return plain_lines(self.decode(path, read_bytes(path))[0])

    def decode(self, path: Path, content: bytes) -> tuple[str, str]:
        """The text as it was saved, and its encoding."""
        guess = chardet.detect(content, max_bytes=len(content) + 1, include_encodings=ENCODINGS)
        found = (guess["encoding"] or "utf-8").lower()
        is_unicode = found.startswith("utf") or (found == "ascii" and not self.encoding)
        if not (is_unicode or self.encoding):
            self.encoding = found
            self.warnings.append(
                f"{path.name} is not Unicode, and its encoding is unsure. It was read as {found}. "
                "If letters look wrong, name the encoding with --encoding."
            )
        encoding = found if is_unicode else self.encoding or found
        try:
            return content.decode(encoding), encoding
        except UnicodeError as error:
            raise InputError(
                f"{path} cannot be read as text: {first_line(error)}. "
                "Save it as UTF-8, or name its encoding with --encoding."
            ) from error


def plain_lines(text: str) -> str:
    """With `\\n` for every line end, and without a byte-order mark."""
    return text.replace("\r\n", "\n").replace("\r", "\n").removeprefix("\ufeff")
