import json
from types import SimpleNamespace

import pytest
from typer.testing import CliRunner

from zoo.bench.balance import Balance, summed
from zoo.bench.profile import Breakdown
from zoo.cli import app
from zoo.engine import nn
from zoo.errors import ZooError

OWN_MODEL = """
from zoo.engine import nn

class Net(nn.Module):
    def __init__(self, inputs: int = 64):
        super().__init__()
        print("building")
        self.heads = nn.Sequential()
        setattr(self.heads, "[bold]", nn.Linear(inputs, 10))

    def forward(self, x):
        return self.heads(x.flatten(1))
"""


@pytest.fixture(autouse=True)
def offline(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    monkeypatch.setenv("ZOO_HOME", str(tmp_path / "home"))
    monkeypatch.setenv("ZOO_MIRROR", "any download is an error")
    monkeypatch.setenv("COLUMNS", "80")
    (tmp_path / "net.py").write_text(OWN_MODEL)
    (tmp_path / "net.yaml").write_text("model: net.py:Net\ndata: digits\nepochs: 1\n")


def zoo(*arguments):
    result = CliRunner().invoke(app, arguments, catch_exceptions=False)
    assert result.exit_code == 0, result.output
    return result.stdout


def profile(*arguments):
    return zoo("profile", *arguments, "--repeats", "1", "--batch-size", "2")


def test_sums_and_shares():
    model = nn.Sequential(nn.ReLU())
    fields = "kernel", "layer", "phase", "seconds", "flops", "executed_flops", "bytes"
    kernels = [
        SimpleNamespace(**dict(zip(fields, values, strict=True)))
        for values in [
            ("conv", model[0], "forward", 0.25, 40e9, 10e9, 1e9),
            ("loss", None, "forward", 0.0, 0, 0, 0),
            ("conv", model[0], "backward", 0.5, 80e9, 20e9, 2e9),
            ("sgd", None, "update", 0.125, 0, 0, 1e9),
            ("sgd", None, "update", 0.125, 0, 0, 1e9),
        ]
    ]
    breakdown = Breakdown(kernels, model, peak_flops=80e9)
    assert [row["layer"] for row in breakdown.by_layer()] == ["0", "(loss)", "(optimizer)"]
    assert breakdown.by_layer()[0] == pytest.approx(
        {"layer": "0", "calls": 2, "ms": 750, "forward_ms": 250, "backward_ms": 500}
        | {"update_ms": 0, "share_of_step": 0.75, "gflops": 160, "share_of_peak": 0.5}
        | {"gb_per_second": 4}
    )
    assert [(row["kernel"], row["calls"], row["ms"]) for row in breakdown.by_kernel()] == [
        ("conv", 1, 500),
        ("conv", 1, 250),
        ("sgd", 2, 250),
        ("loss", 1, 0),
    ]


def test_a_recipe_needs_no_download_and_has_every_convolution_in_both_passes():
    report = json.loads(profile("resnet", "model.depth=8", "--json"))
    layers = {row["layer"]: row for row in report["layers"]}
    for name in (f"layer{stage}.0.conv{number}" for stage in (1, 2, 3) for number in (1, 2)):
        assert min(layers[name][key] for key in ("forward_ms", "backward_ms", "share_of_peak")) > 0
    assert "layer1.1.conv1" not in layers
    assert list(layers).index("conv1") < list(layers).index("layer1.0.bn1")
    for view in ("layers", "kernels", "calls"):
        assert sum(row["share_of_step"] for row in report[view]) == pytest.approx(1)


@pytest.mark.parametrize("options", [[], ["--calls"]])
def test_tables_fit_80_columns(options):
    text = profile("resnet20", "depth=8", *options)
    assert "layer2.0.downsample.0" in text
    assert "…" not in text
    assert max(map(len, text.splitlines())) <= 80


def test_inference_has_no_backward_pass_and_takes_any_image_size():
    small, large = (
        json.loads(profile("cnn", "--inference", "--image-size", size, "--json"))
        for size in ("16x24", "32x48")
    )
    assert {row["phase"] for row in small["calls"]} == {"forward"}
    flops = [report["layers"][0]["gflops"] * report["layers"][0]["ms"] for report in (small, large)]
    assert flops[1] == pytest.approx(4 * flops[0])


def test_tasks_are_dealt_to_the_thread_that_is_free_first():
    # 3 | 1 1 | 1 2 finishes at 3. The lone task and the second outside any loop are serial.
    balance = Balance.of(11, [[3, 1, 1, 1, 2], [2]], threads=3)
    assert balance == Balance(work=11, serial=3, span=6, loops=1, pieces=5)
    row = summed([balance, Balance.of(1, [], 3)], threads=3)
    assert (row["balance"], row["lost_ms"], row["pieces"]) == (4 / 7, 3000, 5)


def test_more_threads_than_cores_give_each_kernels_balance():
    arguments = "profile", "cnn", "--repeats", "2", "--threads"
    many, one = (json.loads(zoo(*arguments, n, "--balance", "--json")) for n in ("32", "1"))
    text = zoo(*arguments, "1000")
    assert one["total"]["balance"] == pytest.approx(1)
    assert max(row["pieces"] for row in many["calls"]) >= 32
    for row in many["calls"]:
        assert 1 / 32 - 1e-9 <= row["balance"] <= 1
        assert row["serial_ms"] <= row["ms"] + 1e-9
    assert "projection" in text
    assert max(map(len, text.splitlines())) <= 80


def test_other_tasks_are_profiled_on_their_data(tmp_path):
    (tmp_path / "text.txt").write_text("to be, or not to be " * 30)
    assert "recurrent" in profile("char-rnn", "hidden=16", "data=text.txt")
    assert "matmul" in profile("rbm", "hidden=16", "data=digits")


def test_a_users_model():
    assert "heads.[bold]" in profile("net.yaml")
    assert json.loads(profile("net.yaml", "--json"))["batch_size"] == 2
    with pytest.raises(ZooError, match=r"net\.py, line 12"):
        profile("net.yaml", "model.inputs=63")


def test_a_trained_model():
    zoo("train", "net.yaml", "--out", "run")
    with pytest.raises(ZooError, match="--trust-code"):
        profile("run")
    assert "heads.[bold]" in profile("run", "--trust-code")
    with pytest.raises(ZooError, match="only batch_size and precision"):
        profile("run", "epochs=2")


def test_a_mistyped_name():
    with pytest.raises(ZooError, match="Did you mean 'vgg16-cifar'"):
        profile("vgg16-cifra")
