"""A trial forward pass, which lists a model's layers and finds its faults before a run starts."""

from contextlib import ExitStack
from dataclasses import dataclass
from functools import partial

from zoo import engine
from zoo.engine import Tensor, nn
from zoo.models.modes import evaluating
from zoo.own_code import OwnCode, explain_errors
from zoo.training.tasks import Task
from zoo.weights import Inputs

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
    task: type[Task], model: nn.Module, code: OwnCode | None, inputs: Inputs, *, eager: bool
) -> list[Layer]:
    """The layers that do work of their own, in the order that they run if the task can try."""
    layers = []

    def record(name: str, module: nn.Module, arguments: object, output: object) -> None:
        parameters = count_parameters(module, recurse=False)
        if parameters or not any(True for _ in module.children()):
            shape = tuple(output.shape[1:]) if isinstance(output, Tensor) else None
            layers.append(Layer(name or "(model)", type(module).__name__, shape, parameters))

    def forward(*example: Tensor) -> None:
        task.check_output(model, model(*example), inputs, TRIAL_BATCH)

    example = task.example(inputs, TRIAL_BATCH)
    if example is None:
        for name, module in model.named_modules():
            record(name, module, None, None)
        return layers
    # In eval mode, so that batch-norm learns nothing from the blank example.
    with evaluating(model), ExitStack() as hooks, explain_errors(code):
        for name, module in model.named_modules():
            hooks.enter_context(module.register_forward_hook(partial(record, name)))
        (forward if eager else engine.compile(forward))(*example)
    return layers
