"""A data set as JSON and tensors, the form in which a run keeps it."""

from collections.abc import Collection, Mapping, Sequence
from typing import Any

import torch
from torch import Tensor

from mmkg.graph.added import Added
from mmkg.graph.dataset import SPLITS, Dataset
from mmkg.graph.entity_types import types_of
from mmkg.graph.facts import Facts, no_facts
from mmkg.graph.knowledge_graph import ENTITY, build_graph
from mmkg.graph.modalities import features_of
from mmkg.graph.vocabulary import Vocabulary
from mmkg.runtime.tensors import prefixed, under


def pack(data: Dataset, modalities: Collection[str]) -> tuple[dict[str, Any], dict[str, Tensor]]:
    """JSON values and tensors that hold `data`, with the features of these `modalities`.

    Picture paths are left out: they mean nothing once a run has moved.
    """
    graph, nodes = data.graph, data.graph[ENTITY]
    words = {
        "entities": {"ids": graph.entities.ids, "names": graph.entities.names},
        "relations": {"ids": graph.relations.ids, "names": graph.relations.names},
        "texts": list(nodes.texts),
        "number_names": list(graph.number_names),
        "warnings": data.warnings,
        "valid_from_train": data.valid_from_train,
        **({"types": types} if any(types := types_of(graph)) else {}),
        **({"added": data.added.pack()} if data.added else {}),
    }
    on_nodes = {"numbers": nodes.numbers, **features_of(graph, modalities)}
    tensors = prefixed("facts", data.splits) | prefixed(ENTITY, on_nodes)
    for split in SPLITS if data.is_weighted or data.false else ():
        facts = data.facts(split)
        if len(facts.false):
            tensors[f"false_facts/{split}"] = facts.false.triples
        if facts.weight is not None:
            tensors[f"fact_weights/{split}"] = facts.weight
    return words, tensors


def unpack(words: Mapping[str, Any], tensors: Mapping[str, Tensor]) -> Dataset:
    """The data set that `pack` gave `words` and `tensors` for, with any thumbnails among them."""
    entities, relations = Vocabulary(**words["entities"]), Vocabulary(**words["relations"])
    graph = build_graph(entities, relations, no_facts())
    graph.number_names = words["number_names"]
    graph[ENTITY].texts = words["texts"]
    if "types" in words:
        graph[ENTITY].types = [tuple(own) for own in words["types"]]
    graph[ENTITY].update(under(ENTITY, tensors))
    if files := unpack_thumbnails(tensors):
        graph[ENTITY].thumbnails = files
    data = Dataset(graph, no_facts(), no_facts(), words["warnings"], words["valid_from_train"])
    data.added = Added.unpack(words["added"]) if "added" in words else None
    return data.with_splits({split: _facts(tensors, split) for split in SPLITS})


def _facts(tensors: Mapping[str, Tensor], split: str) -> Facts:
    true, weight = tensors[f"facts/{split}"], tensors.get(f"fact_weights/{split}")
    if (false := tensors.get(f"false_facts/{split}")) is None:
        return Facts(true, weight)
    triples = torch.cat([true, false])
    return Facts(triples, weight, torch.arange(len(triples)) < len(true))


def unpack_thumbnails(tensors: Mapping[str, Tensor]) -> list[bytes]:
    stored = under("thumbnails", tensors)
    files = stored["bytes"].split(stored["sizes"].tolist()) if stored else ()
    return [file.numpy().tobytes() for file in files]


def pack_thumbnails(files: Sequence[bytes]) -> dict[str, Tensor]:
    """All thumbnails as [bytes] content and [entities] sizes; nothing if there is none."""
    if not any(files):
        return {}
    content = torch.frombuffer(bytearray(b"".join(files)), dtype=torch.uint8)
    return prefixed("thumbnails", {"bytes": content, "sizes": torch.tensor(list(map(len, files)))})
