"""Making the objects that a recipe names."""

import inspect
import math
import os
from collections.abc import Callable, Iterable, Sequence
from typing import Any

from pydantic import PydanticUserError, TypeAdapter, ValidationError

from zoo.engine import Tensor, nn, optim
from zoo.errors import ZooError, did_you_mean
from zoo.models.catalogue import model_class
from zoo.models.own import load_class
from zoo.own_code import OwnCode, explain_errors, split_reference
from zoo.recipes import schema
from zoo.recipes.groups import Combined, select
from zoo.recipes.validate import explain_fault

OPTIMIZERS: dict[str, Callable[..., optim.Optimizer]] = {
    "sgd": optim.SGD,
    "adagrad": optim.Adagrad,
    "rmsprop": optim.RMSprop,
    "adam": optim.Adam,
    "adamw": optim.AdamW,
    "muon": optim.Muon,
}


def read_code(model: schema.Model) -> OwnCode | None:
    """The file of a user's own model; None for a built-in one."""
    own = split_reference(model.name)
    if own and not os.path.exists(own[0]):  # noqa: PTH110  # pathlib's raises for some bad paths.
        raise ZooError(
            f"Cannot read the model file {own[0]}: it does not exist. Correct model.name: "
            "in a recipe file, a path starts from that file's folder."
        )
    return OwnCode.read(own[0]) if own else None


def build_model(
    model: schema.Model,
    code: OwnCode | None,
    image_shape: Sequence[int] | None,
    classes: int,
    vocabulary_size: int = 0,
) -> nn.Module:
    """Construct the model for this data. Passing `code` is what allows a user's file to run."""
    own = split_reference(model.name)
    kind = load_class(code, own[1]) if code and own else model_class(model.name)
    facts: dict[str, Any] = {"classes": classes, "vocabulary_size": vocabulary_size}
    if image_shape:
        facts |= {"channels": image_shape[0], "image_size": tuple(image_shape[1:])}
    arguments = _arguments(kind, model.options, {key: facts[key] for key in facts if facts[key]})
    try:
        with explain_errors(code):
            return kind(**arguments)
    except ValueError as error:
        raise ZooError(f"{model.name}: {error}.") from error
    except MemoryError as error:
        raise ZooError(
            f"The model {model.name} is too large for the memory. Make its options or image_size "
            "smaller."
        ) from error


def _arguments(kind: type, options: dict[str, Any], facts: dict[str, Any]) -> dict[str, Any]:
    """The facts of the data that the constructor asks for, and the options, checked against it."""
    parameters = inspect.signature(kind).parameters.values()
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
            remedy = did_you_mean(f"model.{name}", known)
            raise ZooError(f"{kind.__name__} has no option 'model.{name}'. {remedy}")
    for name, parameter in named.items():
        if name not in arguments and parameter.default is parameter.empty:
            raise ZooError(
                f"{kind.__name__} needs '{name}'. Set model.{name} in the recipe. "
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


def build_optimizer(
    optimizer: schema.Optimizer,
    model: nn.Module,
    groups: Sequence[schema.Group] = (),
    among: Iterable[Tensor] | None = None,
) -> optim.Optimizer:
    """For the model's trainable parameters, or those `among` them. Each joins its first group."""
    wanted = set(model.parameters() if among is None else among)
    left = {n: p for n, p in model.named_parameters() if p.requires_grad and p in wanted}
    if not left:
        raise ZooError(
            f"{type(model).__name__} has no parameters to train. Keep its layers as attributes, "
            "or in an nn.Sequential or nn.ModuleList: a plain list hides them."
        )
    parts = []
    for group in groups:
        names = select(model, group.parameters, "groups")
        chosen = [left.pop(name) for name in list(left) if name in names]
        parts.append((group.optimizer(optimizer), chosen))
    parts.append((optimizer, list(left.values())))
    built = [_construct(section, parameters) for section, parameters in parts if parameters]
    return built[0] if len(built) == 1 else Combined(built)


def _construct(section: schema.Optimizer, parameters: Sequence[Tensor]) -> optim.Optimizer:
    try:
        return OPTIMIZERS[section.name](parameters, **section.settings)
    except ValueError as error:
        raise ZooError(f"{error}. Change the recipe's optimizer or its groups.") from error


def build_schedule(schedule: schema.Schedule, total_steps: int) -> Callable[[int], float]:
    """The factor on the learning rate at each step."""
    settings = schedule.settings
    warmup_steps = round(settings.pop("warmup") * total_steps)
    if schedule.milestones is not None:
        settings["milestones"] = [math.ceil(part * total_steps) for part in schedule.milestones]
    return optim.lr_scheduler.schedule(schedule.name, total_steps, warmup_steps, **settings)
