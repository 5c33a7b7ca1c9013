"""The checksums by which a run tells that one of its files is damaged.

They are XXH3-128, as SHA-256 would take most of the time that a large run needs to open.
"""

import re
from pathlib import Path

import xxhash

from mmkg.runtime.atomic import file_digest

_SHA256_DIGITS = 64


def checksum(content: bytes | Path) -> str:
    """Of these bytes, or of this file's."""
    if isinstance(content, Path):
        return file_digest(content, xxhash.xxh3_128)
    return xxhash.xxh3_128_hexdigest(content)


def is_checksum(text: str) -> bool:
    return bool(re.fullmatch("[0-9a-f]{32}|[0-9a-f]{64}", text))


def is_intact(file: Path, listed: str) -> bool:
    """Whether the file has the `listed` checksum. Format 1 lists a SHA-256."""
    return listed == (file_digest if len(listed) == _SHA256_DIGITS else checksum)(file)
