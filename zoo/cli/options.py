"""Arguments and options that several commands share."""

import json
import sys
from collections.abc import Iterator
from contextlib import contextmanager, redirect_stdout
from enum import StrEnum
from typing import Annotated, Any

import typer

from zoo.cli import completion


class Precision(StrEnum):
    AUTO = "auto"
    FP32 = "fp32"
    TF32 = "tf32"
    BF16 = "bf16"
    FP16 = "fp16"


class Device(StrEnum):
    AUTO = "auto"
    CPU = "cpu"
    CUDA = "cuda"


MODEL_HELP = "A run folder, a weights file, an .onnx file, or a name such as resnet50."
RECIPE = typer.Argument(
    metavar="RECIPE",
    help="A name from `zoo list`, or a .yaml file.",
    autocompletion=completion.recipes,
)
Model = Annotated[
    str, typer.Argument(metavar="MODEL", help=MODEL_HELP, autocompletion=completion.models)
]
Overrides = Annotated[
    list[str] | None,
    typer.Argument(metavar="KEY=VALUE", help="Changes to the recipe, such as model.depth=32."),
]
Data = Annotated[
    str | None,
    typer.Option(
        metavar="NAME|PATH",
        help="A name from `zoo data list`, or your own folder, file or archive.",
        autocompletion=completion.data,
    ),
]
BatchSize = Annotated[
    int | None,
    typer.Option(metavar="N", min=1, help="Samples in a batch."),
]
PrecisionOption = Annotated[
    Precision | None,
    typer.Option(case_sensitive=False, help="auto is bf16 where the device has it, else fp32."),
]
DeviceOption = Annotated[
    Device, typer.Option(case_sensitive=False, help="auto is a GPU if there is one, else the CPU.")
]
Workers = Annotated[
    int | None, typer.Option(metavar="N", min=1, help="Share each batch among N CPU processes.")
]
Gpus = Annotated[
    int | None, typer.Option(metavar="N", min=1, help="Share each batch among N GPUs.")
]
Eager = Annotated[
    bool, typer.Option("--eager", help="Run op by op, so that prints and breakpoints work.")
]
TrustCode = Annotated[
    bool, typer.Option("--trust-code", help="Let saved weights run the Python file they name.")
]
AsJson = Annotated[bool, typer.Option("--json", help="Print only JSON on standard output.")]


def changes(overrides: list[str] | None, **flags: object) -> list[tuple[str, Any]]:
    """What KEY=VALUE and the options change in a recipe. The options come last, and so win."""
    from zoo.recipes import parse_override

    given = {k: v.value if isinstance(v, StrEnum) else v for k, v in flags.items() if v is not None}
    return [*map(parse_override, overrides or []), *given.items()]


@contextmanager
def only_json(enabled: bool) -> Iterator[None]:
    """Send what a user's model prints to standard error, if standard output is kept for JSON."""
    with redirect_stdout(sys.stderr if enabled else sys.stdout):
        yield


def print_json(value: object) -> None:
    print(json.dumps(value, indent=2))
