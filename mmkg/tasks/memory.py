"""Whether a training can fit in memory, said before it starts."""

import os

import psutil
import torch

from mmkg.errors import InputError
from mmkg.graph.knowledge_graph import KnowledgeGraph, facts_of
from mmkg.runtime import processes
from mmkg.tasks.plan import Plan

FLOAT = 4
BYTES_PER_FACT = {False: 250, True: 450}
"""Edges and look-up tables, without and with the second stage's index."""
# Some eighty columns in half precision.
BYTES_PER_CANDIDATE = 160
# The features as they are written with the run, for the default encoders.
FEATURE_WIDTHS = {"text": 384, "image": 512 + 4 * 768}


def estimate(graph: KnowledgeGraph, plan: Plan, is_saved: bool) -> dict[str, float]:
    """Bytes, under the advice that would lower them."""
    entities, facts, training = len(graph.entities), len(facts_of(graph)), plan.training
    model = plan.settings.model
    drawn = 2 * training.batch_size + training.negatives
    candidates = min(entities, drawn) if training.negatives else entities
    channels = model.channels if model else 0
    # Weights, Adagrad's sums, the best so far and the average; a checkpoint holds each twice more.
    copies = (3 + bool(training.averaging)) * (3 if is_saved else 1) + 2
    rows = entities
    if plan.is_sharded:
        # A checkpoint of shards holds one of them at a time.
        rows, copies = -(-entities // processes.count()), 3 + bool(training.averaging) + 2
    width = sum(FEATURE_WIDTHS.get(modality, 0) for modality in plan.modalities)
    reads_all = model and model.graph_layers and not training.neighbours
    layers = model.graph_layers if model and reads_all else 0
    rerank = plan.settings.rerank
    examples = 2 * min(rerank.mixer_facts, facts // 10) * (rerank.rerank + rerank.folds)
    return {
        "a lower mixer_facts or shortlist": (
            BYTES_PER_CANDIDATE * examples * min(rerank.shortlist, entities)
        ),
        "a lower rank": FLOAT * rows * channels * copies,
        "a lower batch_size, or fewer negatives (0 means all)": (
            FLOAT * 2 * training.batch_size * candidates * 2
        ),
        "fewer --modalities": FLOAT * entities * width * 2 * is_saved,
        "neighbours=16": FLOAT * layers * (12 * entities * channels + 40 * facts),
        "rerank=false" if rerank.rerank else "fewer facts": (facts * BYTES_PER_FACT[rerank.rerank]),
    }


def require_room(graph: KnowledgeGraph, plan: Plan, device: torch.device, is_saved: bool) -> None:
    if not plan.training.check_memory:
        return
    own_share = psutil.virtual_memory().available / int(os.environ.get("LOCAL_WORLD_SIZE", 1))
    room = {"memory": (estimate(graph, plan, is_saved), own_share)}
    if device.type == "cuda":
        room["GPU memory"] = estimate(graph, plan, False), torch.cuda.mem_get_info(device)[0]
    for kind, (needs, free) in room.items():
        if sum(needs.values()) > free:
            advice = max(needs, key=needs.__getitem__)
            raise InputError(
                f"This training needs about {sum(needs.values()) / 1e9:,.1f} GB of {kind}, and "
                f"{free / 1e9:,.1f} GB are free. What helps most is {advice}: that part takes "
                f"{needs[advice] / 1e9:,.1f} GB. To try anyway, set check_memory=false."
            )
