"""Trials, one after another."""

import json
import math
import os
import time
from collections.abc import Callable, Collection, Iterator, Mapping
from contextlib import contextmanager
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any

import pandas as pd
import torch
from torch import nn

from mmkg.errors import InputError
from mmkg.graph.dataset import Dataset
from mmkg.models.sizing import same_width
from mmkg.runs.fingerprint import Fingerprint
from mmkg.runs.settings import GROUPS
from mmkg.runtime.console import note, quiet
from mmkg.runtime.device import choose_device, seeded
from mmkg.runtime.working import working
from mmkg.tasks.data import Loadable, as_dataset, split_options
from mmkg.tasks.encoding import encoded
from mmkg.tasks.inspection import short_form
from mmkg.tasks.links.fit import fit_first_stage
from mmkg.tasks.memory import require_room
from mmkg.tasks.plan import Plan
from mmkg.tasks.run import PathLike
from mmkg.tasks.tuning.folder import opened_study, write_best
from mmkg.tasks.tuning.space import UsualSpace
from mmkg.training.callbacks import Callback
from mmkg.training.progress import HistoryEntry

RANDOM_TRIALS = 6
UNPRUNED_TRIALS, UNPRUNED_VALIDATIONS = 3, 2
# Of a time limit, so that one slow trial does not take it all.
TRIAL_SHARE = 0.2
Space = Callable[[Any], Mapping[str, Any]]


@dataclass(frozen=True)
class Tuned:
    """What `tune` found.

    Attributes:
        best: The best trial's keywords for `mmkg.train(data, **best)`, with those that were fixed
            and the options of reading.
        valid_mrr: Its first stage's figure, as a training's history has it.
        trials: A row for each `trial`: its `state`, `valid_mrr`, `seconds` and settings. Trial 0
            has the model's own settings.
        study: Optuna's, for its plots and importances.
    """

    best: dict[str, Any]
    valid_mrr: float
    trials: pd.DataFrame
    study: Any


@working("Tuning")
def tune(
    data: Loadable,
    out: PathLike | None = None,
    *,
    trials: int = 30,
    time_limit: float | None = None,
    model: str = "default",
    modalities: str | Collection[str] | None = None,
    space: Space | None = None,
    overwrite: bool = False,
    device: str | None = None,
    set: Mapping[str, Any] | None = None,
    **keywords: Any,
) -> Tuned:
    """Search for the first stage's settings that do best on the validation facts.

    A trial that falls behind the median of earlier ones is pruned. No test fact is read.
    `data`, `model`, `modalities`, `device`, `set` and `keywords` are as in `train`. A setting that
    is given stays fixed.

    Args:
        out: The search's folder. If it holds one already, that goes on.
        trials: How many to have in all, with those that the folder has.
        time_limit: Seconds for this call, not for encoding. A trial gets at most a fifth.
        space: A function from an Optuna trial to settings, in place of the usual ranges.
        overwrite: Start again.
    """
    options, fixed = split_options({**(set or {}), **keywords})
    if trials < 1 or (time_limit is not None and not time_limit > 0) or "time_limit" in fixed:
        raise InputError("--trials must be at least 1, and --time-limit above 0. Give both so.")
    if not isinstance(model, str) or callable(fixed.get("loss")):
        raise InputError("tune takes a model and a loss by name. Your own could not be stored.")
    place, dataset = choose_device(device), as_dataset(data, **options)
    if reason := dataset.why_no_figure("valid"):
        raise InputError(f"There is nothing to tune on. {reason}")
    for line in short_form(dataset):
        note(line)
    dataset = dataset.with_splits({split: dataset.facts(split) for split in ("train", "valid")})
    plan = Plan.make(dataset.graph, model, modalities, fixed)
    dataset, settled = encoded(dataset, plan, fixed, None, False, place)
    plan = Plan.make(dataset.graph, model, modalities, fixed)
    given: dict[str, Any] = {"model": model, "modalities": ",".join(plan.modalities)}
    given |= {key: plan.settings.flat()[key] for key in fixed}
    about = {"data": Fingerprint(dataset, plan.modalities).digest, "settings": given}
    folder = None if out is None else Path(os.path.expanduser(out))
    with _optuna_quiet(), opened_study(folder, about, overwrite) as study:
        reading = json.loads(json.dumps(options, default=str))
        searched = space or UsualSpace(plan, fixed)
        # A trial's time limit must not narrow the model that `train` would build.
        width = same_width(dataset.graph, plan.settings.flat() | {"model": model})
        search = _Search(study, dataset, given, reading, settled, searched, place, width)
        deadline = time.perf_counter() + (time_limit or math.inf)
        while len(search.done) < trials and (left := deadline - time.perf_counter()) > 0:
            search.try_one(time_limit and min(left, TRIAL_SHARE * time_limit), plan.training.seed)
            if folder:
                write_best(folder, search.outcome().best)
        if not search.done:
            raise InputError("The time limit allowed no trial.")
        if folder:
            write_best(folder, search.outcome().best)
        return search.outcome()


