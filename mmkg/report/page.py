"""One self-contained page."""

import base64
import hashlib
from pathlib import Path
from typing import Any

import jinja2

from mmkg.errors import InputError
from mmkg.graph.knowledge_graph import ENTITY
from mmkg.report import charts
from mmkg.report.analogies import analogy_content
from mmkg.report.links import link_content
from mmkg.runs.names import REPORT
from mmkg.runs.ownership import is_own_report, signed, writable
from mmkg.runtime.atomic import write_atomically
from mmkg.runtime.working import working
from mmkg.runtime.write_errors import writing
from mmkg.tasks.run import PathLike, Run, load

COLUMNS = {"mrr": "MRR", "hits@1": "Hits@1", "hits@3": "Hits@3", "hits@10": "Hits@10"}


@working("Writing the report")
def write_report(
    run: Run | PathLike, out: PathLike | None = None, *, overwrite: bool = False
) -> Path:
    """Write a `run`'s figures and suggestions as one page, and give its path.

    Args:
        run: A run, or its folder.
        out: By default `report.html` in the run's folder, in place of mmkg's last report.
        overwrite: Replace any file that is there.
    """
    run = run if isinstance(run, Run) else load(run)
    if out is None:
        if run.path is None:
            raise InputError("This run has no folder. Say where the report goes.")
        out = run.path / REPORT
        overwrite = overwrite or is_own_report(out)
    file = writable(out, overwrite, (".html", ".htm"))
    page = _report(run)
    with writing(file):
        write_atomically(file, page)
    return file


def rendered(template: str, scripts: list[str], **context: Any) -> bytes:
    """A signed page, which may run these `scripts` and nothing else."""
    loader = jinja2.PackageLoader("mmkg.report")
    templates = jinja2.Environment(
        loader=loader, autoescape=True, undefined=jinja2.StrictUndefined, trim_blocks=True
    )
    templates.policies["json.dumps_kwargs"] = {"ensure_ascii": False, "separators": (",", ":")}
    script = "\n".join(loader.get_source(templates, name)[0] for name in scripts)
    digest = as_base64(hashlib.sha256(script.encode()).digest())
    page = templates.get_template(template).render(script=script, script_digest=digest, **context)
    return signed(page.encode(errors="replace"))


def _report(run: Run) -> bytes:
    content = link_content(run) if run.record.task == "links" else analogy_content(run)
    graph = run.data.graph
    shown = {step.entity for card in content.cards for step in (*card.chain, *card.reason)}
    files = {entity: graph[ENTITY].thumbnails[entity] for entity in sorted(shown)}
    return rendered(
        "page.html",
        ["search.js"],
        content=content,
        record=run.record,
        name=run.path.resolve().name if run.path else "",
        entities=graph.entities,
        relations=len(graph.relations),
        facts={split: len(facts) for split, facts in run.data.splits.items()},
        thumbnails={entity: as_base64(file) for entity, file in files.items() if file},
        columns=COLUMNS,
        frame=charts,
    )


def as_base64(content: bytes) -> str:
    return base64.b64encode(content).decode()
