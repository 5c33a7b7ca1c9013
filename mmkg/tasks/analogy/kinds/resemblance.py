"""Evidence that holds no memory of the pair itself.

The former and the link predictor know the training pairs by heart, so only validation questions can
weigh them. These columns have a mixer of their own, fitted on the training pairs, which are more.
"""

from collections.abc import Sequence

import torch
import torch.nn.functional as F
from torch import Tensor

from mmkg.rerank import Evidence, Mixer, Queries
from mmkg.rerank.evidence import stacked
from mmkg.runtime.tensors import sampled
from mmkg.tasks.analogy.kinds.base import AnalogyEvidence, among, log_probability, named
from mmkg.tasks.analogy.kinds.pairs import PairEvidence
from mmkg.tasks.analogy.likeness import TWIN, Likeness
from mmkg.tasks.analogy.questions import FORMS, Analogies
from mmkg.tasks.analogy.terms import AnalogyQueries

CROWD = 10
CROWD_SAMPLE = 4096
RANKED = 256
MEASURES = ("like a", "like b", "like c", "very like c", "twin of c", "crowding", "nearest")


class ResemblanceEvidence(AnalogyEvidence):
    """How alike a candidate and the terms are, and what other pairs say of it.

    `stored` are the columns of a stored run's mixer.
    """

    name = "resemblance"
    columns = ("log probability",)

    def __init__(
        self,
        analogies: Analogies,
        likeness: Likeness,
        pairs: PairEvidence,
        neighbours: AnalogyEvidence | None,
        words: Evidence | None,
        others: Sequence[AnalogyEvidence],
        stored: list[str] | None,
    ) -> None:
        super().__init__()
        self.candidates, self.is_drawn = analogies.candidates, analogies.is_drawn
        self.likeness, self.pairs, self.neighbours, self.words = likeness, pairs, neighbours, words
        self.others, spaces = others, likeness.spaces
        self.crowds = {space: self._crowd(likeness.of_entities[space]) for space in spaces}
        self.crossed = [("name", "text"), ("text", "name")] * ("name" in spaces)
        self.names = [
            *(neighbours.input_names if neighbours else ()),
            *(f"{space}/{measure}" for space in spaces for measure in MEASURES),
            *(f"{one} of c like {other}" for one, other in self.crossed),
            "others/answers",
            # A drawn pair is there both ways round, so its answer always occurs.
            *["others/is in any"] * (not self.is_drawn),
            "others/answers the like of c",
            *["place"] * bool(spaces),
            *(words.input_names if words else ()),
            *(name for kind in others for name in kind.input_names),
            "is c",
        ]
        self.mixer = Mixer(stored or self.names, len(FORMS), folds=0, refit=True)

    def about(self, queries: AnalogyQueries) -> list[Tensor]:
        return [log_probability(self.mixer(self.inputs(queries), queries.c.form.cpu()))]

    @torch.no_grad()
    def inputs(self, queries: AnalogyQueries) -> Tensor:
        """[Q, candidates, columns] for its mixer, once the relations have been inferred."""
        likeness, pairs, c = self.likeness, self.pairs, queries.c.entity
        everyone, vectors = self.candidates.expand(len(c), -1), queries.vectors[2]
        columns = [*self.neighbours.about(queries)] if self.neighbours else []
        is_own, is_c = likeness.is_own(queries), c[:, None] == torch.arange(pairs.size)
        for space in likeness.spaces:
            to_a, to_b, to_c = (own[space] for own in queries.cosines)
            columns += to_a, to_b, to_c, to_c.relu().square(), to_c > TWIN, *self.crowds[space]
        columns += (vectors[one] @ likeness.of_entities[other].T for one, other in self.crossed)
        like_c = likeness.like_c(queries) * ~is_c

        # From the pairs that do not start at C.
        answers = pairs.as_answer[self.candidates] - (pairs.answered @ is_own.T.float()).T
        columns.append(answers.log1p())
        if not self.is_drawn:
            columns.append(answers + pairs.as_entity[self.candidates] > 0)
        columns.append((50 * (pairs.answered @ likeness.nearest(queries).T).T).log1p())
        if likeness.spaces:
            best = among(like_c, self.candidates).topk(min(RANKED, everyone.size(1))).indices
            places = (RANKED / torch.arange(1, best.size(1) + 1)).log().expand_as(best)
            columns.append(torch.zeros(everyone.shape).scatter_(1, best, places))
        if self.words:
            columns += (
                self.words(Queries(c.clamp(min=0), c), everyone) * (c >= 0).view(-1, 1, 1)
            ).unbind(2)
        columns += (column for kind in self.others for column in kind.about(queries))
        x = stacked([among(column, self.candidates) for column in (*columns, is_c)], everyone)
        # Of course C is like itself. Whether it answers is left to its own flag.
        x[..., :-1][among(is_c, self.candidates)] = 0
        return named(x, self.names, self.mixer.names)

    def _crowd(self, x: Tensor) -> tuple[Tensor, Tensor]:
        """[1, entities]: the mean and the highest cosine to an entity's neighbours. Some are near
        everything, so being near C says less of them."""
        sample, parts = sampled(self.candidates, CROWD_SAMPLE), []
        for rows in torch.arange(len(x)).split(CROWD_SAMPLE):
            cosines = (x[rows] @ x[sample].T).masked_fill_(rows[:, None] == sample, 0)
            parts.append(F.pad(cosines, (0, CROWD)).topk(CROWD).values)
        nearest = torch.cat(parts).unsqueeze(0)
        return nearest.mean(2), nearest[..., 0]
