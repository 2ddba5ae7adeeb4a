"""How errors look."""

import subprocess
from pathlib import Path

import pytest
from zoo_command import process_arguments

from zoo.cli.errors import shown_plainly
from zoo.errors import ZooError

MESSAGE = "It is not there. Run `zoo data import imagenet` on /a/long-named/path."


@pytest.mark.parametrize(
    ("is_terminal", "expected"),
    [
        (False, f"Error: {MESSAGE}"),
        (
            True,
            "Error: It is not there. Run\n`zoo data import imagenet` on\n/a/long-named/path.",
        ),
    ],
)
def test_only_a_terminal_gets_line_breaks(is_terminal, expected, monkeypatch, capsys):
    monkeypatch.setenv("COLUMNS", "45")
    monkeypatch.setattr("sys.stderr.isatty", lambda: is_terminal)
    with pytest.raises(SystemExit) as exit, shown_plainly():
        raise ZooError(MESSAGE)
    assert exit.value.code == expected


@pytest.mark.parametrize(
    ("error", "words"),
    [
        (ZooError("no layer \x1b[2Jfc"), r"no layer \x1b[2Jfc"),
        (MemoryError("9 GB are needed"), "out of memory (9 GB are needed). Try"),
        (MemoryError(), "out of memory. Try"),
        (PermissionError(13, "Permission denied", "runs"), "runs: Permission denied."),
    ],
)
def test_messages(error, words):
    with pytest.raises(SystemExit) as exit, shown_plainly():
        raise error
    assert words in exit.value.code


@pytest.mark.skipif(not Path("/dev/full").exists(), reason="needs /dev/full")
def test_output_to_a_full_disk():
    with Path("/dev/full").open("w") as full:
        result = subprocess.run(process_arguments("--version"), stdout=full, stderr=subprocess.PIPE)
    assert result.returncode == 1
    assert result.stderr == b"Error: [Errno 28] No space left on device\n"
