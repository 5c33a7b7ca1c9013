"""The commands."""

import sys
import warnings
from pathlib import Path
from typing import Annotated, Any, Literal

import typer

import mmkg
from mmkg.cli import options, render
from mmkg.console import note

app = typer.Typer(
    help="Find the missing facts in a knowledge graph from its structure, texts and pictures.",
    no_args_is_help=True,
    add_completion=False,
    pretty_exceptions_enable=False,
)
MODELS = (
    "default, mlsff, mlsff-paper, or a baseline: complex, distmult, transe, rotate, rgcn, ikrl, "
    "transae or rsme."
)
READING = ("columns", "separator", "encoding", "sheet", "decimal", "images", "allow_folders")


def main() -> None:
    # PyG's own use of a deprecated torch call is nothing that a user can act on.
    warnings.filterwarnings("ignore", message="`torch.jit.script` is deprecated")
    try:
        app(prog_name="mmkg")
    except mmkg.InputError as error:
        note(f"Error: {error}")
        sys.exit(2)


def _given(context: typer.Context, *names: str) -> dict[str, Any]:
    return {name: context.params[name] for name in names if context.params[name] not in (None, ())}


@app.command()
def demo(
    out: Annotated[Path | None, typer.Option(help="Keep the run here, not in the cache.")] = None,
    overwrite: options.Overwrite = False,
) -> None:
    """Train on a graph of emoji, with their pictures and names, and show what it finds."""
    render.demo(mmkg.demo(out, overwrite=overwrite))


@app.command()
def inspect(
    context: typer.Context,
    data: options.Data,
    as_json: options.Json = False,
    columns: options.Columns = None,
    separator: options.Separator = None,
    encoding: options.Encoding = None,
    sheet: options.Sheet = None,
    decimal: options.Decimal = None,
    images: options.Images = None,
    allow_folders: options.AllowFolders = None,
) -> None:
    """Count what the data holds, and audit it for leaks and gaps."""
    about = mmkg.inspect(data, **_given(context, *READING))
    (render.as_json if as_json else render.inspection)(about)


@app.command(context_settings={"allow_extra_args": True})
def train(
    context: typer.Context,
    data: options.Data,
    out: Annotated[Path, typer.Option(help="The folder to write the run to.")],
    model: Annotated[
        str,
        typer.Option(help=MODELS),
    ] = "default",
    modalities: Annotated[
        str | None, typer.Option(help="Any of structure,text,image,number. By default all present.")
    ] = None,
    seed: Annotated[int | None, typer.Option(help="Seeds the training; 0 by default.")] = None,
    epochs: Annotated[
        int | None, typer.Option(help="Train this long. By default, while validation improves.")
    ] = None,
    time_limit: Annotated[
        float | None, typer.Option(metavar="SECONDS", help="Limits training, not encoding.")
    ] = None,
    resume: Annotated[bool, typer.Option("--resume", help="Go on from the checkpoint.")] = False,
    overwrite: options.Overwrite = False,
    device: options.Device = None,
    changes: Annotated[
        list[str] | None,
        typer.Option("--set", metavar="KEY=VALUE", help="Change a setting. May be repeated."),
    ] = None,
    columns: options.Columns = None,
    separator: options.Separator = None,
    encoding: options.Encoding = None,
    sheet: options.Sheet = None,
    decimal: options.Decimal = None,
    images: options.Images = None,
    allow_folders: options.AllowFolders = None,
) -> None:
    """Train a model, and measure it on held-out facts."""
    settings = {}
    # `--set a=1 b=2` leaves b=2 as a bare argument.
    for change in (*(changes or ()), *context.args):
        key, equals, value = change.partition("=")
        if not (equals and changes):
            raise mmkg.InputError(f"{change!r} is out of place. Settings go as --set KEY=VALUE.")
        settings[key.strip().replace("-", "_")] = value
    run = mmkg.train(
        data,
        out,
        model=model,
        modalities=modalities,
        resume=resume,
        overwrite=overwrite,
        device=device,
        set=settings,
        **_given(context, "seed", "epochs", "time_limit", *READING),
    )
    render.trained(run)


@app.command()
def evaluate(
    run: options.RunPath,
    split: Annotated[Literal["valid", "test"], typer.Option(help="The facts to rank.")] = "test",
    as_json: options.Json = False,
    device: options.Device = None,
) -> None:
    """Rank the heads and tails of held-out facts among all entities, and their relations."""
    figures = mmkg.load(run, device=device).evaluate(split)
    if as_json:
        render.as_json(figures)
    else:
        render.metrics({split: figures})


@app.command()
def predict(
    run: options.RunPath,
    head: Annotated[str | None, typer.Option(help="An id or a name.")] = None,
    relation: Annotated[str | None, typer.Option(help="An id or a name.")] = None,
    tail: Annotated[str | None, typer.Option(help="An id or a name.")] = None,
    k: Annotated[int, typer.Option("-k", help="How many suggestions.")] = 10,
    exclude_known: Annotated[
        Literal["all", "train", "none"], typer.Option(help="Which supplied facts to hide.")
    ] = "all",
    explain: Annotated[bool, typer.Option("--explain", help="Say what raised each score.")] = False,
    as_json: options.Json = False,
    device: options.Device = None,
) -> None:
    """Give two of a fact's head, relation and tail, and get suggestions for the third."""
    hidden = exclude_known if exclude_known == "train" else exclude_known == "all"
    found = mmkg.load(run, device=device).predict(head, relation, tail, k, hidden, explain)
    if as_json:
        render.as_json(found.to_dict("records"))
    else:
        render.suggestions(
            found, "head" if head is None else "tail" if tail is None else "relation"
        )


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
