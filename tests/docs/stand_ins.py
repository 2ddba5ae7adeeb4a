"""Tiny stand-ins for the files, data sets and models that the manual's examples name."""

import inspect
import shutil
from pathlib import Path

import numpy as np
from docs.pages import ROOT
from PIL import Image
from safetensors.numpy import save_file
from zoo_runs import write_data

from zoo import recipes
from zoo.convert import to_onnx
from zoo.datasets.catalogue import CATALOGUE
from zoo.engine import nn
from zoo.inference.pretrained import location
from zoo.models import catalogue
from zoo.models.pretrained import PRETRAINED
from zoo.recipes import build
from zoo.weights import to_arrays

DATA = {"tinyshakespeare": "book.txt", "imdb": "tickets.csv"}
SMALLER = {
    "language": {"model.hidden": 8, "model.embedding": 4, "model.layers": 1, "task.window": 4},
    "classify-text": {"model.hidden": 4, "model.embedding": 4, "task.max_words": 8},
    "rbm": {"model.hidden": 4, "task.ais_chains": 2, "task.ais_temperatures": 2},
    "autoencoder": {"model.widths": [4, 2]},
    "gan": {"model.width": 4, "model.noise": 4},
}
NOT_CLASSIFIERS = ("char-rnn", "text-lstm", "rbm", "autoencoder", "gan")


class Classifier(nn.Module):
    """It has a few of ResNet's names."""

    def __init__(self, channels=3, classes=1000, **options):
        super().__init__()
        self.conv1 = nn.Conv2d(channels, 4, 1, stride=4)
        self.layer2 = nn.Conv2d(4, 4, 1)
        self.pool = nn.AdaptiveAvgPool2d(1)
        self.layer3 = nn.Conv2d(4, 4, 1)
        self.fc = nn.Linear(4, classes)

    def forward(self, images):
        return self.fc(self.layer3(self.pool(self.layer2(self.conv1(images)))).flatten(1))


def shrink_everything(patch):
    """Recipes and model options are checked as ever, and then a run takes one small step."""
    load_recipe = recipes.load_recipe

    def small_recipe(name, overrides=()):
        recipe = load_recipe(name, overrides)
        changes = {"max_steps": 1, "batch_size": 4, **SMALLER.get(recipe.task.name, {})}
        if recipe.data in CATALOGUE:
            changes["data"] = DATA.get(recipe.data, "photos")
        if recipe.task.name == "classify" and not str(recipe.init).endswith(".onnx"):
            changes["image_size"] = 16
        return recipes.override_recipe(recipe, list(changes.items()), name)

    def small_model(name):
        real = catalogue.model_class(name)
        options = {"__signature__": inspect.signature(real)}
        return real if name in NOT_CLASSIFIERS else type(real.__name__, (Classifier,), options)

    patch.setattr(recipes, "load_recipe", small_recipe)
    patch.setattr(build, "model_class", small_model)
    for drawing in ("curves.draw_curves", "comparison.draw_panels", "confusion.Confusion.draw"):
        patch.setattr(f"zoo.training.{drawing}", lambda *arguments: None)


def write_files(folder):
    """Also the pretrained weights, in the cache that ZOO_HOME names."""
    random = np.random.default_rng(0)
    for name in ("resnet18", "resnet50"):
        location(PRETRAINED[name]).parent.mkdir(parents=True)
        save_file(to_arrays(Classifier().state_dict()), location(PRETRAINED[name]))
    for name in ("photos", "more-photos", "val"):
        for label in ("tench", "goldfish"):
            Path(folder, name, label).mkdir(parents=True)
            for number in range(5):
                pixels = random.integers(0, 256, (16, 16, 3), np.uint8)
                Image.fromarray(pixels).save(folder / name / label / f"{name}-{number}.jpg")
    for name in ("photo.jpg", "new.jpg"):
        Image.fromarray(random.integers(0, 256, (30, 45, 3), np.uint8)).save(folder / name)

    write_data(folder)
    (folder / "reviews.csv").rename(folder / "tickets.csv")
    for name in ("book.txt", "my-novels/one.txt", "review.txt", "reviews/one.txt"):
        (folder / name).parent.mkdir(exist_ok=True)
        (folder / name).write_text("ROMEO: Who goes there?\n" * 20)

    images = np.zeros((1, 3, 224, 224), np.float32)
    np.save(folder / "input.npy", images)
    to_onnx(Classifier(classes=2), images, folder / "model.onnx")
    (folder / "names.txt").write_text("tench\ngoldfish\n")
    shutil.copytree(ROOT / "examples", folder / "examples")
    for place in (folder, folder / "examples/caffe"):
        for name in ("net.prototxt", "train_val.prototxt", "net.caffemodel"):
            shutil.copy(ROOT / "examples/caffe" / f"stripes{Path(name).suffix}", place / name)
