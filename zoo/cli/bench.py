"""`zoo bench`."""

import os
import sys
from enum import StrEnum
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any

import typer

from zoo.cli import options
from zoo.errors import ZooError

if TYPE_CHECKING:
    from zoo.bench.scaling import Study


class Peer(StrEnum):
    torch = "torch"


class Precision(StrEnum):
    auto = "auto"
    fp32 = "fp32"
    tf32 = "tf32"
    bf16 = "bf16"


Threads = Annotated[
    int | None,
    typer.Option(metavar="N", min=1, max=1024, help="For each worker; by default, one a core."),
]
WORKLOAD_HELP = (
    "resnet20, resnet18-cifar, vgg16-cifar, alexnet, resnet50, char-rnn or rbm; by default all, "
    "or resnet50 for several workers. allreduce times communication alone."
)


def _count(help: str, most: int = 1024) -> Any:
    return typer.Option(metavar="N", min=1, max=most, help=help)


def bench(
    workloads: Annotated[
        list[str] | None, typer.Argument(metavar="WORKLOAD", help=WORKLOAD_HELP)
    ] = None,
    against: Annotated[
        Peer | None, typer.Option(case_sensitive=False, help="Run the same steps in PyTorch too.")
    ] = None,
    precision: Annotated[
        Precision, typer.Option(case_sensitive=False, help="As for `zoo train`.")
    ] = Precision.auto,
    batch_size: Annotated[int | None, _count("Samples in each worker's batch.", 10**9)] = None,
    device: options.DeviceOption = options.Device.AUTO,
    threads: Threads = None,
    seconds: Annotated[
        int, typer.Option(metavar="N", min=0, max=3600, help="Time each side for about this long.")
    ] = 5,
    workers: Annotated[int | None, _count("Measure 1, 2, 4... up to N CPU processes.")] = None,
    gpus: Annotated[int | None, _count("Measure 1, 2, 4... up to N GPUs.")] = None,
    strategy: Annotated[
        list[str] | None,
        typer.Option(
            metavar="NAME,...", help="Ways to share gradients: allreduce,server... or all."
        ),
    ] = None,
    project: Annotated[int | None, _count("Also estimate the scaling up to N workers.")] = None,
    latency: Annotated[
        float | None,
        typer.Option(
            metavar="US", min=0, max=1e7, help="The link's, in microseconds, for --project."
        ),
    ] = None,
    bandwidth: Annotated[
        float | None,
        typer.Option(
            metavar="GB/S", min=1e-6, max=1e6, help="The link's, in gigabytes (not bits)."
        ),
    ] = None,
    out: Annotated[
        Path | None, typer.Option(metavar="FILE", help="Save the report, for `zoo compare`.")
    ] = None,
    plot: Annotated[
        Path | None, typer.Option(metavar="FILE", help="Draw a chart: PNG, SVG or PDF.")
    ] = None,
    as_json: options.AsJson = False,
) -> None:
    """Measure training speed and memory, and how they scale."""
    from zoo.bench.scaling import run_all_reduce, run_scaling
    from zoo.bench.suite import Settings, run_suite
    from zoo.bench.workloads import WORKLOADS, find_workload
    from zoo.engine import distributed
    from zoo.training import launch

    with launch.preparing():
        names = [name.lower() for name in workloads or ()]
        is_link = "allreduce" in names
        if is_link and (len(names) > 1 or against or strategy or project):
            raise ZooError("allreduce takes no other workload, --against, --strategy or --project.")
        is_scaling = bool(workers or gpus or strategy or project or launch.in_job())
        usual = ["resnet50"] if is_scaling else WORKLOADS
        chosen = [] if is_link else [find_workload(name) for name in dict.fromkeys(names or usual)]
        study = _study(strategy, project, latency, bandwidth)
        place, workers, gpus = _place(
            device.value, workers, gpus, needs_link=(is_link or is_scaling) and not study.has_link
        )
        settings = Settings(place, precision.value, batch_size, seconds, against is Peer.torch)
    if not launch.in_job():
        _check_files(out, plot)

    with launch.job(workers, gpus, place):
        is_first = distributed.get_rank() == 0
        if is_first and launch.in_job():  # Only this rank's machine need have the folders.
            _check_files(out, plot)
        use_threads(threads)
        if is_link:
            report = run_all_reduce(settings, _say)
        elif is_scaling:
            report = run_scaling(chosen, settings, study, _say)
        else:
            report = run_suite(chosen, settings, _say)
        if is_first:
            _show(report, out, plot, as_json)


