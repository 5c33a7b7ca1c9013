"""A failed write as a message with the cure for its cause."""

import errno
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

from mmkg.errors import InputError, first_line

OTHER_OUTPUT = "choose another place (--out)"
OTHER_CACHE = "set MMKG_CACHE to another folder"
CURES: dict[int | None, str] = {
    errno.ENOSPC: "Free some space on that disk",
    errno.EDQUOT: "Free some of your disk quota",
    errno.EFBIG: "Raise the limit on a file's size",
    errno.EACCES: "Get permission to write there",
    errno.EPERM: "Get permission to write there",
    errno.EROFS: "Mount that disk for writing",
}


@contextmanager
def writing(path: Path, elsewhere: str = OTHER_OUTPUT, more: str = "") -> Iterator[None]:
    """Turn an `OSError` into an `InputError` that says what to do.

    Args:
        path: The file or folder that the block writes.
        elsewhere: How the user picks another place: `OTHER_OUTPUT` or `OTHER_CACHE`.
        more: A sentence to end the message with.
    """
    try:
        yield
    except OSError as error:
        cause = error.strerror or first_line(error)
        cure = CURES.get(error.errno, "Check that path and its disk")
        raise InputError(
            f"Cannot write to {path}: {cause}. {cure}, or {elsewhere}. {more}".rstrip()
        ) from error
