"""Going on from an earlier run, on a graph that has grown."""

from collections.abc import Mapping
from dataclasses import replace
from typing import Any

import torch
from torch import Tensor, nn

from mmkg.encoders.attach import still_to_encode
from mmkg.errors import InputError
from mmkg.graph.carrying import carried, carry_features
from mmkg.graph.dataset import Dataset
from mmkg.graph.facts import Facts, among, distinct
from mmkg.graph.growing import require_training_facts, without
from mmkg.graph.knowledge_graph import query_relations_in, renumbered, spelled, with_facts
from mmkg.graph.modalities import FEATURES
from mmkg.nn.tables import entity_stores
from mmkg.rerank.settings import WITHOUT_FOLDS
from mmkg.runtime.console import counted, note
from mmkg.tasks.links.restore import require_recipe
from mmkg.tasks.run import Run
from mmkg.training.settings import STOPPING_KEYS

# The ends of the names of all weights that have a row for each query relation.
BY_RELATION = (
    *("relations.weight", "self_score.weight", "relation_weight", ".comp"),
    *("relation_head.2.weight", "relation_head.2.bias", "gate", "relation_text.features"),
)
BY_SIZE = ("batch_size", "negatives", "validation_facts", "validation_steps", "mixer_facts")
# An optimiser's first steps are at full size, which would undo what was learned.
RATE_SHARE = 0.2


def inherited_settings(earlier: Run, model: object, changes: Mapping[str, Any]) -> dict[str, Any]:
    """What a training takes over, unless the user's `changes` say otherwise."""
    record, _ = earlier.record, earlier.stages
    require_recipe(record, "--from")
    if model not in (None, record.model):
        raise InputError(f"The earlier run's model is {record.model}. Keep it.")
    afresh = *STOPPING_KEYS, *BY_SIZE
    own = {k: v for k, v in record.settings.flat().items() if k not in afresh} | WITHOUT_FOLDS
    for key in () if record.started_from else ("learning_rate", "dense_learning_rate"):
        own[key] *= RATE_SHARE
    for modality in ("text", "image"):
        # A revision does not pass to another name.
        if str(changes.get(key := f"{modality}_encoder", own[key])) != own[key]:
            own[f"{modality}_revision"] = None
    return own


def require_same_numbers(data: Dataset, earlier: Run) -> None:
    before, now = earlier.data.graph.number_names, data.graph.number_names
    if "number" in earlier.record.modalities and now != before:
        raise InputError(
            f"The earlier run's numeric columns were {', '.join(before)}, and the data's are "
            f"{', '.join(now) or 'none'}. Make them the same, if need be with --role COLUMN=number "
            "or --role COLUMN=ignore, or train without --from."
        )


def without_leaks(data: Dataset, earlier: Run) -> Dataset:
    """The data to go on with: `data` and what was added to the earlier run, split fairly.

    What the earlier run learned from cannot be held out now. Where we drew the split, what it held
    out stays held out.
    """
    data = _with_additions(data, earlier)
    old = {split: _renumbered(own, earlier, data) for split, own in earlier.data.splits.items()}
    train, valid, test = data.splits.values()
    if data.valid_from_train:
        pool = torch.cat([train, valid, test] if data.test_was_drawn else [train, valid])
        valid = valid[~among(valid, old["test"])] if data.test_was_drawn else valid
        valid = torch.cat([valid, old["valid"][among(old["valid"], pool)]])
        valid = distinct(valid[~among(valid, old["train"])])
        if data.test_was_drawn:
            test = torch.cat([test, old["test"][among(old["test"], pool)]])
            test = distinct(test[~among(test, torch.cat([old["train"], old["valid"], valid]))])
        train = pool[~among(pool, torch.cat([valid, test]) if data.test_was_drawn else valid)]
    # A supplied split keeps its facts. Those that join training too are left out of its figures,
    # and counted. The earlier validation facts chose its checkpoint, so they are no test.
    learned = torch.cat([old["train"], old["valid"][~among(old["valid"], valid)]])
    held_out = torch.cat([valid, test])
    train = torch.cat([train, held_out[among(held_out, learned)]])
    before = distinct(torch.cat([data.held_out("valid"), data.held_out("test")]))
    if moved := int(among(before, train).sum()):
        note(f"The earlier run has used {counted(moved, 'held-out fact')}, now training facts.")
    graph, false = with_facts(data.graph, train), _false_without_leaks(data, earlier)
    data = replace(data, graph=graph, valid=valid, test=test, false=false)
    if data.is_weighted:
        # The facts that were moved take their weights along, onto the edges.
        data.graph = with_facts(graph, data.facts("train").true)
    return data


