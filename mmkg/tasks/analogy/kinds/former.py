"""Evidence from the paper's model."""

import torch
from torch import Tensor
from torch_geometric.data import Data

from mmkg.former.model import AnalogyStates
from mmkg.models.former_links import FormerLinks
from mmkg.tasks.analogy.kinds.base import AnalogyEvidence, log_probability
from mmkg.tasks.analogy.questions import PICTURE
from mmkg.tasks.analogy.terms import AnalogyQueries


class FormerEvidence(AnalogyEvidence):
    """A former at rest, which scores the `candidates`, prepared nodes, as answers."""

    name = "former"
    columns = ("log probability",)

    def __init__(self, model: FormerLinks, candidates: Data) -> None:
        super().__init__()
        self.model = model.eval()
        with torch.no_grad():
            self.tokens, self.bias = model.tokens(candidates)

    @torch.no_grad()
    def logits(self, queries: AnalogyQueries) -> Tensor:
        return (states_of(self.model, queries).answer @ self.tokens.T + self.bias).float().cpu()

    def about(self, queries: AnalogyQueries) -> list[Tensor]:
        return [log_probability(self.logits(queries))]


def states_of(model: FormerLinks, queries: AnalogyQueries) -> AnalogyStates:
    inputs = (
        model.prompt_input(model.prepare(own.nodes), own.form == PICTURE) for own in queries.terms
    )
    return model.former.ask_analogy(*inputs)
