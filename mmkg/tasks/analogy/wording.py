"""An inferred relation, in users' ids and names."""

from collections.abc import Sequence
from typing import Any

from mmkg.graph.knowledge_graph import KnowledgeGraph
from mmkg.tasks.links.wording import body_words


def relation_columns(
    graph: KnowledgeGraph, steps: Sequence[int], chance: float | None, rows: int
) -> dict[str, Any]:
    """The columns of so many `rows` of answers, for these query relations."""
    ids, names = graph.relations.ids, graph.relations.names
    # One step's direction has a column of its own.
    shown = [step - step % 2 for step in steps] if len(steps) == 1 else steps
    listed = [{"relation": ids[step // 2], "backwards": bool(step % 2)} for step in steps]
    found = {
        "relation": body_words(ids, shown),
        "relation_name": body_words(names, shown),
        "backwards": shown != steps,
        "relation_probability": chance,
        "steps": listed,
    }
    return {name: [value if steps else None] * rows for name, value in found.items()}
