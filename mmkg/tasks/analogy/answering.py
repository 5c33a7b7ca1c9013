"""One analogy, in users' words and files."""

import os
from collections.abc import Sequence
from pathlib import Path

import pandas as pd
import torch
from PIL import Image

from mmkg.encoders.attach import Encoders
from mmkg.encoders.pictures import FORMATS
from mmkg.errors import InputError
from mmkg.evaluation.calibration import Calibration
from mmkg.io.tables import PADDING
from mmkg.tasks.analogy.explaining import explanations
from mmkg.tasks.analogy.one_step import in_one_step
from mmkg.tasks.analogy.questions import FORMS, PICTURE, TEXT
from mmkg.tasks.analogy.solver import Solver
from mmkg.tasks.analogy.terms import Terms
from mmkg.tasks.analogy.two_steps import with_two_steps
from mmkg.tasks.analogy.wording import relation_columns
from mmkg.tasks.links.new_entities import new_node

Given = str | os.PathLike[str]
MOST_EXAMPLES = 100


def solve(
    solver: Solver,
    encoders: Encoders,
    calibration: Calibration,
    examples: Sequence[Sequence[Given]],
    c: Given,
    k: int | None,
    explain: bool,
) -> pd.DataFrame:
    """See `Run.solve`."""
    if any(isinstance(pair, str | os.PathLike) or len(pair) != 2 for pair in examples):
        raise InputError("examples takes pairs, as in examples=[('Italy', 'Rome')].")
    if len(examples) > MOST_EXAMPLES:
        raise InputError(f"A question takes at most {MOST_EXAMPLES} examples, not {len(examples)}.")
    graph, candidates = solver.data.graph, solver.analogies.candidates
    *given, asked = (_understood(solver, encoders, x) for pair in (*examples, [c]) for x in pair)
    pairs = list(zip(given[::2], given[1::2], strict=True))
    answers = with_two_steps(solver, calibration, in_one_step(solver, calibration, pairs, asked))
    order = answers.scores.argsort(descending=True, stable=True)
    order = order[~answers.barred[order]][:k]
    if not len(order):
        raise InputError("There is no answer: each candidate is a blank node or known to be false.")
    entities = candidates[order].tolist()
    found = pd.DataFrame(
        {
            "answer": [graph.entities.ids[at] for at in entities],
            "answer_name": [graph.entities.names[at] for at in entities],
            "score": answers.scores[order].tolist(),
            "probability": answers.probabilities[order].tolist(),
            "known": answers.known[order].tolist() if answers.steps else None,
            **relation_columns(graph, answers.steps, answers.chance, len(order)),
            **(explanations(solver, answers, order) if explain else {}),
        }
    )
    found.attrs["read_as"] = [FORMS[int(terms.form)] for terms in (*given, asked)]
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
        return Terms.of_entity(graph, entity)
    if not typed:
        raise InputError("A, B or C is empty. Give an entity, a text or a picture file for each.")
    if is_path or looks_like_one:
        node, form = new_node(graph, encoders, image=given if is_path else typed), PICTURE
    else:
        node, form = new_node(graph, encoders, text=typed), TEXT
    return Terms(node, torch.full_like(node.n_id, form))
