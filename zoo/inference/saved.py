"""What a MODEL argument means: a run folder, a weights file, an ONNX file or a pretrained name."""

import os
from contextlib import nullcontext
from dataclasses import dataclass
from pathlib import Path

from zoo import engine
from zoo.datasets import is_code
from zoo.engine import nn
from zoo.errors import ZooError, printable
from zoo.inference.pretrained import location, read_pretrained
from zoo.models import pretrained
from zoo.own_code import OwnCode, split_reference
from zoo.recipes import Recipe, validate_recipe
from zoo.recipes.build import build_model
from zoo.weights import Weights, read_weights
from zoo.weights.tensors import check_fit

BEST_FILE = "best.safetensors"
LAST_FILE = "last.safetensors"
CODE_FILE = "model.py"
# What people give by mistake, by its endings.
OTHER_FILES = {
    (".caffemodel", ".prototxt"): "part of a Caffe model. Convert it with `zoo convert caffe`",
    (".pt", ".pth"): "a PyTorch pickle, which zoo never loads. Export the model to ONNX",
    (".jpg", ".jpeg", ".png", ".webp", ".npy"): "an input, not a model. Name the model first",
}


@dataclass(frozen=True)
class SavedModel:
    path: Path
    weights: Weights
    recipe: Recipe

    def find_code(self, *, trusted: bool) -> OwnCode | None:
        """The file of a user's own model, as it was when it was trained; None for a built-in one.

        Whoever made the weights file chose this code, so it takes the user's word to go on.
        """
        own = split_reference(self.recipe.model.name)
        if own is None:
            return None
        original = own[0]
        copy = self.path.absolute().with_name(CODE_FILE)
        for path in filter(os.path.isfile, (copy, original)):
            code = OwnCode.read(path, home=original.parent)
            if code.sha256 != self.weights.header.code_sha256:
                continue
            if trusted:
                return code
            # All that consent would let run, and nothing else, as the user may read only this.
            data = f", and {self.recipe.data}" if is_code(self.recipe.data) else ""
            raise ZooError(
                f"{self.path} holds a model defined in Python, and loading it runs that code. "
                + printable(f"If you trust {path}, the modules in {code.home}{data}, ")
                + "add --trust-code (in Python, trust_code=True)."
            )
        raise ZooError(
            f"{self.path} was trained with {original}, which has since changed or moved. "
            f"Put the run folder's unedited {CODE_FILE} beside the weights file."
        )

    def build(self, code: OwnCode | None, *, share: bool = False) -> nn.Module:
        """The model, with its weights. With `share`, it may use their memory, not a copy."""
        weights, header = self.weights, self.weights.header
        if weights.graph is not None:
            from zoo.convert import onnx_import  # The onnx package is slow to import.

            return onnx_import.build(weights, str(self.path), share=share)
        # A user's model may draw values that it does not save, so only ours skip their draws.
        with nullcontext() if code else nn.init.skipped():
            sizes = len(header.classes), len(header.vocabulary)
            try:
                model = build_model(self.recipe.model, code, header.image_shape, *sizes)
            except ZooError as error:
                raise ZooError(f"{self.path} has a model that cannot be built.\n{error}") from error
        check_fit(model.state_dict(), weights.model, self.path)
        state = {name: engine.from_numpy(array) for name, array in weights.model.items()}
        model.load_state_dict(state, assign=share and code is None)
        return model


def open_model(name: str | Path) -> SavedModel:
    """Open a MODEL. A run folder stands for its best weights, or its last before any validation.

    A file or run folder comes before a pretrained model of the same name.
    """
    path = Path(os.path.expanduser(name))  # noqa: PTH111  # pathlib's raises for an unknown user.
    file = next(filter(os.path.isfile, (path, path / BEST_FILE, path / LAST_FILE)), None)
    if file is not None:
        weights = _read(file)
    elif entry := pretrained.find(str(name)):
        file, weights = location(entry), read_pretrained(entry)
    else:
        raise ZooError(
            f"{name} is neither a weights file nor a run folder that holds one. "
            "`zoo train` prints its run folder, such as runs/resnet-1. "
            f"The pretrained models are {', '.join(pretrained.PRETRAINED)}."
        )
    return SavedModel(file, weights, validate_recipe(weights.header.recipe, str(file)))


def _read(file: Path) -> Weights:
    ending = file.suffix.lower()
    if ending == ".onnx":
        from zoo.convert import onnx_import

        return onnx_import.read_weights(file)
    for endings, what in OTHER_FILES.items():
        if ending in endings:
            raise ZooError(f"{file} is {what}.")
    return read_weights(file)
