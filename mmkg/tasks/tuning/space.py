"""The settings that are searched by default, and their ranges."""

from collections.abc import Collection
from typing import Any

from mmkg.tasks.plan import Plan

FACTORS = {"learning_rate": (0.1, 4), "dense_learning_rate": (0.2, 5), "n3": (0.05, 5)}
"""Searched on a logarithmic scale, between these multiples of the model's own value."""
RANGES = {"relation_weight": (0, 2), "dropout": (0, 0.5), "feature_dropout": (0, 0.5)}
HALVED_OR_DOUBLED = ("rank", "batch_size", "negatives", "adapter_rank")


class UsualSpace:
    """Those that the model of a `plan` reads and has switched on, less the `fixed` ones."""

    def __init__(self, plan: Plan, fixed: Collection[str]) -> None:
        values, idle = plan.settings.flat(), {*plan.unread, *fixed}
        self.usual = {
            key: values[key]
            for key in (*FACTORS, *RANGES, *HALVED_OR_DOUBLED)
            if key in values and key not in idle and (values[key] or key.endswith("dropout"))
        }

    def __call__(self, trial: Any) -> dict[str, Any]:
        def suggested(key: str, value: Any) -> Any:
            if key in FACTORS:
                low, high = (value * factor for factor in FACTORS[key])
                return float(f"{trial.suggest_float(key, low, high, log=True):.3g}")
            if key in RANGES:
                return round(trial.suggest_float(key, *RANGES[key]), 2)
            return trial.suggest_categorical(key, sorted({max(1, value // 2), value, 2 * value}))

        return {key: suggested(key, value) for key, value in self.usual.items()}
