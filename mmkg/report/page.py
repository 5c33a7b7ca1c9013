"""One self-contained page."""

import base64
import hashlib
import os
from pathlib import Path

import jinja2

from mmkg.errors import InputError
from mmkg.graph.knowledge_graph import ENTITY
from mmkg.report import charts
from mmkg.report.analogies import analogy_content
from mmkg.report.links import link_content
from mmkg.runs.folder import REPORT
from mmkg.runs.ownership import is_own_report, signed, writable
from mmkg.runtime.atomic import write_atomically
from mmkg.runtime.write_errors import writing
from mmkg.tasks.run import Run

COLUMNS = {"mrr": "MRR", "hits@1": "Hits@1", "hits@3": "Hits@3", "hits@10": "Hits@10"}


def write_report(
    run: Run, out: str | os.PathLike[str] | None = None, *, overwrite: bool = False
) -> Path:
    """Write a `run`'s figures and suggestions as one page, and give its path.

    Args:
        out: By default `report.html` in the run's folder, in place of mmkg's last report.
        overwrite: Replace any file that is there.
    """
    if out is None:
        if run.path is None:
            raise InputError("This run has no folder. Say where the report goes.")
        out = run.path / REPORT
        overwrite = overwrite or is_own_report(out)
    file = writable(out, overwrite, (".html", ".htm"))
    page = signed(_rendered(run).encode(errors="replace"))
    with writing(file):
        write_atomically(file, page)
    return file


def _rendered(run: Run) -> str:
    content = link_content(run) if run.record.task == "links" else analogy_content(run)
    loader = jinja2.PackageLoader("mmkg.report")
    templates = jinja2.Environment(
        loader=loader, autoescape=True, undefined=jinja2.StrictUndefined, trim_blocks=True
    )
    script = loader.get_source(templates, "search.js")[0]
    graph = run.data.graph
    shown = {step.entity for card in content.cards for step in (*card.chain, *card.reason)}
    files = {entity: graph[ENTITY].thumbnails[entity] for entity in sorted(shown)}
    return templates.get_template("page.html").render(
        content=content,
        record=run.record,
        name=run.path.resolve().name if run.path else "",
        entities=graph.entities,
        relations=len(graph.relations),
        facts={split: len(facts) for split, facts in run.data.splits.items()},
        thumbnails={entity: _base64(file) for entity, file in files.items() if file},
        columns=COLUMNS,
        frame=charts,
        script=script,
        script_digest=_base64(hashlib.sha256(script.encode()).digest()),
    )


def _base64(content: bytes) -> str:
    return base64.b64encode(content).decode()
