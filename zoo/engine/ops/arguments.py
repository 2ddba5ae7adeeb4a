"""Checking, at the edge of the public API, that what should be a tensor is one."""

import functools
import inspect
from collections.abc import Callable, Iterable
from typing import Any

from zoo.engine.ops import formula


def check_tensors(namespace: dict[str, Any], names: Iterable[str]) -> None:
    """Make these functions refuse anything else for a parameter that is annotated as a tensor."""
    for name in names:
        namespace[name] = _checked(name, inspect.unwrap(namespace[name]))


def _checked(op: str, function: Callable[..., Any]) -> Callable[..., Any]:
    code = function.__code__
    kinds = {
        name: str(getattr(kind, "__name__", kind)).rpartition(".")[2]
        for name, kind in function.__annotations__.items()
    }
    wanted = [
        (place, name, kinds[name] != "Tensor")
        for place, name in enumerate(code.co_varnames[: code.co_argcount])
        if kinds.get(name) in ("Tensor", "Tensor | None")
    ]
    if not wanted:
        return function

    @functools.wraps(function)
    def checked(*args: Any, **kwargs: Any) -> Any:
        for place, name, is_optional in wanted:
            value = args[place] if place < len(args) else kwargs.get(name)
            if value is not None or (place < len(args) and not is_optional):
                formula.tensor_argument(op, value)
        return function(*args, **kwargs)

    checked.__name__ = checked.__qualname__ = op
    return checked
