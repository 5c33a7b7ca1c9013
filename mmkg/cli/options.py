"""The arguments and options that several commands take."""

import inspect
from collections.abc import Callable
from dataclasses import dataclass
from pathlib import Path
from typing import Annotated, Any

import typer

from mmkg.errors import InputError


def _reading(text: str, *names: str, **more: Any) -> Any:
    return typer.Option(*names, help=text, **more, rich_help_panel="When a file is ambiguous")


Data = Annotated[
    str, typer.Argument(metavar="DATA", help="A folder, a file of triples, or a named data set.")
]
RunPath = Annotated[Path, typer.Argument(metavar="RUN", help="A folder written by `mmkg train`.")]
Json = Annotated[bool, typer.Option("--json", help="Print one JSON value and nothing else.")]
Device = Annotated[str | None, typer.Option(help="cpu or cuda. By default a GPU if there is one.")]
Overwrite = Annotated[bool, typer.Option("--overwrite", help="Replace what is in the way.")]
Changes = Annotated[
    list[str] | None,
    typer.Option("--set", metavar="KEY=VALUE", help="Change a setting. May be repeated."),
]
Out = Annotated[Path, typer.Option(help="The folder to write the run to.")]
Modalities = Annotated[
    str | None,
    typer.Option(help="Any of structure,text,image,number,vector. By default all present."),
]
Final = Annotated[
    bool, typer.Option("--final", help="Fit once more at the end, on all supplied facts.")
]
Model = Annotated[
    str | None,
    typer.Option(
        help="default, mlsff, mlsff-paper, mkgformer, or a baseline: complex, distmult, transe, "
        "rotate, rgcn, ikrl, transae or rsme."
    ),
]
Seed = Annotated[int | None, typer.Option(help="Seeds the training; 0 by default.")]
Epochs = Annotated[
    int | None, typer.Option(help="Train this long. By default, while validation improves.")
]
TableOut = Annotated[Path | None, typer.Option(help="Write a .csv, .xlsx or .nt file.")]
Types = Annotated[
    list[str] | None,
    typer.Option("--type", help="Only entities of this type as answers. May be repeated."),
]
Adapter = Annotated[
    str | None,
    typer.Option(help="For a former: lora (default), rslora, dora, qlora, lora-fa, full or none."),
]


@dataclass
class ReadingTable:
    roles: Annotated[
        list[str] | None,
        _reading(
            "Say what a column is, as in SKU=id. May be repeated.", "--role", metavar="COLUMN=ROLE"
        ),
    ] = None
    columns: Annotated[
        str | None, _reading("Head, relation and tail columns: 'a,b,c' or '1,3,2'.")
    ] = None
    separator: Annotated[str | None, _reading("What separates cells in the files of facts.")] = None
    encoding: Annotated[str | None, _reading("The encoding of files that are not Unicode.")] = None
    sheet: Annotated[
        list[str] | None, _reading("The sheet to read. Repeat it for each workbook.")
    ] = None


@dataclass
class Reading(ReadingTable):
    decimal: Annotated[str | None, _reading("The decimal mark of numeric columns: '.' or ','.")] = (
        None
    )
    images: Annotated[Path | None, _reading("The pictures' folder, if it is not DATA/images.")] = (
        None
    )
    allow_folders: Annotated[
        list[Path] | None,
        _reading("Let picture paths lead into this folder too.", "--allow-folder"),
    ] = None


@dataclass
class Training:
    seed: Seed = None
    epochs: Epochs = None
    time_limit: Annotated[
        float | None, typer.Option(metavar="SECONDS", help="Limits training, not encoding.")
    ] = None
    resume: Annotated[bool, typer.Option("--resume", help="Go on from the checkpoint.")] = False
    overwrite: Overwrite = False
    device: Device = None
    changes: Changes = None


def taking(*groups: type) -> Callable[[Any], Any]:
    """Show typer the fields of these groups in place of a command's `**` parameter."""

    def decorate(command: Any) -> Any:
        *own, _ = inspect.signature(command).parameters.values()
        shared = [p for group in groups for p in inspect.signature(group).parameters.values()]
        command.__signature__ = inspect.Signature(own + shared)
        return command

    return decorate


def given(context: typer.Context, *names: str) -> dict[str, Any]:
    found = {name: context.params[name] for name in names if context.params[name] not in (None, ())}
    if "roles" in found:
        if odd := [pair for pair in found["roles"] if "=" not in pair]:
            raise InputError(f"--role takes COLUMN=ROLE, as in SKU=id, not {odd[0]!r}.")
        found["roles"] = dict(pair.rsplit("=", 1) for pair in found["roles"])
    return found


def settings(context: typer.Context) -> dict[str, str]:
    found, changes = {}, context.params["changes"]
    # `--set a=1 b=2` leaves b=2 as a bare argument.
    for change in (*(changes or ()), *context.args):
        key, equals, value = change.partition("=")
        if not (equals and changes):
            raise InputError(f"{change!r} is out of place. Settings go as --set KEY=VALUE.")
        found[key.strip().replace("-", "_")] = value
    return found


def for_training(context: typer.Context) -> dict[str, Any]:
    """The keywords of `mmkg.train` and `mmkg.train_analogies`."""
    names = [name for name in context.params if name not in ("data", "out", "changes")]
    return {"set": settings(context), **given(context, *names)}
