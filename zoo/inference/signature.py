"""What a model takes and gives: from its weights file, and from its graph if it is imported."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import Any

import numpy as np
from numpy.typing import NDArray

from zoo.datasets import Preprocessing
from zoo.engine import nn
from zoo.inference.saved import SavedModel
from zoo.models.pretrained import IMAGENET_MEAN, IMAGENET_STD

USUAL_SIZE = 224
USUAL_CROP_FRACTION = 0.875


@dataclass(frozen=True)
class Signature:
    """`kind` is what the first output is: logits, probabilities, detections or raw.

    A foreign model is one that zoo did not train, export or convert from Caffe.
    `image_shape` is (channels, height, width), with None where any size will do.
    """

    input_names: Sequence[str] = ("input",)
    output_names: Sequence[str] = ("logits",)
    input_ranks: Sequence[int | None] = (4,)
    kind: str = "logits"
    is_foreign: bool = False
    image_shape: tuple[int, int | None, int | None] | None = None
    is_channels_last: bool = False
    takes_bytes: bool = False
    takes_floats: bool = True
    output_follows_size: bool = False

    def arranged(self, images: NDArray[np.float32]) -> NDArray[Any]:
        """Prepared images, (N, C, H, W), as the model's input has them."""
        arranged = images.transpose(0, 2, 3, 1) if self.is_channels_last else images
        return arranged.round().clip(0, 255).astype(np.uint8) if self.takes_bytes else arranged

    def usual_preprocessing(self) -> Preprocessing | None:
        """What most ImageNet models expect, at this one's size. None if it takes no image."""
        if self.image_shape is None:
            return None
        channels, height, width = self.image_shape
        shape = (channels, height or USUAL_SIZE, width or USUAL_SIZE)
        plain = Preprocessing(image_shape=shape, mean=(0.0,) * channels, std=(1.0,) * channels)
        if self.takes_bytes:
            return replace(plain, resize="stretch", scale=255)
        if channels == 1:
            return replace(plain, resize="stretch")
        usual = replace(plain, mean=IMAGENET_MEAN, std=IMAGENET_STD, resize="stretch")
        if self.kind == "detections" or self.output_follows_size or min(shape[1:]) < 128:
            return usual
        return replace(usual, resize="crop", crop_fraction=USUAL_CROP_FRACTION)


def read_signature(saved: SavedModel, module: nn.Module) -> Signature:
    if saved.weights.graph is None:
        if saved.recipe.task.name.startswith("classify"):
            return Signature(image_shape=saved.weights.header.image_shape)
        return Signature(output_names=("output",), input_ranks=(None,), kind="raw")
    from zoo.convert.metadata import ModelFacts

    taken = module.inputs[0].shape if len(module.inputs) == 1 else None
    sizes = [size if isinstance(size, int) else None for size in taken or ()]
    given = tuple(module.outputs[0].shape or ())
    facts = ModelFacts.read(module.metadata, saved.path)
    kind: str | None = facts.output
    if kind is None and len(given) == 4 and given[1::2] == (1, 7):
        kind = "detections"
    is_channels_last = len(sizes) == 4 and sizes[1] not in (1, 3) and sizes[3] in (1, 3)
    if is_channels_last:
        sizes.insert(1, sizes.pop())
    is_image = len(sizes) == 4 and sizes[1] in (1, 3)
    usual = facts.input_shapes.get(module.inputs[0].name, ()) if is_image else ()
    size = usual[2:] if len(usual) == 4 and not is_channels_last else sizes[2:]
    return Signature(
        input_names=[port.name for port in module.inputs],
        output_names=[port.name for port in module.outputs],
        input_ranks=[None if port.shape is None else len(port.shape) for port in module.inputs],
        kind=kind or ("probabilities" if module.outputs_probabilities else "logits"),
        is_foreign=facts.output is None,
        image_shape=(sizes[1] or 3, size[0], size[1]) if is_image else None,
        is_channels_last=is_channels_last,
        takes_floats=all("float" in port.dtype for port in module.inputs),
        takes_bytes=is_image and module.inputs[0].dtype == "uint8",
        output_follows_size=is_image
        and sizes[2:] == [None, None]
        and kind in (None, "raw")
        and not all(isinstance(size, int) for size in given[2:]),
    )
