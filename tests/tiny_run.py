"""A model and images so small that a whole run takes a fraction of a second."""

from pathlib import Path

import numpy as np
from PIL import Image
from safetensors.numpy import load_file
from zoo_command import report

MODEL = """
from zoo.engine import nn

class Net(nn.Module):
    def __init__(self, channels, classes, norm: bool = True):
        super().__init__()
        self.conv = nn.Conv2d(channels, 4, 3, stride=2, bias=not norm)
        self.bn = nn.BatchNorm2d(4) if norm else nn.Identity()
        self.mix = nn.Linear(36, 12)
        self.fc = nn.Linear(12, classes)

    def forward(self, x):
        return self.fc(self.mix(self.bn(self.conv(x)).tanh().flatten(1)).tanh())
"""
RECIPE = """
model: tiny.py:Net
data: digits
epochs: 2
batch_size: 480
optimizer: {name: sgd, lr: 0.3, momentum: 0.5}
precision: fp32
"""
COLOURS = {"red": (200, 40, 40), "green": (40, 200, 40), "$blue$": (40, 40, 200)}


def write_recipe():
    Path("tiny.py").write_text(MODEL)
    Path("tiny.yaml").write_text(RECIPE)


def train(out, *arguments):
    """An epoch has three batches of 480 digits, and one of 2."""
    return report("train", "tiny.yaml", *arguments, "--out", out)


def tensors(run, name="last"):
    return load_file(Path(run, f"{name}.safetensors"))


def write_photos(folder, counts):
    """Noisy squares of each colour, in class folders."""
    random = np.random.default_rng(list(counts.values()))
    for name, count in counts.items():
        Path(folder, name).mkdir(parents=True)
        for number in range(count):
            pixels = COLOURS.get(name, (120,) * 3) + random.integers(-40, 40, (8, 8, 3))
            Image.fromarray(pixels.astype(np.uint8)).save(Path(folder, name, f"{number}.png"))
