"""`zoo train` and `zoo eval`."""

from pathlib import Path
from shlex import quote
from typing import TYPE_CHECKING, Annotated

import typer

from zoo.cli import options
from zoo.errors import ZooError

if TYPE_CHECKING:
    from zoo.training.loop import Outcome


def train(
    recipe: Annotated[
        str | None, typer.Argument(metavar="RECIPE", help=options.RECIPE_HELP)
    ] = None,
    overrides: options.Overrides = None,
    data: options.Data = None,
    epochs: Annotated[int | None, typer.Option(metavar="N", help="Passes over the data.")] = None,
    max_steps: Annotated[
        int | None, typer.Option(metavar="N", help="Shorten the run and its schedule to N steps.")
    ] = None,
    batch_size: options.BatchSize = None,
    lr: Annotated[float | None, typer.Option(metavar="X", help="The peak learning rate.")] = None,
    seed: Annotated[int | None, typer.Option(metavar="N", help="Seeds every random draw.")] = None,
    init: Annotated[
        str | None, typer.Option(metavar="MODEL", help="Start from a run folder or weights file.")
    ] = None,
    out: Annotated[
        Path | None, typer.Option(metavar="DIR", help="The run folder; by default runs/RECIPE-N.")
    ] = None,
    precision: options.PrecisionOption = None,
    device: options.DeviceOption = options.Device.AUTO,
    resume: Annotated[
        Path | None, typer.Option(metavar="DIR", help="Continue the run in this folder.")
    ] = None,
    eager: options.Eager = False,
    trust_code: options.TrustCode = False,
    as_json: options.AsJson = False,
) -> None:
    """Train a model from a recipe, or resume a run."""
    from zoo.recipes import load_recipe, parse_override
    from zoo.training.runs import resume_run, start_run

    flags = {
        "epochs": epochs,
        "max_steps": max_steps,
        "batch_size": batch_size,
        "optimizer.lr": lr,
        "seed": seed,
        "init": init,
        "precision": precision and precision.value,
    }
    settings = [(key, value) for key, value in flags.items() if value is not None]
    with options.only_json(as_json):
        if resume is not None:
            if recipe or settings or out:
                raise ZooError(
                    "--resume continues a run with its own recipe and settings, so it takes no "
                    f"others. Use `zoo train --resume {quote(str(resume))}` alone, or start a new "
                    f"run from its weights with `--init {quote(str(resume))}`."
                )
            outcome = resume_run(resume, data=data, eager=eager, trust_code=trust_code)
        elif recipe is None:
            raise ZooError("Name a recipe: try `zoo train resnet --data digits`, or `zoo list`.")
        else:
            if data is not None:
                settings.append(("data", data))
            loaded = load_recipe(recipe, [*map(parse_override, overrides or []), *settings])
            outcome = start_run(loaded, Path(recipe).stem, out, eager=eager)
    _report(outcome, as_json)
    if outcome.signal:
        raise typer.Exit(128 + outcome.signal)


def _report(outcome: "Outcome", as_json: bool) -> None:
    from zoo.training.progress import clock, say

    last = outcome.rows[-1] if outcome.rows else {}
    if outcome.signal:
        say(
            f"\nStopped and saved at step {outcome.step:,} of {outcome.total_steps:,}. To go on:\n"
            f"  zoo train --resume {outcome.model_argument}"
        )
    if as_json:
        state = {"run": str(outcome.folder), "finished": not outcome.signal}
        options.print_json(state | last | {"step": outcome.step})
    elif not outcome.signal:
        print()
        if last:
            best = max(reversed(outcome.rows), key=lambda row: row["val_accuracy"])
            print(
                f"Held-out accuracy {last['val_accuracy']:.2%} after {clock(last['seconds'])} "
                f"(best: {best['val_accuracy']:.2%}, in epoch {best['epoch']})."
            )
        print(f"The weights, metrics and curves.png are in {outcome.folder}")
        print(f"Next: zoo eval {outcome.model_argument}")


def eval_(
    model: Annotated[
        str, typer.Argument(metavar="MODEL", help="A run folder (its best weights), or a file.")
    ],
    data: options.Data = None,
    batch_size: options.BatchSize = None,
    precision: options.PrecisionOption = None,
    device: options.DeviceOption = options.Device.AUTO,
    eager: options.Eager = False,
    trust_code: options.TrustCode = False,
    as_json: options.AsJson = False,
) -> None:
    """Score a trained model on held-out images."""
    from zoo.inference import open_model
    from zoo.training.evaluate import evaluate

    with options.only_json(as_json):
        result = evaluate(
            open_model(model),
            data=data,
            batch_size=batch_size,
            precision=precision and precision.value,
            eager=eager,
            trust_code=trust_code,
        )
    if as_json:
        options.print_json(result)
        return
    print(f"Weights   {result['weights']}, from step {result['step']:,}")
    print(f"Data      {result['data']}, {result['samples']:,} held-out images")
    print(f"Loss      {result['loss']:.4f}")
    print(f"Accuracy  {result['accuracy']:.2%}")
