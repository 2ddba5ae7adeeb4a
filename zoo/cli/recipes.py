"""`zoo list`, `zoo show` and `zoo new`."""

from dataclasses import asdict
from pathlib import Path
from shlex import quote
from typing import Annotated

import typer

from zoo.cli import options


def list_(as_json: options.AsJson = False) -> None:
    """Show the built-in recipes."""
    from zoo.recipes import builtin_recipes, load_recipe, short_name

    rows = [
        {"name": name, "short_name": short_name(name), "description": load_recipe(name).description}
        for name in builtin_recipes()
    ]
    if as_json:
        options.print_json(rows)
        return
    _print_table(["Recipe", "Short", "Description"], [list(row.values()) for row in rows])
    print("\nNext: zoo show resnet, or zoo train resnet --data digits")


def show(
    recipe: Annotated[str, typer.Argument(metavar="RECIPE", help=options.RECIPE_HELP)],
    overrides: options.Overrides = None,
    data: options.Data = None,
    as_json: options.AsJson = False,
) -> None:
    """Show a recipe's settings, layers, shapes and parameter counts."""
    from zoo.datasets import describe
    from zoo.recipes import load_recipe, parse_override
    from zoo.recipes.build import build_model, read_code
    from zoo.recipes.syntax import dump_yaml
    from zoo.training.layers import count_parameters, trace_layers

    changes = [*map(parse_override, overrides or []), *([("data", data)] if data else [])]
    loaded = load_recipe(recipe, changes)
    info, code = describe(loaded.data), read_code(loaded.model)
    with options.only_json(as_json):
        model = build_model(loaded.model, code, info.image_shape, len(info.classes))
        layers = trace_layers(model, code, info, eager=True)
    total = count_parameters(model)
    if as_json:
        sections = {"recipe": loaded.as_dict(), "data": asdict(info), "parameters": total}
        options.print_json(sections | {"layers": [asdict(layer) for layer in layers]})
        return
    print(dump_yaml({key: value for key, value in loaded.as_dict().items() if value != {}}))
    rows = [["(input)", info.name, _shape(info.image_shape), ""]] + [
        [layer.name, layer.type, _shape(layer.output_shape), f"{layer.parameters:,}"]
        for layer in layers
    ]
    _print_table(["Layer", "Type", "Output", "Parameters"], rows, numbers=2)
    print(f"\n{total:,} parameters in all.")


def new(
    name: Annotated[Path, typer.Argument(metavar="NAME", help="Gives NAME.py and NAME.yaml.")],
) -> None:
    """Write a working model and recipe for you to edit."""
    from zoo.recipes.new import write_starter

    model, recipe = write_starter(name)
    print(f"Wrote the model {model} and the recipe {recipe}.")
    print(f"Next: zoo train {quote(str(recipe))}")


def _shape(shape: tuple[int, ...] | None) -> str:
    return "x".join(map(str, shape or ()))


def _print_table(headings: list[str], rows: list[list[str]], numbers: int = 0) -> None:
    """The last `numbers` columns are aligned right."""
    from rich.console import Console
    from rich.table import Table

    table = Table(*headings, box=None, pad_edge=False)
    for index, column in enumerate(reversed(table.columns)):
        column.justify = "right" if index < numbers else "left"
        column.overflow = "fold"
    for row in rows:
        table.add_row(*row)
    Console(markup=False, emoji=False).print(table)
