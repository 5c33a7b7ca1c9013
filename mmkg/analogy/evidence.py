"""All that the library knows for or against each candidate as the answer to an analogy."""

import torch
import torch.nn.functional as F
from torch import Tensor

from mmkg.analogy.likeness import Likeness, RelationGuesser
from mmkg.analogy.mart import FormerScorer
from mmkg.analogy.pairs import PairEvidence
from mmkg.analogy.questions import Analogies
from mmkg.analogy.things import Posed, Things
from mmkg.graph.nodes import some_nodes
from mmkg.rerank.evidence import log_shares
from mmkg.rerank.questions import Questions as LinkQuestions
from mmkg.rerank.stages import Stages

Columns = dict[str, Tensor]
RELATIONS_TRIED = 3
LEAST_CHANCE = 0.05
LEAST_LOG_SHARE = -16.0
CROWD = 10


class Evidence:
    def __init__(
        self, analogies: Analogies, former: FormerScorer, links: Stages, names: Tensor
    ) -> None:
        self.former, self.links = former, links
        self.candidates = analogies.candidates
        self.likeness = Likeness(former.model, links.graph, links.first.x, names)
        self.guess = RelationGuesser(analogies, links.first.num_relations)
        self.pairs = PairEvidence(analogies)
        self.crowding = {
            space: self._crowding(x)
            for space, x in self.likeness.of_entities.items()
            if space in ("text", "name")
        }

    @torch.no_grad()
    def __call__(self, posed: Posed, cross_validated: bool = False) -> tuple[Columns, Tensor]:
        """Columns [Q, candidates] with like names for any input, and the relations' chances."""
        a, b, c = posed
        vectors = [self.likeness.vectors(things) for things in posed]
        cosines = [self.likeness.cosines(own) for own in vectors]
        like_a, like_b = (_mean_cosine(vectors[at], cosines[at]) for at in (0, 1))
        chances = self.guess(a, b, like_a, like_b)
        entities = torch.arange(like_a.size(1))
        is_given = {
            n: x.entity.cpu()[:, None] == entities for n, x in zip("abc", posed, strict=True)
        }
        columns = {
            **self._link_columns(c, chances, cross_validated),
            **self.pairs(c.entity.cpu(), chances),
            **{f"given/is {name}": flags for name, flags in is_given.items()},
            "given/repeats the example": is_given["b"]
            & (is_given["a"] & is_given["c"]).any(1, keepdim=True),
        }
        for space in vectors[0]:
            to_a, to_b, to_c = (own[space] for own in cosines)
            columns |= {
                f"{space}/like a": to_a,
                f"{space}/like b": to_b,
                f"{space}/like c": to_c,
                f"{space}/very like c": to_c.relu().square(),
            }
            if space in self.crowding:
                columns[f"{space}/crowding"] = self.crowding[space].expand_as(to_c)
        columns = {name: self._of_candidates(x).float() for name, x in columns.items()}
        columns |= self._word_columns(c)
        # Of course C is like itself. Whether it answers is left to its own flag.
        others = 1 - columns["given/is c"]
        columns = {
            name: x * others if name.startswith((*vectors[0], "words")) else x
            for name, x in columns.items()
        }
        columns["former/log share"] = self.former(posed).log_softmax(1).clamp(min=LEAST_LOG_SHARE)
        return columns, chances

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
                add(name, own, ranker.for_strangers(nodes, relation[own].to(links.device)))
        return {f"links/{name}": x.log().clamp(min=LEAST_LOG_SHARE) for name, x in shares.items()}

    def _word_columns(self, c: Things) -> Columns:
        if not self.links.words:
            return {}
        entity = c.entity.cpu()
        everyone = self.candidates.expand(len(entity), -1)
        found = self.links.words(LinkQuestions.of(entity.clamp(min=0), entity, everyone))
        return {name: torch.from_numpy(x) * (entity >= 0)[:, None] for name, x in found.items()}

    def _of_candidates(self, x: Tensor) -> Tensor:
        return x if x.size(1) == len(self.candidates) else x[:, self.candidates]

    def _crowding(self, x: Tensor) -> Tensor:
        """Some entities are near everything, so being near C says less of them."""
        order = torch.randperm(len(self.candidates), generator=torch.Generator().manual_seed(0))
        others = x[self.candidates[order[:4096]]]
        nearest = (
            (part @ others.T).topk(min(CROWD + 1, len(others))).values for part in x.split(4096)
        )
        return torch.cat([F.pad(own[:, 1:], (0, 1)).mean(1) for own in nearest])


def _mean_cosine(vectors: Columns, cosines: Columns) -> Tensor:
    spaces = torch.stack([x.any(1) for x in vectors.values()]).sum(0).clamp(min=1)
    return torch.stack(list(cosines.values())).sum(0) / spaces.unsqueeze(1)
