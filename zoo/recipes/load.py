"""From a recipe's name or file, and overrides, to a checked recipe."""

import os
from collections import Counter
from collections.abc import Collection, Mapping, Sequence
from pathlib import Path
from shlex import quote
from typing import Any

from zoo.datasets import catalogue
from zoo.errors import ZooError, did_you_mean
from zoo.files import reading
from zoo.models import pretrained
from zoo.own_code import split_reference
from zoo.recipes.schema import KEYS, SECTIONS, Recipe
from zoo.recipes.validate import option_keys, validate_recipe

Override = tuple[str, Any]
DEFAULT_GROUP = "cifar10"
PATH_KEYS = ("data", "init")
NAMED_SECTIONS = [name for name, section in SECTIONS.items() if "name" in section.model_fields]


def builtin_recipes() -> dict[str, Path]:
    folder = Path(__file__).parent
    files = sorted(folder.rglob("*.yaml"))
    return {file.relative_to(folder).with_suffix("").as_posix(): file for file in files}


def short_name(name: str) -> str:
    """The name without its group, unless that could mean another recipe. CIFAR-10's come first."""
    return _short_names(builtin_recipes()).get(name, name)


def _short_names(names: Collection[str]) -> dict[str, str]:
    stems = {name: name.rpartition("/")[2] for name in names}
    uses = Counter(stems.values())
    return {
        name: stem
        for name, stem in stems.items()
        if uses[stem] == 1 or name.startswith(f"{DEFAULT_GROUP}/")
    }


def parse_override(text: str) -> Override:
    """Split `key=value`, and read the value as a recipe file's would be read."""
    from zoo.recipes.syntax import parse_yaml  # Using saved weights needs no YAML, nor its import.

    key, equals, value = text.partition("=")
    if not equals or not key.strip():
        advice = " For data, put --data before it." if os.path.lexists(text) else ""
        raise ZooError(
            f"'{text}' is not an override. Write key=value, such as model.depth=32.{advice}"
        )
    key = key.strip()
    verbatim = key.lower() in (*PATH_KEYS, "description", "model", "model.name")
    verbatim |= key.lower() == "freeze" and value != "" and not value.startswith("[")
    return key, value if verbatim else parse_yaml(value, f"The value of {key}")


def load_recipe(name: str, overrides: Sequence[Override] = ()) -> Recipe:
    """Load a built-in recipe or a file. A file's paths start from its own folder."""
    path = _find(name)
    values = _read(path, name)
    _anchor_paths(values, path.parent)
    return _apply(values, overrides, name)


def override_recipe(recipe: Recipe, overrides: Sequence[Override], origin: str) -> Recipe:
    return _apply(recipe.as_dict(), overrides, origin) if overrides else recipe


def flatten(values: Mapping[str, Any]) -> dict[str, Any]:
    """A recipe's values under keys such as `optimizer.lr`."""
    flat: dict[str, Any] = {}
    for name, value in values.items():
        is_section = isinstance(value, dict)
        flat |= {f"{name}.{key}": value[key] for key in value} if is_section else {name: value}
    return flat


def _apply(values: dict[str, Any], overrides: Sequence[Override], origin: str) -> Recipe:
    changes = [(_full_key(key, values), value) for key, value in overrides]
    # Names first, so that a new name does not discard the settings given beside it.
    for key, value in sorted(changes, key=lambda change: not change[0].endswith(".name")):
        _override(values, key, value)
    _anchor_paths(values, Path())
    return validate_recipe(values, origin)


def needs_download(data: str) -> bool:
    entry = catalogue.find(data)
    return entry is not None and entry.status() not in ("cached", "embedded")


