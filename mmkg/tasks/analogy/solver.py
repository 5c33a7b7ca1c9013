"""Scores for analogies: a former's alone, or mixed with what the link predictor and pairs say."""

from collections.abc import Collection, Mapping
from functools import cached_property

import torch
from torch import Tensor
from torch_geometric.data import Data

from mmkg.graph.answers import KnownAnswers
from mmkg.graph.dataset import Dataset
from mmkg.graph.facts import as_queries
from mmkg.graph.knowledge_graph import KnowledgeGraph, entity_names
from mmkg.graph.modalities import NAME, SECOND_NAME
from mmkg.graph.nodes import some_nodes
from mmkg.models.former_links import FormerLinks
from mmkg.rerank.evidence import Evidence, inputs_of
from mmkg.rerank.mixer import Mixer, fold_of
from mmkg.rerank.stages import Stages
from mmkg.runs.record import RunRecord
from mmkg.runtime.tensors import prefixed, under
from mmkg.tasks.analogy.kinds.base import AnalogyEvidence, named
from mmkg.tasks.analogy.kinds.former import FormerEvidence
from mmkg.tasks.analogy.kinds.given import GivenEvidence
from mmkg.tasks.analogy.kinds.links import LinkEvidence
from mmkg.tasks.analogy.kinds.neighbours import NeighbourEvidence
from mmkg.tasks.analogy.kinds.pairs import PairEvidence
from mmkg.tasks.analogy.kinds.resemblance import ResemblanceEvidence
from mmkg.tasks.analogy.kinds.spelling import SpellingEvidence
from mmkg.tasks.analogy.kinds.typical import TypicalEvidence
from mmkg.tasks.analogy.likeness import Likeness
from mmkg.tasks.analogy.paths import Walks
from mmkg.tasks.analogy.questions import FORMS, Analogies, Questions
from mmkg.tasks.analogy.relations import RelationGuesser
from mmkg.tasks.analogy.terms import AnalogyQueries
from mmkg.tasks.links.restore import restored_stages
from mmkg.training.link_predictor import prepared

STORED_NAMES = {NAME: "names", SECOND_NAME: "second names"}
UNPAIRED = len(FORMS)
"""The mixer has a group for each form of C, and this for an entity that starts no training pair."""


def flat_graph(
    graph: KnowledgeGraph, modalities: Collection[str], names: Mapping[str, Tensor]
) -> Data:
    """With the features of the entities' `names`. The first must be like those of their texts."""
    flat = graph.to_flat(modalities)
    if "x_text" in flat and NAME in names and names[NAME].shape == flat.x_text.shape:
        flat.update({name: names[name] for name in STORED_NAMES if name in names})
    return flat


def candidate_nodes(model: FormerLinks, flat: Data, analogies: Analogies) -> Data:
    return prepared(model, some_nodes(flat, analogies.candidates.to(flat.n_id.device)))


