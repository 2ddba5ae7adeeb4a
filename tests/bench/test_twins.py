"""PyTorch's side does the same arithmetic as zoo's."""

import json
import subprocess
import sys
from dataclasses import asdict
from importlib.util import find_spec
from pathlib import Path

import numpy as np
import pytest

from zoo.bench.catalogue import Case
from zoo.bench.job import TORCH_DEFAULT, TORCH_TUNED, ZOO
from zoo.bench.resolve import resolve

pytestmark = pytest.mark.skipif(not find_spec("torch"), reason="PyTorch is optional")

# Rounding differences grow fast at the usual rate, with so small a batch.
CASES = {
    "resnet20": (1e-4, {"depth": 8}),
    "shufflenetv2": (1e-6, {"width": 0.5}),
    "googlenet": (1e-6, {}),
    "char-rnn": (1e-1, {"hidden": 16, "window": 10}),
    "gru": (1e-1, {"hidden": 16, "window": 10}),
    "lstm": (1e-1, {"max_words": 10, "vocabulary": 50}),
    "rbm": (1e-3, {}),
    "gan": (1e-2, {"model.width": 8}),
    "autoencoder": (1e-3, {"widths": [20, 5]}),
}


def run(side, folder):
    command = [sys.executable, Path(__file__).with_name("losses.py"), side, folder]
    return json.loads(subprocess.run(command, check=True, stdout=subprocess.PIPE).stdout)


def test_every_side_gives_the_same_losses_and_outputs_from_the_same_weights(tmp_path):
    workloads = [
        (rate, asdict(resolve(Case(name, image_size=(36, 40), overrides=changes))))
        for name, (rate, changes) in CASES.items()
    ]
    (tmp_path / "workloads.json").write_text(json.dumps(workloads))
    ours = run(ZOO, tmp_path)
    for peer in (TORCH_TUNED, TORCH_DEFAULT):
        for name, (losses, outputs) in run(peer, tmp_path).items():
            own_losses, own_outputs = ours[name]
            assert own_losses[0] == pytest.approx(losses[0], rel=1e-4), name
            np.testing.assert_allclose(
                np.diff(own_losses), np.diff(losses), rtol=0.05, err_msg=name
            )
            tolerance = 2e-3 * np.abs(outputs).max()
            np.testing.assert_allclose(own_outputs, outputs, atol=tolerance, err_msg=name)
