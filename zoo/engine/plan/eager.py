"""Choosing, or making, the routine for each eager call of an op."""

import functools
from collections.abc import Callable, Hashable, Mapping, Sequence
from types import EllipsisType
from typing import Any, cast

from zoo.engine import cpu, dispatch, dtypes, modes, tensors
from zoo.engine._core import describe
from zoo.engine.plan.routine import Routine

MAX_ROUTINES = 1024  # For each op.
# A number is a constant of its routine, but these ops often get another at every call: a place, or
# a schedule's value. So they make one only when a call is repeated. The bits are the same.
_INDEXING = {"getitem", "setitem", "narrow", "select"}
_ARITHMETIC = {"add", "sub", "mul", "div", "add_", "sub_", "mul_", "div_", "lerp_", "fill_"}


def with_routines(op: str, function: Callable[..., Any]) -> Callable[..., Any]:
    """A function of its arguments alone, whose eager calls run as routines where they can."""
    routines: dict[Hashable, Routine | None] = {}
    seen: set[Hashable] = set()
    state = modes.current

    @functools.wraps(function)
    def run(*args: Any, **kwargs: Any) -> Any:
        if state.trace is not None:
            return function(*args, **kwargs)
        routine: Routine | EllipsisType | None  # None runs kernel by kernel, and ... is not known.
        try:
            form, given, addresses = describe(args, kwargs)
            key = form, state.grad_enabled, state.autocast, state.batch_rows, cpu.configuration
            routine = routines.get(key, ...)
        except TypeError:  # An argument, such as an array, cannot be a key.
            routine = None
        if routine is ...:
            if len(routines) >= MAX_ROUTINES:
                routines.clear()
            if len(seen) >= MAX_ROUTINES:
                seen.clear()
            if key not in seen and op in _INDEXING:
                seen.add(key)
                return function(*args, **kwargs)
            if key not in seen and _takes_floats_as_data(op, args, kwargs):
                seen.add(key)
                return run(*map(_as_data, args), **{k: _as_data(v) for k, v in kwargs.items()})
            routine = routines[key] = _planned(op, function, (args, kwargs), given)
        if routine and (not routine.changed or routine.may_change(given, addresses)):
            return routine.run(given)
        return function(*args, **kwargs)

    run.__name__ = run.__qualname__ = op
    return run


def _takes_floats_as_data(op: str, args: Sequence[Any], kwargs: Mapping[str, Any]) -> bool:
    """Whether 0-d tensors in place of the call's floats give the very same result."""
    if op not in _ARITHMETIC or not args or not isinstance(first := args[0], tensors.Tensor):
        return False
    is_single = first.dtype is dtypes.float32 and first.device == "cpu"
    return is_single and float in map(type, [*args, *kwargs.values()])


def _as_data(value: object) -> object:
    if type(value) is not float:
        return value
    view = dispatch.allocate((), dtypes.float32, "cpu")
    memoryview(cast(Any, view.buffer.storage)).cast("f")[0] = value
    return tensors.Tensor.of(view)


def _planned(*call: Any) -> Routine | None:
    try:
        return Routine(*call)
    except Exception:
        # The op reads values, has several results, or was misused, which it now says for itself.
        return None