class Solver:
    """Without `links` it is the paper's model alone.

    Args:
        flat: From `flat_graph`.
        names_relations: Whether the former was trained to name an example's relation.
        stored: The columns of a stored run's mixers.
    """

    def __init__(
        self,
        analogies: Analogies,
        flat: Data,
        model: FormerLinks,
        links: Stages | None,
        names_relations: bool,
        stored: Mapping[str, list[str]] = {},
    ) -> None:
        self.analogies, self.flat, self.model, self.links = analogies, flat, model, links
        self.data, self.device = analogies.data, flat.n_id.device
        self.num_relations: int = flat.num_query_relations
        self.infers_relations = names_relations or links is not None
        self.former = FormerEvidence(model, candidate_nodes(model, flat, analogies))
        self.mixers: dict[str, Mixer] = {}
        if not links:
            return
        self.likeness = Likeness(model, flat, links.model.vectors(links.first_stage.x))
        self.guess = RelationGuesser(analogies, self.num_relations)
        self.pairs, neighbours = (
            PairEvidence(analogies),
            NeighbourEvidence(analogies, self.likeness),
        )
        # Drawn training pairs are links themselves, so only held-out ones can weigh the neighbours.
        on_held_out, on_training = ([neighbours], None) if analogies.is_drawn else ([], neighbours)
        words = links.second_stage.evidence.get("words") if links.second_stage else None
        pairs, candidates = self.pairs.pairs, analogies.candidates
        others: list[AnalogyEvidence] = [
            TypicalEvidence(pairs, candidates, self.likeness, self.num_relations)
        ]
        if "has_text" in flat:
            others.append(SpellingEvidence(pairs, entity_names(self.data.graph)))
        self.resemblance = ResemblanceEvidence(
            *(analogies, self.likeness, self.pairs, on_training, words, others),
            stored.get("resemblance"),
        )
        self.evidence: list[Evidence] = [
            *(LinkEvidence(links), self.pairs, *on_held_out),
            *(GivenEvidence(), self.resemblance, self.former),
        ]
        self.names = [name for kind in self.evidence for name in kind.input_names]
        mixer = Mixer(stored.get("mixer", self.names), UNPAIRED + 1, refit=True)
        self.mixers = {"resemblance": self.resemblance.mixer, "mixer": mixer}

    @cached_property
    def trained(self) -> KnownAnswers:
        """The answers that the training facts give."""
        return self.links.context.trained() if self.links else KnownAnswers(self.data.train)

    @cached_property
    def shares(self) -> Tensor:
        """[query relations]: the share that each has in the training facts."""
        counts = torch.bincount(as_queries(self.data.train)[:, 1], minlength=self.num_relations)
        return counts / counts.sum()

    @cached_property
    def walks(self) -> Walks:
        assert self.links
        return Walks(self.links)

    @torch.no_grad()
    def __call__(self, queries: AnalogyQueries, fold: Tensor | None = None) -> Tensor:
        """Scores [Q, candidates]."""
        if not self.mixers:
            return self.former.logits(queries)
        return self.mixers["mixer"](self.inputs(queries), self.group(queries), fold)

    def score(self, asked: Questions, cross_validated: bool = False) -> Tensor:
        fold = fold_of(asked.given[:, 2]) if cross_validated else None
        return self(AnalogyQueries.of(self.flat, asked, cross_validated), fold)

    @torch.no_grad()
    def infer(self, queries: AnalogyQueries) -> AnalogyQueries:
        """The same `queries` with their `relations`, unless they have them or none is inferred."""
        if self.links:
            self.likeness.compared(queries)
        if queries.relations is None and self.infers_relations:
            queries.relations = (
                self.guess(queries) if self.links else self.former.relations(queries)
            )
        return queries

    @torch.no_grad()
    def inputs(self, queries: AnalogyQueries) -> Tensor:
        """[Q, candidates, columns] for the mixer."""
        candidates = self.analogies.candidates.expand(len(self.infer(queries).chances), -1)
        x = torch.cat([inputs_of(kind, queries, candidates) for kind in self.evidence])
        return named(x.permute(1, 2, 0), self.names, self.mixers["mixer"].names)

    def group(self, queries: AnalogyQueries) -> Tensor:
        """The mixer's group of each query."""
        c = queries.c
        return c.form.cpu().where((c.entity < 0) | (self.pairs.as_entity[c.entity] > 0), UNPAIRED)

    def tensors(self) -> dict[str, Tensor]:
        tensors = {
            **prefixed("questions", self.analogies.tensors()),
            **prefixed("former", self.model.state_dict()),
            **prefixed("links", self.links.tensors() if self.links else {}),
        }
        for name, mixer in self.mixers.items():
            tensors |= prefixed(f"mixers/{name}", mixer.state_dict())
        return tensors | {key: self.flat[n] for n, key in STORED_NAMES.items() if n in self.flat}

    @classmethod
    def restored(
        cls, data: Dataset, record: RunRecord, tensors: Mapping[str, Tensor], device: torch.device
    ) -> "Solver":
        """The inverse of `tensors`."""
        assert record.settings.former
        assert record.settings.analogy
        model = FormerLinks(data.graph, record.modalities, record.settings.former, record.blueprint)
        model.load_state_dict(under("former", tensors))
        own = under("links", tensors)
        links = restored_stages(data, record.links, own, device) if record.links else None
        analogies = Analogies.unpack(data, under("questions", tensors))
        names = {name: tensors[key] for name, key in STORED_NAMES.items() if key in tensors}
        flat = flat_graph(data.graph, record.modalities, names).to(device)
        naming = record.settings.analogy.relation_naming > 0
        solver = cls(analogies, flat, model.to(device), links, naming, record.mixer_inputs)
        for name, mixer in solver.mixers.items():
            if not {*mixer.names} <= {*(solver if name == "mixer" else solver.resemblance).names}:
                raise ValueError(f"its {name} has other columns")
            mixer.load_state_dict(under(f"mixers/{name}", tensors))
        return solver
