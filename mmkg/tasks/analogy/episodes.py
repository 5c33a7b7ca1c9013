"""Fresh training analogies: a fact, after another fact of its relation as the example."""

import torch
from torch import Tensor

from mmkg.graph.answers import KnownAnswers
from mmkg.graph.facts import as_queries
from mmkg.runs.settings import AnalogySettings
from mmkg.tasks.analogy.questions import ENTITY, TEXT, Analogies, Examples, Questions


class Episodes:
    """A model that meets a question with one example only can answer it by heart. Here each gets a
    new example every time, and some give way to questions about the background graph."""

    def __init__(self, analogies: Analogies, settings: AnalogySettings) -> None:
        self.train, self.settings = analogies.questions["train"], settings
        # Drawn questions are about the background graph already.
        background = as_queries(analogies.background)[: 0 if analogies.is_drawn else None]
        self.background = background[torch.isin(background[:, 2], analogies.candidates)]
        pools = analogies.pairs.unique(dim=0), background
        self.examples = [Examples(pool) for pool in pools]
        self.answers = [KnownAnswers(pool, ask=lambda rows: rows) for pool in pools]
        self.candidates = analogies.candidates

    def __call__(self, rows: Tensor) -> tuple[Questions, Tensor]:
        """Questions in the place of these `rows` of the training questions, and the share
        [Q, candidates] that each candidate has in a question's training answers."""
        asked = self.train[rows]
        swapped = int(self.settings.background_share * len(rows)) * bool(len(self.background))
        queries = (
            torch.stack([asked.given[:, 2], asked.relation, asked.answer], 1)[swapped:],
            self.background[torch.randint(max(1, len(self.background)), (swapped,))],
        )
        parts = zip(queries, self.examples, self.answers, strict=True)
        given, targets = map(torch.cat, zip(*(self._drawn(*part) for part in parts), strict=True))
        _, relation, answer = torch.cat(queries).T
        # One mode for the whole batch, which then needs little padding.
        forms = asked.forms[:1].expand_as(given)
        # An input without its id must be understood from its text, as a user's new word must.
        bare = (forms == ENTITY) & (torch.rand(forms.shape) < self.settings.anonymity)
        return Questions(given, forms.where(~bare, TEXT), answer, relation), targets

    def _drawn(
        self, queries: Tensor, examples: Examples, answers: KnownAnswers
    ) -> tuple[Tensor, Tensor]:
        entity, relation, _ = queries.T
        example = examples.drawn_for(queries)
        # A fact that is alone in its relation is its own example.
        example = example.where(example >= 0, queries[:, [0, 2]])
        row, answer = answers.of(entity, relation)
        listed = torch.isin(answer, self.candidates)
        targets = torch.zeros(len(queries), len(self.candidates))
        targets[row[listed], torch.searchsorted(self.candidates, answer[listed])] = 1
        return torch.cat([example, entity[:, None]], 1), targets / targets.sum(1, keepdim=True)
