"""All that the library knows for or against each candidate as the answer to an analogy."""

import torch
from torch import Tensor

from mmkg.graph.nodes import some_nodes
from mmkg.rerank.evidence import log_shares
from mmkg.rerank.stages import Stages
from mmkg.tasks.analogy.likeness import Likeness, RelationGuesser, mean_cosine
from mmkg.tasks.analogy.mart import FormerScorer
from mmkg.tasks.analogy.mixer import Columns, mixed
from mmkg.tasks.analogy.pairs import PairEvidence
from mmkg.tasks.analogy.questions import Analogies
from mmkg.tasks.analogy.resemblance import Resemblance
from mmkg.tasks.analogy.terms import Posed, Things

RELATIONS_TRIED = 3
LEAST_CHANCE = 0.05
LEAST_LOG_SHARE = -16.0


class Evidence:
    def __init__(
        self, analogies: Analogies, former: FormerScorer, links: Stages, names: Tensor
    ) -> None:
        self.former, self.links, self.is_drawn = former, links, analogies.is_drawn
        self.likeness = Likeness(former.model, links.graph, links.first.x, names)
        self.guess = RelationGuesser(analogies, links.first.num_relations)
        self.pairs = PairEvidence(analogies)
        self.resemblance = Resemblance(analogies, self.likeness, self.pairs, links.words)

    @torch.no_grad()
    def resemblances(self, posed: Posed) -> Columns:
        return self.resemblance(posed, *self._compared(posed))

    @torch.no_grad()
    def __call__(
        self, posed: Posed, weights: Tensor, cross_validated: bool
    ) -> tuple[Columns, Tensor]:
        """Columns [Q, candidates] with like names for any input, and the relations' chances.

        `weights` [forms, columns] make one column of the resemblances.
        """
        (a, b, c), (vectors, cosines) = posed, self._compared(posed)
        chances = self.guess(a, b, *(mean_cosine(vectors[at], cosines[at]) for at in (0, 1)))
        entities = [things.entity.cpu() for things in posed]
        is_a, is_b, is_c = (own[:, None] == torch.arange(self.pairs.size) for own in entities)
        columns = {
            **self._link_columns(c, chances, cross_validated),
            **self.pairs(entities[2], chances),
            # Drawn training pairs are links themselves, so only held-out ones can weigh these.
            **(self.pairs.links(entities[2]) if self.is_drawn else {}),
            "given/is a": is_a,
            "given/is b": is_b,
            "given/is c": is_c,
            "given/repeats the example": is_b & (is_a & is_c).any(1, keepdim=True),
        }
        columns = {name: self.resemblance.of_candidates(x).float() for name, x in columns.items()}
        scores = {
            "resemblance": mixed(self.resemblance(posed, vectors, cosines), weights[c.form.cpu()]),
            "former": self.former(posed),
        }
        shares = {name: x.log_softmax(1).clamp(min=LEAST_LOG_SHARE) for name, x in scores.items()}
        return columns | shares, chances

    def _compared(self, posed: Posed) -> tuple[list[Columns], list[Columns]]:
        vectors = [self.likeness.vectors(things) for things in posed]
        return vectors, [self.likeness.cosines(own) for own in vectors]

    def _link_columns(self, c: Things, chances: Tensor, cross_validated: bool) -> Columns:
        """What the link predictor says of (C, relation, ?), averaged over the likely relations."""
        links = self.links
        best, relations = chances.topk(min(RELATIONS_TRIED, chances.size(1)))
        row, place = (best >= best[:, :1].clamp(max=LEAST_CHANCE)).nonzero().T
        relation, weight, entity = relations[row, place], best[row, place], c.entity.cpu()[row]
        shares = {name: torch.zeros(len(chances), links.graph.num_nodes) for name in links.rankers}

        def add(name: str, own: Tensor, scores: Tensor) -> None:
            trained = links.trained().of(entity[own], relation[own])
            share = log_shares(scores.float().cpu(), trained).clamp(2 * LEAST_LOG_SHARE, 0).exp()
            shares[name].index_add_(0, row[own], share * weight[own, None])

        if (own := entity >= 0).any():
            asked = entity[own].to(links.device), relation[own].to(links.device)
            add("embedding", own, links.scorer("entities", cross_validated)(*asked))
            if "features" in shares:
                add("features", own, links.rankers["features"](*asked))
        if (own := entity < 0).any():
            nodes = some_nodes(c.nodes, row[own].to(links.device))
            for name, ranker in links.rankers.items():
                add(name, own, ranker.for_new_entities(nodes, relation[own].to(links.device)))
        return {f"links/{name}": x.log().clamp(min=LEAST_LOG_SHARE) for name, x in shares.items()}
