"""The `zoo` command: options in, one call down, text out.

Commands import what they need when they run, so that `zoo --help` is quick.
"""

import atexit
import gc
import io
import sys
from collections.abc import Callable
from typing import Annotated, Any

import typer

import zoo
from zoo.cli import (
    bench,
    compare,
    convert,
    data,
    doctor,
    evaluate,
    predict,
    profile,
    recipes,
    sample,
    train,
)
from zoo.cli.errors import shown_plainly
from zoo.cli.help import Command, Group


def _group(help: str, *commands: Callable[..., None], **settings: Any) -> typer.Typer:
    # Rich's help pages take longer to import than all the rest.
    group = typer.Typer(
        cls=Group, help=help, no_args_is_help=True, rich_markup_mode=None, **settings
    )
    for command in commands:
        name = command.__name__.rstrip("_")
        group.command(name, cls=Command, short_help=command.__doc__)(command)
    return group


app = _group(
    "Train and benchmark neural networks on a small, fast engine.",
    *(train.train, evaluate.eval_, predict.predict, sample.sample, compare.compare, convert.export),
    *(recipes.list_, recipes.show, recipes.new, bench.bench, profile.profile, doctor.doctor),
    pretty_exceptions_enable=False,
    context_settings={"help_option_names": ["-h", "--help"]},
)
app.add_typer(
    _group(
        "List, get, import, pack and time data sets.",
        *(data.list_, data.get, data.import_, data.pack, data.bench),
    ),
    name="data",
)
app.add_typer(_group("Convert a Caffe or ONNX model.", convert.caffe, convert.onnx), name="convert")


def _print_version(asked: bool) -> None:
    if asked:
        print(f"zoo {zoo.__version__}")
        raise typer.Exit


@app.callback()
def _options(
    version: Annotated[
        bool,
        typer.Option("--version", callback=_print_version, is_eager=True, help="Show the version."),
    ] = False,
) -> None:
    pass


def main() -> None:
    # The collector would spend a sixth of a short command on imports, and again at exit.
    gc.set_threshold(50_000)
    atexit.register(gc.freeze)
    if isinstance(sys.stdout, io.TextIOWrapper):
        sys.stdout.reconfigure(errors="backslashreplace")  # As standard error does already.
    with shown_plainly():
        app(prog_name="zoo")
