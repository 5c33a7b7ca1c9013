"""MarT's two stages (Zhang et al., 2023): the background graph, then analogy prompts."""

import math
from dataclasses import replace

import torch
import torch.nn.functional as F
from torch import Tensor, nn
from torch_geometric.data import Data

from mmkg.former.model import AnalogyStates
from mmkg.graph.dataset import Dataset
from mmkg.graph.facts import no_facts
from mmkg.graph.knowledge_graph import with_facts
from mmkg.models.former_links import FormerLinks
from mmkg.runs.checkpoints import Checkpoints
from mmkg.runtime.compiled import working_time
from mmkg.tasks.analogy.metrics import ranks_of
from mmkg.tasks.analogy.questions import ENTITY, PICTURE, TEXT, Analogies
from mmkg.tasks.analogy.settings import AnalogySettings
from mmkg.tasks.analogy.terms import Posed, pose
from mmkg.training.links import fit_link_predictor
from mmkg.training.progress import Progress
from mmkg.training.settings import TrainingSettings

LABEL_SMOOTHING = 0.1
# MarT shows a fact's ends as text and text, picture and text, or two pictures, at .4, .3 and .3.
PICTURE_SHARE = 0.45
PROMPTS_PER_FACT = 4
USUAL_STEPS = 100


def pretrain(
    model: FormerLinks,
    analogies: Analogies,
    modalities: list[str],
    settings: TrainingSettings,
    steps: int | None,
    checkpoints: Checkpoints | None,
) -> Progress:
    """Masked entities and masked relations of the background graph."""
    started, device = working_time(), model.codes.weight.device
    facts = analogies.background if len(analogies.background) else analogies.data.train
    data = Dataset(with_facts(analogies.data.graph, facts), no_facts(), no_facts())
    batch_size = max(1, settings.batch_size // PROMPTS_PER_FACT)
    steps = min(USUAL_STEPS, 2 * math.ceil(len(facts) / batch_size)) if steps is None else steps
    own = replace(
        settings, epochs=None, max_epochs=steps or 1, max_steps=steps or 1, batch_size=batch_size
    )
    if not steps:
        # Still one step, at no rate: the first stage's checkpoint marks a folder as resumable.
        own = replace(own, warmup_steps=2**62)
    model.picture_share = PICTURE_SHARE
    flat = data.graph.to_flat(modalities).to(device)
    progress = fit_link_predictor(
        model, flat, own, checkpoints=checkpoints, started=started, label="Learning the graph"
    )
    with torch.no_grad():
        asked = model.former.relations(analogies.pairs[:, 1].unique().to(device))
        model.former.unnamed_relation.weight.copy_(asked.mean(0))
    return progress


def read(model: FormerLinks, posed: Posed) -> AnalogyStates:
    shown = (model.shown(model.prepare(own.nodes), own.form == PICTURE) for own in posed)
    return model.former.ask_analogy(*shown)


class FormerScorer:
    """A former at rest, which scores the candidates as answers to analogies."""

    def __init__(self, model: FormerLinks, candidates: Data) -> None:
        """`candidates` are prepared nodes."""
        self.model = model.eval()
        with torch.no_grad():
            self.tokens, self.bias = model.tokens(candidates)

    @torch.no_grad()
    def __call__(self, posed: Posed) -> Tensor:
        return (read(self.model, posed).answer @ self.tokens.T + self.bias).float().cpu()


class AnalogyTask:
    """L = CE(answer) + w (1 - cos(R_example, R_question) + max(0, cos(A, C)))."""

    def __init__(
        self,
        analogies: Analogies,
        graph: Data,
        candidates: Data,
        settings: AnalogySettings,
        most_validated: int,
    ) -> None:
        self.analogies, self.graph, self.candidates = analogies, graph, candidates
        self.settings = settings
        self.device = graph.n_id.device
        self.train = analogies.questions["train"]
        self.valid = analogies.questions["valid"].sample(most_validated)
        self.size, self.validation_size = len(self.train), len(self.valid)
        self.others = analogies.other_answers("train", "valid")

    def loss(self, model: nn.Module, rows: Tensor) -> Tensor:
        assert isinstance(model, FormerLinks)
        batch = self.train[rows]
        # Some entities come as bare texts, so that a word from outside the graph is nothing new.
        bare = (batch.forms == ENTITY) & (torch.rand(batch.forms.shape) < self.settings.anonymity)
        states = read(model, pose(self.graph, replace(batch, forms=batch.forms.where(~bare, TEXT))))
        tokens, bias = model.tokens(self.candidates)
        column = torch.searchsorted(self.analogies.candidates, batch.answer).to(self.device)
        logits = states.answer @ tokens.T + bias
        apart = 1 - F.cosine_similarity(states.example_relation, states.question_relation)
        alike = F.cosine_similarity(states.example_head, states.question).relu()
        return (
            F.cross_entropy(logits, column, label_smoothing=LABEL_SMOOTHING)
            + self.settings.relaxation * (apart + alike).mean()
            + model.former.regulariser()
        )

    def mrr(self, model: nn.Module, most: int | None = None) -> float:
        assert isinstance(model, FormerLinks)
        scorer = FormerScorer(model, self.candidates)
        ranks = ranks_of(
            lambda asked: scorer(pose(self.graph, asked)),
            self.valid[:most],
            self.analogies,
            self.others,
        )
        return ranks.reciprocal().mean().item()
