"""One analogy, in users' words and files."""

import os
from pathlib import Path

import pandas as pd
import torch
from PIL import Image

from mmkg.encoders.attach import Encoders
from mmkg.encoders.pictures import FORMATS
from mmkg.errors import InputError
from mmkg.evaluation.ranks import checked
from mmkg.io.tables import PADDING
from mmkg.tasks.analogy.questions import ENTITY, FORMS, PICTURE, TEXT
from mmkg.tasks.analogy.solver import Solver
from mmkg.tasks.analogy.terms import Things
from mmkg.tasks.links.new_entities import stranger

Given = str | os.PathLike[str]
SURE = 0.5


def solve(
    solver: Solver, encoders: Encoders, given: tuple[Given, Given, Given], k: int | None
) -> pd.DataFrame:
    if k is not None and k < 1:
        raise InputError(f"k must be at least 1, not {k}.")
    graph, candidates = solver.analogies.data.graph, solver.analogies.candidates
    a, b, c = posed = tuple(_understood(solver, encoders, own) for own in given)
    scores, chances = solver((a, b, c))
    scores = checked(scores)[0]
    inferred: dict[str, object] = dict.fromkeys(
        ("relation", "relation_name", "backwards", "relation_probability")
    )
    known = None
    if chances is not None and solver.links:
        chance, best = chances.max(1)
        relation, backwards = divmod(int(best), 2)
        values = graph.relations.ids[relation], graph.relations.names[relation], bool(backwards)
        inferred = dict(zip(inferred, (*values, float(chance)), strict=True))
        known = torch.isin(candidates, solver.links.trained().of(c.entity.cpu(), best)[1])
        # Drawn questions fit the weights to what the graph lacks. What it states needs no finding.
        if solver.analogies.is_drawn and chance > SURE:
            scores = torch.where(known, scores.max() + 1 + scores.sigmoid(), scores)
    order = scores.argsort(descending=True, stable=True)
    order = order[~solver.analogies.barred(c.entity, chances)[0, order]][:k]
    if not len(order):
        raise InputError("There is no answer: each candidate is a blank node or known to be false.")
    answers = candidates[order].tolist()
    found = pd.DataFrame(
        {
            "answer": [graph.entities.ids[at] for at in answers],
            "answer_name": [graph.entities.names[at] for at in answers],
            "score": scores[order].tolist(),
            "known": None if known is None else known[order].tolist(),
            **inferred,
        }
    )
    found.attrs["read_as"] = [FORMS[int(things.form)] for things in posed]
    return found


def _understood(solver: Solver, encoders: Encoders, given: Given) -> Things:
    """An entity's id; else a picture file; else an entity's name; else a text."""
    graph, entities = solver.graph, solver.analogies.data.graph.entities
    if not isinstance(given, str | int | os.PathLike):
        raise InputError(f"A, B and C are texts or paths, not {type(given).__name__} objects.")
    typed, is_path = str(given).strip(PADDING), isinstance(given, os.PathLike)
    # By its ending alone, so that a mistyped file name is an error and not a strange word.
    looks_like_one = Image.registered_extensions().get(Path(typed).suffix.lower()) in FORMATS
    is_file = looks_like_one and typed not in entities and os.path.exists(typed)
    if not (is_path or is_file) and (entity := entities.find(typed, "entity")) is not None:
        return Things.of(graph, torch.tensor([entity]), torch.tensor([ENTITY]))
    if not typed:
        raise InputError("A, B or C is empty. Give an entity, a text or a picture file for each.")
    if is_path or looks_like_one:
        node, form = stranger(graph, encoders, image=given if is_path else typed), PICTURE
    else:
        node, form = stranger(graph, encoders, text=typed), TEXT
    return Things(node, torch.full_like(node.n_id, form))
