"""A graph of training facts, with its held-out facts kept apart."""

import re
from collections.abc import Mapping
from dataclasses import KW_ONLY, dataclass, field, replace

import torch
from torch import Tensor

from mmkg.errors import InputError
from mmkg.graph.added import Added
from mmkg.graph.edges import is_within
from mmkg.graph.facts import Facts, among, distinct, no_facts, weights_in
from mmkg.graph.knowledge_graph import (
    ENTITY,
    KnowledgeGraph,
    as_html,
    facts_of,
    has_weights,
    relation_sizes,
    summary_of,
    weighted_facts,
    with_facts,
)
from mmkg.graph.repeats import without_repeats
from mmkg.graph.split import draw_like, hold_out
from mmkg.runtime.console import a_few, counted

SPLITS = ("train", "valid", "test")


@dataclass(eq=False)
class Dataset:
    """A `graph` of training facts, with its held-out facts kept apart.

    `train`, `valid` and `test` are the true facts: [n, 3] rows of (head, relation, tail), as
    positions in the graph's vocabularies. `facts` gives a split's weights and false facts as well.
    """

    graph: KnowledgeGraph
    valid: Tensor
    test: Tensor
    warnings: list[str] = field(default_factory=list)
    """What reading the files skipped, merged or had to assume."""
    valid_from_train: bool = False
    """Whether the validation facts were taken out of those supplied for training."""
    test_was_drawn: bool = False
    """Whether the test facts were too."""
    _: KW_ONLY
    weighted: dict[str, Facts] = field(default_factory=dict)
    """True facts with weights, by the split that gave them. A weight is looked up by its fact, so
    it follows the fact into any other split."""
    false: dict[str, Facts] = field(default_factory=dict)
    """The facts that are known to be false, by split."""
    added: Added | None = None
    """What came from `mmkg add`."""
    roles: list[tuple[str, str, str, str]] = field(default_factory=list)
    """The file, name, role and reason of each column that was read. A run does not store it."""

    @classmethod
    def of(
        cls, graph: KnowledgeGraph, supplied: Mapping[str, Facts], seed: int, warnings: list[str]
    ) -> "Dataset":
        """A data set of facts as they were read, which may repeat.

        Args:
            graph: The entities, the relations and their details, without edges.
            supplied: The facts of "train", and of "valid" and "test" where there are such files.
                Without "valid", the missing splits are drawn from "train".
            seed: For that draw.
            warnings: What reading has to report. This adds to it.
        """
        splits = without_repeats(supplied, graph, warnings)
        true, false = splits["train"].true, splits["train"].false
        if len(false) and not len(true):
            raise InputError("All training facts are marked as false. Training needs true ones.")
        if "valid" not in supplied:
            missing = [name for name in SPLITS[1:] if name not in supplied]
            parts = hold_out(true.triples, len(missing), seed)
            false_rows = draw_like(false.triples, [len(part) for part in parts], seed)
            for name, part, rows in zip(["train", *missing], parts, false_rows, strict=True):
                own = Facts(part, None if true.weight is None else weights_in(part, true))
                splits[name] = Facts.cat([own, false[rows]]) if len(rows) else own
            if missing == ["valid"] and len(parts[1]):
                warnings.append(
                    f"There is no valid file, so {counted(len(parts[1]), 'training fact')} will "
                    "serve for validation."
                )
        drawn = "valid" not in supplied, supplied.keys() == {"train"}
        return cls(graph, no_facts(), no_facts(), warnings, *drawn).with_splits(splits)

    @classmethod
    def split(cls, graph: KnowledgeGraph, seed: int = 0) -> "Dataset":
        """Hold out a tenth of a graph's facts for validation, and another for testing.

        Args:
            graph: A subgraph becomes a graph of its own. Edge weights go with their facts.
            seed: For the draw.
        """
        graph = graph.standalone()
        facts = weighted_facts(graph).cpu()
        require_splittable(graph, facts.triples)
        return cls.of(graph, {"train": facts}, seed, [])

    def checked(self) -> "Dataset":
        """This data set as a run would store it, after whatever was done to `graph`.

        Raises:
            InputError: If the graph has what is no fact, or the other facts no longer fit it.
        """
        graph, facts = self.graph.standalone(), weighted_facts(self.graph).cpu()
        rows = self.graph[ENTITY].n_id
        beside = (own.triples for own in (*self.false.values(), *self.weighted.values()))
        ends = torch.cat([self.valid, self.test, *beside])[:, ::2]
        if len(ends) and not (rows.equal(graph[ENTITY].n_id) and is_within(ends, len(rows))):
            raise InputError(
                "The data set's graph has lost or reordered entities, so its held-out facts may "
                "mean others. Give the graph alone, to be split anew; or, if they are in its "
                "numbers, make the Dataset of graph.standalone()."
            )
        _require_facts(facts.triples)
        # Edges that are as `with_facts` left them stay shared, as a copy may take gigabytes.
        as_built = [(ENTITY, f"r{r}", ENTITY) for r in range(len(graph.relations))]
        if graph.edge_types != as_built or not distinct(facts.triples).equal(facts.triples):
            graph = with_facts(graph, facts)
        return replace(self, graph=graph)

    @property
    def train(self) -> Tensor:
        """[n, 3] the facts of `graph`, on the CPU."""
        return facts_of(self.graph)

    @property
    def splits(self) -> dict[str, Tensor]:
        """The [n, 3] true facts of "train", "valid" and "test"."""
        return {"train": self.train, "valid": self.valid, "test": self.test}

    @property
    def false_facts(self) -> Tensor:
        """[n, 3] facts that are known to be false, from all splits."""
        return distinct(Facts.cat(list(self.false.values())).triples)

    @property
    def supplied(self) -> Tensor:
        """[n, 3] facts of all splits, true and false. A fact may occur twice."""
        return torch.cat([*self.splits.values(), self.false_facts])

    @property
    def refuted(self) -> Tensor:
        """[n, 3] facts that are never suggested: the false ones that training has not as true."""
        false = self.false_facts
        return false[~among(false, self.train)] if len(false) else false

    @property
    def removed(self) -> Tensor:
        """[n, 3] those of the false facts that `mmkg add --remove` took out."""
        return self.added.removed if self.added else no_facts()

    @property
    def is_weighted(self) -> bool:
        """Whether any fact, true or false, has a weight."""
        return (
            bool(self.weighted)
            or any(own.weight is not None for own in self.false.values())
            or (has_weights(self.graph) and weighted_facts(self.graph).weight is not None)
        )

    def facts(self, split: str) -> Facts:
        """A split's true facts, in the order of `train`, `valid` or `test`, then its false ones.

        `label` is always there, and `weight` if any fact of the data set has one.

        Args:
            split: "train", "valid" or "test".
        """
        if split not in SPLITS:
            raise InputError(f"There is no split {split!r}. Choose 'train', 'valid' or 'test'.")
        splits = self.splits
        true = Facts(splits[split], label=torch.ones(len(splits[split]), dtype=torch.bool))
        if self.is_weighted:
            # Only from facts that have left their split: a test file sets no training weight.
            moved = [
                own[~among(own.triples, splits[name])]
                for name, own in self.weighted.items()
                if name != split
            ]
            edges = [weighted_facts(self.graph).cpu()] if split == "train" else []
            given = Facts.cat([*edges, self.weighted.get(split, true[:0]), *moved])
            true.weight = weights_in(true.triples, given)
        return Facts.cat([true, self.false.get(split, true[:0])])

    def false_in(self, split: str) -> Facts:
        """The facts that a `split` gives as false."""
        return self.false.get(split, Facts(no_facts()))

    def with_splits(self, splits: Mapping[str, Facts]) -> "Dataset":
        """The same entities and relations with the facts of `splits`, each given once."""
        given = {name: splits.get(name, Facts(no_facts())) for name in SPLITS}
        true = {name: own.true for name, own in given.items()}
        return replace(
            self,
            graph=with_facts(self.graph, true["train"]),
            valid=true["valid"].triples,
            test=true["test"].triples,
            weighted={name: own for name, own in true.items() if _any_weight(own)},
            false={
                name: own if _any_weight(own) else replace(own, weight=None)
                for name in SPLITS
                if len(own := given[name].false)
            },
        )

    def with_more(self, facts: Mapping[str, Facts]) -> "Dataset":
        """A data set with these `facts` too, by split. A new weight replaces a fact's old one."""
        splits = {split: self.facts(split) for split in SPLITS}
        for split, own in facts.items():
            splits[split] = self._each_once(Facts.cat([own, splits[split]]))
        return self.with_splits(splits)

    def _each_once(self, facts: Facts) -> Facts:
        """With the first weight that it is given."""
        if facts.weight is not None:
            facts = replace(facts, weight=weights_in(facts.triples, facts))
        return without_repeats({"": facts}, self.graph, [])[""]

    def all_in_training(self) -> "Dataset":
        """Every split joined to "train". A training fact keeps its label and any weight of its own.

        Any other fact is false if one split says so.
        """
        facts = Facts.cat([self.facts(split) for split in SPLITS])
        if self.false:
            facts = facts[among(facts.triples, self.refuted) != facts.label]
        joined = self.with_splits({"train": self._each_once(facts)})
        return replace(joined, valid_from_train=False, test_was_drawn=False)

    def held_out(self, split: str) -> Tensor:
        """The [n, 3] facts of a `split` that can fairly be asked for: not learned from too.

        It is "valid" or "test". Validation facts steer the training, so they are no test.
        """
        if split not in ("valid", "test"):
            raise InputError(f"There is no held-out split {split!r}. Choose 'valid' or 'test'.")
        if split == "valid":
            return self.valid[~among(self.valid, self.train)]
        return self.test[~among(self.test, torch.cat([self.train, self.valid]))]

    def left_out(self, split: str) -> tuple[int, int]:
        """How many facts of `split` are not `held_out`: as training facts, and as validation ones.

        Each counts once. Validation facts that were supplied for training count as training facts.
        """
        facts = self.splits[split]
        total = len(facts) - len(self.held_out(split))
        in_train = total if self.valid_from_train else int(among(facts, self.train).sum())
        return in_train, total - in_train

    def of_trained_relations(self, facts: Tensor) -> Tensor:
        """Those of the [n, 3] `facts` whose relation has a training fact."""
        return facts[relation_sizes(self.graph)[facts[:, 1]] > 0]

    def why_no_figure(self, split: str) -> str | None:
        """Why accuracy cannot be measured on a `split`; None if it can."""
        if len(self.held_out(split)):
            return None
        if len(self.splits[split]):
            kinds = "training or validation" if self.left_out(split)[1] else "training"
            cause = f"all of its facts are {kinds} facts too"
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


def require_splittable(graph: KnowledgeGraph, facts: Tensor) -> None:
    """Refuse [n, 3] `facts` of `graph` from which no fair split can be drawn."""
    _require_facts(facts)
    used = (graph.relations.ids[r] for r in facts[:, 1].bincount().nonzero().flatten().tolist())
    if derived := [id_ for id_ in used if re.fullmatch(r"metapath_\d+", id_)]:
        raise InputError(
            f"The edges of {a_few(derived)} were made of facts that would now be held out, and so "
            "give them away. Split first: data.graph = AddMetaPaths(...)(data.graph)."
        )


def _require_facts(facts: Tensor) -> None:
    if not len(facts):
        raise InputError("The graph holds no facts: it has no edge to train on.")


def _any_weight(facts: Facts) -> bool:
    return facts.weight is not None and not facts.weight.isnan().all()