def _find(name: str) -> Path:
    builtins = builtin_recipes()
    builtins |= {short: builtins[full] for full, short in _short_names(builtins).items()}
    if name.lower() in builtins:
        return builtins[name.lower()]
    for candidate in (name, f"{name}.yaml"):
        if os.path.isfile(candidate):  # noqa: PTH113  # pathlib's raises for too long a name.
            return Path(candidate)
    if os.path.isdir(name):  # noqa: PTH112
        raise ZooError(
            f"{name} is a folder, not a recipe. Name a .yaml file, or continue a run with "
            f"--resume. To train on its images: zoo train finetune --data {quote(name)}"
        )
    if name.lower().endswith((".yaml", ".yml")):
        raise ZooError(f"There is no recipe file {name}. `zoo new NAME` writes one.")
    raise ZooError(f"There is no recipe called '{name}'. {did_you_mean(name, builtins)}")


def _read(path: Path, origin: str) -> dict[str, Any]:
    from zoo.recipes.syntax import MAX_BYTES, parse_yaml

    with reading(path), path.open("rb") as file:
        values = parse_yaml(file.read(MAX_BYTES + 1), origin)
    if not isinstance(values, dict):
        raise ZooError(
            f"{origin} is not a recipe: it has no lines of `key: value`. "
            "`zoo new NAME` writes one to start from."
        )
    values = _tidy_keys(values, origin)
    for name in SECTIONS:
        section = values.get(name)
        if section is None:
            values.pop(name, None)
        elif isinstance(section, str) and name in NAMED_SECTIONS:
            values[name] = {"name": section}
        elif isinstance(section, dict):
            values[name] = _tidy_keys(section, origin, f"{name}.")
    return values


def _tidy(key: str) -> str:
    """The schema's spelling of a key such as `Batch-Size`. Other keys are left as they are."""
    tidied = key.lower().replace("-", "_")
    return tidied if tidied in KEYS else key


def _tidy_keys(values: dict[str, Any], origin: str, prefix: str = "") -> dict[str, Any]:
    tidied = {}
    for written, value in values.items():
        key = _tidy(prefix + written).removeprefix(prefix)
        if key in tidied:
            raise ZooError(f"{origin}: the key '{prefix}{key}' is given twice; keep one.")
        tidied[key] = value
    return tidied


def _full_key(key: str, values: dict[str, Any]) -> str:
    """`optimizer` means `optimizer.name`, and `lr` means the only key that ends in `.lr`."""
    key = _tidy(key)
    if key in NAMED_SECTIONS:
        return f"{key}.name"
    matches = {full for full in (*KEYS, *option_keys(values)) if full.endswith(f".{key}")}
    return matches.pop() if len(matches) == 1 and key not in KEYS else key


def _override(values: dict[str, Any], key: str, value: Any) -> None:
    name, _, inner = key.partition(".")
    if name not in SECTIONS or not inner:
        if name not in SECTIONS and inner:
            raise ZooError(f"There is no key '{key}'. {did_you_mean(key, KEYS)}")
        values[key] = value
        return
    section = values.setdefault(name, {})
    if not isinstance(section, dict):
        return  # Validation reports it.
    if inner == "name" and str(section.get("name", value)).lower() != str(value).lower():
        # One optimizer's rate or one model's depth would be wrong for another.
        section = values[name] = {"warmup": section["warmup"]} if "warmup" in section else {}
    section[inner] = value


def _anchor_paths(values: dict[str, Any], folder: Path) -> None:
    def anchor(path: str | Path) -> str:
        return os.path.abspath(folder / os.path.expanduser(path))  # noqa: PTH100, PTH111

    data, init, model = values.get("data"), values.get("init"), values.get("model")
    if (
        data
        and isinstance(data, str)
        and not catalogue.find(data)
        and os.path.lexists(anchor(data))
    ):
        values["data"] = anchor(data)
    if init and isinstance(init, str):
        is_name = pretrained.find(init) and not os.path.lexists(anchor(init))
        values["init"] = init if is_name else anchor(init)
    if isinstance(model, dict) and (own := split_reference(str(model.get("name")))):
        model["name"] = f"{anchor(own[0])}:{own[1]}"