def _false_without_leaks(data: Dataset, earlier: Run) -> dict[str, Facts]:
    """A false fact goes into the first split that has it in either data set."""
    false = dict(data.false)
    for later, split in (("test", "train"), ("valid", "train"), ("test", "valid")):
        if later in false and split in earlier.data.false:
            used = _renumbered(earlier.data.false[split].triples, earlier, data)
            own, kept = false[later], false.get(split, false[later][:0])
            moved = among(own.triples, used)
            new = own[moved & ~among(own.triples, kept.triples)]
            false |= {later: own[~moved], split: Facts.cat([kept, new])}
    return {split: own for split, own in false.items() if len(own)}


def _with_additions(data: Dataset, earlier: Run) -> Dataset:
    if not (added := earlier.data.added):
        return data
    data = carried(data, earlier.data, added)
    if len(wrong := _renumbered(added.removed, earlier, data)):
        if len(still := wrong[among(wrong, torch.cat([*data.splits.values()]))]):
            note(
                f"Left out {counted(len(still), 'fact')} of the data that `mmkg add --remove` took "
                f"out: {spelled(data.graph, still)}."
            )
        data = without(data, wrong)
        require_training_facts(data)
    if not added.is_whole:
        old = distinct(_renumbered(earlier.data.supplied, earlier, data))
        if unsure := int((~among(old, data.supplied)).sum()):
            note(
                f"Dropped {counted(unsure, 'fact')} that the data lacks: the earlier run does not "
                "record which facts between its older entities came from `mmkg add`. Put any "
                "that did into the data."
            )
    return data


def restore_features(data: Dataset, earlier: Run) -> None:
    """Once `data` is encoded, its added entities get what only the earlier run has, in place."""
    if data.added and earlier.data.added:
        before = earlier.record.settings.encoders
        alike = {*FEATURES} - {*still_to_encode(data.graph, FEATURES, before)}
        carry_features(data.graph, earlier.data.graph, data.added.details, alike)


def take_over(model: nn.Module, data: Dataset, earlier: Run) -> None:
    """Entities and relations are matched by id. New ones keep their fresh weights."""
    graph, old = data.graph, earlier.data.graph
    stores, old_stores = entity_stores(model), entity_stores(earlier.stages.model)
    before, state = earlier.stages.model.state_dict(), model.state_dict()
    for name, fresh in state.items():
        store, by_relation = name.removesuffix(".weight"), name.endswith(BY_RELATION)
        same = slice(1 if store in stores or by_relation else 0, None)
        if name not in before or before[name].shape[same] != fresh.shape[same]:
            raise InputError(
                f"The earlier run's weights do not fit this model ({name}). With --from, keep the "
                "settings that shape it, such as rank, and the kind of features."
            )
        if store in stores:
            stores[store].copy_rows(old_stores[store], old.entities.positions(graph.entities.ids))
        elif by_relation:
            source = query_relations_in(old, graph)[: len(fresh)]
            known = (source >= 0) & (source < len(before[name]))
            fresh[known] = before[name][source[known]].to(fresh.device)
        else:
            state[name] = before[name]
    model.load_state_dict(state)


def _renumbered(facts: Tensor, earlier: Run, data: Dataset) -> Tensor:
    found = renumbered(facts, earlier.data.graph, data.graph)
    return found[(found >= 0).all(1)]
