"""Reading a table of wrong facts, to be taken out of a run."""

import re

import numpy as np
import torch
from torch import Tensor

from mmkg.errors import InputError
from mmkg.graph.dataset import Dataset
from mmkg.graph.facts import among, distinct
from mmkg.graph.vocabulary import Vocabulary
from mmkg.io.names import fit, plain
from mmkg.io.roles import ASKED
from mmkg.io.source import FactList, Source
from mmkg.runtime.console import a_few, counted

VERDICT = re.compile(r"(is |to )?(verdict|decision|keep|ok|okay|fine|right|remove|delete|drop)$")


def wrong_facts(source: Source, name: str, data: Dataset, entities: Vocabulary) -> Tensor:
    """The [n, 3] facts that a file calls wrong. Those that the run lacks are reported.

    Args:
        source: What was read from the file of this `name`.
        data: The run's.
        entities: The run's, then any that are being added.
    """
    if not (listed := source.facts.get("train")):
        raise InputError(" ".join([f"{name} holds no fact to remove.", *source.warnings]))
    source.meet_blank_nodes()
    rows = _marked(listed, source, name)
    kinds = (entities, "entity"), (data.graph.relations, "relation"), (entities, "entity")
    columns, typed = [], []
    for (vocabulary, kind), words, codes in zip(kinds, listed.words, listed.codes, strict=True):
        typed.append([words[code] for code in codes[rows]])
        places = {word: vocabulary.find(word, kind) for word in dict.fromkeys(typed[-1])}
        columns.append([-1 if places[word] is None else places[word] for word in typed[-1]])
    facts = torch.tensor(columns).T
    is_named = (facts >= 0).all(1)
    is_known = is_named.clone()
    is_known[is_named] = among(facts[is_named], data.supplied)
    pairs = zip(zip(*typed, strict=True), is_known.tolist(), strict=True)
    lacking = [*dict.fromkeys(f"({', '.join(fact)})" for fact, known in pairs if not known)]
    if not is_known.any():
        raise InputError(
            f"The run has none of the facts in {name}: {a_few(lacking, 3)}. Write each as the run "
            "has it: head, relation and tail, by id or by name."
        )
    source.warn_of("fact", f"of {name} that the run does not have", lacking)
    return distinct(facts[is_named])


def _marked(listed: FactList, source: Source, name: str) -> np.ndarray:
    """The rows to remove: those marked as false if the file marks any, and otherwise all."""
    for _, column, role, reason in source.roles:
        may_judge = fit("label", column) or fit("negated", column) or VERDICT.match(plain(column))
        if may_judge and role == "ignore" and reason != ASKED:
            raise InputError(
                f"{name}: {column!r} may say which facts are wrong. Say what it is: --role "
                f"'{column}=label' (no for a wrong fact), '{column}=negated' (yes for one), or "
                f"'{column}=ignore' to remove the facts of all rows."
            )
    marks = [column for _, column, role, _ in source.roles if role in ("label", "negated")]
    is_false = np.zeros(len(listed), bool) if listed.label is None else ~np.array(listed.label)
    if not is_false.any():
        if marks:
            raise InputError(
                f"{name}: {marks[0]!r} marks no fact as false, and only those are removed. To "
                f"remove the facts of all rows, give --role '{marks[0]}=ignore'."
            )
        return np.arange(len(listed))
    if kept := int((~is_false).sum()):
        source.warnings.append(f"Kept {counted(kept, 'fact')} that {name} does not mark as false.")
    return np.flatnonzero(is_false)
