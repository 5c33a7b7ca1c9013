"""Training a former's entity tokens alone, as MKGformer does before anything else."""

import copy

import torch
import torch.nn.functional as F
from torch import Tensor
from torch_geometric.data import Data

from mmkg.former.shortcut import Shortcut
from mmkg.graph.modalities import PICTURE_TOKENS
from mmkg.models.former_links import FormerLinks, answer_logits
from mmkg.training import LinkPredictor, TrainingSettings, fit_link_predictor, prepared
from mmkg.training.optimizers import Optimizers, tables_and_rest
from mmkg.training.progress import Checkpointer

BATCH_SIZE = 512
LEAST_BATCHES = 16
MOST_STEPS = 20_000
TABLE_RATE, DENSE_RATE = 0.03, 0.002
# Precisions of Gaussian priors, times the share of entities that have one fact only. Codes and
# maps can only memorise such facts, and would drown the likeness of the texts.
CODE_PRECISION, MAP_PRECISION = 16.0, 120.0


class TokenPredictor(LinkPredictor):
    """Link prediction with a `FormerLinks`' tokens and a `Shortcut`. No tower runs, so a fact costs
    less than a hundredth of what it does in a prompt. `whole` is the graph that it trains on."""

    reads_edges = False

    def __init__(self, model: FormerLinks, whole: Data) -> None:
        super().__init__()
        degrees = whole.edge_index[0].unique(return_counts=True)[1]
        self.model, self.num_entities = model, len(degrees)
        self.prior_weight = (degrees == 1).float().mean().item() / (2 * whole.num_edges)
        self.shortcut = model.shortcut or Shortcut(*model.former.relations.weight.shape[::-1])

    def embed(self, flat: Data) -> Tensor:
        """A node's token and bias as an answer, then its token and identity as an input."""
        token, bias = self.model.tokens(flat)
        visible = self.model.visible(flat)[0]
        shown = token if visible is flat else self.model.tokens(visible)[0]
        return torch.cat([token, bias[:, None], shown, visible.has_structure[:, None]], 1)

    def score(
        self, x: Tensor, entity: Tensor, relation: Tensor, candidates: Tensor | None = None
    ) -> Tensor:
        answers, inputs = x.chunk(2, 1)
        candidates = torch.arange(len(x), device=x.device) if candidates is None else candidates
        known, answers = inputs.index_select(0, entity), answers.index_select(0, candidates)
        chances = F.one_hot(relation, self.shortcut.relations.num_embeddings).float()
        state, self_score = self.shortcut(known[:, :-1], chances, 0.0)
        is_known = (entity[:, None] == candidates) & (known[:, -1:] > 0)
        return answer_logits(state, answers[:, :-1], answers[:, -1], self_score, is_known)

    def score_relations(self, x: Tensor, entity: Tensor, answer: Tensor) -> Tensor | None:
        """So the cue for a pair learns to be like its relation's token."""
        former, shown = self.model.former, x.chunk(2, 1)[1][:, :-1]
        if "pair" not in former.cues:
            return None
        cue = former.pair_cue(shown.index_select(0, entity), shown.index_select(0, answer))
        return cue @ former.relations.weight.T

    def extra_loss(self, flat: Data, x: Tensor) -> Tensor:
        codes = self.model.codes(flat.n_id)[:, 1:].square().sum(1).mean() * self.num_entities
        maps = self.shortcut.relations.weight[:, :-1].square().sum()
        return self.prior_weight * (CODE_PRECISION * codes + MAP_PRECISION * maps)

    def optimizers(self, settings: TrainingSettings) -> Optimizers:
        tables, dense = tables_and_rest(self)
        return {
            "tables": torch.optim.Adam(tables, settings.learning_rate, fused=True),
            "dense": torch.optim.Adam(dense, settings.dense_learning_rate, fused=True),
        }

    def learned_state(self) -> dict[str, Tensor]:
        return {n: x for n, x in self.state_dict().items() if ".towers." not in n}


def fit_tokens(
    model: FormerLinks,
    flat: Data,
    settings: TrainingSettings,
    checkpoints: Checkpointer | None,
    rate_share: float = 1.0,
) -> float:
    """For the model's `token_epochs`, within the time limit of these `settings`. Gives the seconds
    that it took, with those before a resumption."""
    if not (epochs := model.former.settings.token_epochs) or not flat.num_edges:
        return 0.0
    flat = copy.copy(prepared(model, flat))
    del flat[PICTURE_TOKENS]
    own = TrainingSettings(
        seed=settings.seed,
        time_limit=settings.time_limit,
        max_epochs=epochs,
        max_steps=MOST_STEPS,
        batch_size=max(1, min(BATCH_SIZE, flat.num_edges // (2 * LEAST_BATCHES))),
        relation_weight=1,
        learning_rate=rate_share * TABLE_RATE,
        dense_learning_rate=rate_share * DENSE_RATE,
        checkpoint_seconds=settings.checkpoint_seconds,
    )
    alone = TokenPredictor(model, flat).to(flat.n_id.device)
    label = "Training the entities' tokens"
    return fit_link_predictor(alone, flat, own, checkpoints=checkpoints, label=label).seconds
