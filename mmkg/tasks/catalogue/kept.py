"""A catalogue with what was learned from it, which can be stored and asked about new rows."""

import json
from collections import Counter
from collections.abc import Hashable, Sequence
from dataclasses import dataclass, replace
from typing import Any, Literal

import numpy as np
import safetensors.torch
import torch
from pydantic import BaseModel

from mmkg import __version__
from mmkg.errors import InputError
from mmkg.graph.catalogue import Catalogue, Verdict
from mmkg.graph.packing import pack_thumbnails, unpack_thumbnails
from mmkg.runs.folder import MANIFEST, RunFolder
from mmkg.runs.storage import is_for_fill
from mmkg.runtime.tensors import prefixed, to_bytes, under
from mmkg.tasks.catalogue.findings import Accuracy
from mmkg.tasks.catalogue.items import Vectors
from mmkg.tasks.catalogue.model import CellModel

PARTS = ("catalogue.json", "features.safetensors", "weights.safetensors")


class FillRecord(BaseModel, defer_build=True):
    """The content of `run.json`. `views`, `network` and `mixer_inputs` give the model's shape."""

    mmkg: str = __version__
    task: Literal["catalogue"] = "catalogue"
    settings: dict[str, Any]
    accuracy: dict[str, Accuracy]
    views: dict[str, list[str]]
    network: bool
    mixer_inputs: list[str]


@dataclass(frozen=True)
class Encoded:
    """A catalogue with its frozen features, its thumbnails, and the verdicts that it has taken."""

    catalogue: Catalogue
    vectors: Vectors
    thumbnails: list[bytes]
    verdicts: list[Verdict]


