"""`zoo bench`."""

import os
import sys
from dataclasses import replace
from enum import StrEnum
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any

import typer

from zoo.cli import options
from zoo.cli.bench_options import (
    LARGEST_BATCH,
    MOST_THREADS,
    ImageSize,
    parse_image_size,
    parse_numbers,
    parse_peers,
    split_list,
    split_overrides,
    use_threads,
)
from zoo.errors import ZooError

if TYPE_CHECKING:
    from zoo.bench.catalogue import Case
    from zoo.bench.scaling import Study


class Peer(StrEnum):
    """For `zoo data bench`."""

    torch = "torch"


class Precision(StrEnum):
    auto = "auto"
    fp32 = "fp32"
    tf32 = "tf32"
    bf16 = "bf16"


MODEL_HELP = (
    "A workload such as resnet20, a recipe, a trained model or an ONNX file, and KEY=VALUE "
    "changes. NAME@N sets its batch size. By default the seven standard workloads, or resnet50 for "
    "several workers. allreduce times communication alone."
)


def _flag(name: str, help: str) -> Any:
    return typer.Option(name, help=help)


def _list(help: str, metavar: str = "N,...") -> Any:
    return typer.Option(metavar=metavar, help=help)


def _count(help: str, most: int = 1024) -> Any:
    return typer.Option(metavar="N", min=1, max=most, help=help)


def bench(
    models: Annotated[list[str] | None, typer.Argument(metavar="MODEL", help=MODEL_HELP)] = None,
    every: Annotated[
        bool, _flag("--all", "Every model: training at batch 8, inference at 1 and 32.")
    ] = False,
    breadth: Annotated[
        bool, _flag("--breadth", "Train each family at odd sizes, at batches 8, 50 and 256.")
    ] = False,
    training: Annotated[bool, _flag("--training", "Time training steps: the default.")] = False,
    inference: Annotated[
        bool, _flag("--inference", "Time forward passes: the default for an imported model.")
    ] = False,
    against: Annotated[
        list[str] | None, _list("Run the same in torch, onnxruntime or all.", "PEER,...")
    ] = None,
    precision: Annotated[
        Precision, typer.Option(case_sensitive=False, help="As for `zoo train`.")
    ] = Precision.auto,
    batch_size: Annotated[list[str] | None, _list("Samples in each worker's batch.")] = None,
    image_size: ImageSize = None,
    device: options.DeviceOption = options.Device.AUTO,
    threads: Annotated[list[str] | None, _list("For each worker; by default, one a core.")] = None,
    eager: Annotated[bool, _flag("--eager", "Run every side op by op.")] = False,
    avx2: Annotated[bool, _flag("--avx2", "Hold zoo and PyTorch to AVX2.")] = False,
    seconds: Annotated[
        float | None,
        typer.Option(
            metavar="N", min=0, max=3600, help="Time each side this long: 5, or 1 without memory."
        ),
    ] = None,
    memory: Annotated[
        bool | None,
        typer.Option(
            help="Measure peak memory, which takes new processes for each workload. "
            "Off for --all, --breadth and several --threads."
        ),
    ] = None,
    compile_limit: Annotated[
        int,
        typer.Option(
            metavar="SECONDS", min=0, help="On a GPU, wait this long for torch.compile; 0 omits it."
        ),
    ] = 600,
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
    trust_code: options.TrustCode = False,
    as_json: options.AsJson = False,
) -> None:
    """Measure speed and memory in training and inference, and how they scale."""
    from zoo.bench.planning import Sweep, plan_jobs
    from zoo.bench.report import save_report
    from zoo.bench.scaling import run_all_reduce, run_scaling
    from zoo.bench.suite import Settings, hold_to_avx2, run_suite
    from zoo.engine import distributed
    from zoo.training import launch

    with launch.preparing():
        names, overrides = split_overrides(models or [])
        is_link = "allreduce" in map(str.lower, names)
        if is_link and (len(names) > 1 or against or strategy or project):
            raise ZooError("allreduce takes no other workload, --against, --strategy or --project.")
        is_scaling = bool(workers or gpus or strategy or project or launch.in_job())
        sweep = Sweep(
            [False] * training + [True] * inference,
            parse_numbers("--batch-size", batch_size, LARGEST_BATCH),
            parse_image_size(image_size),
            parse_numbers("--threads", threads, MOST_THREADS),
            overrides,
        )
        has_lists = every or breadth or sweep.threads[1:]
        if (is_scaling or is_link) and (has_lists or inference or eager or sweep.batch_sizes[1:]):
            raise ZooError(
                "Several workers time compiled training steps, at one --batch-size and --threads. "
                "Leave out --all, --breadth, --inference and --eager."
            )
        study = _study(strategy, project, latency, bandwidth)
        place, workers, gpus = _place(
            device.value, workers, gpus, needs_link=(is_link or is_scaling) and not study.has_link
        )
        if avx2:
            hold_to_avx2()
        memory = not has_lists if memory is None else memory
        seconds = (5 if memory else 1) if seconds is None else seconds
        peers = parse_peers(against)
        settings = Settings(place, precision.value, seconds, peers, eager, memory, compile_limit)
        if is_scaling:
            sweep = replace(sweep, inference=[False])
        listed = _listed(names or ["resnet50"] * is_scaling, every=every, breadth=breadth)
        jobs = [] if is_link else plan_jobs(listed, sweep, settings, trusted=trust_code)
    if not launch.in_job():
        _check_files(out, plot)

    with launch.job(workers, gpus, place):
        is_first = distributed.get_rank() == 0
        if is_first and launch.in_job():  # Only this rank's machine need have the folders.
            _check_files(out, plot)
        use_threads(max(sweep.threads, default=None))
        if is_link:
            report = run_all_reduce(settings, _say)
        elif is_scaling:
            report = run_scaling([job.workload for _, job in jobs], settings, study, _say)
        else:
            for report in run_suite(jobs, settings, _say):
                if out:  # As they come, so that an interrupted run loses nothing.
                    save_report(report, out)
        if is_first:
            _show(report, out, plot, as_json)
    if not report["results"] or not all(row["too_large"] for row in report.get("skipped", ())):
        raise typer.Exit(1)


def _listed(names: list[str], *, every: bool, breadth: bool) -> "list[Case]":
    from zoo.bench import catalogue

    cases = [*map(catalogue.Case.typed, names)]
    cases += catalogue.every_model() * every + catalogue.breadth() * breadth
    return cases or [*map(catalogue.Case, catalogue.STANDARD)]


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
    typed = split_list(strategies) or ["allreduce"]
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
    if plot and report["results"]:
        draw_report(report, plot)
