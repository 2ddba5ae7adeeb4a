"""What `zoo profile`'s argument means."""

import os
from collections.abc import Sequence
from dataclasses import dataclass

from zoo.bench.workloads import WORKLOADS
from zoo.errors import ZooError, did_you_mean
from zoo.inference import SavedModel, open_model
from zoo.models import pretrained
from zoo.recipes import Recipe, builtin_recipes, load_recipe, short_name, validate_recipe
from zoo.recipes.load import Override


@dataclass(frozen=True)
class Subject:
    recipe: Recipe
    saved: SavedModel | None = None


def find_subject(name: str, overrides: Sequence[Override]) -> Subject:
    """The recipe of a workload, a recipe's name or file, or a trained model."""
    if workload := WORKLOADS.get(name.lower()):
        return Subject(load_recipe(workload.recipe, [*workload.overrides(), *overrides]))
    known = [*WORKLOADS, *builtin_recipes(), *map(short_name, builtin_recipes())]
    if name.lower() not in known:
        is_file = name.lower().endswith((".safetensors", ".onnx"))
        if is_file or os.path.isdir(name) or pretrained.find(name):  # noqa: PTH112
            return _from_saved(name, overrides)
        if not any(map(os.path.exists, (name, f"{name}.yaml"))):
            raise ZooError(
                f"There is no workload, recipe or model called '{name}'. "
                + did_you_mean(name, known)
            )
    return Subject(load_recipe(name, overrides))


def _from_saved(name: str, overrides: Sequence[Override]) -> Subject:
    saved = open_model(name)
    for key, _ in overrides:
        if key not in ("batch_size", "precision"):
            raise ZooError(
                f"A trained model takes only batch_size and precision, not '{key}'. "
                "To change more, profile its run folder's recipe.yaml."
            )
    return Subject(validate_recipe(saved.recipe.as_dict() | dict(overrides), name), saved)
