"""One analogy, in users' words and files."""

import os
from pathlib import Path

import pandas as pd
import torch
from PIL import Image

from mmkg.analogy.questions import ENTITY, FORMS, PICTURE, TEXT
from mmkg.analogy.solver import Solver
from mmkg.analogy.things import Things
from mmkg.encoders.attach import Encoders
from mmkg.errors import InputError
from mmkg.evaluation.ranks import checked
from mmkg.inference.names import find
from mmkg.inference.strangers import stranger
from mmkg.io.tables import PADDING

Given = str | os.PathLike[str]


def solve(
    solver: Solver, encoders: Encoders, given: tuple[Given, Given, Given], k: int | None
) -> pd.DataFrame:
    if k is not None and k < 1:
        raise InputError(f"k must be at least 1, not {k}.")
    graph, candidates = solver.analogies.data.graph, solver.analogies.candidates
    a, b, c = posed = tuple(_understood(solver, encoders, own) for own in given)
    scores, chances = solver((a, b, c))
    scores, known = checked(scores)[0], torch.zeros_like(candidates, dtype=torch.bool)
    inferred: dict[str, object] = dict.fromkeys(
        ("relation", "relation_name", "backwards", "relation_probability")
    )
    if chances is not None and solver.links:
        chance, best = chances.max(1)
        relation, backwards = divmod(int(best), 2)
        values = graph.relations.ids[relation], graph.relations.names[relation], bool(backwards)
        inferred = dict(zip(inferred, (*values, float(chance)), strict=True))
        # The weights are fitted to find what the graph lacks. What it states needs no finding.
        known = torch.isin(candidates, solver.links.trained().of(c.entity.cpu(), best)[1])
        scores = torch.where(known, scores.max() + 1 + scores.sigmoid(), scores)
    order = scores.argsort(descending=True, stable=True)[:k]
    answers = candidates[order].tolist()
    found = pd.DataFrame(
        {
            "answer": [graph.entities.ids[at] for at in answers],
            "answer_name": [graph.entities.names[at] for at in answers],
            "score": scores[order].tolist(),
            "known": known[order].tolist(),
            **inferred,
        }
    )
    found.attrs["read_as"] = [FORMS[int(things.form)] for things in posed]
    return found


def _understood(solver: Solver, encoders: Encoders, given: Given) -> Things:
    """An entity's id; else a picture file; else an entity's name; else a text."""
    graph, entities = solver.graph, solver.analogies.data.graph.entities
    typed = str(given).strip(PADDING)
    is_id = not isinstance(given, os.PathLike) and typed in entities
    # So that a mistyped file name is an error, and not a strange word.
    named_like_one = Path(typed).suffix.lower() in Image.registered_extensions()
    if isinstance(given, os.PathLike) or (not is_id and named_like_one and os.path.exists(typed)):
        node, form = stranger(graph, encoders, image=given), PICTURE
    elif (entity := find(entities, typed, "entity")) is not None:
        return Things.of(graph, torch.tensor([entity]), torch.tensor([ENTITY]))
    elif named_like_one or os.path.isfile(typed):
        node, form = stranger(graph, encoders, image=typed), PICTURE
    elif not typed:
        raise InputError("A, B or C is empty. Give an entity, a text or a picture file for each.")
    else:
        node, form = stranger(graph, encoders, text=typed), TEXT
    return Things(node, torch.full_like(node.n_id, form))