@dataclass
class _Search:
    """`given` are the model, the modalities and the fixed settings, `reading` the options for
    the data's files, and `settled` the encoders' settings."""

    study: Any
    data: Dataset
    given: dict[str, Any]
    reading: dict[str, Any]
    settled: dict[str, Any]
    space: Space
    device: torch.device
    width: dict[str, Any]

    def __post_init__(self) -> None:
        from optuna.pruners import MedianPruner
        from optuna.trial import TrialState

        self.study.pruner = MedianPruner(UNPRUNED_TRIALS, UNPRUNED_VALIDATIONS)
        self.states = TrialState
        for interrupted in self.study.get_trials(states=[TrialState.RUNNING]):
            self.study.tell(interrupted.number, state=TrialState.FAIL)

    @property
    def done(self) -> list[Any]:
        return self.study.get_trials(False, [self.states.COMPLETE, self.states.PRUNED])

    def try_one(self, seconds: float | None, seed: int) -> None:
        from optuna.samplers import TPESampler

        # Seeded by the number of trials, so that a search that was interrupted goes on alike.
        number = len(self.done)
        self.study.sampler = TPESampler(
            n_startup_trials=RANDOM_TRIALS, seed=hash((seed, number)) % 2**32
        )
        if not number and isinstance(self.space, UsualSpace):
            self.study.enqueue_trial(self.space.usual)
        trial, started = self.study.ask(), time.perf_counter()
        is_usual = not number and not isinstance(self.space, UsualSpace)
        settings = {} if is_usual else dict(self.space(trial))
        if later := [key for key in settings if key not in _FIRST_STAGE]:
            raise InputError(f"Only the first stage's settings can be searched, not {later[0]}.")
        if clash := settings.keys() & self.given.keys():
            raise InputError(f"The setting {min(clash)} is both fixed and searched. Choose one.")
        plan, pruning = self._plan(settings, seconds), _Pruning(trial)
        # As they were parsed, which JSON can hold.
        settings = {key: plan.settings.flat()[key] for key in settings}
        mrr = self._trained(replace(plan, callbacks=(pruning,)), is_first=not number)
        trial.set_user_attr("settings", settings)
        trial.set_user_attr("valid_mrr", mrr)
        trial.set_user_attr("seconds", time.perf_counter() - started)
        if pruning.has_pruned:
            self.study.tell(trial, state=self.states.PRUNED)
        else:
            self.study.tell(trial, mrr)
        shown = " ".join(f"{key}={value}" for key, value in settings.items())
        note(f"Trial {number}: {mrr:.3f}{', pruned' * pruning.has_pruned}. {shown}")

    def _plan(self, settings: dict[str, Any], seconds: float | None) -> Plan:
        changes: dict[str, Any] = self.given | settings | {"time_limit": seconds}
        model, modalities = changes.pop("model"), changes.pop("modalities")
        plan = Plan.make(self.data.graph, model, modalities, changes, self.width)
        return plan.updated(self.settled)

    def _trained(self, plan: Plan, is_first: bool) -> float:
        """0 for settings that diverge or do not fit in memory, unless they are the model's own."""
        try:
            require_room(self.data.graph, plan, self.device, False)
            with seeded(plan.training.seed, self.device), quiet():
                history = fit_first_stage(self.data, plan, self.device, None, None, 1)[2]
        except InputError as error:
            if is_first:
                raise
            note(str(error))
            return 0.0
        return max(entry.valid_mrr or 0 for entry in history)

    def outcome(self) -> Tuned:
        about = [trial.user_attrs for trial in self.done]
        rows = [
            {"state": trial.state.name.lower(), "valid_mrr": own["valid_mrr"]}
            | {"seconds": own["seconds"], **own["settings"]}
            for trial, own in zip(self.done, about, strict=True)
        ]
        best = max(about, key=lambda own: own["valid_mrr"])
        table = pd.DataFrame(rows).rename_axis("trial")
        return Tuned(
            self.given | self.reading | best["settings"], best["valid_mrr"], table, self.study
        )


_FIRST_STAGE = {key for own in ("model", "former", "training") for key in GROUPS[own].model_fields}


class _Pruning(Callback):
    def __init__(self, trial: Any) -> None:
        self.trial, self.has_pruned, self.epoch = trial, False, -1

    def on_validation(self, entry: HistoryEntry, model: nn.Module) -> bool:
        # By epochs, as the steps of other batch sizes cannot be compared.
        if int(entry.epoch) > self.epoch:
            self.epoch = int(entry.epoch)
            self.trial.report(entry.valid_mrr, self.epoch)
            self.has_pruned = bool(self.trial.should_prune())
        return self.has_pruned


@contextmanager
def _optuna_quiet() -> Iterator[None]:
    from optuna import logging

    before = logging.get_verbosity()
    logging.set_verbosity(logging.WARNING)
    try:
        yield
    finally:
        logging.set_verbosity(before)
