"""Rewrites the manual's generated parts: `python tests/docs/generate.py`.

A part lies between the lines `<!-- generated: NAME -->` and `<!-- end -->`.
"""

import ast
import inspect
import re
import textwrap
from functools import cache
from itertools import pairwise
from pathlib import Path
from types import NoneType, UnionType
from typing import Annotated, Literal, Union, get_args, get_origin

import typer.main
from pydantic import BaseModel

from zoo.cli import app
from zoo.cli.help import EXAMPLES, describe, usage
from zoo.models.catalogue import MODELS, model_class
from zoo.recipes import schema
from zoo.training.tasks import TASKS, find_task

DOCS = Path(__file__).parents[2] / "docs"
PAGES = [DOCS / "commands.md", DOCS / "recipes.md"]
FROM_THE_DATA = ("channels", "image_size", "classes", "vocabulary_size")
BOUNDS = {"ge": "≥", "gt": ">", "le": "≤", "lt": "<"}


def current(page):
    def fill(part):
        return f"{part[1]}\n\n{PARTS[part[2]]()}\n\n<!-- end -->"

    return re.sub(r"(?s)(<!-- generated: (\w+) -->).*?<!-- end -->", fill, page.read_text("utf-8"))


def table(headings, rows):
    escaped = [[cell.replace("|", r"\|") for cell in row] for row in (headings, *rows)]
    lines = [f"| {' | '.join(row)} |" for row in escaped]
    return "\n".join([lines[0], "|---" * len(headings) + "|", *lines[1:]])


def commands(name="zoo", command=None):
    command = command or typer.main.get_command(app)
    if hasattr(command, "commands"):
        return "\n\n".join(commands(f"{name} {word}", c) for word, c in command.commands.items())
    context = typer.Context(command, help_option_names=[])
    rows = [row for kind in ("argument", "option") for row in describe(command, context, kind)]
    heading = f"## {name}\n\n{command.help}"
    examples = "\n".join(["```sh", *EXAMPLES[name], "```"])
    call = " ".join([name, *usage(command)])
    options = table([f"`{call}`", ""], [(f"`{words}`", meaning) for words, meaning in rows])
    return "\n\n".join([heading, examples, options])


@cache
def meanings(section):
    """The text under each field. Pydantic can read these too, but would slow every start."""
    body = ast.parse(textwrap.dedent(inspect.getsource(section))).body[0].body
    return {
        field.target.id: " ".join(text.value.value.split())
        for field, text in pairwise(body)
        if isinstance(field, ast.AnnAssign) and isinstance(text, ast.Expr)
    }


def values(kind, notes=()):
    """A type and its range, in words."""
    origin, parts = get_origin(kind), get_args(kind)
    if origin is Annotated:
        return values(parts[0], [*parts[1:], *notes])
    if origin in (Union, UnionType):
        return " or ".join(values(part, notes) for part in parts if part is not NoneType)
    if origin is Literal:
        return ", ".join(f"`{part}`" for part in parts)
    if origin is not None:
        return f"list: {values(parts[0])}"
    if issubclass(kind, BaseModel):
        return "section"
    limits = [limit for note in notes for limit in getattr(note, "metadata", [note])]
    bounds = {name: getattr(at, name) for at in limits for name in BOUNDS if hasattr(at, name)}
    words = [f"{word} {show(bounds[name])}" for name, word in BOUNDS.items() if name in bounds]
    noun = {bool: "`true`, `false`", str: "text", int: "integer", float: "number"}[kind]
    return f"{noun} {', '.join(words)}".strip()


def show(value):
    if isinstance(value, tuple):
        return f"[{', '.join(map(show, value))}]" if value else ""
    if isinstance(value, bool):
        return str(value).lower()
    if isinstance(value, int | float):
        powers = {10**6: "10^6", 10**9: "10^9", 2**63: "2^63"}
        return powers.get(value, f"{value:g}".replace("e-0", "e-"))
    return value if isinstance(value, str) else show(getattr(value, "name", ()))


def rows_of(section, prefix):
    for key, field in section.model_fields.items():
        default = "required" if field.is_required() else show(field.default)
        kind = values(field.annotation, field.metadata)
        yield f"`{prefix}{key}`", kind, default, meanings(section)[key]


def keys(section, prefix=""):
    return table(["Key", "Values", "Default", "Meaning"], rows_of(section, prefix))


def augmentation():
    rows = rows_of(schema.Augmentation, "augmentation.")
    return table(["Key", "Values", "Meaning"], [(key, kind, text) for key, kind, _, text in rows])


def choices(section, prefix):
    """What each key means, and then its default under each `name`."""
    fields = {key: field for key, field in section.model_fields.items() if key != "name"}
    explained = [
        (f"`{prefix}{key}`", values(field.annotation, field.metadata), meanings(section)[key])
        for key, field in fields.items()
    ]
    defaults = [
        (f"`{name}`", ", ".join(f"`{key}` {show(value)}" for key, value in settings.items()))
        for name, settings in section.KINDS.items()
    ]
    names = table([f"`{prefix}name`", "Its keys, with their defaults"], defaults)
    return f"{names}\n\n{table(['Key', 'Values', 'Meaning'], explained)}"


def task_settings():
    return {
        name: find_task(schema.Recipe(task={"name": name}, model={"name": "any"})).Settings
        for name in TASKS
    }


def tasks():
    rows = [
        (f"`{name}`", *row)
        for name, settings in task_settings().items()
        for row in list(rows_of(settings, "task.")) or [("none", "", "", "")]
    ]
    return table(["`task.name`", "Key", "Values", "Default", "Meaning"], rows)


def model_options(name):
    parameters = inspect.signature(model_class(name)).parameters.values()
    return [parameter for parameter in parameters if parameter.name not in FROM_THE_DATA]


def models():
    def option(parameter):
        is_choice = get_origin(parameter.annotation) is Literal
        others = [c for c in get_args(parameter.annotation) if is_choice and c != parameter.default]
        also = f" (or {', '.join(map(show, others))})" if others else ""
        return f"`{parameter.name}` {show(parameter.default)}{also}"

    rows = [(f"`{name}`", "; ".join(map(option, model_options(name)))) for name in sorted(MODELS)]
    return table(["`model.name`", "Its keys, with their defaults"], rows)


PARTS = {
    "commands": commands,
    "keys": lambda: keys(schema.Recipe),
    "tasks": tasks,
    "models": models,
    "augmentation": augmentation,
    "optimizer": lambda: choices(schema.Optimizer, "optimizer."),
    "groups": lambda: keys(schema.Group),
    "schedule": lambda: choices(schema.Schedule, "schedule."),
    "distributed": lambda: keys(schema.Distributed, "distributed."),
}

if __name__ == "__main__":
    for page in PAGES:
        page.write_text(current(page), "utf-8")
