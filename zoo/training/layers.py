"""A trial forward pass, which lists a model's layers and finds its faults before a run starts."""

from contextlib import ExitStack
from dataclasses import dataclass
from functools import partial

from zoo import engine
from zoo.datasets import DatasetInfo
from zoo.engine import Tensor, nn
from zoo.errors import ZooError
from zoo.models.own import ModelCode, explain_errors

TRIAL_BATCH = 2


@dataclass(frozen=True)
class Layer:
    """`output_shape` leaves out the batch, and is None if the output is not one tensor."""

    name: str
    type: str
    output_shape: tuple[int, ...] | None
    parameters: int


def count_parameters(model: nn.Module, *, recurse: bool = True) -> int:
    return sum(parameter.numel() for parameter in model.parameters(recurse=recurse))


def trace_layers(
    model: nn.Module, code: ModelCode | None, data: DatasetInfo, *, eager: bool
) -> list[Layer]:
    """The layers that do work of their own, in the order that they run."""
    layers = []

    def record(name: str, module: nn.Module, inputs: object, output: object) -> None:
        parameters = count_parameters(module, recurse=False)
        if parameters or not any(True for _ in module.children()):
            shape = tuple(output.shape[1:]) if isinstance(output, Tensor) else None
            layers.append(Layer(name or "(model)", type(module).__name__, shape, parameters))

    def forward(images: Tensor) -> Tensor:
        with engine.no_grad():
            return _checked_scores(model, model(images), data)

    # In eval mode, so that batch-norm learns nothing from the blank images.
    modes = [(module, module.training) for module in model.modules()]
    model.eval()
    with ExitStack() as hooks, explain_errors(code):
        for name, module in model.named_modules():
            hooks.enter_context(module.register_forward_hook(partial(record, name)))
        images = engine.zeros((TRIAL_BATCH, *data.image_shape))
        (forward if eager else engine.compile(forward))(images)
    for module, training in modes:
        module.training = training
    return layers


def _checked_scores(model: nn.Module, output: object, data: DatasetInfo) -> Tensor:
    wanted = [TRIAL_BATCH, len(data.classes)]
    if isinstance(output, Tensor) and list(output.shape) == wanted:
        return output
    found = f"shape {list(output.shape)}" if isinstance(output, Tensor) else type(output).__name__
    raise ZooError(
        f"{type(model).__name__}.forward returned {found} for {TRIAL_BATCH} images of "
        f"{data.name}. It must return a score for each image and class: shape {wanted}."
    )
