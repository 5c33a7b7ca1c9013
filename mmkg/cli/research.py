"""The commands that researchers ask for: score, compare and tune."""

from pathlib import Path
from typing import Annotated, Any, Literal

import typer

import mmkg
from mmkg.cli import options, render, render_research

app = typer.Typer()


@app.command()
@options.taking(options.ReadingTable)
def score(
    context: typer.Context,
    run: options.RunPath,
    file: Annotated[Path, typer.Argument(help="A table of facts, by id or by name.")],
    out: options.TableOut = None,
    as_json: options.Json = False,
    overwrite: options.Overwrite = False,
    device: options.Device = None,
    **reading: Any,
) -> None:
    """Give the score of each fact in a file, and the probability that it is true."""
    given = options.given(context, *reading)
    found = mmkg.load(run, device=device).score(file, out, overwrite=overwrite, **given)
    render.facts(found, out, as_json)


@app.command()
def compare(
    first: Annotated[Path, typer.Argument(metavar="RUN", help="A run.")],
    second: Annotated[Path, typer.Argument(metavar="RUN2", help="Another, of the same data.")],
    split: Annotated[Literal["valid", "test"], typer.Option(help="The facts to rank.")] = "test",
    as_json: options.Json = False,
    device: options.Device = None,
) -> None:
    """Test whether two runs differ by more than the choice of held-out facts explains."""
    found = mmkg.compare(first, second, split, device=device)
    if as_json:
        render.as_json(found.to_dict("index"))
    else:
        render_research.compared(found, str(first), str(second))


@app.command(context_settings={"allow_extra_args": True})
@options.taking(options.Reading)
def tune(
    context: typer.Context,
    data: options.Data,
    out: Annotated[Path, typer.Option(help="The search's folder. One that is there goes on.")],
    trials: Annotated[int, typer.Option(help="How many in all.")] = 30,
    time_limit: Annotated[
        float | None, typer.Option(metavar="SECONDS", help="Limits the search, not encoding.")
    ] = None,
    model: options.Model = None,
    modalities: options.Modalities = None,
    seed: options.Seed = None,
    epochs: options.Epochs = None,
    changes: options.Changes = None,
    overwrite: options.Overwrite = False,
    device: options.Device = None,
    **_: Any,
) -> None:
    """Search for the settings that do best on the validation facts."""
    render_research.tuned(mmkg.tune(data, out, **options.for_training(context)), data, out)
