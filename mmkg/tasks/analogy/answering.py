"""One analogy, in users' words and files."""

import os
from pathlib import Path

import pandas as pd
import torch
from PIL import Image

from mmkg.encoders.attach import Encoders
from mmkg.encoders.pictures import FORMATS
from mmkg.errors import InputError
from mmkg.evaluation.calibration import Calibration
from mmkg.evaluation.ranks import checked
from mmkg.io.tables import PADDING
from mmkg.tasks.analogy.questions import ENTITY, FORMS, PICTURE, TEXT
from mmkg.tasks.analogy.solver import Solver
from mmkg.tasks.analogy.terms import AnalogyQueries, Terms
from mmkg.tasks.links.new_entities import new_node

Given = str | os.PathLike[str]
SURE = 0.5


def solve(
    solver: Solver,
    encoders: Encoders,
    calibration: Calibration | None,
    given: tuple[Given, Given, Given],
    k: int | None,
) -> pd.DataFrame:
    graph, candidates = solver.data.graph, solver.analogies.candidates
    queries = AnalogyQueries([_understood(solver, encoders, own) for own in given])
    (scores, chances), c = solver(queries), queries.c
    scores, calibration = checked(scores)[0], calibration or Calibration()
    probabilities = calibration.probabilities(scores[None], (candidates[:0], candidates[:0]))[0]
    inferred: dict[str, object] = dict.fromkeys(
        ("relation", "relation_name", "backwards", "relation_probability")
    )
    known = None
    if chances is not None and solver.links:
        chance, best = chances.max(1)
        relation, backwards = divmod(int(best), 2)
        values = graph.relations.ids[relation], graph.relations.names[relation], bool(backwards)
        inferred = dict(zip(inferred, (*values, float(chance)), strict=True))
        trained = solver.links.context.trained().of(c.entity, best)
        known = torch.isin(candidates, trained[1])
        # Drawn questions fit the weights to what the graph lacks. What it states needs no finding.
        if solver.analogies.is_drawn and chance > SURE:
            rest = calibration.probabilities(scores[None], trained)[0]
            probabilities = rest.masked_fill(known, float(chance))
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
            "probability": probabilities[order].tolist(),
            "known": None if known is None else known[order].tolist(),
            **inferred,
        }
    )
    found.attrs["read_as"] = [FORMS[int(terms.form)] for terms in queries.terms]
    return found


def _understood(solver: Solver, encoders: Encoders, given: Given) -> Terms:
    """An entity's id; else a picture file; else an entity's name; else a text."""
    graph, entities = solver.flat, solver.data.graph.entities
    if not isinstance(given, str | int | os.PathLike):
        raise InputError(f"A, B and C are texts or paths, not {type(given).__name__} objects.")
    typed, is_path = str(given).strip(PADDING), isinstance(given, os.PathLike)
    # By its ending alone, so that a mistyped file name is an error and not a strange word.
    looks_like_one = Image.registered_extensions().get(Path(typed).suffix.lower()) in FORMATS
    is_file = looks_like_one and typed not in entities and os.path.exists(typed)
    if not (is_path or is_file) and (entity := entities.find(typed, "entity")) is not None:
        return Terms.of(graph, torch.tensor([entity]), torch.tensor([ENTITY]))
    if not typed:
        raise InputError("A, B or C is empty. Give an entity, a text or a picture file for each.")
    if is_path or looks_like_one:
        node, form = new_node(graph, encoders, image=given if is_path else typed), PICTURE
    else:
        node, form = new_node(graph, encoders, text=typed), TEXT
    return Terms(node, torch.full_like(node.n_id, form))
