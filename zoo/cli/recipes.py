"""`zoo list`, `zoo show` and `zoo new`."""

from dataclasses import asdict
from pathlib import Path
from shlex import quote
from typing import Annotated

import typer

from zoo.cli import options
from zoo.cli.tables import print_paragraph, print_table


def list_(as_json: options.AsJson = False) -> None:
    """Show the built-in recipes and pretrained models."""
    from zoo.models.pretrained import PRETRAINED
    from zoo.recipes import builtin_recipes, load_recipe, short_name

    def title(name: str) -> str:
        return load_recipe(name).description.partition("\n")[0]

    rows = [
        {"name": name, "short_name": short_name(name), "description": title(name)}
        for name in builtin_recipes()
    ]
    if as_json:
        options.print_json(rows)
        return
    lines = sorted([row["name"], row["description"]] for row in rows)
    print_table(["Recipe", "Description"], lines, prose=True)
    whole = ", ".join(row["name"] for row in rows if "/" in row["short_name"])
    print()
    print_paragraph(f"You may leave out the part before the slash, except in {whole}.")
    print_paragraph(f"Pretrained, for `zoo predict` and --init: {', '.join(PRETRAINED)}.")
    print("Next: zoo show resnet, or zoo train resnet --data digits")


def show(
    recipe: Annotated[str, options.RECIPE],
    overrides: options.Overrides = None,
    data: options.Data = None,
    trust_code: options.TrustCode = False,
    as_json: options.AsJson = False,
) -> None:
    """Show a recipe's settings, layers, shapes and parameter counts."""
    from zoo.recipes import load_recipe
    from zoo.recipes.syntax import dump_yaml
    from zoo.training.assemble import Blueprint
    from zoo.training.layers import count_parameters, trace_layers

    with options.only_json(as_json):
        plan = Blueprint(
            load_recipe(recipe, options.changes(overrides, data=data)), trusted=trust_code
        )
        loaded, inputs = plan.recipe, plan.preview()
        model = plan.build(inputs)
        layers = trace_layers(plan.task, model, plan.code, inputs, eager=True)
    total = count_parameters(model)
    if as_json:
        facts = plan.task.preview_data(loaded) if loaded.data else None
        sections = {"recipe": loaded.as_dict(), "data": facts, "parameters": total}
        options.print_json(sections | {"layers": [asdict(layer) for layer in layers]})
        return
    print(dump_yaml({key: value for key, value in loaded.as_dict().items() if value != {}}))
    rows = [["(input)", Path(loaded.data).name, _shape(inputs.image_shape), ""]] + [
        [layer.name, layer.type, _shape(layer.output_shape), f"{layer.parameters:,}"]
        for layer in layers
    ]
    print_table(["Layer", "Type", "Output", "Parameters"], rows, numbers=2)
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
