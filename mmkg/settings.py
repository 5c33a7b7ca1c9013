"""Typed, self-checking settings, and the overrides of `--set`."""

import dataclasses
import math
import typing
from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any, Self

from mmkg.errors import InputError, did_you_mean


def setting(
    default: Any, least: float = 0, below: float = math.inf, choices: tuple[str, ...] = ()
) -> Any:
    """A field with limits. Numeric fields that are declared without this must not be negative."""
    limits = {"least": least, "below": below, "choices": choices}
    return dataclasses.field(default=default, metadata=limits)


@dataclass(frozen=True)
class Settings:
    """Fields are converted to their declared type, from text too, and checked when built."""

    def __post_init__(self) -> None:
        types = typing.get_type_hints(type(self))
        for field in dataclasses.fields(self):
            value = _converted(field.name, getattr(self, field.name), types[field.name])
            _check(field.name, value, **field.metadata)
            object.__setattr__(self, field.name, value)

    @classmethod
    def keys(cls) -> list[str]:
        return [field.name for field in dataclasses.fields(cls)]

    def updated(self, changes: Mapping[str, Any]) -> Self:
        """A copy with those of the changes that are its own."""
        own = self.keys()
        return dataclasses.replace(self, **{k: v for k, v in changes.items() if k in own})


def refuse_unknown(changes: Mapping[str, Any], *kinds: type[Settings]) -> None:
    known = [key for kind in kinds for key in kind.keys()]  # noqa: SIM118
    for key in changes:
        if key not in known:
            hint = did_you_mean(key, known) or f" The settings are: {', '.join(known)}."
            raise InputError(f"There is no setting {key!r}.{hint}")


def _converted(name: str, value: Any, declared: Any) -> Any:
    kind, *optional = typing.get_args(declared) or (declared,)
    text = str(value).strip()
    if optional and text.lower() == "none":
        return None
    try:
        if kind is bool:
            return {"true": True, "1": True, "false": False, "0": False}[text.lower()]
        return kind(text)
    except (ValueError, KeyError):
        expected = {bool: "true or false", int: "a whole number", float: "a number"}[kind]
        raise InputError(f"The setting {name} takes {expected}, not {value!r}.") from None


def _check(
    name: str, value: Any, least: float = 0, below: float = math.inf, choices: tuple[str, ...] = ()
) -> None:
    if choices and value not in choices:
        raise InputError(f"The setting {name} takes {' or '.join(choices)}, not {value!r}.")
    if isinstance(value, int | float) and not least <= value < below:
        limit = "" if below == math.inf else f" and below {below}"
        raise InputError(f"The setting {name} must be at least {least}{limit}, not {value}.")
