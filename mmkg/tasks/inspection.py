"""What `mmkg inspect` says of a data set: counts, the audit, and the state of its pictures."""

import os
from collections import Counter, defaultdict
from collections.abc import Sequence
from typing import Any

from mmkg.encoders.pictures import read_picture
from mmkg.errors import InputError
from mmkg.graph.audit import audit
from mmkg.graph.dataset import Dataset
from mmkg.graph.knowledge_graph import ENTITY
from mmkg.runtime.atomic import file_digest
from mmkg.runtime.console import a_few, counted, progress

PLACEHOLDER_OWNERS = 5


def describe(data: Dataset, decode_pictures: bool = True) -> dict[str, Any]:
    nodes = data.graph[ENTITY]
    unreadable = _unreadable_pictures(nodes.pictures) if decode_pictures else {}
    pictures = [[path for path in own if path not in unreadable] for own in nodes.pictures]
    findings = audit(data)
    warnings = [
        *data.warnings,
        *(f"Unreadable picture {problem}." for problem in unreadable.values()),
        *_placeholder_warnings(pictures),
        *findings.pop("warnings"),
    ]
    return {
        "entities": len(data.graph.entities),
        "relations": len(data.graph.relations),
        "facts": {name: len(facts) for name, facts in data.splits.items()},
        "with_text": sum(map(bool, nodes.texts)),
        "with_image": sum(map(bool, pictures)),
        "with_number": int((~nodes.numbers.isnan()).any(1).sum()),
        "with_type": sum(map(bool, nodes.types)),
        "pictures": sum(map(len, pictures)),
        "unreadable_pictures": list(unreadable),
        "false_facts": len(data.false_facts),
        "roles": {f: {c: r for file, c, r, _ in data.roles if file == f} for f, *_ in data.roles},
        "role_reasons": role_lines(data.roles),
        "audit": findings,
        "warnings": warnings,
    }


def short_form(data: Dataset) -> list[str]:
    """The lines shown before a training, whose encoder names any unreadable picture itself."""
    about = describe(data, decode_pictures=False)
    facts = ", ".join(f"{count:,} {name}" for name, count in about["facts"].items())
    summary = (
        f"{counted(about['entities'], 'entity', 'entities')} ({about['with_text']:,} with text, "
        f"{about['with_image']:,} with pictures, {about['with_number']:,} with numbers), "
        f"{counted(about['relations'], 'relation')}. Facts: {facts}."
    )
    summary += f" Known to be false: {about['false_facts']:,}." * bool(about["false_facts"])
    return [
        *about["role_reasons"],
        summary,
        *(f"Warning: {warning}" for warning in about["warnings"]),
    ]


def role_lines(roles: Sequence[tuple[str, str, str, str]]) -> list[str]:
    """A line for each table, or for several that are read alike: its columns, roles and reasons."""
    columns: dict[str, dict[str, list[str]]] = defaultdict(lambda: defaultdict(list))
    for file, column, role, reason in roles:
        columns[file][reason].append(column if column == role else f"{column}={role}")
    files = defaultdict(list)
    for file, groups in columns.items():
        files["; ".join(f"{a_few(own, 8)} ({why})" for why, own in groups.items())].append(file)
    return [f"Columns of {', '.join(own)}: {line}." for line, own in files.items()]


def _unreadable_pictures(pictures: Sequence[Sequence[str]]) -> dict[str, str]:
    """Decode every file. Returns what is wrong with each one that fails."""
    paths = sorted({path for own in pictures for path in own})
    problems = {}
    with progress("Checking pictures", len(paths), unit=" pictures", delay=2, leave=False) as bar:
        for path in paths:
            try:
                read_picture(path)
            except InputError as error:
                problems[path] = str(error)
            bar.update()
    return problems


def _placeholder_warnings(pictures: Sequence[Sequence[str]]) -> list[str]:
    """A warning for each picture, under whatever file names, that many entities share."""
    size_of = {
        path: os.path.getsize(path) for own in pictures for path in own if os.access(path, os.R_OK)
    }
    uses = Counter(size_of.get(path) for own in pictures for path in own)
    digest_of = {
        p: file_digest(p) for p, size in size_of.items() if uses[size] >= PLACEHOLDER_OWNERS
    }
    owners: dict[str, dict[int, str]] = defaultdict(dict)
    for entity, own in enumerate(pictures):
        for path in filter(digest_of.__contains__, own):
            owners[digest_of[path]][entity] = path
    return [
        f"{counted(len(paths), 'entity', 'entities')} share one picture, perhaps a placeholder: "
        f"{min(paths.values())}."
        for paths in owners.values()
        if len(paths) >= PLACEHOLDER_OWNERS
    ]
