"""How errors look."""

import pytest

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
