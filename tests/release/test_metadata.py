"""Versions, dependencies, and the install commands that docs and messages give."""

import re
import tomllib
from pathlib import Path

import channels
import pytest
import yaml

ROOT = Path(__file__).parents[2]
SETTINGS = tomllib.loads((ROOT / "pyproject.toml").read_text())
VERSION = SETTINGS["tool"]["dynamic-metadata"][0]["version"]
INSTALL = re.compile(
    r"\b(?:pip3?|pipx|uv|uvx|conda|mamba) (?:tool )?(?:install|download|add) [^`\n]*"
)
BY_NAME = re.compile(
    r"""(?<=\s)["']?zoo(?:[-_]engine)?(?:\[[\w,]*\])?([=<>~!][^\s"']*)?(?=["'\s.]|$)"""
)


@pytest.mark.parametrize(
    ("channel", "number", "version"),
    [("", "", "1.2"), ("cpu", "", "1.2+cpu"), ("cu130", "7", "1.2.dev7+cu130")],
)
def test_channel_sets_version_and_dependencies(monkeypatch, channel, number, version):
    monkeypatch.chdir(ROOT)
    monkeypatch.setenv("ZOO_CHANNEL", channel)
    monkeypatch.setenv("ZOO_DEV", number)
    metadata = channels.dynamic_metadata({"version": "1.2"}, {})
    assert metadata["version"] == version
    assert any("nvidia-cudnn" in line for line in metadata["dependencies"]) == (channel == "cu130")


def test_unknown_channel_is_refused(monkeypatch):
    monkeypatch.setenv("ZOO_CHANNEL", "cuda")
    with pytest.raises(SystemExit, match="Choose from: cpu, cu130"):
        channels.dynamic_metadata({"version": "1.2"}, {})


def test_conda_recipe_agrees_with_pyproject():
    recipe = yaml.safe_load((ROOT / "release/conda/recipe.yaml").read_text())
    required = {
        line.replace(" ", "").replace("matplotlib-base", "matplotlib")
        for line in recipe["requirements"]["run"]
    }
    assert recipe["package"]["version"] == VERSION
    assert required == {"python", *SETTINGS["project"]["dependencies"]}


def unsafe_commands(text):
    """Those that name the project without its whole version. PyPI accepts no local version."""
    pins = {f"=={VERSION}+{channel}" for channel in channels.CHANNELS}
    commands = INSTALL.findall(text.replace("\\\n", " "))
    return [command for command in commands if set(BY_NAME.findall(command)) - pins]


def test_no_install_command_could_fetch_a_strangers_package():
    for arguments in ["zoo", "-U 'zoo-engine[mpi]'", f"zoo_engine=={VERSION}", "zoo-engine."]:
        assert unsafe_commands(f"Run pip install {arguments}")
    patterns = ["*.md", "Dockerfile", "docs/**/*.md", "examples/**/*.md", "zoo/**/*.py"]
    files = [path for pattern in patterns for path in ROOT.glob(pattern)]
    assert ROOT / "docs/install.md" in files
    assert [command for path in files for command in unsafe_commands(path.read_text())] == []
