"""A graph of training facts, with its held-out facts kept apart."""

from dataclasses import dataclass, field

import torch
from torch import Tensor
from torch_geometric.data import HeteroData

from mmkg.errors import InputError
from mmkg.graph.facts import among
from mmkg.graph.mkg import as_html, facts_of, summary_of, with_facts
from mmkg.graph.split import hold_out


@dataclass(eq=False)
class Dataset:
    """`valid` and `test` are rows of (head, relation, tail), as positions in the vocabularies."""

    graph: HeteroData
    valid: Tensor
    test: Tensor
    warnings: list[str] = field(default_factory=list)
    """What reading the files skipped, merged or had to assume."""
    valid_from_train: bool = False
    """Whether the validation facts were taken out of those supplied for training."""
    test_was_drawn: bool = False

    @classmethod
    def split(cls, graph: HeteroData, seed: int = 0) -> "Dataset":
        train, valid, test = hold_out(facts_of(graph), parts=2, seed=seed)
        return cls(with_facts(graph, train), valid, test, [], True, True)

    @property
    def train(self) -> Tensor:
        return facts_of(self.graph)

    @property
    def splits(self) -> dict[str, Tensor]:
        return {"train": self.train, "valid": self.valid, "test": self.test}

    def held_out(self, split: str) -> Tensor:
        """The facts of a split that can fairly be asked for: those not in training as well."""
        if split not in ("valid", "test"):
            raise InputError(f"There is no held-out split {split!r}. Choose 'valid' or 'test'.")
        facts, train = self.splits[split], self.train
        if split == "test" and self.valid_from_train:
            train = torch.cat([train, self.valid])
        return facts[~among(facts, train)]

    def of_trained_relations(self, facts: Tensor) -> Tensor:
        return facts[
            torch.bincount(self.train[:, 1], minlength=len(self.graph.relations))[facts[:, 1]] > 0
        ]

    def why_no_figure(self, split: str) -> str | None:
        """Why accuracy cannot be measured on a split; None if it can."""
        if len(self.held_out(split)):
            return None
        if len(self.splits[split]):
            cause = "all of its facts are training facts too"
        else:
            cause = (
                "none was supplied, or too few facts could be held out while leaving each entity "
                "and relation in training"
            )
        return f"There is no accuracy figure on a {split} split: {cause}."

    def _repr_html_(self) -> str:
        about = {key: value for key, value in summary_of(self.graph).items() if key != "facts"}
        return as_html(about | {f"{name} facts": len(own) for name, own in self.splits.items()})

    def __repr__(self) -> str:
        sizes = ", ".join(f"{name}={len(facts)}" for name, facts in self.splits.items())
        graph = self.graph
        return f"Dataset(entities={len(graph.entities)}, relations={len(graph.relations)}, {sizes})"
