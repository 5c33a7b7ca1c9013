"""The items of a run that `mmkg train` made, as the known rows for a later sheet."""

from dataclasses import replace

import numpy as np

from mmkg.errors import InputError
from mmkg.graph.catalogue import Catalogue
from mmkg.graph.knowledge_graph import ENTITY
from mmkg.runs.folder import RunFolder
from mmkg.runs.storage import read_run
from mmkg.tasks.catalogue.fill import fitted
from mmkg.tasks.catalogue.items import Vectors
from mmkg.tasks.catalogue.kept import Encoded, KeptRun
from mmkg.tasks.catalogue.of_graph import GraphCatalogue, catalogue_shape, supplied_facts


class TrainedRun:
    """Such a run has no model of `fill`, and keeps all texts of an item but its name as one.

    Attributes:
        catalogue: Its items, with its relations as link columns.
        settings: Those of its encoders.
    """

    def __init__(self, folder: RunFolder) -> None:
        record, data, _ = read_run(folder)
        facts, self._graph = supplied_facts(data), data.graph
        if not (shape := catalogue_shape(data.graph, facts)):
            raise InputError(
                f"The graph in {folder.path} is no catalogue, or a very small one. Give --run a "
                "new folder: `mmkg fill` keeps a run there, and fills later sheets from it."
            )
        self._items = GraphCatalogue(data.graph, facts, shape, record.modalities)
        self.catalogue = self._items.catalogue
        self.settings = record.settings.encoders.model_dump()

    def fitted_for(self, sheet: Catalogue) -> KeptRun:
        """Fit a model to the items, under the column names of a later `sheet`."""
        own, size, vectors = self.catalogue, len(self.catalogue), self._items.vectors
        by_role = {own.roles[column]: texts for column, texts in own.texts.items()}
        first = {sheet.roles[column]: column for column in reversed(sheet.texts)}
        catalogue = replace(
            own,
            roles=sheet.roles,
            texts={first[role]: by_role.get(role, [""] * size) for role in sorted(first)},
            numbers={c: own.numbers.get(c, np.full(size, np.nan)) for c in sheet.numbers},
            links={column: own.links.get(column, [()] * size) for column in sheet.links},
            separators=sheet.separators,
        )
        # Features of the user's own cannot be made for new rows.
        kinds = [kind for kind in vectors.items if self.settings.get(f"{kind}_revision")]
        values = {kind: x for kind, x in vectors.values.items() if kind in kinds}
        vectors = Vectors({kind: vectors.items[kind] for kind in kinds}, values)
        thumbnails = [self._graph[ENTITY].thumbnails[at] for at in self._items.entity.tolist()]
        data = Encoded(catalogue, vectors, thumbnails, [])
        return replace(fitted(data, self.settings)[0], joins_texts=True)
