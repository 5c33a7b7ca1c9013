"""What speaks for a candidate without any memory of the pair itself.

The former and the link predictor know the training pairs by heart, so only validation questions can
weigh them. These columns can be weighed on the training pairs, which are many more.
"""

import torch
import torch.nn.functional as F
from torch import Tensor

from mmkg.rerank.questions import Questions as LinkQuestions
from mmkg.rerank.words import Words
from mmkg.tasks.analogy.likeness import Likeness, mean_cosine
from mmkg.tasks.analogy.mixer import Columns
from mmkg.tasks.analogy.pairs import PairEvidence
from mmkg.tasks.analogy.questions import Analogies
from mmkg.tasks.analogy.terms import Posed

CROWD = 10
CROWD_SAMPLE = 4096
RANKED = 256
TWIN = 0.98


class Resemblance:
    def __init__(
        self, analogies: Analogies, likeness: Likeness, pairs: PairEvidence, words: Words | None
    ) -> None:
        self.analogies, self.likeness, self.pairs, self.words = analogies, likeness, pairs, words
        self.spaces = [space for space in likeness.of_entities if space != "structure"]
        self.crowds = {space: self._crowd(likeness.of_entities[space]) for space in self.spaces}

    def __call__(self, posed: Posed, vectors: list[Columns], cosines: list[Columns]) -> Columns:
        """Columns [Q, candidates], from the vectors of A, B and C and their cosines to entities."""
        c, own = posed[2].entity.cpu(), {space: vectors[2][space] for space in self.spaces}
        is_c = c[:, None] == torch.arange(self.pairs.size)
        columns = {} if self.analogies.is_drawn else self.pairs.links(c)
        for space in self.spaces:
            to_a, to_b, to_c = (one[space] for one in cosines)
            crowding, nearest = self.crowds[space]
            columns |= {
                f"{space}/like a": to_a,
                f"{space}/like b": to_b,
                f"{space}/like c": to_c,
                f"{space}/very like c": to_c.relu().square(),
                f"{space}/twin of c": to_c > TWIN,
                f"{space}/crowding": crowding.expand_as(to_c),
                f"{space}/nearest": nearest.expand_as(to_c),
            }
        if "name" in self.spaces:
            for one, other in (("name", "text"), ("text", "name")):
                columns[f"{one} of c like {other}"] = own[one] @ self.likeness.of_entities[other].T
        like_c = torch.zeros(is_c.shape)
        if self.spaces:
            like_c = mean_cosine(own, {space: cosines[2][space] for space in own}) * ~is_c
        # A text or a picture that the graph has too must not bring its owner's pairs along.
        is_own = is_c.clone()
        for space in self.spaces:
            is_own |= (cosines[2][space] > TWIN) & (c < 0).unsqueeze(1)
        columns |= self.pairs.of_others(is_own, like_c)
        like_c, is_c = self.of_candidates(like_c), self.of_candidates(is_c)
        columns = {name: self.of_candidates(x) for name, x in columns.items()}
        if self.spaces:
            best = like_c.topk(min(RANKED, like_c.size(1))).indices
            places = (RANKED / torch.arange(1, best.size(1) + 1)).log().expand_as(best)
            columns["place"] = torch.zeros_like(like_c).scatter_(1, best, places)
        # Of course C is like itself. Whether it answers is left to its own flag.
        others = (~is_c).float()
        return {name: x * others for name, x in (columns | self._words(c)).items()} | {
            "is c": 1 - others
        }

    def of_candidates(self, x: Tensor) -> Tensor:
        candidates = self.analogies.candidates
        return x if x.size(1) == len(candidates) else x[:, candidates]

    def _words(self, c: Tensor) -> Columns:
        if not self.words:
            return {}
        everyone = self.analogies.candidates.expand(len(c), -1)
        found = self.words(LinkQuestions.of(c.clamp(min=0), c, everyone))
        return {name: torch.from_numpy(x) * (c >= 0)[:, None] for name, x in found.items()}

    def _crowd(self, x: Tensor) -> tuple[Tensor, Tensor]:
        """Each entity's mean and highest cosine to its neighbours. Some are near everything, so
        being near C says less of them."""
        candidates = self.analogies.candidates
        order = torch.randperm(len(candidates), generator=torch.Generator().manual_seed(0))
        sample, parts = candidates[order[:CROWD_SAMPLE]], []
        for rows in torch.arange(len(x)).split(CROWD_SAMPLE):
            cosines = (x[rows] @ x[sample].T).masked_fill_(rows[:, None] == sample, 0)
            parts.append(F.pad(cosines, (0, CROWD)).topk(CROWD).values)
        nearest = torch.cat(parts)
        return nearest.mean(1), nearest[:, 0]
