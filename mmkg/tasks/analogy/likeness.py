"""How alike a term and each entity are, and so which relation an example pair shows."""

import torch
import torch.nn.functional as F
from torch import Tensor
from torch_geometric.data import Data

from mmkg.graph.answers import KnownAnswers
from mmkg.graph.facts import as_queries
from mmkg.models.former_links import FormerLinks
from mmkg.runtime.tensors import sampled
from mmkg.tasks.analogy.questions import Analogies
from mmkg.tasks.analogy.terms import AnalogyQueries

SHARPNESS = 20.0
MOST_PAIRS_COMPARED = 100_000
# What is left to the likeness of other pairs when the graph itself links the example's two.
DOUBT = 0.05


class Likeness:
    """Unit vectors in several spaces; zeros for a node that lacks the modality.

    `names` are the features of the entities' bare names, in which a long description cannot drown
    the word itself.
    """

    def __init__(self, model: FormerLinks, graph: Data, structure: Tensor, names: Tensor) -> None:
        self.model, self.names = model, names
        self.structure = F.normalize(structure.flatten(1).float().cpu())
        self.of_entities = self._vectors(graph, graph.n_id.cpu())

    def compared(self, queries: AnalogyQueries) -> AnalogyQueries:
        """The same `queries`, with their `vectors` and `cosines` filled in."""
        for terms in queries.terms[len(queries.vectors) :]:
            queries.vectors.append(own := self._vectors(terms.nodes, terms.entity))
            queries.cosines.append(
                {space: x @ self.of_entities[space].T for space, x in own.items()}
            )
        return queries

    def _vectors(self, nodes: Data, entity: Tensor) -> dict[str, Tensor]:
        found = {"structure": self.structure[entity] * (entity >= 0).unsqueeze(1)}
        if "x_text" in nodes:
            found["text"] = F.normalize(nodes.x_text.float() * nodes.has_text.unsqueeze(1)).cpu()
            if self.names.shape[1:] == found["text"].shape[1:]:
                found["name"] = self.names[entity].where((entity >= 0).unsqueeze(1), found["text"])
        if "x_image" in nodes:
            whitened = self.model.features(nodes)
            parts = [whitened[name] for name in self.model.features if name.startswith("x_image")]
            found["picture"] = F.normalize(torch.cat(parts, 1)).cpu()
        return found


class RelationGuesser:
    """A fact that links A and B names their relation. Otherwise the training pairs vote, each as
    far as its ends are like A and B."""

    def __init__(self, analogies: Analogies, num_relations: int) -> None:
        self.pairs = sampled(analogies.pairs.unique(dim=0), MOST_PAIRS_COMPARED)
        self.links = KnownAnswers(analogies.data.train, ask=lambda f: as_queries(f)[:, [0, 2, 1]])
        self.num_relations = num_relations

    def __call__(self, queries: AnalogyQueries) -> Tensor:
        """The chance of each query relation [Q, relations], for queries that were `compared`."""
        like_a, like_b = map(mean_cosine, queries.vectors[:2], queries.cosines[:2])
        head, relation, tail = self.pairs.T
        # Transposed, since gathering whole rows is far quicker than gathering columns.
        votes = (like_a.T.contiguous()[head] + like_b.T.contiguous()[tail]).mul_(SHARPNESS)
        votes = votes.sub_(votes.amax(0)).clamp_(min=-40).exp_()
        tally = torch.zeros(self.num_relations, len(like_a)).index_add_(0, relation, votes).T
        chances = DOUBT * F.normalize(tally, p=1)
        chances[self.links.of(*(own.entity for own in queries.terms[:2]))] += 1
        return F.normalize(chances, p=1)


def mean_cosine(vectors: dict[str, Tensor], cosines: dict[str, Tensor]) -> Tensor:
    """Over the spaces in which each term has a vector."""
    spaces = torch.stack([x.any(1) for x in vectors.values()]).sum(0).clamp(min=1)
    return torch.stack(list(cosines.values())).sum(0) / spaces.unsqueeze(1)
