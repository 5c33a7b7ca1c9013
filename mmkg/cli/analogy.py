"""The commands under `mmkg analogy`."""

from typing import Annotated, Any

import typer

import mmkg
from mmkg.cli import options, render_analogies
from mmkg.cli.render import as_json as print_json
from mmkg.errors import InputError

app = typer.Typer(help="A is to B as C is to ?", no_args_is_help=True)


@app.command(context_settings={"allow_extra_args": True})
@options.taking(options.Training, options.Reading)
def train(
    context: typer.Context,
    data: options.Data,
    out: options.Out,
    model: Annotated[str, typer.Option(help="default, or r-mkg: the paper's alone.")] = "default",
    adapter: options.Adapter = None,
    modalities: options.Modalities = None,
    final: options.Final = False,
    **_: Any,
) -> None:
    """Train on MARS, or on analogies drawn from any graph's facts."""
    render_analogies.trained(mmkg.train_analogies(data, out, **options.for_training(context)))


@app.command()
def solve(
    run: options.RunPath,
    terms: Annotated[
        list[str],
        typer.Argument(
            metavar="A B [A B ...] C",
            help="One example pair or several, and the question. Each is an entity's id or name, "
            "any text, or a picture file.",
        ),
    ],
    k: Annotated[int, typer.Option("-k", help="How many answers.")] = 10,
    explain: Annotated[
        bool, typer.Option("--explain", help="Say why this relation, and why each answer.")
    ] = False,
    as_json: options.Json = False,
    device: options.Device = None,
) -> None:
    """Answer "A is to B as C is to ?"."""
    if len(terms) < 3 or len(terms) % 2 == 0:
        raise InputError(
            f"Give pairs A B, and then C: 3, 5, 7 or more terms, not {len(terms)}. Put a term of "
            "several words in quotes."
        )
    (a, b), *more = zip(terms[:-1:2], terms[1::2], strict=True)
    found = mmkg.load(run, device=device).solve(a, b, terms[-1], k, examples=more, explain=explain)
    if as_json:
        print_json(found.to_dict("records"))
    else:
        render_analogies.answers(found, terms)
