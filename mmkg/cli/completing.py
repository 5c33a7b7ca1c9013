"""The commands that take a trained run further: add, complete and report."""

from pathlib import Path
from typing import Annotated, Any, Literal

import typer

import mmkg
from mmkg.cli import options, render
from mmkg.cli.terminal import say

app = typer.Typer()


def _names(name: str, text: str) -> Any:
    return typer.Option(name, help=f"{text} An id or a name; may be repeated.")


@app.command()
@options.taking(options.Reading)
def add(
    context: typer.Context,
    run: options.RunPath,
    out: options.Out,
    folder: Annotated[
        Path | None, typer.Argument(help="New entities, pictures and facts, as in DATA.")
    ] = None,
    remove: Annotated[
        Path | None,
        typer.Option(metavar="FILE", help="Wrong facts to take out, such as those of --suspect."),
    ] = None,
    overwrite: options.Overwrite = False,
    device: options.Device = None,
    **reading: Any,
) -> None:
    """Take new entities and facts into a run, or wrong facts out, without training it again."""
    given = options.given(context, *reading)
    new = mmkg.add(run, folder, out, remove=remove, overwrite=overwrite, device=device, **given)
    (render.added if folder else render.removed)(new)


@app.command()
def complete(
    context: typer.Context,
    run: options.RunPath,
    out: Annotated[Path, typer.Option(help="A .csv, .xlsx or .nt file.")],
    k: Annotated[int, typer.Option("-k", help="How many facts.")] = 1000,
    suspect: Annotated[
        bool, typer.Option("--suspect", help="List the known facts that look most wrong instead.")
    ] = False,
    relations: Annotated[list[str] | None, _names("--relation", "Only this relation.")] = None,
    entities: Annotated[list[str] | None, _names("--entity", "Only facts about this.")] = None,
    candidates: Annotated[list[str] | None, _names("--candidate", "Only this as answer.")] = None,
    types: options.Types = None,
    least_probability: Annotated[float | None, typer.Option(help="From 0 to 1.")] = None,
    exclude_known: Annotated[
        Literal["all", "train"] | None, typer.Option(help="Which supplied facts to hide: all.")
    ] = None,
    questions: Annotated[int | None, typer.Option(help="The most to ask: 40,000.")] = None,
    overwrite: options.Overwrite = False,
    device: options.Device = None,
) -> None:
    """Write the likeliest missing facts of the whole graph, with probabilities and reasons."""
    names = "candidates", "types", "least_probability", "exclude_known", "questions"
    limits = options.given(context, *names)
    if suspect and limits:
        raise mmkg.InputError("--suspect can be limited by -k, --relation and --entity only.")
    if exclude_known == "all":
        del limits["exclude_known"]
    loaded = mmkg.load(run, device=device)
    ask: Any = loaded.suspect if suspect else loaded.complete
    found = ask(k, out, relations=relations, entities=entities, overwrite=overwrite, **limits)
    render.written(found, out)


@app.command()
def report(
    run: options.RunPath,
    out: Annotated[Path | None, typer.Option(help="By default RUN/report.html.")] = None,
    overwrite: options.Overwrite = False,
    device: options.Device = None,
) -> None:
    """Write one page, which works offline, with the run's figures and suggestions."""
    page = mmkg.write_report(mmkg.load(run, device=device), out, overwrite=overwrite)
    say(f"The report is {page}")
