"""`zoo train`."""

from functools import partial
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

import typer

from zoo.cli import completion, options, sample
from zoo.errors import ZooError

if TYPE_CHECKING:
    from zoo.training.loop import Outcome

AUTO = "auto"


def train(
    recipe: Annotated[str | None, options.RECIPE] = None,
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
        str | None,
        typer.Option(
            metavar="MODEL",
            help="Start from these weights: a run, a file, or a name such as resnet50.",
            autocompletion=completion.models,
        ),
    ] = None,
    out: Annotated[
        Path | None,
        typer.Option(
            "--out", "-o", metavar="DIR", help="The run folder. Default: a new runs/RECIPE-N."
        ),
    ] = None,
    precision: options.PrecisionOption = None,
    device: options.DeviceOption = options.Device.AUTO,
    workers: options.Workers = None,
    gpus: options.Gpus = None,
    resume: Annotated[
        str | None,
        typer.Option(
            metavar="DIR|auto",
            help="Continue the run in DIR. auto continues this command's run, or starts it.",
        ),
    ] = None,
    eager: options.Eager = False,
    trust_code: options.TrustCode = False,
    as_json: options.AsJson = False,
) -> None:
    """Train a model from a recipe, or resume a run."""
    from zoo.recipes import load_recipe
    from zoo.training import launch, runs
    from zoo.training.runtime import choose_device

    flags = {"epochs": epochs, "max_steps": max_steps, "batch_size": batch_size, "optimizer.lr": lr}
    settings = options.changes(None, **flags, seed=seed, init=init, precision=precision)
    names_recipe = recipe is not None and (resume is None or "=" not in recipe)
    with launch.preparing():
        if recipe and names_recipe and resume in (None, AUTO):
            loaded = load_recipe(recipe, options.changes(overrides, data=data) + settings)
            begin = runs.start_or_resume if resume else runs.start_run
            run = partial(begin, loaded, Path(recipe).stem, out)
        elif resume is not None:
            if names_recipe or settings or (out and resume != AUTO):
                raise runs.refuse_settings(resume)
            folder = runs.find_run(out if resume == AUTO else Path(resume))
            changes = options.changes([*([recipe] if recipe else []), *(overrides or [])])
            loaded = runs.recipe_to_resume(folder, changes)
            run = partial(runs.resume_run, folder.path, changes, data=data)
        else:
            raise ZooError("Name a recipe: try `zoo train resnet --data digits`, or `zoo list`.")
        chosen = choose_device(device.value, workers, gpus)
    with launch.job(workers, gpus, chosen, loaded.distributed.timeout):
        with options.only_json(as_json):
            outcome = run(device=chosen, eager=eager, trust_code=trust_code)
        _report(outcome, as_json)
    if outcome.signal:
        raise typer.Exit(128 + outcome.signal)


def _report(outcome: "Outcome", as_json: bool) -> None:
    from zoo.training.progress import say

    last = outcome.rows[-1] if outcome.rows else {}
    if outcome.skipped:
        say(f"\nUnreadable images that were skipped: {outcome.skipped:,}. Each is named above.")
    if outcome.signal:
        say(
            f"\nStopped and saved at step {outcome.step:,} of {outcome.total_steps:,}. To go on:\n"
            f"  zoo train --resume {outcome.model_argument}"
        )
    if as_json:
        state = {"run": str(outcome.folder), "finished": not outcome.signal}
        state |= {"skipped": outcome.skipped}
        options.print_json(state | last | {"step": outcome.step})
    elif not outcome.signal:
        print()
        if outcome.step < outcome.total_steps:
            print(f"Stopped early, at step {outcome.step:,}: the held-out score stopped improving.")
        if last:
            print(_result(outcome))
        print(f"The weights, metrics and curves.png are in {outcome.folder}")
        command = "sample" if outcome.task in sample.OPTIONS else "eval"
        print(f"Next: zoo {command} {outcome.model_argument}")


def _result(outcome: "Outcome") -> str:
    from zoo.training.metrics import format_metric
    from zoo.training.progress import clock

    last, best = outcome.rows[-1], outcome.best
    if best is None or best.metric not in last:
        return f"Finished after {clock(last['seconds'])}."
    name = best.metric
    top = best.row_of([row for row in outcome.rows if row.get("phase") == last.get("phase")])
    return (
        f"Held-out {name.partition('_')[2].replace('_', ' ')} {format_metric(name, last[name])} "
        f"after {clock(last['seconds'])} "
        f"(best: {format_metric(name, top[name])}, in epoch {top['epoch']})."
    )
