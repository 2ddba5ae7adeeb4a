import shutil
from pathlib import Path

import pytest
from zoo_command import fail, report, succeed

pytestmark = pytest.mark.usefixtures("no_curves")

LAST_LINE = "return self.classifier(features)"


@pytest.fixture(autouse=True)
def starter(in_empty_folder):
    succeed("new", "net")


def edit(old, new):
    """Change net.py, and return the number of the changed line."""
    before, after = Path("net.py").read_text().split(old)
    Path("net.py").write_text(before + new + after)
    return before.count("\n") + 1


def test_the_starter_learns():
    assert report("train", "net.yaml", "--epochs", 6)["val_accuracy"] > 0.9
    assert report("show", "net.yaml", "width=4")["layers"][0]["output_shape"] == [4, 8, 8]


def test_new_overwrites_nothing():
    Path("net.py").unlink()
    assert "net.yaml already exists" in fail("new", "net")
    assert not Path("net.py").exists()
    assert "Cannot use the name" in fail("new", "a: b")


@pytest.mark.parametrize(
    ("old", "new", "cause"),
    [
        ("class Net(nn.Module):", "class Net(nn.Module)", "SyntaxError"),
        ("from zoo.engine import", "from zoo.motor import", "ModuleNotFoundError"),
        ("nn.MaxPool2d(2)", "nn.MaxPool(2)", "AttributeError"),
        (LAST_LINE, "return self.classifier(features[:, :5])", "ValueError"),
        (LAST_LINE, "return features.sum().item()", "--eager"),
        (LAST_LINE, "return 1 / 0 if self.training else self.classifier(features)", "ZeroDivision"),
    ],
)
def test_errors_are_shown_at_their_line(old, new, cause):
    line = edit(old, new)
    message = fail("train", "net.yaml")
    assert f"net.py, line {line}:\n    {new}" in message
    assert cause in message


def test_an_error_in_a_neighbouring_module():
    Path("net_parts.py").write_text("\nraise KeyError('oops')\n")
    edit("from zoo.engine import", "import net_parts\nfrom zoo.engine import")
    assert "net_parts.py, line 2" in fail("show", "net.yaml")


def test_mistakes_between_recipe_and_model():
    assert "Did you mean 'Net'?" in fail("train", "net.yaml", "model=net.py:Nett")
    assert "Cannot read the model file" in fail("train", "net.yaml", "model=gone.py:Net")
    assert "Did you mean 'model.width'?" in fail("train", "net.yaml", "model.widht=3")
    edit(LAST_LINE, "return features")
    assert "returned shape [2, 64]" in fail("train", "net.yaml")
    edit("width: int = 32", "width: int, blocks: int")
    assert "Set model.blocks" in fail("train", "net.yaml")
    assert not Path("runs").exists()


def test_eager_prints_at_every_step_and_json_stays_clean():
    edit(LAST_LINE, f"print('peek', self.training, features.sum().item()); {LAST_LINE}")
    result = succeed("train", "net.yaml", "--max-steps", 3, "--eager", "--json")
    assert result.err.count("peek True") == 3
    assert "peek" not in result.out


def test_saved_weights_run_no_code_without_consent():
    edit("def convolution", "open('ran', 'w').close()\ndef convolution")
    trained = succeed("train", "net.yaml", "--max-steps", 1, "--out", "run")
    assert trained.out.endswith("zoo eval run --trust-code\n")
    Path("ran").unlink()
    assert "--trust-code" in fail("eval", "run")
    assert "--trust-code" in fail("eval", "run/last.safetensors")
    assert "does not fit" in fail("train", "resnet", "--data", "digits", "--init", "run")
    assert not Path("ran").exists()
    succeed("eval", "run", "--trust-code")
    assert Path("ran").exists()


def test_a_run_keeps_the_code_that_it_was_trained_with():
    trained = report("train", "net.yaml", "--max-steps", 2, "--out", "run")
    shutil.copy("run/best.safetensors", "alone.safetensors")
    assert report("eval", "alone.safetensors", "--trust-code")["loss"] == trained["val_loss"]
    edit("nn.ReLU()", "nn.Tanh()")
    assert report("eval", "run", "--trust-code")["loss"] == trained["val_loss"]
    assert "has since changed" in fail("eval", "alone.safetensors", "--trust-code")
