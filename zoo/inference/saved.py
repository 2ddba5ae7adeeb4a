"""A trained model, from a run folder or a weights file."""

import os
from dataclasses import dataclass
from pathlib import Path

from zoo.engine import nn
from zoo.errors import ZooError
from zoo.models.own import ModelCode, split_reference
from zoo.recipes import Recipe, validate_recipe
from zoo.recipes.build import build_model
from zoo.weights import Weights, load_into, read_weights

BEST_FILE = "best.safetensors"
LAST_FILE = "last.safetensors"
CODE_FILE = "model.py"


@dataclass(frozen=True)
class SavedModel:
    path: Path
    weights: Weights
    recipe: Recipe

    def find_code(self, *, trusted: bool) -> ModelCode | None:
        """The file of a user's own model, as it was when it was trained; None for a built-in one.

        Whoever made the weights file chose this code, so it takes the user's word to go on.
        """
        own = split_reference(self.recipe.model.name)
        if own is None:
            return None
        original = own[0]
        copy = self.path.absolute().with_name(CODE_FILE)
        for path in filter(os.path.isfile, (copy, original)):
            if not trusted:
                raise ZooError(
                    f"{self.path} holds a model defined in Python, and loading it runs that code. "
                    f"If you wrote or trust {path}, add --trust-code."
                )
            code = ModelCode.read(path, home=original.parent)
            if code.sha256 == self.weights.header.code_sha256:
                return code
        raise ZooError(
            f"{self.path} was trained with {original}, which has since changed or moved. "
            f"Put the run folder's unedited {CODE_FILE} beside the weights file."
        )

    def build(self, code: ModelCode | None) -> nn.Module:
        header = self.weights.header
        model = build_model(self.recipe.model, code, header.image_shape, len(header.classes))
        load_into(model, self.weights.model, self.path)
        return model


def open_model(name: str | Path) -> SavedModel:
    """Open a weights file, or a run folder's best weights (its last, before any validation)."""
    path = Path(name)
    for file in filter(os.path.isfile, (path, path / BEST_FILE, path / LAST_FILE)):
        weights = read_weights(file)
        return SavedModel(file, weights, validate_recipe(weights.header.recipe, str(file)))
    raise ZooError(
        f"{name} is neither a weights file nor a run folder that holds one. "
        "`zoo train` prints its run folder, such as runs/resnet-1."
    )
