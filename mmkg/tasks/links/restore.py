"""From a stored run's weights to its stages. A user's classes are asked for, and never imported."""

from collections.abc import Mapping, Sequence

import torch
from torch import Tensor, nn

from mmkg.errors import InputError, loading_weights
from mmkg.graph.added import Added
from mmkg.graph.dataset import Dataset
from mmkg.graph.facts import distinct
from mmkg.models.recipes import CUSTOM, find_recipe
from mmkg.nn.tables import entity_stores, sharded_weights, uninitialised_stores
from mmkg.rerank import Evidence
from mmkg.rerank.fit import prepare_for_fitting
from mmkg.rerank.second_stage import SecondStage, evidence_for
from mmkg.rerank.stages import Stages
from mmkg.runs.folder import RunFolder
from mmkg.runs.record import RunRecord
from mmkg.runs.sharded import with_rows
from mmkg.runtime import processes
from mmkg.runtime.tensors import prefixed, under
from mmkg.tasks.plan import split_modules
from mmkg.tasks.sharding import is_sharded
from mmkg.training.link_predictor import as_link_predictor


def restored_stages(
    data: Dataset,
    record: RunRecord,
    weights: Mapping[str, Tensor],
    device: torch.device,
    model: nn.Module | None = None,
    evidence: Sequence[Evidence] = (),
    folder: RunFolder | None = None,
    together: bool = False,
) -> Stages:
    """The inverse of `Stages.tensors`. `model` and `evidence` are a user's, to be filled in. With
    the run's `folder`, its shards are read too. `together` is as in `load`."""
    settings, stage = record.settings, record.second_stage
    own = split_modules({"evidence": evidence})[2]
    _require_classes(record, model, own)
    if record.first_added is not None and not data.added:
        # Such a run does not record which facts between its older entities were added.
        new, facts = torch.arange(record.first_added, len(data.graph.entities)), data.supplied
        facts = distinct(facts[(facts[:, [0, 2]] >= record.first_added).any(1)])
        data.added = Added(new, new, facts, is_whole=False)
    data.graph.least_query_relations = record.query_relations
    if model is None:
        shape = (settings.former, record.blueprint) if record.blueprint else (settings.model,)
        what = record.model, record.modalities, settings, bool(own)
        if spread := together and is_sharded(data.graph.num_nodes, *what):
            processes.stay(device)
        build = find_recipe(record.model).build
        with uninitialised_stores():
            model = build(data.graph, record.modalities, *shape, is_sharded=spread)
    model, learned_relations = as_link_predictor(model), settings.training.relation_weight > 0
    if folder:
        tables, listing = prefixed("first_stage", sharded_weights(model)), folder.read()[0]
        weights = with_rows(folder, listing, weights, lambda name, _: name in tables, model.shards)
    for name, store in entity_stores(model).items() if record.model != CUSTOM else ():
        # It stays mapped. The check and the copy that follow then find it in its place.
        rows = weights.get(f"first_stage/{name}.weight", store.weight)
        if (rows.shape, rows.dtype) == (store.weight.shape, store.weight.dtype):
            store.weight.data = rows
    with loading_weights("The run's weights do not fit the model."):
        model.load_state_dict(under("first_stage", weights))
    stages = Stages(data, model.to(device), record.modalities, device, learned_relations)
    if stage:
        stored = settings.rerank, stage, under("second_stage", weights)
        if own:
            prepare_for_fitting(stages, settings.training)
        kinds = evidence_for(stages.context, settings.rerank, own, stage.optional)
        stages.second_stage = SecondStage.restored(stages.context, *stored, kinds)
    return stages


def has_own_modules(record: RunRecord) -> bool:
    return record.model == CUSTOM or bool(record.second_stage and record.second_stage.own_evidence)


def require_recipe(record: RunRecord, purpose: str) -> None:
    if has_own_modules(record):
        raise InputError(
            f"{purpose} needs one of mmkg's models, with no module or evidence of your own."
        )


def _require_classes(record: RunRecord, model: nn.Module | None, own: Sequence[Evidence]) -> None:
    wanted = record.second_stage.own_evidence if record.second_stage else {}
    if extra := [kind.name for kind in own if kind.name not in wanted]:
        hint = f" Its own evidence is: {', '.join(wanted)}." * bool(wanted)
        raise InputError(f"The run was not trained with your evidence {extra[0]}.{hint}")
    needs = (
        {"model=...": record.model_class or "a link predictor"} if record.model == CUSTOM else {}
    )
    if wanted:
        kinds = (
            f"{k.class_name} (named {name}, columns {k.columns})" for name, k in wanted.items()
        )
        needs["evidence=[...]"] = " and ".join(kinds)
    if len(own) < len(wanted) or (record.model == CUSTOM and model is None):
        raise InputError(
            f"The run was trained with a module of your own, and a run holds no code. It needs "
            f"{' and '.join(needs.values())}. Build each again, and in Python call "
            f"mmkg.load(path, {', '.join(needs)})."
        )
