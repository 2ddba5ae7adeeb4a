"""Imported ONNX models as image classifiers, to fine-tune and to score."""

from dataclasses import replace

from zoo.datasets import imagenet
from zoo.datasets.messages import note
from zoo.engine import nn
from zoo.errors import ZooError
from zoo.inference import SavedModel
from zoo.inference.signature import read_signature
from zoo.models.heads import replace_head
from zoo.recipes.schema import MODEL_OF_INIT

IMPORTED = "onnx"


def completed(saved: SavedModel, *, to_score: bool = False) -> SavedModel:
    """With the usual classes and preprocessing, where an ONNX file names none."""
    header = saved.weights.header
    if saved.weights.graph is None or (header.classes and header.preprocessing):
        return saved
    model = saved.build(None)
    signature = read_signature(saved, model)
    preprocessing = header.preprocessing or signature.usual_preprocessing()
    if preprocessing is None:
        raise ZooError(f"{saved.path} does not take one batch of images. Use an image classifier.")
    if header.preprocessing is None:
        # Training adapts to a poor guess. Scores cannot, and Caffe's models follow no custom.
        if to_score and not signature.is_foreign:
            raise ZooError(
                f"{saved.path} does not say how to prepare an image. Convert it again with --mean."
            )
        note(
            f"Note: {saved.path} does not say how to prepare images. Assuming mean "
            f"{list(preprocessing.mean)} and std {list(preprocessing.std)}, on pixels from 0 to 1."
        )
    names = imagenet.names()
    usual = names if model.classes == len(names) else tuple(map(str, range(model.classes)))
    facts = {"classes": header.classes or usual, "preprocessing": preprocessing}
    return replace(saved, weights=replace(saved.weights, header=header.model_copy(update=facts)))


def build_classifier(saved: SavedModel, new_classes: int | None = None) -> nn.Module:
    """From (N, C, H, W) to scores before any softmax, in training mode."""
    if saved.weights.graph is None:
        raise ZooError(f"{saved.path} holds no imported model. Use model={MODEL_OF_INIT}.")
    model = saved.build(None)
    if read_signature(saved, model).takes_bytes:
        raise ZooError(
            f"{saved.path} takes images as bytes, and zoo trains and scores only models that take "
            "floating-point images. Export it with a float input."
        )
    if new_classes:
        replace_head(model, new_classes)
    else:
        model.keep_logits()
    model.take_channels_first()
    return model.train()
