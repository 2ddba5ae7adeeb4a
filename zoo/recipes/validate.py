"""Checking a recipe's values, and saying what is wrong in a recipe's own words."""

import re
import reprlib
from collections.abc import Iterable, Iterator, Mapping, Sequence
from contextlib import contextmanager
from difflib import get_close_matches
from typing import Any

from pydantic import ValidationError

from zoo.errors import ZooError, did_you_mean
from zoo.recipes.schema import KEYS, Recipe

MAX_FAULTS_SHOWN = 10
OTHER_NAMES = {"learning_rate": "optimizer.lr", "dataset": "data", "scheduler": "schedule"}
_EXPECTED = {
    "int_parsing": "a whole number",
    "int_from_float": "a whole number",
    "int_type": "a whole number",
    "float_parsing": "a number",
    "float_type": "a number",
    "bool_parsing": "true or false",
    "bool_type": "true or false",
    "string_type": "text (put it in quotes)",
    "string_too_short": "text",
    "string_pattern_mismatch": "text",
    "tuple_type": "a list, such as [0.5, 0.9]",
    "model_type": "a section of keys and values",
}


def validate_recipe(values: Mapping[str, Any], origin: str) -> Recipe:
    with explaining(origin, [*KEYS, *option_keys(values)]):
        recipe = Recipe.model_validate(values)
    for number, group in enumerate(recipe.groups or (), 1):
        with explaining(f"{origin}, group {number}", KEYS, "optimizer"):
            group.optimizer(recipe.optimizer)
    return recipe


def option_keys(values: Mapping[str, Any]) -> list[str]:
    """The keys that these values give to their model and their task."""
    sections = {name: values.get(name) for name in ("model", "task")}
    return [f"{name}.{key}" for name, s in sections.items() if isinstance(s, dict) for key in s]


@contextmanager
def explaining(origin: str, keys: Sequence[str], *section: str) -> Iterator[None]:
    """Turn pydantic's errors, about a recipe or one `section` of it, into one message."""
    try:
        yield
    except ValidationError as error:
        # A mistyped key comes before the missing key that it causes.
        faults = sorted(error.errors(), key=lambda fault: fault["type"] != "extra_forbidden")
        lines = [
            explain_fault({**fault, "loc": (*section, *fault["loc"])}, keys)
            for fault in faults[:MAX_FAULTS_SHOWN]
        ]
        separator = "\n  " if len(lines) > 1 else " "
        raise ZooError(separator.join([f"{origin}:", *lines])) from error


def explain_fault(fault: Mapping[str, Any], keys: Iterable[str] = KEYS) -> str:
    """One sentence or two for one of pydantic's errors."""
    key, kind, value = ".".join(map(str, fault["loc"])), fault["type"], fault["input"]
    if kind == "extra_forbidden":
        return f"there is no key '{key}'. {_suggest_key(key, keys)}"
    if kind == "missing":
        return f"{key} is missing. Add it."
    if kind == "value_error":
        return f"{key}: {fault['ctx']['error']}"
    given = "empty" if value is None else reprlib.repr(value)
    if kind == "literal_error" and (choices := re.findall("'(.*?)'", fault["ctx"]["expected"])):
        return f"{key} cannot be {given}. {did_you_mean(str(value), choices)}"
    if kind in _EXPECTED:
        return f"{key} should be {_EXPECTED[kind]}, not {given}."
    if fault["msg"].startswith("Input should"):
        return f"{key} {fault['msg'].removeprefix('Input ')}, not {given}."
    return f"{key}: {fault['msg']}."


def _suggest_key(key: str, keys: Iterable[str]) -> str:
    """The nearest key, which may be in another section."""
    section, _, word = key.rpartition(".")
    known_keys = [known.rpartition(".") for known in keys]
    neighbours = [name for owner, _, name in known_keys if owner == section]
    by_word = {parts[2]: "".join(parts) for parts in known_keys} | OTHER_NAMES
    by_word |= {known: f"{section}.{known}".lstrip(".") for known in neighbours}
    if close := get_close_matches(word.lower(), by_word, n=1):
        return f"Did you mean '{by_word[close[0]]}'?"
    return did_you_mean(word, neighbours)
