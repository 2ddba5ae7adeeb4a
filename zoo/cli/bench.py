"""`zoo bench` and `zoo profile`."""

import sys
from enum import StrEnum
from typing import Annotated

import typer

from zoo.cli import options


class Peer(StrEnum):
    torch = "torch"


class Precision(StrEnum):
    auto = "auto"
    fp32 = "fp32"
    bf16 = "bf16"


Threads = Annotated[
    int | None, typer.Option(metavar="N", min=1, max=1024, help="By default, one a core.")
]


def bench(
    workloads: Annotated[
        list[str] | None,
        typer.Argument(
            metavar="WORKLOAD", help="resnet20, resnet18-cifar or vgg16-cifar; by default all."
        ),
    ] = None,
    against: Annotated[
        Peer | None, typer.Option(case_sensitive=False, help="Run the same steps in PyTorch too.")
    ] = None,
    precision: Annotated[
        Precision, typer.Option(case_sensitive=False, help="As for `zoo train`.")
    ] = Precision.auto,
    batch_size: options.BatchSize = None,
    threads: Threads = None,
    seconds: Annotated[
        int, typer.Option(metavar="N", min=0, max=3600, help="Time each side for about this long.")
    ] = 5,
    as_json: options.AsJson = False,
) -> None:
    """Measure training speed and memory on this machine."""
    from rich.console import Console

    from zoo.bench.suite import run_suite
    from zoo.bench.tables import print_bench

    _use_threads(threads)
    report = run_suite(
        workloads or [],
        against_torch=against is Peer.torch,
        precision=precision.value,
        batch_size=batch_size,
        seconds=seconds,
        say=lambda line: print(line, file=sys.stderr),
    )
    if as_json:
        options.print_json(report)
    else:
        print_bench(Console(), report)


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

    changes = [parse_override(text) for text in overrides or []]
    flags = {"precision": precision and precision.value, "batch_size": batch_size}
    changes += [(key, value) for key, value in flags.items() if value]
    _use_threads(threads)
    with options.only_json(as_json):
        figures = profile_step(find_subject(name, changes, trusted=trust_code), repeats)
    report = {"machine": describe_machine(), "name": name, **figures}
    if as_json:
        options.print_json(report)
    else:
        print_profile(Console(), report, calls=calls)


def _use_threads(count: int | None) -> None:
    from zoo import engine

    if count:
        engine.set_num_threads(count)
