"""Whether a model's entity table is spread over the processes."""

from collections.abc import Collection

from mmkg.errors import InputError
from mmkg.models import recipes
from mmkg.models.architectures import fused
from mmkg.runs.settings import RunSettings
from mmkg.runtime import processes


def is_sharded(
    num_entities: int,
    model: str,
    modalities: Collection[str],
    settings: RunSettings,
    has_own_evidence: bool,
) -> bool:
    """Under `torchrun`, by the setting `shard`. Forcing what cannot be done is refused in one
    process too, so that it shows before a job is launched."""
    wanted = settings.training.shard
    obstacle = _obstacle(model, modalities, settings, has_own_evidence)
    if wanted and obstacle:
        raise InputError(f"shard=true is not possible {obstacle}. Leave out one of the two.")
    if wanted is None:
        wanted = num_entities >= recipes.LARGE_GRAPH_ENTITIES
    count = processes.launched()
    # With fewer entities, the last process might own none.
    return wanted and not obstacle and 1 < count <= num_entities / count


def _obstacle(
    model: str, modalities: Collection[str], settings: RunSettings, has_own_evidence: bool
) -> str | None:
    shape, rerank = settings.model, settings.rerank
    if model == recipes.CUSTOM:
        return "with a module of your own"
    if shape is None or recipes.find_recipe(model).architecture is not fused:
        return f"with the model {model}"
    obstacles = {
        "without the modality structure, as there is no table": "structure" not in modalities,
        "with graph layers, which read other processes' entities": shape.graph_layers,
        "with negatives=0, under which each step reads all rows": not settings.training.negatives,
        "with path_vector, which reads all rows": rerank.rerank and rerank.path_vector,
        "with evidence of your own": has_own_evidence,
    }
    return next((words for words, holds in obstacles.items() if holds), None)
