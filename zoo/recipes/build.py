"""Making the objects that a recipe names."""

import inspect
import math
from collections.abc import Callable, Sequence
from typing import Any

from pydantic import PydanticUserError, TypeAdapter, ValidationError

from zoo.engine import nn, optim
from zoo.errors import ZooError, did_you_mean
from zoo.models.catalogue import MODELS
from zoo.models.own import ModelCode, explain_errors, split_reference
from zoo.recipes import schema
from zoo.recipes.validate import explain_fault

OPTIMIZERS: dict[str, Callable[..., optim.Optimizer]] = {
    "sgd": optim.SGD,
    "adagrad": optim.Adagrad,
    "rmsprop": optim.RMSprop,
    "adam": optim.Adam,
    "adamw": optim.AdamW,
}


def read_code(model: schema.Model) -> ModelCode | None:
    """The file of a user's own model; None for a built-in one."""
    own = split_reference(model.name)
    return ModelCode.read(own[0]) if own else None


def build_model(
    model: schema.Model, code: ModelCode | None, image_shape: Sequence[int], classes: int
) -> nn.Module:
    """Construct the model for this data. Passing `code` is what allows a user's file to run."""
    own = split_reference(model.name)
    model_class = code.load_class(own[1]) if code and own else _builtin(model.name)
    facts = {"channels": image_shape[0], "image_size": tuple(image_shape[1:]), "classes": classes}
    arguments = _arguments(model_class, model.options, facts)
    try:
        with explain_errors(code):
            return model_class(**arguments)
    except ValueError as error:
        raise ZooError(f"{model.name}: {error}.") from error


def _builtin(name: str) -> type[nn.Module]:
    if name.lower() in MODELS:
        return MODELS[name.lower()]
    raise ZooError(
        f"There is no model called '{name}'. {did_you_mean(name, MODELS)} "
        "Name your own as file.py:Class."
    )


def _arguments(model_class: type, options: dict[str, Any], facts: dict[str, Any]) -> dict[str, Any]:
    """The facts of the data that the constructor asks for, and the options, checked against it."""
    parameters = inspect.signature(model_class).parameters.values()
    named = {p.name: p for p in parameters if p.kind in (p.POSITIONAL_OR_KEYWORD, p.KEYWORD_ONLY)}
    takes_any = any(parameter.kind is parameter.VAR_KEYWORD for parameter in parameters)
    arguments = {name: value for name, value in facts.items() if name in named}
    for name, value in options.items():
        if name in facts:
            raise ZooError(f"model.{name} comes from the data. Remove it from the recipe.")
        if name in named:
            arguments[name] = _checked(name, value, named[name].annotation)
        elif takes_any:
            arguments[name] = value
        else:
            known = [f"model.{option}" for option in named if option not in facts]
            remedy = did_you_mean(f"model.{name}", known) if known else "Remove it."
            raise ZooError(f"{model_class.__name__} has no option 'model.{name}'. {remedy}")
    for name, parameter in named.items():
        if name not in arguments and parameter.default is parameter.empty:
            raise ZooError(
                f"{model_class.__name__} needs '{name}'. Set model.{name} in the recipe. "
                f"The arguments that come from the data are: {', '.join(facts)}."
            )
    return arguments


def _checked(name: str, value: Any, annotation: Any) -> Any:
    try:
        return TypeAdapter(annotation).validate_python(value)
    except PydanticUserError:
        return value  # No annotation, or not one of plain data.
    except ValidationError as error:
        fault = error.errors()[0]
        raise ZooError(explain_fault({**fault, "loc": ("model", name)})) from error


def build_optimizer(optimizer: schema.Optimizer, model: nn.Module) -> optim.Optimizer:
    parameters = [parameter for parameter in model.parameters() if parameter.requires_grad]
    if not parameters:
        raise ZooError(
            f"{type(model).__name__} has no parameters to train. Keep its layers as attributes, "
            "or in an nn.Sequential or nn.ModuleList: a plain list hides them."
        )
    return OPTIMIZERS[optimizer.name](parameters, **optimizer.settings)


def build_schedule(schedule: schema.Schedule, total_steps: int) -> Callable[[int], float]:
    """The factor on the learning rate at each step."""
    settings = schedule.settings
    warmup_steps = round(settings.pop("warmup") * total_steps)
    if schedule.milestones is not None:
        settings["milestones"] = [math.ceil(part * total_steps) for part in schedule.milestones]
    return optim.lr_scheduler.schedule(schedule.name, total_steps, warmup_steps, **settings)
