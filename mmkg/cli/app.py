"""The commands."""

import atexit
import gc
import os
import sys
import warnings
from collections.abc import Iterator
from contextlib import contextmanager, nullcontext
from pathlib import Path
from typing import Annotated, Any, Literal

import typer

import mmkg
from mmkg.cli import (
    analogy,
    completing,
    filling,
    options,
    render,
    render_analogies,
    render_demo,
    research,
)
from mmkg.runtime.console import note, speaks

app = typer.Typer(
    help="Fill the gaps in a catalogue or a knowledge graph from its links, texts and pictures.",
    no_args_is_help=True,
    add_completion=False,
    pretty_exceptions_enable=False,
)


def main() -> None:
    # PyG's own use of a deprecated torch call is nothing that a user can act on.
    warnings.filterwarnings("ignore", message="`torch.jit.script` is deprecated")
    # Importing torch makes a million lasting objects, which the collector would walk many times,
    # and take apart one by one at the exit.
    gc.set_threshold(200_000)
    atexit.register(gc.freeze)
    try:
        app(prog_name="mmkg")
    except mmkg.InputError as error:
        note(f"Error: {error}")
        sys.exit(2)


@contextmanager
def _opened(run: Path, device: str | None) -> Iterator["mmkg.Run"]:
    """The run, for all the processes of `torchrun` to ask together."""
    # Imported here, so that --help does not wait for torch.
    from mmkg.runtime.device import choose_device
    from mmkg.runtime.processes import joined

    together = _is_under_torchrun()
    with joined(choose_device(device)) if together else nullcontext():
        yield mmkg.load(run, device=device, together=together)


def _is_under_torchrun() -> bool:
    """RANK and WORLD_SIZE do not tell: a cluster's jobs have them, and may each ask another run."""
    return "TORCHELASTIC_RUN_ID" in os.environ


def _answers() -> bool:
    return speaks() or not _is_under_torchrun()


app.command(context_settings={"allow_extra_args": True})(filling.fill)


@app.command()
def demo(
    out: Annotated[Path | None, typer.Option(help="A folder to use, not the cache.")] = None,
    overwrite: options.Overwrite = False,
) -> None:
    """Fill a sheet of emoji with blanked cells and planted mistakes, and see what comes back."""
    render_demo.demo(mmkg.demo(out, overwrite=overwrite))


@app.command()
@options.taking(options.Reading)
def inspect(
    context: typer.Context, data: options.Data, as_json: options.Json = False, **reading: Any
) -> None:
    """Count what the data holds, and audit it for leaks and gaps."""
    about = mmkg.inspect(data, **options.given(context, *reading))
    (render.as_json if as_json else render.inspection)(about)


@app.command(context_settings={"allow_extra_args": True})
@options.taking(options.Training, options.Reading)
def train(
    context: typer.Context,
    data: options.Data,
    out: options.Out,
    model: options.Model = None,
    modalities: options.Modalities = None,
    start_from: Annotated[
        Path | None, typer.Option("--from", metavar="RUN", help="Go on from this run's model.")
    ] = None,
    final: options.Final = False,
    adapter: options.Adapter = None,
    seeds: Annotated[
        int | None, typer.Option(help="Train so often, for a mean and a spread.")
    ] = None,
    settings: Annotated[
        Path | None, typer.Option(help="The folder of `mmkg tune`, or a JSON file of settings.")
    ] = None,
    tensorboard: Annotated[Path | None, typer.Option(help="A folder to log to.")] = None,
    **_: Any,
) -> None:
    """Train a model, and measure it on held-out facts."""
    given = options.for_training(context)
    if given.pop("tensorboard", None):
        given["callbacks"] = mmkg.training.TensorBoard(str(tensorboard))
    run = mmkg.train(data, out, **given)
    if speaks():
        render.trained(run)


@app.command()
def evaluate(
    run: options.RunPath,
    split: Annotated[Literal["valid", "test"], typer.Option(help="The facts to rank.")] = "test",
    as_json: options.Json = False,
    device: options.Device = None,
) -> None:
    """Rank the heads and tails of held-out facts among all entities, and their relations."""
    with _opened(run, device) as loaded:
        figures = loaded.evaluate(split)
    if not _answers():
        return
    if as_json:
        render.as_json(figures)
    elif "novel" in figures:
        render_analogies.metrics(split, figures, loaded.record.modalities)
    else:
        render.metrics({split: figures})


@app.command()
@options.taking(options.ReadingTable)
def predict(
    context: typer.Context,
    run: options.RunPath,
    head: Annotated[str | None, typer.Option(help="An id or a name.")] = None,
    relation: Annotated[str | None, typer.Option(help="An id or a name.")] = None,
    tail: Annotated[str | None, typer.Option(help="An id or a name.")] = None,
    text: Annotated[str | None, typer.Option(help="Describes a new thing: 'name: words'.")] = None,
    image: Annotated[Path | None, typer.Option(help="A picture of the new thing.")] = None,
    new_is: Annotated[
        Literal["head", "tail"], typer.Option(help="The new thing's place in the fact.")
    ] = "head",
    k: Annotated[int, typer.Option("-k", help="How many suggestions.")] = 10,
    exclude_known: Annotated[
        Literal["all", "train", "none"], typer.Option(help="Which supplied facts to hide.")
    ] = "all",
    explain: Annotated[bool, typer.Option("--explain", help="Say what raised each score.")] = False,
    types: options.Types = None,
    queries: Annotated[
        Path | None, typer.Option(metavar="FILE", help="Many queries: rows that lack one part.")
    ] = None,
    out: options.TableOut = None,
    overwrite: options.Overwrite = False,
    as_json: options.Json = False,
    device: options.Device = None,
    **reading: Any,
) -> None:
    """Give two of a fact's head, relation and tail, and get suggestions for the third."""
    hidden: Any = exclude_known if exclude_known == "train" else exclude_known == "all"
    given = options.given(context, *["out"] * _answers(), *reading)
    if queries:
        if explain or options.given(context, "head", "relation", "tail", "text", "image"):
            raise mmkg.InputError("With --queries, leave out --explain and a single query's parts.")
        with _opened(run, device) as loaded:
            found = loaded.predict_many(
                queries, k, hidden, types=types, overwrite=overwrite, **given
            )
        if _answers():
            render.facts(found, out, as_json)
        return
    if given:
        raise mmkg.InputError("--out and the options of reading go with --queries FILE.")
    new: dict[str, Any] = {"text": text, "image": image, "new_is": new_is}
    with _opened(run, device) as loaded:
        found = loaded.predict(head, relation, tail, k, hidden, explain, types=types, **new)
    if not _answers():
        return
    if as_json:
        render.as_json(found.to_dict("records"))
    else:
        render.suggestions(found, found.attrs["asked"])


@app.command()
def rules(
    run: options.RunPath,
    relation: Annotated[str | None, typer.Option(help="Only the rules that suggest this.")] = None,
    k: Annotated[int, typer.Option("-k", help="How many rules.")] = 20,
    as_json: options.Json = False,
) -> None:
    """List the rules that the run counted on its training facts, surest first."""
    found = mmkg.load(run, device="cpu").rules(relation, k)
    if as_json:
        render.as_json(found.to_dict("records"))
    else:
        render.rules(found)


app.add_typer(completing.app)
app.add_typer(research.app)
app.add_typer(analogy.app, name="analogy")
