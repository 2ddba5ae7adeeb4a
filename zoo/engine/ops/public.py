"""The edge of the public API: arguments are checked, and an eager call finds its routine."""

import functools
import inspect
from collections.abc import Callable, Iterable, Mapping
from typing import Any

from zoo.engine.ops import creation, exchange, formula, random, views
from zoo.engine.plan.eager import with_routines

# These would have a routine for every value, are quicker than a look-up, or follow the device.
_UNTRACED = {creation.tensor, creation.new_tensor, views.detach}
_UNTRACED |= {random.manual_seed, random.get_rng_state, random.set_rng_state}


def published(namespace: Mapping[str, Any], names: Iterable[str]) -> dict[str, Any]:
    """The public forms of these ops."""
    return {name: _published(name, inspect.unwrap(namespace[name])) for name in names}


def _published(name: str, function: Callable[..., Any]) -> Callable[..., Any]:
    op = function.__name__ if name.startswith("__") else name
    checked = _checked(op, function)
    if function in _UNTRACED or function.__module__ == exchange.__name__:
        return checked
    return with_routines(op, checked)


def _checked(op: str, function: Callable[..., Any]) -> Callable[..., Any]:
    """The op, refusing anything else for a parameter that is annotated as a tensor."""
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
            is_given = place < len(args) or name in kwargs
            if value is not None or (is_given and not is_optional):
                formula.tensor_argument(op, value)
        return function(*args, **kwargs)

    checked.__name__ = checked.__qualname__ = op
    return checked
