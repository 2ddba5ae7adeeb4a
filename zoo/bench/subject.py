"""What the MODEL argument of `zoo bench` and `zoo profile` means."""

import os
from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any

from zoo.bench.catalogue import NAMED, Named
from zoo.bench.workloads import SGD_SETTINGS
from zoo.errors import ZooError, did_you_mean
from zoo.inference import SavedModel, open_model
from zoo.models import pretrained
from zoo.models.catalogue import MODELS
from zoo.recipes import Recipe, builtin_recipes, load_recipe, short_name, validate_recipe
from zoo.recipes.load import Override

# What turns a recipe's step into a named workload's.
PLAIN_STEP: dict[str, dict[str, Any]] = {
    "classify": {"label_smoothing": 0},
    "language": {"clip_norm": None},
    "rbm": {"task.k": 1, "task.persistent": False},
}


@dataclass(frozen=True)
class Subject:
    """`has_own_batch` says that the recipe's batch size was chosen for a benchmark."""

    recipe: Recipe
    saved: SavedModel | None = None
    has_own_batch: bool = False


def find_subject(name: str, overrides: Mapping[str, Any], *, weights: bool = True) -> Subject:
    """A workload, a recipe's name or file, a built-in model or a trained one.

    Without `weights`, a pretrained name stands for its network, and nothing is downloaded.
    """
    changes = list(overrides.items())
    if named := NAMED.get(name.lower()):
        return Subject(load_recipe(named.recipe, _as_workload(named) + changes), has_own_batch=True)
    known = [*NAMED, *builtin_recipes(), *map(short_name, builtin_recipes())]
    if name.lower() in known:
        return Subject(load_recipe(name, changes))
    entry = pretrained.find(name)
    if entry and not weights and not os.path.lexists(name):
        network = [(f"model.{key}", value) for key, value in entry.model.items()]
        size = ("image_size", entry.size)
        return Subject(load_recipe("imagenet/alexnet", [*network, size, *changes]))
    is_file = name.lower().endswith((".safetensors", ".onnx", ".caffemodel", ".prototxt"))
    if is_file or os.path.isdir(name) or entry:  # noqa: PTH112
        return _from_saved(name, overrides)
    if any(map(os.path.exists, (name, f"{name}.yaml"))):
        return Subject(load_recipe(name, changes))
    if name.lower() in MODELS:
        own = (r for r in builtin_recipes() if load_recipe(r).model.name == name.lower())
        return Subject(load_recipe(min(own, key=len), changes))
    hint = did_you_mean(name, {*known, *MODELS, *pretrained.PRETRAINED})
    raise ZooError(f"There is no workload, recipe or model called '{name}'. {hint}")


def _as_workload(named: Named) -> list[Override]:
    optimizer = {"name": "sgd", "nesterov": False, **SGD_SETTINGS}
    return [
        *named.overrides.items(),
        ("batch_size", named.batch_size),
        *PLAIN_STEP[load_recipe(named.recipe).task.name].items(),
        *((f"optimizer.{key}", value) for key, value in optimizer.items()),
    ]


def _from_saved(name: str, overrides: Mapping[str, Any]) -> Subject:
    saved = open_model(name)
    for key in overrides:
        if key not in ("batch_size", "precision"):
            raise ZooError(f"A trained model takes only batch_size and precision, not '{key}'.")
    return Subject(validate_recipe(saved.recipe.as_dict() | dict(overrides), name), saved)
