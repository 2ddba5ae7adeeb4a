"""The same expressions over a loop of another shape, so that a `reshape` does not stop fusion."""

from collections.abc import Iterable
from dataclasses import replace

from zoo.engine import layout
from zoo.engine.graph import Expr, Loop, Node, Sink, substitute
from zoo.engine.layout import Shape
from zoo.engine.memory import View


def _reshaped_views(views: Iterable[View], shape: Shape) -> dict[View, View] | None:
    found = {}
    for view in views:
        strides = layout.reshaped_strides(view.shape, view.strides, shape)
        if strides is None:
            return None
        found[view] = view.restrided(shape, strides)
    return found


def with_views(sinks: Iterable[Sink], views: dict[View, View]) -> list[Sink]:
    """The sinks, with some of the views that they load or store replaced."""
    loads = {old: Expr("load", view=new) for old, new in views.items()}
    done: dict[Expr, Expr] = {}
    return [Sink(kind, views.get(v, v), substitute(expr, loads, done)) for kind, v, expr in sinks]


def reshaped_sink(sink: Sink, shape: Shape) -> Sink | None:
    """`sink` over `shape`, which has as many elements, if all its views can take that shape."""
    views = _reshaped_views([sink.view, *sink.expr.loads], shape)
    return None if views is None else with_views([sink], views)[0]


def reshaped_node(node: Node, shape: Shape) -> Node | None:
    """`node` with its sinks over `shape`, if they can be, and rows keep the length relied on."""
    assert node.loop
    if node.loop.columns not in (None, 1, *shape[-1:]):
        return None
    views = _reshaped_views([*(sink.view for sink in node.sinks), *node.sink_inputs()], shape)
    if views is None:
        return None
    return replace(node, loop=Loop(shape, node.loop.columns), sinks=with_views(node.sinks, views))
