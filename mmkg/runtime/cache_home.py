"""Where things that can be made again are kept."""

import os
from pathlib import Path

from platformdirs import user_cache_path

from mmkg.errors import InputError


def cache_home() -> Path:
    try:
        return Path(os.environ.get("MMKG_CACHE") or user_cache_path("mmkg")).expanduser()
    except RuntimeError as error:
        raise InputError(
            "There is no home folder to keep the cache in. Set MMKG_CACHE to a folder."
        ) from error
