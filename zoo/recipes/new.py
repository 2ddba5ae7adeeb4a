"""Writing a model and a recipe for the user to edit."""

import os
import re
from pathlib import Path
from string import Template

from zoo.errors import ZooError
from zoo.files import atomic_write, writing

TEMPLATES = Path(__file__).with_name("templates")


def write_starter(name: Path) -> tuple[Path, Path]:
    """Write NAME.py and NAME.yaml, neither of which may exist, and return their paths."""
    stem = re.sub(r"\.(py|ya?ml)$", "", name.name)
    if not re.fullmatch(r"\w[\w-]*", stem):
        raise ZooError(f"Cannot use the name '{name}'. Use letters, digits, _ and -, as in my_net.")
    files = {
        name.with_name(f"{stem}.py"): "model.py.template",
        name.with_name(f"{stem}.yaml"): "recipe.yaml.template",
    }
    for path in files:
        if os.path.lexists(path):
            raise ZooError(f"{path} already exists. Choose another name, or move that file.")
    with writing(name.parent):
        name.parent.mkdir(parents=True, exist_ok=True)
    for path, template in files.items():
        text = Template((TEMPLATES / template).read_text("utf-8")).substitute(name=stem)
        with atomic_write(path) as file:
            file.write(text.encode())
    model, recipe = files
    return model, recipe
