"""The `zoo` command: options in, one call down, text out.

Commands import what they need when they run, so that `zoo --help` is quick.
"""

import atexit
import gc
import io
import sys
from typing import Annotated

import typer

from zoo.cli import bench, compare, convert, data, doctor, predict, profile, recipes, sample, train
from zoo.errors import ZooError

app = typer.Typer(
    name="zoo",
    help="Train and benchmark neural networks on a small, fast engine.",
    epilog="Start with: zoo train resnet --data digits",
    no_args_is_help=True,
    add_completion=False,
    pretty_exceptions_enable=False,
    rich_markup_mode=None,  # Rich's help pages take longer to import than all the rest.
    context_settings={"help_option_names": ["-h", "--help"]},
)
app.command()(train.train)
app.command("eval")(train.eval_)
app.command()(predict.predict)
app.command()(sample.sample)
app.command()(compare.compare)
app.command("list")(recipes.list_)
app.command()(recipes.show)
app.command()(recipes.new)
app.command()(bench.bench)
app.command()(profile.profile)
app.command()(doctor.doctor)
app.command()(convert.export)
app.add_typer(data.app, name="data")
app.add_typer(convert.app, name="convert")


def _print_version(asked: bool) -> None:
    if asked:
        print(f"zoo {doctor.version()}")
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
    try:
        app(prog_name="zoo")
    except ZooError as error:
        sys.exit(f"Error: {error}")
    except ValueError as error:
        # The engine reads these as it is imported, and knows nothing of ZooError.
        if not str(error).startswith(("ZOO_ISA", "ZOO_THREADS")):
            raise
        sys.exit(f"Error: {error}")
    except (MemoryError, RuntimeError) as error:
        from zoo.engine.cuda import CudaError, OutOfMemoryError

        if isinstance(error, CudaError | OutOfMemoryError):
            sys.exit(f"Error: {error}")
        if isinstance(error, RuntimeError):
            raise
        sys.exit("Error: out of memory. Try a smaller --batch-size or a smaller model.")
