"""Typed settings, which are read from text too, as `--set` gives them."""

import typing
from collections.abc import Collection, Mapping
from typing import Any, Self

from pydantic import BaseModel, ConfigDict, ValidationError, ValidationInfo, field_validator

from mmkg.errors import InputError, did_you_mean


class Settings(BaseModel):
    """The settings that one part reads. A wrong value raises `InputError`."""

    model_config = ConfigDict(frozen=True, extra="forbid", allow_inf_nan=False, defer_build=True)

    def __init__(self, **values: Any) -> None:
        try:
            super().__init__(**values)
        except ValidationError as error:
            problem = error.errors()[0]
            if problem["type"] == "extra_forbidden":
                raise unknown_setting(str(problem["loc"][0]), type(self).model_fields) from None
            name, cause = str(problem["loc"][0]), problem["msg"].replace("Input", "It", 1)
            cause = cause.partition(", unable")[0]
            raise InputError(f"The setting {name} cannot be {values[name]!r}. {cause}.") from None

    @field_validator("*", mode="before")
    @classmethod
    def _as_text(cls, value: Any, info: ValidationInfo) -> str | None:
        """A keyword and its `--set` are parsed alike."""
        text, declared = str(value).strip(), cls.model_fields[str(info.field_name)].annotation
        return None if text.lower() == "none" and type(None) in typing.get_args(declared) else text

    def updated(self, changes: Mapping[str, Any]) -> Self:
        """A copy with those of the `changes`, by name, that are settings of this part."""
        return type(self)(**{name: changes.get(name, value) for name, value in self})

    def unread(self) -> dict[str, str]:
        """The settings that have no effect under the others, each with what it would need."""
        return {}


def unknown_setting(name: str, known: Collection[str]) -> InputError:
    hint = did_you_mean(name, known) or f" The settings are: {', '.join(known)}."
    return InputError(f"There is no setting {name!r}.{hint}")


def unmet(*conditions: tuple[str, object, str]) -> dict[str, str]:
    """For `Settings.unread`, from rows of: names, whether they are read, and what they need."""
    return {name: need for names, met, need in conditions if not met for name in names.split()}
