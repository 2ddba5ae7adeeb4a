"""From a node to a prepared kernel: expressions become the programs that the core interprets."""

from collections.abc import Sequence
from typing import NamedTuple

from zoo.engine import devices
from zoo.engine.graph import Expr, Loop, Node, Sink
from zoo.engine.layout import Shape
from zoo.engine.memory import View

_ROUNDING = {"round_bfloat16": "bfloat16", "round_float16": "float16"}


class _Step(NamedTuple):
    op: str
    inputs: Shape = ()
    view: View | None = None
    value: float = 0


def lower(node: Node) -> tuple[devices.Kernel, list[View]]:
    """The node's kernel, and the tensors whose addresses it takes."""
    arguments = [*node.reads, *node.writes]
    programs = []
    for loop, expr in node.sources:
        steps: dict[_Step, int] = {}
        emit = _Step("emit", (_number(expr, steps, {}),))
        programs.append(_encode(loop, [*steps, emit], arguments, is_integer=False))
    for part in (node, node.sequel):
        if part and part.loop:
            programs.append(_encode(part.loop, _schedule(part.sinks), arguments, part.is_integer))
    configuration = devices.configuration(node.device)
    return devices.prepare(configuration, node.kernel, tuple(programs), node.settings), arguments


def _number(expr: Expr, steps: dict[_Step, int], seen: dict[Expr, int]) -> int:
    """Add the steps that compute `expr`, reusing equal ones, and return the last one's place."""
    if expr not in seen:
        inputs = tuple([_number(arg, steps, seen) for arg in expr.args])
        seen[expr] = steps.setdefault(_Step(expr.op, inputs, expr.view, expr.value), len(steps))
    return seen[expr]


def _schedule(sinks: Sequence[Sink]) -> list[_Step]:
    steps: dict[_Step, int] = {}
    seen: dict[Expr, int] = {}
    stores = []
    for kind, view, expr in sinks:
        if kind != "store":
            factors = expr.args if (kind, expr.op) == ("sum", "mul") else (expr,)
            inputs = tuple([_number(factor, steps, seen) for factor in factors])
            steps[_Step(kind, inputs, view)] = len(steps)
            continue
        if _ROUNDING.get(expr.op) == view.dtype.name:
            expr = expr.args[0]  # The store rounds anyway.
        if any(expr.view == other.view for other in sinks):
            expr = Expr("copy", expr)  # A load only points at memory, which is about to change.
        stores.append(_Step("store", (_number(expr, steps, seen),), view))

    # A store follows its value directly, unless what it overwrites is still to be read.
    last_use = {used: place for step, place in steps.items() for used in step.inputs}
    following: dict[int, list[_Step]] = {}
    for store in stores:
        old_value = steps.get(_Step("load", (), store.view), -1)
        following.setdefault(max(*store.inputs, last_use.get(old_value, 0)), []).append(store)
    ordered: list[_Step] = []
    places = []
    for step, place in steps.items():
        places.append(len(ordered))
        ordered += [step, *following.get(place, ())]
    return [
        _Step(op, tuple([places[i] for i in inputs]), view, value)
        for op, inputs, view, value in ordered
    ]


def _encode(loop: Loop, steps: list[_Step], arguments: list[View], is_integer: bool) -> object:
    """The program as the core takes it. The tensors that it touches are added to `arguments`."""
    shape, dims = _coalesce(loop, [step.view.strides for step in steps if step.view])
    code = []
    for op, inputs, view, value in steps:
        argument, dtype = -1, 0
        strides: Shape = ()
        if view:
            argument, dtype = len(arguments), view.dtype.code
            strides = tuple([0 if dim is None else view.strides[dim] for dim in dims])
            arguments.append(view)
        constant = (0.0, int(value)) if is_integer else (float(value), 0)
        code.append((op, inputs, argument, dtype, strides, *constant))
    return shape, tuple(code), is_integer


def _coalesce(loop: Loop, all_strides: list[Shape]) -> tuple[Shape, list[int | None]]:
    """Join neighbouring dimensions that every tensor steps through evenly.

    Returns at least two sizes, and for each the old dimension whose stride it takes.
    """
    sizes: list[int] = []
    dims: list[int | None] = []
    fixed = len(loop.shape) - 1 if loop.columns not in (None, 1) else None
    for dim, size in enumerate(loop.shape):
        if dim and dim != fixed and all(s[dim - 1] == s[dim] * size for s in all_strides):
            sizes[-1] *= size
            dims[-1] = dim
        else:
            sizes.append(size)
            dims.append(dim)
    if loop.columns == 1:
        sizes.append(1)
        dims.append(None)
    missing = max(2 - len(sizes), 0)
    return (1,) * missing + tuple(sizes), [*[None] * missing, *dims]
