"""Running the `zoo` command as a user would, and reading what it leaves."""

import io
import json
import sys
from contextlib import redirect_stderr, redirect_stdout
from dataclasses import dataclass
from pathlib import Path
from unittest.mock import patch

import typer.main

from zoo.cli import app, main

# Three epochs of six steps.
SHORT_RUN = ("train", "resnet", "depth=8", "--data", "digits", "--epochs", 3, "--batch-size", 256)


@dataclass
class Result:
    status: int
    out: str
    err: str


def run(*arguments):
    """The command's entry point, in this process: a new one would spend a second on imports."""
    out, err = io.StringIO(), io.StringIO()
    argv = patch.object(sys, "argv", ["zoo", *map(str, arguments)])
    with argv, patch.object(sys, "path", [*sys.path]), redirect_stdout(out), redirect_stderr(err):
        try:
            main()
        except SystemExit as exit:
            status = exit.code
    if isinstance(status, str):
        return Result(1, out.getvalue(), err.getvalue() + status)
    return Result(status, out.getvalue(), err.getvalue())


def succeed(*arguments):
    result = run(*arguments)
    assert result.status == 0, result.err
    return result


def fail(*arguments):
    """The message of a command that must be refused."""
    result = run(*arguments)
    assert result.status != 0
    return result.err


def report(*arguments):
    return json.loads(succeed(*arguments, "--json").out)


def every_command(name="zoo", command=None):
    """Each command and group of commands, by the words that start it."""
    command = command or typer.main.get_command(app)
    found = {name: command}
    for word, inner in getattr(command, "commands", {}).items():
        found |= every_command(f"{name} {word}", inner)
    return found


def process_arguments(*arguments, prelude=None):
    """The command line of a new process, which first runs the Python in `prelude`."""
    start = ["-c", f"{prelude}\nimport zoo.__main__"] if prelude else ["-m", "zoo"]
    return [sys.executable, *start, *map(str, arguments)]


def metrics(folder):
    return [json.loads(line) for line in Path(folder, "metrics.jsonl").read_text().splitlines()]


def assert_same_run(folder, reference):
    for name in ("last.safetensors", "best.safetensors", "recipe.yaml"):
        assert Path(folder, name).read_bytes() == Path(reference, name).read_bytes(), name
    untimed = {"seconds": None, "samples_per_second": None}
    assert [row | untimed for row in metrics(folder)] == [r | untimed for r in metrics(reference)]


def contents(folder):
    """Each file under a folder, hidden ones too, by its relative path."""
    files = filter(Path.is_file, Path(folder).rglob("*"))
    return {str(file.relative_to(folder)): file.read_bytes() for file in files}


def samples(source):
    """The labels and pixels of a whole data set."""
    from zoo.datasets import open_dataset

    dataset = open_dataset(source, split=False)
    splits = dataset.train, dataset.test
    return [(s.labels[n], s.read(n).tobytes()) for s in splits for n in range(len(s))]
