"""Scores for analogies: a former's alone, or mixed with what the link predictor and pairs say."""

from collections.abc import Mapping

import torch
from torch import Tensor
from torch_geometric.data import Data

from mmkg.graph.dataset import Dataset
from mmkg.graph.nodes import some_nodes
from mmkg.models.former_links import FormerLinks
from mmkg.rerank.evidence import Evidence, inputs_of
from mmkg.rerank.mixer import Mixer, fold_of
from mmkg.rerank.stages import Stages
from mmkg.runs.record import RunRecord
from mmkg.runtime.tensors import prefixed, under
from mmkg.tasks.analogy.kinds.former import FormerEvidence
from mmkg.tasks.analogy.kinds.given import GivenEvidence
from mmkg.tasks.analogy.kinds.links import LinkEvidence
from mmkg.tasks.analogy.kinds.neighbours import NeighbourEvidence
from mmkg.tasks.analogy.kinds.pairs import PairEvidence
from mmkg.tasks.analogy.kinds.resemblance import ResemblanceEvidence
from mmkg.tasks.analogy.likeness import Likeness, RelationGuesser
from mmkg.tasks.analogy.questions import FORMS, Analogies, Questions
from mmkg.tasks.analogy.terms import AnalogyQueries
from mmkg.tasks.links.restore import restored_stages
from mmkg.training.link_predictor import prepared

UNPAIRED = len(FORMS)
"""The mixer has a group for each form of C, and this for an entity that starts no training pair."""


def candidate_nodes(model: FormerLinks, flat: Data, analogies: Analogies) -> Data:
    return prepared(model, some_nodes(flat, analogies.candidates.to(flat.n_id.device)))


class Solver:
    """Without `links` it is the paper's model alone. `names` are as in `Likeness`."""

    def __init__(
        self,
        analogies: Analogies,
        flat: Data,
        model: FormerLinks,
        links: Stages | None,
        names: Tensor,
    ) -> None:
        self.analogies, self.flat, self.model, self.links = analogies, flat, model, links
        self.data, self.device, self.names = analogies.data, flat.n_id.device, names
        self.former = FormerEvidence(model, candidate_nodes(model, flat, analogies))
        self.mixers: dict[str, Mixer] = {}
        if not links:
            return
        self.likeness = Likeness(model, links.context.flat, links.first_stage.x, names)
        self.guess = RelationGuesser(analogies, links.first_stage.num_relations)
        self.pairs, neighbours = PairEvidence(analogies), NeighbourEvidence(analogies)
        # Drawn training pairs are links themselves, so only held-out ones can weigh the neighbours.
        on_held_out, on_training = ([neighbours], None) if analogies.is_drawn else ([], neighbours)
        words = links.second_stage.evidence.get("words") if links.second_stage else None
        self.resemblance = ResemblanceEvidence(
            analogies, self.likeness, self.pairs, on_training, words
        )
        self.evidence: list[Evidence] = [
            LinkEvidence(links),
            self.pairs,
            *on_held_out,
            GivenEvidence(),
        ]
        self.evidence += self.resemblance, self.former
        inputs = [name for kind in self.evidence for name in kind.input_names]
        mixer = Mixer(inputs, UNPAIRED + 1, refit=True)
        self.mixers = {"resemblance": self.resemblance.mixer, "mixer": mixer}

    @torch.no_grad()
    def __call__(
        self, queries: AnalogyQueries, fold: Tensor | None = None
    ) -> tuple[Tensor, Tensor | None]:
        """Scores [Q, candidates]; and, where it is inferred, the chance of each query relation."""
        if not self.mixers:
            return self.former.logits(queries), None
        c = queries.c
        group = c.form.cpu().where((c.entity < 0) | (self.pairs.as_entity[c.entity] > 0), UNPAIRED)
        return self.mixers["mixer"](self.inputs(queries), group, fold), queries.relations

    def score(self, asked: Questions, cross_validated: bool = False) -> Tensor:
        fold = fold_of(asked.given[:, 2]) if cross_validated else None
        return self(AnalogyQueries.of(self.flat, asked, cross_validated), fold)[0]

    @torch.no_grad()
    def inputs(self, queries: AnalogyQueries) -> Tensor:
        """[Q, candidates, columns] for the mixer."""
        queries.relations = self.guess(self.likeness.compared(queries))
        candidates = self.analogies.candidates.expand(len(queries.relations), -1)
        return torch.cat([inputs_of(kind, queries, candidates) for kind in self.evidence]).permute(
            1, 2, 0
        )

    def tensors(self) -> dict[str, Tensor]:
        tensors = {
            **prefixed("questions", self.analogies.tensors()),
            **prefixed("former", self.model.state_dict()),
            **prefixed("links", self.links.tensors() if self.links else {}),
        }
        for name, mixer in self.mixers.items():
            tensors |= prefixed(f"mixers/{name}", mixer.state_dict())
        return tensors | {"names": self.names}

    @classmethod
    def restored(
        cls, data: Dataset, record: RunRecord, tensors: Mapping[str, Tensor], device: torch.device
    ) -> "Solver":
        """The inverse of `tensors`."""
        assert record.settings.former
        model = FormerLinks(data.graph, record.modalities, record.settings.former, record.blueprint)
        model.load_state_dict(under("former", tensors))
        own = under("links", tensors)
        links = restored_stages(data, record.links, own, device) if record.links else None
        analogies = Analogies.unpack(data, under("questions", tensors))
        flat = data.graph.to_flat(record.modalities).to(device)
        solver = cls(analogies, flat, model.to(device), links, tensors["names"])
        for name, mixer in solver.mixers.items():
            if mixer.names != record.mixer_inputs[name]:
                raise ValueError(f"its {name} has other columns")
            mixer.load_state_dict(under(f"mixers/{name}", tensors))
        return solver
