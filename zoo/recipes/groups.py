"""Parts of a model that a recipe picks out by name, to freeze or to train in their own way."""

from collections.abc import Iterable, Mapping, Sequence, Set
from fnmatch import fnmatchcase
from statistics import median
from typing import Any

from zoo.engine import Tensor, nn, optim
from zoo.engine.optim.group import ParamGroup
from zoo.engine.optim.optimizer import State
from zoo.errors import ZooError, did_you_mean
from zoo.models.heads import head_names
from zoo.recipes.schema import Group

UP_TO = ".."


def select(model: nn.Module, patterns: Iterable[str], key: str) -> set[str]:
    """The names in the model's state that any pattern covers. `key` is the recipe's, for errors."""
    names = list(model.state_dict())
    chosen: set[str] = set()
    for pattern in patterns:
        found = _matches(model, names, pattern)
        if not found:
            layers = {"head", "body", *(name.partition(".")[0] for name in names)}
            raise ZooError(
                f"{key}: {type(model).__name__} has no layer with weights called '{pattern}'. "
                f"{did_you_mean(pattern, layers)} `zoo show RECIPE` lists the layers."
            )
        chosen.update(found)
    return chosen


def _matches(model: nn.Module, names: list[str], pattern: str) -> list[str]:
    if pattern.startswith(UP_TO):
        last = _matches(model, names, pattern.removeprefix(UP_TO))[-1:]
        return names[: names.index(last[0]) + 1] if last else []
    found = [name for name in names if fnmatchcase(name, pattern)]
    found = found or [name for name in names if fnmatchcase(name, f"{pattern}.*")]
    if found or pattern.lower() not in ("head", "body"):
        return found
    heads = tuple(f"{head}." for head in head_names(model))
    return [name for name in names if f"{name}.".startswith(heads) == (pattern.lower() == "head")]


def settle_rates(groups: Iterable[Group], model: nn.Module) -> list[dict[str, Any]]:
    """The groups, with each `relative` rate turned into a plain factor.

    Adam moves every weight by about its rate, and pretrained weights differ tenfold in size.
    """
    settled = []
    for group in groups:
        values = group.model_dump(mode="json", exclude_none=True, exclude={"relative"})
        if group.relative:
            names = select(model, group.parameters, "groups")
            matrices = [p for name, p in model.named_parameters() if name in names and p.ndim > 1]
            sizes = [p.detach().square().mean().sqrt().item() for p in matrices]
            size = median(sizes or [1.0]) or 1.0
            values["lr_factor"] = float(f"{size * (group.lr_factor or 1):.2g}")
        settled.append(values)
    return settled


def freeze(model: nn.Module, patterns: Iterable[str]) -> None:
    """Stop the gradients of these layers, and the statistics of those that keep any."""
    names = select(model, patterns, "freeze")
    for name, parameter in model.named_parameters():
        if name in names:
            parameter.requires_grad_(False)
    if not any(parameter.requires_grad for parameter in model.parameters()):
        raise ZooError("freeze leaves nothing to train. To train only the head, use freeze=body.")
    freeze_statistics(model, names)


def freeze_statistics(model: nn.Module, names: Set[str] | None = None) -> None:
    """Have batch-norm use its running statistics in training: all of them, or those in `names`."""
    for path, module in model.named_modules():
        own = [f"{path}.{name}".lstrip(".") for name, _ in module.named_buffers(recurse=False)]
        if own and (names is None or names >= set(own)):
            module.training = False


class Combined(optim.Optimizer):
    """Several optimizers as one, so that they are clipped, skipped and saved together."""

    def __init__(self, optimizers: Sequence[optim.Optimizer]) -> None:
        self._optimizers = optimizers
        groups = [
            {**group, "algorithm": number}
            for number, optimizer in enumerate(optimizers)
            for group in optimizer.param_groups
        ]
        super().__init__(groups, {})

    def initial_state(self, group: Mapping[str, Any], state: State) -> dict[str, float]:
        return self._algorithm(group).initial_state(group, state)

    def update(
        self, param: Tensor, grad: Tensor, state: State, group: ParamGroup
    ) -> tuple[Tensor, State]:
        return self._algorithm(group).update(param, grad, state, group)

    def _algorithm(self, group: Mapping[str, Any]) -> optim.Optimizer:
        number: int = group["algorithm"]
        return self._optimizers[number]
