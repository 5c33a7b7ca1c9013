"""Training the second stage. Only the mixers learn from validation facts."""

from collections.abc import Collection, Sequence
from contextlib import nullcontext
from dataclasses import replace

import torch

from mmkg.errors import InputError
from mmkg.evaluation.ranks import chunk_size
from mmkg.graph.answers import KnownAnswers
from mmkg.graph.facts import QUESTIONS
from mmkg.graph.knowledge_graph import ENTITY, query_relations_in
from mmkg.paths.index import SHORT_HOPS
from mmkg.rerank.evidence import Evidence
from mmkg.rerank.kinds.counts import RELATION_SIZE
from mmkg.rerank.kinds.paths import PathEvidence
from mmkg.rerank.mixer import Mixer, fold_of
from mmkg.rerank.mixer_fit import Examples, choose_mixer
from mmkg.rerank.own_evidence import OwnEvidence, copied, extra_state, load_extra_state
from mmkg.rerank.reranker import Reranker
from mmkg.rerank.second_stage import SecondStage, SecondStageRecord, evidence_for
from mmkg.rerank.settings import RerankSettings
from mmkg.rerank.stages import Stages
from mmkg.runtime import processes
from mmkg.runtime.budget import Budget
from mmkg.runtime.console import name_of, note, progress
from mmkg.runtime.device import seeded
from mmkg.training.settings import TrainingSettings
from mmkg.training.validation import Validation

VALIDATION_FACTS = 1000
MOST_RELATION_QUERIES = 6000


def fit_second_stage(
    stages: Stages,
    settings: RerankSettings,
    training: TrainingSettings,
    budget: Budget,
    own: Sequence[Evidence] = (),
) -> None:
    """Gives `stages` its second stage, with a user's `own` evidence."""
    context = stages.context
    optional = ["types"] * any(context.graph[ENTITY].types) + ["false"] * bool(len(context.false))
    evidence = evidence_for(context, settings, own, optional)
    if settings.hops:
        longest = context.index.longest_body
        context.hops = settings.hops if longest == SHORT_HOPS else min(settings.hops, longest)
    own = [evidence[kind.name] for kind in own]
    _fit_evidence(stages, evidence, [kind.name for kind in own], training, budget)
    described = {kind.name: OwnEvidence(str(name_of(kind)), [*kind.columns]) for kind in own}
    record = SecondStageRecord(context.hops, own_evidence=described, optional=optional)
    stage = stages.second_stage = SecondStage(settings, record, context.rules, evidence)
    if not processes.rank():
        most = settings.mixer_facts
        _fit_mixer(stages, stage, "entities", 2 * most, budget.part(0.85))
        _fit_mixer(stages, stage, "relations", min(most, MOST_RELATION_QUERIES), budget)
        for kind in own:
            if not _has_effect(kind, stage.mixers.get("entities")):
                note(
                    f"Warning: the evidence {kind.name} has no effect. It did not help on the "
                    "validation facts, or there are too few of those and it has no prior."
                )
    _adopt_the_first_process(stages, stage)


def refit_second_stage(
    stages: Stages, earlier: Stages, training: TrainingSettings, budget: Budget
) -> None:
    """The evidence is fitted afresh on the facts of `stages`, under the `earlier` mixers."""
    old, context = earlier.second_stage, stages.context
    assert old
    context.hops = old.record.hops
    evidence = {name: copied(kind, context) for name, kind in old.evidence.items()}
    _fit_evidence(stages, evidence, old.record.own_evidence, training, budget)
    stage = replace(old, rules=context.rules, evidence=evidence, mixers=dict(old.mixers))
    if "entities" in old.mixers:
        sources = query_relations_in(earlier.data.graph, stages.data.graph)
        known = sources[: context.flat.num_query_relations]
        stage.mixers["entities"] = old.mixers["entities"].renumbered(known)
    stages.second_stage = stage
    _adopt_the_first_process(stages, stage)


def prepare_for_fitting(stages: Stages, training: TrainingSettings) -> None:
    """Gives the context what `Evidence.fit` may read."""
    most = min(VALIDATION_FACTS, training.validation_facts)
    stages.context.settings = training
    stages.context.validation = Validation(stages.data, most, stages.device)


