"""How alike a term and each entity are."""

import torch
import torch.nn.functional as F
from torch import Tensor
from torch_geometric.data import Data

from mmkg.graph.modalities import NAME, SECOND_NAME
from mmkg.models.former_links import FormerLinks
from mmkg.tasks.analogy.terms import AnalogyQueries

TWIN = 0.98
SHARPNESS = 12.0


class Likeness:
    """Unit vectors in several spaces; zeros for a node that lacks the modality."""

    def __init__(self, model: FormerLinks, graph: Data, structure: Tensor) -> None:
        self.model = model
        self.structure = F.normalize(structure.flatten(1).float().cpu())
        self.of_entities = self._vectors(graph, graph.n_id.cpu())
        self.spaces = [space for space in self.of_entities if space != "structure"]
        """Those of frozen features, which hold no memory of any pair."""

    def compared(self, queries: AnalogyQueries) -> AnalogyQueries:
        """The same `queries`, with their `vectors` and `cosines` filled in."""
        for terms in queries.terms[len(queries.vectors) :]:
            queries.vectors.append(own := self._vectors(terms.nodes, terms.entity))
            queries.cosines.append(
                {space: x @ self.of_entities[space].T for space, x in own.items()}
            )
        return queries

    def is_own(self, queries: AnalogyQueries) -> Tensor:
        """[Q, entities]: C itself; or, for a text or a picture that the graph has too, its owner.
        Their pairs must not come along where pairs of other entities are the evidence."""
        c = queries.c.entity.unsqueeze(1)
        is_own = c == torch.arange(len(self.structure))
        for space in self.spaces:
            is_own |= (queries.cosines[2][space] > TWIN) & (c < 0)
        return is_own

    def like_c(self, queries: AnalogyQueries) -> Tensor:
        """[Q, entities]: the mean cosine in the frozen spaces."""
        if not self.spaces:
            return torch.zeros(len(queries.c.form), len(self.structure))
        vectors, cosines = (
            {s: own[2][s] for s in self.spaces} for own in (queries.vectors, queries.cosines)
        )
        return mean_cosine(vectors, cosines)

    def nearest(self, queries: AnalogyQueries) -> Tensor:
        """[Q, entities]: weights on the other entities that are most like C."""
        is_other = ~self.is_own(queries)
        return (SHARPNESS * self.like_c(queries) * is_other).softmax(1) * is_other

    def _vectors(self, nodes: Data, entity: Tensor) -> dict[str, Tensor]:
        is_entity = (entity >= 0).unsqueeze(1)
        found = {"structure": self.structure[entity] * is_entity}
        if "x_text" in nodes:
            found["text"] = F.normalize(nodes.x_text.float() * nodes.has_text.unsqueeze(1)).cpu()
            if NAME in nodes:
                found["name"] = nodes[NAME].cpu().where(is_entity, found["text"])
            if SECOND_NAME in nodes:
                found["second name"] = nodes[SECOND_NAME].cpu()
        if "x_image" in nodes:
            whitened = self.model.features(nodes)
            parts = [whitened[name] for name in self.model.features if name.startswith("x_image")]
            found["picture"] = F.normalize(torch.cat(parts, 1)).cpu()
        return found


def mean_cosine(vectors: dict[str, Tensor], cosines: dict[str, Tensor]) -> Tensor:
    """Over the spaces in which each term has a vector."""
    spaces = torch.stack([x.any(1) for x in vectors.values()]).sum(0).clamp(min=1)
    return torch.stack(list(cosines.values())).sum(0) / spaces.unsqueeze(1)
