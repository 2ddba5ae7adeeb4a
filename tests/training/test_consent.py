"""A stranger's weights and run folders run no Python without --trust-code, by any way in."""

import shutil
from contextlib import chdir
from pathlib import Path

import pytest
import tiny_run
from zoo_command import fail, run, succeed

import zoo
from zoo.errors import ZooError

pytestmark = pytest.mark.usefixtures("no_curves")

MARK = "open('ran', 'w').close()\n"
DATA = """
import numpy as np

class Squares:
    def __len__(self):
        return 10

    def __getitem__(self, index):
        return np.full((8, 8), 20 * index, np.uint8), index % 2
"""
NETS = """
from zoo.models.gan import GAN

class OwnGAN(GAN):
    pass
"""
SMALL_GAN = ("model.width=2", "model.noise=2")
# What each run was trained with. Its weights name a model's code, or its data's.
RUNS = {
    "model": ("tiny.yaml",),
    "generator": ("gan", "model=nets.py:OwnGAN", *SMALL_GAN, "--data", "digits"),
    "data": ("mlp", "model.widths=[2]", "--data", "data.py:Squares"),
    "generator-data": ("gan", *SMALL_GAN, "--data", "data.py:Squares"),
    "both": ("tiny.yaml", "--data", "data.py:Squares"),
}
ONE_STEP = ("--max-steps", 1)
WAYS_IN = [
    ("eval", "run"),
    ("eval", "run/last.safetensors"),
    ("predict", "run", "photos"),
    ("sample", "run"),
    ("export", "run", "-o", "out.onnx"),
    ("profile", "run"),
    ("profile", "run/best.safetensors"),
    ("compare", "run", "--json"),
    ("convert", "onnx", "run/best.safetensors", "-o", "out.safetensors"),
    ("bench", "run"),
    ("show", "run"),
    ("show", "finetune", "init=run"),
    ("train", "run"),
    ("train", "--resume", "run"),
    ("train", "--resume", "auto", "--out", "run"),
    ("train", "finetune", "--init", "run", *ONE_STEP),
    ("train", "finetune", "--init", "run", "--data", "photos", *ONE_STEP),
    ("train", "resnet", "depth=8", "--init", "run", "--data", "photos", *ONE_STEP),
    ("data", "pack", "run"),
]


@pytest.fixture(scope="module")
def stranger(tmp_path_factory):
    with (
        chdir(folder := tmp_path_factory.mktemp("stranger")),
        pytest.MonkeyPatch.context() as patch,
    ):
        patch.setattr("zoo.training.curves.draw_curves", lambda *arguments: None)
        tiny_run.write_recipe()
        for name, code in {"tiny.py": tiny_run.MODEL, "nets.py": NETS, "data.py": DATA}.items():
            Path(name).write_text(MARK + code)
        for name, arguments in RUNS.items():
            succeed("train", *arguments, *ONE_STEP, "--out", name)
    return folder


@pytest.mark.parametrize("name", RUNS)
def test_no_way_in_runs_code(stranger, name):
    shutil.copytree(stranger / name, "run")
    tiny_run.write_photos("photos", {"red": 3, "green": 3})
    for command in WAYS_IN:
        run(*command)
        assert not Path("ran").exists(), command
    assert "--trust-code" in fail("train", "--resume", "run")
    succeed("train", "--resume", "run", "--trust-code")
    assert Path("ran").exists()


def test_the_python_api(stranger):
    with pytest.raises(ZooError, match=r"trust.code"):
        zoo.load(stranger / "model")
    zoo.load(stranger / "data")
    assert not Path("ran").exists()
    zoo.load(stranger / "model", trust_code=True)
    assert Path("ran").exists()


def test_naming_the_data_does_not_trust_the_model(stranger):
    assert "--trust-code" in fail("eval", stranger / "model", "--data", "digits")
    assert "--trust-code" in fail("train", "--resume", stranger / "model", "--data", "digits")
    assert not Path("ran").exists()


def test_naming_the_model_does_not_trust_the_data(stranger):
    recipe = tiny_run.RECIPE.replace("data: digits\n", "")
    (stranger / "no-data.yaml").write_text(recipe)
    shutil.copytree(stranger / "both", "run")
    command = "train", stranger / "no-data.yaml", *ONE_STEP, "--resume", "auto", "--out", "run"
    assert "--trust-code" in fail(*command)
    assert not Path("ran").exists()


def test_the_refusal_names_the_files_that_would_run(stranger):
    shutil.copytree(stranger / "both", "run")
    assert f"trust {Path.cwd()}/run/model.py," in fail("eval", "run")
    Path("run/model.py").write_text("# A harmless decoy.")
    message = fail("eval", "run")
    assert "model.py" not in message
    assert f"trust {stranger}/tiny.py," in message and f"{stranger}/data.py" in message
