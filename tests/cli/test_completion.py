"""What Tab offers, asked as the shells' scripts ask."""

import os
import shlex
import shutil
import subprocess
import sys
from pathlib import Path

import pytest
from zoo_command import process_arguments, succeed

from zoo.recipes import builtin_recipes, load_recipe


@pytest.fixture
def offered(monkeypatch, tmp_path):
    monkeypatch.chdir(tmp_path)
    monkeypatch.setenv("_ZOO_COMPLETE", "complete_bash")

    def after(line):
        monkeypatch.setenv("COMP_WORDS", line)
        monkeypatch.setenv("COMP_CWORD", str(line.count(" ")))
        return succeed().out.split()

    return after


@pytest.mark.parametrize(
    ("line", "expected"),
    [
        ("zoo tr", ["train"]),
        ("zoo data i", ["import"]),
        ("zoo train --ep", ["--epochs"]),
        ("zoo train resnet --device c", ["cpu", "cuda"]),
        ("zoo train resnet --data ci", ["cifar10", "cifar100"]),
        ("zoo data get mn", ["mnist"]),
        ("zoo show mnist/c", ["mnist/cnn"]),
        ("zoo predict res", ["resnet18", "resnet50"]),
    ],
)
def test_names(offered, line, expected):
    assert offered(line) == expected


def test_every_recipe_is_offered_and_every_offer_is_a_recipe(offered):
    names = offered("zoo train ")
    assert {*builtin_recipes(), "resnet", "char-rnn"} <= set(names)
    assert all(map(load_recipe, names))


def test_names_do_not_hide_paths(offered):
    Path("runs").mkdir()
    assert offered("zoo eval r") == ["resnet18", "resnet50", "runs/"]
    assert offered("zoo eval ru") == []  # So the shell takes over.


@pytest.mark.skipif(not shutil.which("bash"), reason="needs bash")
def test_bash_completes_without_loading_the_engine(tmp_path):
    prelude = "import sys; sys.modules['zoo.engine'] = sys.modules['numpy'] = None"
    command = tmp_path / "zoo"
    command.write_text(f'#!/bin/sh\nexec {shlex.join(process_arguments(prelude=prelude))} "$@"\n')
    command.chmod(0o755)
    script = """
        eval "$(_ZOO_COMPLETE=source_bash zoo)"
        COMP_WORDS=(zoo train fin) COMP_CWORD=2
        _zoo_completion zoo
        echo "${COMPREPLY[@]}"
    """
    path = os.pathsep.join([str(tmp_path), os.environ["PATH"], str(Path(sys.executable).parent)])
    result = subprocess.run(
        ["bash", "-c", script], env=os.environ | {"PATH": path}, capture_output=True, text=True
    )
    assert result.stdout == "finetune\n", result.stderr
