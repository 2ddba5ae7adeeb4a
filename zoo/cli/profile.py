"""`zoo profile`."""

from typing import Annotated

import typer

from zoo.cli import options
from zoo.cli.bench_options import MOST_THREADS, ImageSize, parse_image_size, use_threads
from zoo.errors import ZooError


def profile(
    name: Annotated[
        str,
        typer.Argument(
            metavar="MODEL", help="As for `zoo bench`: resnet, vgg16-cifar, runs/resnet-1, a.onnx."
        ),
    ],
    overrides: options.Overrides = None,
    precision: options.PrecisionOption = None,
    batch_size: options.BatchSize = None,
    image_size: ImageSize = None,
    inference: Annotated[
        bool, typer.Option("--inference", help="Profile a forward pass, in eval mode.")
    ] = False,
    device: options.DeviceOption = options.Device.AUTO,
    threads: Annotated[
        int | None,
        typer.Option(metavar="N", min=1, max=MOST_THREADS, help="By default, one a core."),
    ] = None,
    balance: Annotated[
        bool | None,
        typer.Option(
            help="Show how evenly each kernel divides among the threads. "
            "On when there are more threads than cores."
        ),
    ] = None,
    repeats: Annotated[
        int, typer.Option(metavar="N", min=1, max=1000, help="Steps to take medians of.")
    ] = 5,
    calls: Annotated[bool, typer.Option("--calls", help="List every kernel call instead.")] = False,
    trust_code: options.TrustCode = False,
    as_json: options.AsJson = False,
) -> None:
    """Show where a step's time goes, by layer and by kernel."""
    from rich.console import Console

    from zoo.bench.catalogue import Case
    from zoo.bench.machine import describe_machine
    from zoo.bench.profile import profile_step
    from zoo.bench.profile_tables import print_profile
    from zoo.engine.distributed.placement import allowed_cores
    from zoo.recipes import parse_override
    from zoo.training.runtime import choose_device

    changes = dict(map(parse_override, overrides or []))
    changes |= {"precision": precision.value} if precision else {}
    case = Case(name, inference, batch_size, parse_image_size(image_size), changes)
    use_threads(threads)
    place = choose_device(device.value)
    if balance is None:
        balance = place == "cpu" and (threads or 0) > len(allowed_cores())
    if balance and place != "cpu":
        raise ZooError("--balance is about a CPU's threads. Add --device cpu.")
    with options.only_json(as_json):
        figures = profile_step(case, repeats, place, balance=balance, trusted=trust_code)
    report = {"machine": describe_machine(place), "name": name, **figures}
    if as_json:
        options.print_json(report)
    else:
        print_profile(Console(), report, calls=calls)
