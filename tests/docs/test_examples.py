"""Each page's examples run, in order, in a folder of stand-ins. commands.md has those of --help."""

import os
import re
import shutil
from pathlib import Path

import numpy as np
import pytest
from docs.pages import MANUAL, ROOT, blocks, command_lines
from docs.stand_ins import shrink_everything, write_files
from zoo_command import every_command, succeed

import zoo
from zoo.bench.subject import find_subject
from zoo.cli.help import EXAMPLES
from zoo.datasets.catalogue import lookup
from zoo.recipes import load_recipe

COMMANDS = every_command()
# They have tests of their own, with mirrors, clocks and several processes.
ONLY_PARSED = ("zoo bench", "zoo data bench", "zoo data get", "zoo data import")
PYTHON_RUN_ELSEWHERE = ("engine.md", "recurrent.md", "distributed.md", "gpu.md")
DROPPED = ("--workers", "--gpus", "--device")
RECIPES = {"lstm": ["imdb/lstm"], "finetune": ["finetune", "--data", "photos"]}


@pytest.fixture(scope="module")
def files(tmp_path_factory):
    folder = tmp_path_factory.mktemp("manual")
    with pytest.MonkeyPatch.context() as patch:
        patch.setenv("ZOO_HOME", str(tmp_path_factory.mktemp("home")))
        shrink_everything(patch)
        write_files(folder)
        yield folder


@pytest.fixture
def folder(files, tmp_path, monkeypatch):
    monkeypatch.chdir(shutil.copytree(files, tmp_path / "work"))
    return Path.cwd()


def train_missing_runs(text):
    for run, recipe in re.findall(r"(runs/([a-z-]+)-\d)", text):
        if not Path(run).exists():
            succeed("train", *RECIPES.get(recipe, [recipe]), "--out", run)


def run_command(words):
    if words[0] == "cd":
        return os.chdir(words[1]) if Path(words[1]).is_dir() else None
    if "--help" in words or words[1].startswith("--"):
        return succeed(*words[1:])
    name = next(n for n in (" ".join(words[:3]), " ".join(words[:2])) if n in COMMANDS)
    arguments = words[name.count(" ") + 1 :]
    given = COMMANDS[name].make_context(name, list(arguments)).params
    for model in given["models"] or () if name == "zoo bench" else ():
        assert model == "allreduce" or "=" in model or find_subject(model, {}, weights=False)
    if name in ("zoo data get", "zoo data import"):
        lookup(given["name"])
    if name in ONLY_PARSED or (name == "zoo compare" and arguments[0].endswith(".json")):
        return None
    for option in {*DROPPED} & {*arguments}:
        del arguments[arguments.index(option) : arguments.index(option) + 2]
    # A cluster's own path, such as /data/imagenet.
    arguments = ["photos" if word.startswith("/") else word for word in arguments]
    train_missing_runs(" ".join(arguments))
    return succeed(*name.split()[1:], *arguments)


def run_page(page):
    """Returns the Python examples' variables."""
    names, start = {}, Path.cwd()
    for language, text in blocks(page):
        if file := re.match(r"# (\w+\.(?:py|yaml))\n", text):
            Path(file[1]).write_text(text)
        if language == "python" and page.name not in PYTHON_RUN_ELSEWHERE:
            train_missing_runs(text)
            exec(compile(text, page.name, "exec"), names)
        elif language == "yaml" and page.name != "install.md":
            Path("block.yaml").write_text(text if "model:" in text else f"{text}model: mlp")
            load_recipe("block.yaml")
        elif language in ("sh", "console"):
            for words in command_lines(language, text):
                print("$", *words)
                run_command(words)
            os.chdir(start)
    return names


OTHERS = [page for page in MANUAL if page.name not in ("tutorial.md", "extending.md")]


@pytest.mark.parametrize("page", OTHERS, ids=lambda page: page.name)
def test_examples(page, folder):
    run_page(page)


def test_the_tutorials_own_program_agrees_with_zoo(folder):
    names = run_page(ROOT / "docs/tutorial.md")
    [logits] = zoo.load("runs/finetune-1").raw("photo.jpg").values()
    np.testing.assert_allclose(names["logits"], logits, atol=1e-5)


def test_the_example_task_trains(folder, monkeypatch):
    task = run_page(ROOT / "docs/extending.md")["Reconstruct"]
    monkeypatch.setattr("zoo.training.tasks.classify_images.ImageClassification", task)
    succeed("train", "autoencoder", "task=classify", "model.widths=[4,2]")


@pytest.mark.parametrize("group", ["zoo", "zoo data", "zoo convert"])
def test_the_examples_of_a_group_of_commands(group, folder):
    for words in command_lines("sh", "\n".join(EXAMPLES[group])):
        run_command(words)


@pytest.mark.cuda
def test_the_gpus_python():
    exec("\n".join(text for kind, text in blocks(ROOT / "docs/gpu.md") if kind == "python"), {})
