"""The commands under `mmkg analogy`."""

from typing import Annotated, Any

import typer

import mmkg
from mmkg.cli import options, render_analogies
from mmkg.cli.render import as_json as print_json

app = typer.Typer(help="A is to B as C is to ?", no_args_is_help=True)
Given = Annotated[str, typer.Argument(help="An entity's id or name, any text, or a picture file.")]


@app.command(context_settings={"allow_extra_args": True})
@options.taking(options.Training, options.Reading)
def train(
    context: typer.Context,
    data: options.Data,
    out: options.Out,
    model: Annotated[str, typer.Option(help="default, or r-mkg: the paper's alone.")] = "default",
    adapter: options.Adapter = None,
    modalities: options.Modalities = None,
    **_: Any,
) -> None:
    """Train on MARS, or on analogies drawn from any graph's facts."""
    render_analogies.trained(mmkg.train_analogies(data, out, **options.for_training(context)))


@app.command()
def solve(
    run: options.RunPath,
    a: Given,
    b: Given,
    c: Given,
    k: Annotated[int, typer.Option("-k", help="How many answers.")] = 10,
    as_json: options.Json = False,
    device: options.Device = None,
) -> None:
    """Answer "A is to B as C is to ?"."""
    found = mmkg.load(run, device=device).solve(a, b, c, k)
    if as_json:
        print_json(found.to_dict("records"))
    else:
        render_analogies.answers(found, (a, b, c))
