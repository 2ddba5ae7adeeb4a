"""`zoo profile`."""

from typing import Annotated

import typer

from zoo.cli import options
from zoo.cli.bench import Threads, use_threads


def profile(
    name: Annotated[
        str,
        typer.Argument(
            metavar="RECIPE|WORKLOAD|MODEL", help="Such as resnet, vgg16-cifar or runs/resnet-1."
        ),
    ],
    overrides: options.Overrides = None,
    precision: options.PrecisionOption = None,
    batch_size: options.BatchSize = None,
    device: options.DeviceOption = options.Device.AUTO,
    threads: Threads = None,
    repeats: Annotated[
        int, typer.Option(metavar="N", min=1, max=1000, help="Steps to take medians of.")
    ] = 5,
    calls: Annotated[bool, typer.Option("--calls", help="List every kernel call instead.")] = False,
    trust_code: options.TrustCode = False,
    as_json: options.AsJson = False,
) -> None:
    """Show where a training step's time goes, by layer and by kernel."""
    from rich.console import Console

    from zoo.bench.machine import describe_machine
    from zoo.bench.profile import profile_step
    from zoo.bench.subject import find_subject
    from zoo.bench.tables import print_profile
    from zoo.recipes import parse_override
    from zoo.training.runtime import choose_device

    changes = [parse_override(text) for text in overrides or []]
    flags = {"precision": precision and precision.value, "batch_size": batch_size}
    changes += [(key, value) for key, value in flags.items() if value]
    use_threads(threads)
    place = choose_device(device.value)
    with options.only_json(as_json):
        figures = profile_step(find_subject(name, changes), repeats, place, trusted=trust_code)
    report = {"machine": describe_machine(place), "name": name, **figures}
    if as_json:
        options.print_json(report)
    else:
        print_profile(Console(), report, calls=calls)
