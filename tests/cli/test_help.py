"""Help pages and listings. tests/docs runs the examples that the pages show."""

import pytest
from zoo_command import every_command, succeed

COMMANDS = every_command()


@pytest.mark.parametrize("name", COMMANDS)
def test_help_has_an_example_and_fits(name, monkeypatch):
    monkeypatch.setenv("COLUMNS", "80")
    page = succeed(*name.split()[1:], "--help").out
    assert f"\n  {name}" in page.partition("\nExample")[2]
    assert max(map(len, page.splitlines())) <= 80
    assert "<" not in page and "...\n" not in page.partition("\nCommands:")[2]


@pytest.mark.parametrize("command", ["list", "data list", "doctor", "show resnet depth=8"])
def test_piped_listings_fit(command, monkeypatch):
    monkeypatch.setenv("ZOO_HOME", "/nowhere")
    lines = succeed(*command.split()).out.splitlines()
    assert [line for line in lines[1:] if len(line) > 80 or line != line.rstrip()] == []
