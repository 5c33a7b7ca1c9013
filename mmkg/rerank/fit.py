"""Training the second stage. Only the mixers see validation facts."""

import dataclasses
import math

import torch

from mmkg.evaluation.ranks import chunk_size
from mmkg.graph.answers import KnownAnswers
from mmkg.graph.facts import QUESTIONS
from mmkg.graph.knowledge_graph import query_relations_in
from mmkg.paths import count_rules
from mmkg.rerank.mixer import fold_of, stacked
from mmkg.rerank.mixing import Examples, choose_mixer
from mmkg.rerank.path_model import fit_path_model
from mmkg.rerank.questions import Questions
from mmkg.rerank.second_stage import SecondStage
from mmkg.rerank.settings import RerankSettings
from mmkg.rerank.stages import Stages
from mmkg.runtime import processes
from mmkg.runtime.budget import Budget
from mmkg.runtime.compiled import working_time
from mmkg.runtime.console import progress
from mmkg.runtime.device import reseed
from mmkg.training.links import fit_link_predictor
from mmkg.training.settings import TrainingSettings
from mmkg.training.validation import Validation

# Past this mean degree, three hops lead almost anywhere and say little.
SPARSE_DEGREE = 20
FEATURE_TRAINING = {
    "n3": 0,
    "relation_weight": 0,
    "learning_rate": 0.05,
    "dense_learning_rate": 0.002,
    "negatives": 1024,
    "max_epochs": 30,
    "patience": 2,
}
FEATURE_VALIDATION_FACTS = 1000
MOST_RELATION_QUESTIONS = 6000


def fit_second_stage(
    stages: Stages, settings: RerankSettings, training: TrainingSettings, budget: Budget
) -> None:
    """Gives `stages` its second stage. Of several processes, only the first fits the mixers."""
    index = stages.index
    is_sparse = index.degree[index.degree > 0].mean() < SPARSE_DEGREE
    hops = min(settings.hops or (3 if is_sparse else 2), index.longest_body)
    second = _fit_evidence(stages, settings, hops, training, budget)
    if processes.rank():
        return
    _fit_mixer(stages, second, "entities", 2 * settings.mixer_facts, budget.part(0.85))
    most = min(settings.mixer_facts, MOST_RELATION_QUESTIONS)
    _fit_mixer(stages, second, "relations", most, budget)


def refit_second_stage(
    stages: Stages, earlier: Stages, training: TrainingSettings, budget: Budget
) -> None:
    """All that learns from training facts is fitted afresh, for as long, under the old mixers."""
    old = earlier.second
    assert old
    training = training.updated({"epochs": old.feature_epochs})
    second = _fit_evidence(stages, old.settings, old.hops, training, budget)
    second.choices, second.mixers = old.choices, dict(old.mixers)
    if "entities" in old.mixers:
        sources = query_relations_in(earlier.data.graph, stages.data.graph)
        second.mixers["entities"] = old.mixers["entities"].renumbered(
            sources[: second.mixing_groups("entities")]
        )


def _fit_evidence(
    stages: Stages, settings: RerankSettings, hops: int, training: TrainingSettings, budget: Budget
) -> SecondStage:
    index, seed = stages.index, training.seed
    rules = count_rules(index, hops, seed, budget.part(0.04).in_time)
    second = SecondStage.untrained(stages.data.graph, stages.modalities, settings, hops, rules)
    if second.lstm:
        fit_path_model(second.lstm, index, hops, seed, budget.part(0.15).share_left)
    if second.features:
        # Processes that trained the LSTM for different times have drawn different numbers.
        if processes.count() > 1:
            reseed(seed, stages.device)
        second.feature_epochs = _fit_features(
            stages, second.features, settings, training, budget.part(0.45)
        )
    stages.second = second
    return second


def _fit_features(
    stages: Stages,
    model: torch.nn.Module,
    settings: RerankSettings,
    training: TrainingSettings,
    budget: Budget,
) -> int:
    """Gives the number of epochs that did best."""
    started = working_time()
    own = TrainingSettings(
        seed=training.seed,
        batch_size=min(training.batch_size, 512),
        time_limit=budget.seconds_left(),
        max_steps=settings.feature_steps,
    ).updated(FEATURE_TRAINING)
    own = dataclasses.replace(
        own, max_epochs=min(own.max_epochs, training.epochs or own.max_epochs)
    )
    validation = Validation(
        stages.data, min(FEATURE_VALIDATION_FACTS, training.validation_facts), stages.device
    )
    done = fit_link_predictor(
        model.to(stages.device),
        stages.graph,
        own,
        validation,
        started=started,
        label="Training on features alone",
    )
    return math.ceil(done.best_epoch)


def _fit_mixer(
    stages: Stages, second: SecondStage, asked: str, most_questions: int, budget: Budget
) -> None:
    examples, names, answers = _gather(stages, asked, most_questions, budget.part(0.5))
    mixer, second.choices[asked] = choose_mixer(
        examples,
        names,
        second.mixing_groups(asked),
        answers,
        budget.part(1).share_left,
        second.settings.mixer,
    )
    if second.choices[asked]["mixer"] != "none":
        second.mixers[asked] = mixer


def _gather(
    stages: Stages, asked: str, most_questions: int, budget: Budget
) -> tuple[Examples, list[str], int]:
    """The evidence for a sample of the validation questions, its names, and the answers' number."""
    evidence, ask = stages.evidence(asked), QUESTIONS[asked]
    valid = stages.data.of_trained_relations(stages.data.held_out("valid"))
    held_out = KnownAnswers(valid, ask=ask)
    # Without any, a training question shows which inputs there are. It has no right answer.
    questions = ask(valid if len(valid) else stages.data.train[:1])[:, :2].unique(dim=0)
    questions = questions[torch.randperm(len(questions))[:most_questions]]
    parts, answers = [], 0
    with progress(f"Weighing evidence for {asked}", len(questions), unit=" questions") as bar:
        for chunk in questions.split(min(512, chunk_size(stages.graph.num_nodes))):
            first, second = chunk.T.contiguous()
            listed = evidence.shortlist(first, second)
            columns = evidence.columns(
                Questions.of(first, second, listed.candidates), listed.scored
            )
            names = list(columns)
            right = _listed(held_out.of(first, second), listed.first_stage, listed.candidates)
            wrong = ~right & ~_listed(listed.trained, listed.first_stage, listed.candidates)
            x = stacked(columns, names).half()
            group, fold = evidence.mixing_group(second), fold_of(first, second)
            parts.append(Examples(x, group, fold, right, wrong)[right.any(1)])
            answers += len(held_out.of(first, second)[0])
            bar.update(len(chunk))
            if not budget.in_time():
                break
    fields = zip(*(vars(part).values() for part in parts), strict=True)
    return Examples(*map(torch.cat, fields)), names, answers


def _listed(
    cells: tuple[torch.Tensor, torch.Tensor], scores: torch.Tensor, candidates: torch.Tensor
) -> torch.Tensor:
    marks = torch.zeros_like(scores, dtype=torch.bool)
    marks[cells] = True
    return marks.gather(1, candidates)