def _fit_evidence(
    stages: Stages,
    evidence: dict[str, Evidence],
    own: Collection[str],
    training: TrainingSettings,
    budget: Budget,
) -> None:
    prepare_for_fitting(stages, training)
    context, stages.context.budget = stages.context, budget
    # Counted first, since they take their share of the whole budget.
    _ = context.rules
    for name, kind in evidence.items():
        kind.attach(context)
        # A user's kind is seeded as it is when a stored run fits it again.
        with seeded(training.seed, stages.device) if name in own else nullcontext():
            kind.train().fit(context.graph)
        kind.eval()
        if isinstance(kind.columns, str) or len({*kind.columns}) < len(kind.columns):
            raise InputError(f"The columns of {name} must be a tuple of different names.")
        if name in own:
            # What would keep the run from opening shows now.
            load_extra_state(kind, extra_state(kind))
    context.validation = None


def _has_effect(kind: Evidence, mixer: Mixer | None) -> bool:
    if mixer is None:
        return False
    own = [mixer.names.index(name) for name in kind.input_names]
    return bool(mixer.prior[own].any() or (mixer.shared[..., own] * mixer.scale[own]).any())


def _adopt_the_first_process(stages: Stages, stage: SecondStage) -> None:
    if processes.count() > 1:
        stored = processes.from_first(lambda: (stage.record, stage.tensors()))
        parts = stages.context, stage.settings, *stored, stage.evidence
        stages.second_stage = SecondStage.restored(*parts, is_fitted=True)


def _fit_mixer(stages: Stages, stage: SecondStage, asked: str, most: int, budget: Budget) -> None:
    prior = _in_mixing_order(stages.reranker(asked))
    if asked == "entities":
        prior.pop(RELATION_SIZE, None)  # It is the same for all candidates.
    examples, answers = _examples(stages, asked, [*prior], most, budget.part(0.5))
    groups = stages.context.flat.num_query_relations if asked == "entities" else 1
    mixer, choice = choose_mixer(
        examples, prior, groups, answers, budget.part(1).share_left, stage.settings.mixer
    )
    stage.record.choices[asked] = choice
    if choice.mixer != "none":
        stage.mixers[asked], stage.record.inputs[asked] = mixer, mixer.names


def _in_mixing_order(reranker: Reranker) -> dict[str, float]:
    """The prior, with the columns about paths of one length side by side. The order decides each
    column's starting weights, and so what a seed gives."""
    prior = reranker.prior()
    kinds = [kind for kind in reranker.evidence if isinstance(kind, PathEvidence)]
    lengths = {n: c[-1] for k in kinds for n, c in zip(k.input_names, k.columns, strict=True)}
    by_length = iter(sorted(lengths, key=lengths.__getitem__))
    return {name: prior[name] for name in (next(by_length) if n in lengths else n for n in prior)}


def _examples(
    stages: Stages, asked: str, names: list[str], most: int, budget: Budget
) -> tuple[Examples, int]:
    """From a sample of the validation queries; and the number of their answers."""
    data, reranker, ask = stages.data, stages.reranker(asked), QUESTIONS[asked]
    valid = data.of_trained_relations(data.held_out("valid"))
    held_out = KnownAnswers(valid, ask=ask)
    # Without any, a training query gives the examples their shape. It has no right answer.
    queries = ask(valid if len(valid) else data.train[:1])[:, :2].unique(dim=0)
    queries = queries[torch.randperm(len(queries))[:most]]
    parts, answers = [], 0
    with progress(f"Weighing evidence for {asked}", len(queries), unit=" queries") as bar:
        for chunk in queries.split(chunk_size(len(data.graph.entities))):
            given = chunk[:, 0].contiguous(), chunk[:, 1].contiguous()
            listed, cells = reranker.shortlist(given), held_out.of(*given)
            x, right = reranker.inputs(listed, names).half(), listed.marks(cells)
            wrong = ~right & ~listed.marks(listed.trained)
            examples = Examples(x, reranker.group(given), fold_of(*given), right, wrong)
            parts.append(examples[right.any(1)])
            answers += len(cells[0])
            bar.update(len(chunk))
            if not budget.in_time():
                break
    return Examples.cat(parts), answers
