"""MarT's two stages (Zhang et al., 2023): the background graph, then analogy prompts."""

import math
from dataclasses import replace

import torch
import torch.nn.functional as F
from torch import Tensor, nn
from torch_geometric.data import Data

from mmkg.graph.knowledge_graph import with_facts
from mmkg.models.former_links import FormerLinks
from mmkg.runs.checkpoints import Checkpoints
from mmkg.runs.settings import AnalogySettings
from mmkg.runtime.compiled import working_time
from mmkg.runtime.tensors import sampled
from mmkg.tasks.analogy.kinds.former import FormerEvidence, states_of
from mmkg.tasks.analogy.metrics import ranks_of
from mmkg.tasks.analogy.questions import ENTITY, TEXT, Analogies
from mmkg.tasks.analogy.terms import AnalogyQueries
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
    started, device = working_time(), next(model.parameters()).device
    facts = analogies.background if len(analogies.background) else analogies.data.train
    batch_size = max(1, settings.batch_size // PROMPTS_PER_FACT)
    steps = min(USUAL_STEPS, 2 * math.ceil(len(facts) / batch_size)) if steps is None else steps
    length = {"epochs": None, "max_epochs": steps or 1, "max_steps": steps or 1}
    # Without steps there is still one, at no rate: its checkpoint marks a folder as resumable.
    idle = {} if steps else {"warmup_steps": 2**62}
    own = settings.updated({"batch_size": batch_size, **length, **idle})
    model.picture_share = PICTURE_SHARE
    flat = with_facts(analogies.data.graph, facts).to_flat(modalities).to(device)
    progress = fit_link_predictor(
        model, flat, own, checkpoints=checkpoints, started=started, label="Learning the graph"
    )
    with torch.no_grad():
        asked = model.former.relations(analogies.pairs[:, 1].unique().to(device))
        model.former.unnamed_relation.weight.copy_(asked.mean(0))
    return progress


class AnalogyTask:
    """L = CE(answer) + w (1 - cos(R_example, R_question) + max(0, cos(A, C)))."""

    def __init__(
        self,
        analogies: Analogies,
        flat: Data,
        candidates: Data,
        settings: AnalogySettings,
        most_validated: int,
    ) -> None:
        self.analogies, self.flat, self.candidates = analogies, flat, candidates
        self.settings = settings
        self.device = flat.n_id.device
        self.train = analogies.questions["train"]
        self.valid = sampled(analogies.questions["valid"], most_validated)
        self.size, self.validation_size = len(self.train), len(self.valid)
        self.others = analogies.other_answers("train", "valid")

    def loss(self, model: nn.Module, rows: Tensor) -> Tensor:
        assert isinstance(model, FormerLinks)
        batch = self.train[rows]
        # Some entities come as bare texts, so that a word from outside the graph is nothing new.
        bare = (batch.forms == ENTITY) & (torch.rand(batch.forms.shape) < self.settings.anonymity)
        batch = replace(batch, forms=batch.forms.where(~bare, TEXT))
        states = states_of(model, AnalogyQueries.of(self.flat, batch))
        tokens, bias = model.tokens(self.candidates)
        column = self.analogies.place(batch).to(self.device)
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
        scorer = FormerEvidence(model, self.candidates)
        ranks = ranks_of(
            lambda asked: scorer.logits(AnalogyQueries.of(self.flat, asked)),
            self.valid[:most],
            self.analogies,
            self.others,
        )
        return ranks.reciprocal().mean().item()
