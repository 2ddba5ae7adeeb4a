"""Recipes: short YAML files that say what to train, and how (docs/recipes.md)."""

from zoo.recipes.load import (
    builtin_recipes,
    load_recipe,
    override_recipe,
    parse_override,
    short_name,
)
from zoo.recipes.schema import Recipe
from zoo.recipes.validate import validate_recipe

__all__ = [
    "Recipe",
    "builtin_recipes",
    "load_recipe",
    "override_recipe",
    "parse_override",
    "short_name",
    "validate_recipe",
]
