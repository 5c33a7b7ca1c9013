"""The names of the files in a run folder."""

import re
from collections.abc import Mapping
from pathlib import Path
from typing import Any

from mmkg.runs.checksums import is_checksum

MANIFEST = "run.json"
CHECKPOINT = "checkpoint.safetensors"
FINAL_STAGES = ("final-pretraining", "final-analogies", "final")
LATER_STAGES = ("analogies", "links", "final-tokens", *FINAL_STAGES)
BUILT_ON_TOKENS = {
    "tokens": ("tokens-of-pairs", "", "analogies"),
    "tokens-of-pairs": ("", "analogies"),
    "final-tokens": FINAL_STAGES,
}
"""A former's stages that train its tokens, each with those that keep them frozen."""
REPORT = "report.html"
LOCK = ".mmkg-lock"
JOURNAL = ".mmkg-journal"
TAG_LENGTH = 12
ANY_TAG = "[0-9a-f]" * TAG_LENGTH
STAGES = ("", *LATER_STAGES, *BUILT_ON_TOKENS)
_SHARD = re.compile(r"(weights|checkpoint)-shard-\d+-\d+\.safetensors")


def part_file(folder: Path, part: str, digest: str) -> Path:
    """For a `part` such as `weights.safetensors`."""
    return folder / part.replace(".", f"-{digest[:TAG_LENGTH]}.")


def checkpoint_file(folder: Path, stage: str) -> Path:
    assert stage in STAGES
    return folder / (CHECKPOINT.replace(".", f"-{stage}.") if stage else CHECKPOINT)


def shards_of(record: Mapping[str, Any]) -> dict[str, str]:
    """The digests of the shards that a run's record or a checkpoint's state lists, by part."""
    files = record.get("files", {}).items()
    return {part: own for part, own in files if _SHARD.fullmatch(part) and is_checksum(str(own))}
