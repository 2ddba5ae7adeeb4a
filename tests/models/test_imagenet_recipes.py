"""Every recipe under imagenet/ takes real steps, on a few small images."""

import math

import numpy as np
import pytest
from PIL import Image

from zoo.models.heads import head_names
from zoo.recipes import builtin_recipes, load_recipe
from zoo.training.assemble import new_trainer

RECIPES = [name for name in builtin_recipes() if name.startswith("imagenet/")]
# The least images that some models take, and savings where the full model costs seconds.
SMALLER = {
    "alexnet": {"image_size": 63},
    "inception-v3": {"image_size": 75},
    "inception-v4": {"image_size": 75, "ema": None},
    "preact-resnet": {"model.depth": 18},
    "vgg": {"model.depth": 11, "model.hidden": 64},
    "vgg-bn": {"model.depth": 11, "model.hidden": 64},
}


@pytest.fixture(scope="module")
def photos(tmp_path_factory):
    folder, random = tmp_path_factory.mktemp("photos"), np.random.default_rng(0)
    for place in ("train/a", "train/b", "val/a", "val/b"):
        (folder / place).mkdir(parents=True)
        for index in range(2):
            pixels = random.integers(0, 256, (40, 50, 3), np.uint8)
            Image.fromarray(pixels).save(folder / place / f"{index}.png")
    return folder


def test_all_fifteen_name_their_source_and_what_is_untested():
    assert len(RECIPES) == 15
    for name in RECIPES:
        text = " ".join(load_recipe(name).description.split())
        assert "% top-1" in text
        assert "Not trained to the end" in text


@pytest.mark.parametrize("name", RECIPES)
def test_two_steps_move_the_first_layer_and_every_head(name, photos):
    changes = {"data": str(photos), "image_size": 32, "batch_size": 2}
    changes |= {"epochs": 1, "precision": "fp32"}
    changes |= SMALLER.get(name.removeprefix("imagenet/"), {})
    trainer = new_trainer(load_recipe(name, [*changes.items()]), "cpu", eager=False, trusted=False)
    model = trainer.task.model
    watched = [
        next(model.parameters()),
        *(model.get_submodule(h).weight for h in head_names(model)),
    ]
    before = [weight.detach().numpy().copy() for weight in watched]
    for batch in trainer.remaining_batches():
        trainer.take_step(batch)
    assert trainer.step == 2
    assert math.isfinite(trainer.take_means()["loss"])
    for weight, old in zip(watched, before, strict=True):
        # Weight decay alone would scale all of a tensor's values alike.
        large = np.abs(old) > 1e-3
        assert np.ptp(weight.detach().numpy()[large] / old[large]) > 1e-5