def _study(
    strategies: list[str] | None,
    project: int | None,
    latency: float | None,
    bandwidth: float | None,
) -> "Study":
    from zoo.bench.scaling import Study
    from zoo.engine.distributed import STRATEGIES

    if not project and (latency, bandwidth) != (None, None):
        raise ZooError("--latency and --bandwidth describe a link for --project. Add --project N.")
    typed = " ".join(strategies or ()).lower().replace(",", " ").split() or ["allreduce"]
    names = [name for word in typed for name in (STRATEGIES if word == "all" else [word])]
    link = latency and latency / 1e6, bandwidth and bandwidth * 1e9
    return Study(list(dict.fromkeys(names)), project, *link)


def _place(
    device: str, workers: int | None, gpus: int | None, *, needs_link: bool
) -> tuple[str, int | None, int | None]:
    """The device, and the numbers of workers and of GPUs to start."""
    from zoo import engine
    from zoo.training import launch
    from zoo.training.runtime import choose_device

    found = _count_gpus() if gpus and not workers and device != "cpu" else 0
    place = choose_device(device, workers, gpus)
    if launch.in_job():  # The launcher has decided how many GPUs there are.
        return place, workers, None
    if gpus and found < gpus:
        _say(f"This machine has {found} of the {gpus} GPUs asked for, so the sizes end at {found}.")
        return place, None, found
    if needs_link and not (workers or gpus):  # The fewest that have one.
        return (
            (place, 2, None)
            if place == "cpu"
            else (place, None, min(2, engine.cuda.device_count()))
        )
    return place, workers, gpus


def use_threads(count: int | None) -> None:
    from zoo import engine

    if count:
        engine.set_num_threads(count)


def _say(line: str) -> None:
    print(line, file=sys.stderr)


def _count_gpus() -> int:
    from zoo.engine.cuda import CudaError, runtime

    try:
        return runtime.count_devices()
    except CudaError as error:
        raise ZooError(
            f"There is no GPU to measure: {error}\nTo measure scaling on the CPU, use --workers N. "
            "To estimate it for more workers than you have, add --project N."
        ) from error


def _check_files(out: Path | None, plot: Path | None) -> None:
    """Before the minutes of measuring, not after."""
    from zoo.training.curves import check_format

    if plot:
        check_format(plot)
    if out and os.path.lexists(out):
        raise ZooError(f"{out} exists, and a report is never overwritten. Choose another --out.")
    if out and plot and os.path.realpath(out) == os.path.realpath(plot):
        raise ZooError(f"--out and --plot both name {out}. Give each a file of its own.")
    for path in filter(None, (out, plot)):
        if os.path.isdir(path):  # noqa: PTH112  # pathlib's raises for some bad paths.
            raise ZooError(f"{path} is a folder. Name a file.")
        if not os.access(f"{path.parent}/", os.W_OK):
            raise ZooError(f"Cannot write {path}. Choose a folder that exists and is writable.")


def _show(report: dict[str, Any], out: Path | None, plot: Path | None, as_json: bool) -> None:
    from rich.console import Console

    from zoo.bench.charts import draw_report
    from zoo.bench.report import save_report
    from zoo.bench.scaling_tables import print_all_reduce, print_scaling
    from zoo.bench.tables import print_bench

    if as_json:
        options.print_json(report)
    else:
        printers = {"speed": print_bench, "scaling": print_scaling, "allreduce": print_all_reduce}
        printers[report["kind"]](Console(), report)
    if out:
        save_report(report, out)
    if plot:
        draw_report(report, plot)
