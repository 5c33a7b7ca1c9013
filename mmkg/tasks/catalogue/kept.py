"""A catalogue with what was learned from it, which can be stored and asked about new rows."""

import json
import re
from collections import defaultdict, deque
from collections.abc import Hashable, Iterable, Sequence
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
from mmkg.graph.vocabulary import spelling_key
from mmkg.runs.folder import RunFolder
from mmkg.runs.names import MANIFEST
from mmkg.runtime.device import seeded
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
    joins_texts: bool = False
    """Whether its one text column holds all of a sheet's, as in a run of a graph."""

    @property
    def catalogue(self) -> Catalogue:
        return self.data.catalogue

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
        stored, (text, *tensors) = folder.read(*PARTS)
        with folder.reading(MANIFEST):
            record, words = FillRecord.model_validate(stored), json.loads(text.read_bytes())
            features, weights = map(safetensors.torch.load_file, tensors)
            with seeded(0, torch.device("cpu")):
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
        texts = {column: new.texts.get(column, [""] * size) for column in own.texts}
        parts = [cells for column, cells in new.texts.items() if new.roles[column] == "text"]
        for column in (c for c in texts if self.joins_texts and own.roles[c] == "text"):
            texts[column] = [" ".join(filter(None, row)) for row in zip(*parts, strict=True)]
        return replace(
            new,
            roles=own.roles,
            texts=texts,
            numbers={c: new.numbers.get(c, np.full(size, np.nan)) for c in own.numbers},
            links={column: new.links.get(column, [()] * size) for column in own.links},
            separators=own.separators | new.separators,
        )

    def places_in(self, new: Catalogue, by_id: bool) -> list[int | None]:
        """For each of the run's items, the same item of a later sheet that is `aligned`.

        A wrong match would hand an item another's verdicts. A missed one lets it vouch for itself.
        """
        old = self.data.catalogue
        if by_id:
            places = _places(*([*map(_lasting_id, own.ids, own.names)] for own in (old, new)))
            # Some exports number their rows from the start each time.
            pairs = [
                (own, new.names[at])
                for own, at in zip(old.names, places, strict=True)
                if at is not None
            ]
            named = [before == now for before, now in pairs if before and now]
            if 2 * sum(named) >= len(named):
                return places
        texts = [(old.texts[c], own) for c, own in new.texts.items() if any(own)]
        numbers = [
            (old.numbers[c].astype(str), own.astype(str))
            for c, own in new.numbers.items()
            if not np.isnan(own).all()
        ]
        if not texts and not numbers:
            # Only their order is left, and it counts if most rows have the links that they had.
            rows = (zip(*own.links.values(), strict=True) for own in (old, new))
            same = sum(before == now and any(now) for before, now in zip(*rows, strict=False))
            size = len(new) if 2 * same > len(old) else 0
            return _places(range(len(old)), range(size))
        exact, by_text = _places_by(texts + numbers), _places_by(texts) if texts else []
        # If most of the run's texts come again, it is the same sheet, with new prices or stock.
        if 2 * sum(at is not None for at in by_text) > len(old):
            taken = set(exact)
            return [
                b if a is None and b not in taken else a
                for a, b in zip(exact, by_text, strict=True)
            ]
        return exact

    def verdicts_on(self, new: Catalogue, places: Sequence[int | None]) -> list[Verdict]:
        """The run's verdicts on the items that a later sheet has too, under that sheet's ids.

        An accepted value yields to another that was typed into its cell since.
        """
        place = dict(zip(self.data.catalogue.ids, places, strict=True))
        judged = {(own.id, own.column, spelling_key(own.value)) for own in self.data.verdicts}
        found = []
        for own in self.data.verdicts:
            if (at := place[own.id]) is not None:
                cell = {(own.id, own.column, spelling_key(v)) for v in new.links[own.column][at]}
                if cell <= judged or not own.accepted or own.column in new.separators:
                    found.append(own._replace(id=new.ids[at]))
        return found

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


def _lasting_id(id_: str, name: str) -> Hashable:
    """An item whose id is blank was named after its row, which another may have next week."""
    return (name,) if re.fullmatch(r"row \d+", id_) else id_


def _places_by(columns: Sequence[tuple[Any, Any]]) -> list[int | None]:
    """Rows are the same if they agree in these columns, each given as it was and as it is."""
    return _places(*(zip(*own, strict=True) for own in zip(*columns, strict=True)))


def _places(old: Iterable[Hashable], new: Iterable[Hashable]) -> list[int | None]:
    """Each old key's place among the new ones. Equal keys are paired in their order."""
    free = defaultdict[Hashable, deque[int]](deque)
    for at, key in enumerate(new):
        free[key].append(at)
    return [free[key].popleft() if free[key] else None for key in old]
