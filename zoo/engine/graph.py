"""The form that all work takes: kernel calls, with element-wise expressions on either side.

A node's kernel reads each of its `sources`, an expression over a shape, and hands its result to
its `sinks`, which store or sum expressions of it. A `map` node has sinks and nothing else. Fusion
is therefore only the substitution of one expression into another.

Each view in an expression has the shape of the loop that evaluates it: dimensions run from
outermost to innermost, and those of size 1 are left out.
"""

from collections.abc import Callable, Iterable, Mapping
from dataclasses import dataclass, field, fields
from operator import attrgetter
from typing import Any, Literal, NamedTuple

from zoo.engine.devices import Device
from zoo.engine.layout import Shape
from zoo.engine.memory import View

Phase = Literal["forward", "backward", "update"]


class Expr:
    """A formula of csrc/math/formulas.h, or a `load`, a `constant` or the kernel's result."""

    __slots__ = ("args", "loads", "op", "value", "view")

    def __init__(self, op: str, *args: "Expr", view: View | None = None, value: float = 0) -> None:
        self.op, self.args, self.view, self.value = op, args, view, value
        # A dict keeps its order from run to run, which a set would not.
        self.loads: dict[View, None] = {view: None} if view else {}
        for arg in args:
            self.loads.update(arg.loads)


RESULT = Expr("receive")


def substitute(expr: Expr, values: Mapping[View, Expr], done: dict[Expr, Expr]) -> Expr:
    """`expr` with some of its loads replaced. `done` keeps shared parts shared."""
    if expr.view:
        return values.get(expr.view, expr)
    if expr not in done:
        untouched = expr.loads.keys().isdisjoint(values)
        args = () if untouched else [substitute(arg, values, done) for arg in expr.args]
        done[expr] = expr if untouched else Expr(expr.op, *args)
    return done[expr]


def parts(exprs: Iterable[Expr]) -> set[Expr]:
    """Every distinct expression within these."""
    found: set[Expr] = set()
    pending = list(exprs)
    while pending:
        if (expr := pending.pop()) not in found:
            found.add(expr)
            pending += expr.args
    return found


class Loop(NamedTuple):
    shape: Shape
    # The row length that a kernel or a sum relies on: the last size, or 1. None leaves it free.
    columns: int | None = None


class Source(NamedTuple):
    loop: Loop
    expr: Expr


class Sink(NamedTuple):
    # `sum` and `moments` reduce each column. Moments fill two rows: the mean, then the variance.
    kind: Literal["store", "sum", "moments"]
    view: View
    expr: Expr


@dataclass(slots=True, eq=False)
class Node:
    kernel: str
    loop: Loop | None = None  # That of the sinks.
    sinks: list[Sink] = field(default_factory=list)
    sources: list[Source] = field(default_factory=list)
    # Tensors that the kernel addresses itself. Those that it changes count as read too.
    reads: tuple[View, ...] = ()
    writes: tuple[View, ...] = ()
    settings: tuple[tuple[str, Shape], ...] = ()
    is_integer: bool = False  # Its expressions compute in int64, not float32.
    flops: int = 0
    layer: object = None
    phase: Phase = "forward"
    # Python code that runs in place of a kernel, on the real `reads` and `writes`.
    action: Callable[..., object] | None = None
    is_early: bool = False  # The action should run as soon as its tensors are ready.
    # On a GPU: a map over the columns, which the kernel runs when it has reduced them.
    sequel: "Node | None" = None

    @property
    def device(self) -> Device:
        return (self.outputs() or self.inputs())[0].device

    def kernel_inputs(self) -> list[View]:
        """What is read in an order that only the kernel knows."""
        staged = [view for source in self.sources for view in source.expr.loads]
        return [*self.reads, *self.writes, *staged]

    def sink_inputs(self) -> list[View]:
        return [view for sink in self.sinks for view in sink.expr.loads]

    def inputs(self) -> list[View]:
        views = [*self.reads, *self.writes]
        for source in self.sources:
            views += source.expr.loads
        for sink in self.sinks:
            views += sink.expr.loads
        return views + self.sequel.inputs() if self.sequel else views

    def outputs(self) -> list[View]:
        views = list(self.writes)
        for sink in self.sinks:
            views.append(sink.view)
        return views + self.sequel.outputs() if self.sequel else views


_values_of = attrgetter(*(field.name for field in fields(Node)))


def replace(node: Node, **changes: Any) -> Node:
    """As `dataclasses.replace`, in a fifth of the time: the passes do little else."""
    copy = Node(*_values_of(node))
    for name, value in changes.items():
        setattr(copy, name, value)
    return copy
