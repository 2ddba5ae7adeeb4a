"""What `zoo profile`'s argument means."""

import os
from collections.abc import Sequence
from dataclasses import dataclass

from zoo import engine
from zoo.bench.workloads import WORKLOADS
from zoo.datasets import describe
from zoo.errors import ZooError, did_you_mean
from zoo.inference import open_model
from zoo.models.own import ModelCode
from zoo.recipes import Recipe, builtin_recipes, load_recipe, short_name, validate_recipe
from zoo.recipes.build import build_model, read_code
from zoo.recipes.load import Override


@dataclass(frozen=True)
class Subject:
    recipe: Recipe
    model: engine.nn.Module
    code: ModelCode | None
    image_shape: tuple[int, int, int]
    classes: int


def find_subject(name: str, overrides: Sequence[Override], *, trusted: bool) -> Subject:
    """Build the model of a workload, a recipe, a run folder or a weights file."""
    if workload := WORKLOADS.get(name.lower()):
        return _from_recipe(load_recipe(workload.recipe, [*workload.overrides(), *overrides]))
    known = [*WORKLOADS, *builtin_recipes(), *map(short_name, builtin_recipes())]
    if name.lower() not in known:
        if os.path.isdir(name) or name.lower().endswith(".safetensors"):  # noqa: PTH112
            return _from_saved(name, overrides, trusted)
        if not any(map(os.path.exists, (name, f"{name}.yaml"))):
            raise ZooError(
                f"There is no workload, recipe or model called '{name}'. "
                + did_you_mean(name, known)
            )
    return _from_recipe(load_recipe(name, overrides))


def _from_recipe(recipe: Recipe) -> Subject:
    data, code = describe(recipe.data), read_code(recipe.model)
    engine.manual_seed(recipe.seed)
    model = build_model(recipe.model, code, data.image_shape, len(data.classes))
    return Subject(recipe, model, code, data.image_shape, len(data.classes))


def _from_saved(name: str, overrides: Sequence[Override], trusted: bool) -> Subject:
    saved = open_model(name)
    for key, _ in overrides:
        if key not in ("batch_size", "precision"):
            raise ZooError(
                f"A trained model takes only batch_size and precision, not '{key}'. "
                "To change more, profile its run folder's recipe.yaml."
            )
    recipe = validate_recipe(saved.recipe.as_dict() | dict(overrides), name)
    code, header = saved.find_code(trusted=trusted), saved.weights.header
    return Subject(recipe, saved.build(code), code, header.image_shape, len(header.classes))