@dataclass(frozen=True)
class KeptRun:
    data: Encoded
    model: CellModel
    settings: dict[str, Any]
    """Those of the encoders."""
    accuracy: dict[str, Accuracy]

    def save(self, folder: RunFolder) -> None:
        catalogue, vectors, model = self.data.catalogue, self.data.vectors, self.model
        words = {name: getattr(catalogue, name) for name in _WORDS}
        words |= {"numbers": list(catalogue.numbers), "verdicts": self.data.verdicts}
        words["values"] = {modality: list(own) for modality, own in vectors.values.items()}
        numbers = np.array([*catalogue.numbers.values()], float).reshape(-1, len(catalogue))
        features = prefixed("items", vectors.items) | pack_thumbnails(self.data.thumbnails)
        features |= {
            f"values/{m}": torch.stack([*own.values()]) for m, own in vectors.values.items()
        }
        features["numbers"] = torch.from_numpy(numbers)
        record = FillRecord(
            settings=self.settings,
            accuracy=self.accuracy,
            views={column: kernel.names for column, kernel in model.kernels.items()},
            network=model.mixer.network,
            mixer_inputs=model.mixer.names,
        )
        contents = json.dumps(words).encode(), to_bytes(features), to_bytes(model.state_dict())
        folder.write(record.model_dump(), dict(zip(PARTS, contents, strict=True)))

    @classmethod
    def load(cls, folder: RunFolder) -> "KeptRun":
        if not is_for_fill(folder):
            raise InputError(
                f"{folder.path} was made by `mmkg train`. Give --run a new folder: `mmkg fill` "
                "keeps its own run there, and fills later sheets from it."
            )
        stored, (text, *tensors) = folder.read(*PARTS)
        with folder.reading(MANIFEST):
            record, words = FillRecord.model_validate(stored), json.loads(text)
            features, weights = map(safetensors.torch.load, tensors)
            model = CellModel(record.views, record.network)
            if model.mixer.names != record.mixer_inputs:
                raise ValueError("its mixer reads other evidence")
            model.load_state_dict(weights)
            size = len(words["ids"])
            words["links"] = {c: list(map(tuple, cells)) for c, cells in words["links"].items()}
            numbers = dict(zip(words["numbers"], features["numbers"].numpy(), strict=True))
            catalogue = Catalogue(
                **{n: words[n] for n in _WORDS}, numbers=numbers, pictures=[()] * size
            )
            named = words["values"].items()
            values = {m: dict(zip(own, features[f"values/{m}"], strict=True)) for m, own in named}
            vectors = Vectors(under("items", features), values)
            thumbnails = unpack_thumbnails(features) or [b""] * size
            data = Encoded(catalogue, vectors, thumbnails, [Verdict(*v) for v in words["verdicts"]])
        return cls(data, model, record.settings, record.accuracy)

    def aligned(self, new: Catalogue) -> Catalogue:
        """A later sheet with the run's columns in the run's order, empty where it lacks them."""
        own, size = self.data.catalogue, len(new)
        for column, role in new.roles.items():
            if role not in ("ignore", "picture", own.roles.get(column)):
                raise InputError(
                    f"{column!r} is no {role} column in the run. To change roles, keep a new run."
                )
        return replace(
            new,
            roles=own.roles,
            texts={column: new.texts.get(column, [""] * size) for column in own.texts},
            numbers={c: new.numbers.get(c, np.full(size, np.nan)) for c in own.numbers},
            links={column: new.links.get(column, [()] * size) for column in own.links},
            separators=own.separators | new.separators,
        )

    def places_in(self, new: Catalogue, by_id: bool) -> list[int | None]:
        """For each of the run's items, the same item of a later sheet that is `aligned`."""
        places = {key: at for at, key in enumerate(_keys(new, by_id))}
        return [places.get(key) for key in _keys(self.data.catalogue, by_id)]

    def verdicts_on(self, new: Catalogue, places: Sequence[int | None]) -> list[Verdict]:
        """The run's verdicts on the items that a later sheet has too, under that sheet's ids."""
        pairs = zip(self.data.catalogue.ids, places, strict=True)
        ids = {id_: new.ids[at] for id_, at in pairs if at is not None}
        return [own._replace(id=ids[own.id]) for own in self.data.verdicts if own.id in ids]

    def after(self, new: Encoded, places: Sequence[int | None]) -> Encoded:
        """The `new` items, then those of the run's that have no place among them."""
        old, rest = self.data.catalogue, [at for at, place in enumerate(places) if place is None]
        first, size, taken = new.catalogue, len(new.catalogue), set(new.catalogue.ids)

        def both(own: Sequence[Any], kept: Sequence[Any]) -> list[Any]:
            return [*own, *(kept[at] for at in rest)]

        ids = {old.ids[at]: old.ids[at] + " of the run" * (old.ids[at] in taken) for at in rest}
        catalogue = replace(
            first,
            ids=[*first.ids, *ids.values()],
            names=both(first.names, old.names),
            texts={c: both(first.texts[c], own) for c, own in old.texts.items()},
            numbers={
                c: np.concatenate([first.numbers[c], x[rest]]) for c, x in old.numbers.items()
            },
            pictures=both(first.pictures, old.pictures),
            links={c: both(first.links[c], own) for c, own in old.links.items()},
        )
        kept = self.data.vectors
        items = {
            modality: torch.cat(
                [new.vectors.items.get(modality, x.new_zeros(size, x.size(1))), x[rest]]
            )
            for modality, x in kept.items.items()
        }
        values = {m: {**new.vectors.values.get(m, {}), **own} for m, own in kept.values.items()}
        earlier = [own._replace(id=ids[own.id]) for own in self.data.verdicts if own.id in ids]
        thumbnails = both(new.thumbnails, self.data.thumbnails)
        return Encoded(catalogue, Vectors(items, values), thumbnails, earlier + new.verdicts)


_WORDS = ("ids", "names", "roles", "texts", "links", "separators")


def _keys(catalogue: Catalogue, by_id: bool) -> Sequence[Hashable]:
    """Without ids, rows are the same if their texts and numbers are, and they come as often."""
    if by_id:
        return catalogue.ids
    numbers = ([*map(str, own)] for own in catalogue.numbers.values())
    seen: Counter[Hashable] = Counter()
    keys = []
    for row in zip([""] * len(catalogue), *catalogue.texts.values(), *numbers, strict=True):
        seen[row] += 1
        keys.append((row, seen[row]))
    return keys
