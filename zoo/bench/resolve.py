"""From what the user asked for to a workload, which any side's process can build by itself."""

import inspect
import json
from dataclasses import replace
from typing import Any

from zoo.bench.catalogue import Case
from zoo.bench.subject import Subject, find_subject
from zoo.bench.workloads import Input, Workload
from zoo.engine import nn
from zoo.errors import ZooError
from zoo.inference import SavedModel
from zoo.inference.signature import read_signature
from zoo.models.catalogue import MODELS
from zoo.own_code import OwnCode, split_reference
from zoo.recipes import Recipe
from zoo.recipes.build import build_model
from zoo.training.assemble import Blueprint
from zoo.training.imported import IMPORTED, build_classifier
from zoo.training.tasks import find_task
from zoo.weights import Inputs

# The ImageNet recipes' batches are meant for several GPUs.
LARGE_IMAGE, LARGE_IMAGES_BATCH = 128, 32
# For an imported model's axes that may have any size.
FREE_IMAGE_SIDE, FREE_LENGTH = 224, 128


def resolve(case: Case, *, trusted: bool = False) -> Workload:
    """Training is the default, except for an imported model."""
    subject = find_subject(case.name, case.overrides, weights=False)
    saved = subject.saved
    if saved and saved.weights.graph is not None:
        workload = _imported(saved, case, inference=case.inference is not False)
    elif saved:
        code, inputs = saved.find_code(trusted=trusted), saved.weights.header.inputs
        workload = _built(subject.recipe, code, inputs, case)
    else:
        plan = Blueprint(subject.recipe, trusted=trusted)
        if plan.initial and plan.recipe.model.name == IMPORTED:
            workload = _imported(plan.initial, case, inference=bool(case.inference))
        else:
            workload = _built(plan.recipe, plan.code, plan.preview(), case)
    changes = [
        f"{key.removeprefix('model.')}={json.dumps(value, separators=(',', ':'))}"
        for key, value in case.overrides.items()
    ]
    name = " ".join([case.name if saved or "." in case.name else case.name.lower(), *changes])
    return replace(workload, name=name, batch_size=case.batch_size or _batch(subject, workload))


def _batch(subject: Subject, workload: Workload) -> int:
    if workload.inference:
        return workload.batch_size
    is_large = max(workload.shape[1:], default=0) >= LARGE_IMAGE and not subject.has_own_batch
    size = subject.recipe.batch_size
    return min(size, LARGE_IMAGES_BATCH) if is_large else size


def _built(recipe: Recipe, code: OwnCode | None, data: Inputs, case: Case) -> Workload:
    task, image = recipe.task.name, data.image_shape
    if image and case.image_size:
        image = (image[0], *case.image_size)
    classes, symbols = len(data.classes), len(data.vocabulary)
    with nn.init.skipped():  # This checks the options, with messages that a worker could not give.
        model: Any = build_model(recipe.model, code, image, classes, symbols)
    facts: dict[str, Any] = {"classes": classes, "vocabulary_size": symbols}
    facts |= {"channels": image[0], "image_size": image[1:]} if image else {}
    taken = inspect.signature(type(model)).parameters
    arguments = {key: fact for key, fact in facts.items() if fact and key in taken}

    shape: tuple[int, ...]
    if image:
        shape, inputs = image, [Input((None, model.noise) if task == "gan" else (None, *image))]
    else:
        settings: Any = find_task(recipe).read_settings(recipe)
        length = settings.window if task == "language" else settings.max_words
        shape, inputs = (length,), [Input((None, length), "int64", 0, symbols)]
        inputs += [Input((None,), "int64", length, length)] * (task == "classify-text")
    own = split_reference(name := recipe.model.name)
    return Workload(
        case.name,
        task,
        f"{code.path}:{own[1]}" if code and own else f"zoo.models.{MODELS[name.lower()]}",
        arguments | recipe.model.options,
        shape,
        symbols if task == "language" else classes * task.startswith("classify"),
        inputs,
        inference=bool(case.inference),
        code_home=str(code.home) if code else "",
    )


def _imported(saved: SavedModel, case: Case, *, inference: bool) -> Workload:
    model: Any = saved.build(None)
    if not inference:
        if not (model.head_names and read_signature(saved, model).image_shape):
            raise ZooError(f"{saved.path} is no image classifier, so it needs --inference.")
        model = build_classifier(saved)
    if not model.inputs or any(port.shape is None for port in model.inputs):
        raise ZooError(f"{saved.path} does not give its inputs' shapes. Export it with them.")
    signature, header = read_signature(saved, model), saved.weights.header
    image: tuple[int, ...] = ()
    if taken := signature.image_shape:
        usual = [side or FREE_IMAGE_SIDE for side in (header.image_shape or taken)[1:]]
        image = (taken[0], *(case.image_size or usual))
    first = next(iter(model.inputs[0].shape), None)
    inputs = [_input(port, first) for port in model.inputs]
    if image:
        sizes = (*image[1:], image[0]) if signature.is_channels_last else image
        inputs[0] = inputs[0]._replace(shape=(None, *sizes))
    return Workload(
        case.name,
        "classify",
        str(saved.path),
        shape=image or tuple(size for size in inputs[0].shape if size),
        classes=0 if inference else model.classes,
        inputs=inputs,
        batch_size=first if isinstance(first, int) else 1,
        inference=inference,
        imported=True,
    )


def _input(port: Any, batch: int | str | None) -> Input:
    """A first axis like the first input's is the batch. Whole numbers are 1: a safe index."""
    shape = [size if isinstance(size, int) else FREE_LENGTH for size in port.shape]
    has_batch = shape and (port.shape[0] == batch or not isinstance(port.shape[0], int))
    low = 0 if "float" in port.dtype else 1
    return Input([None, *shape[1:]] if has_batch else shape, port.dtype, low, 1)
