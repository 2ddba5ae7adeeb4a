"""Making a tensor where it would be copied to, which is how `cat` comes to cost nothing.

DenseNet joins each layer's result to all those before it. Nested, they are one buffer that fills
from left to right. This is the last pass: the others take two parts of a buffer for one.
"""

from collections import defaultdict
from collections.abc import Sequence, Set
from dataclasses import replace
from itertools import pairwise

from zoo.engine import layout
from zoo.engine.graph import Expr, Node, Sink, Source, substitute
from zoo.engine.memory import Buffer, View
from zoo.engine.plan.reshaping import with_views


def nest(nodes: list[Node], lasting: Set[Buffer]) -> list[Node]:
    """Move each temporary that is copied whole into the part of the buffer that it is copied to."""
    copies = [
        (place, sink)
        for place, node in enumerate(nodes)
        for sink in node.sinks
        if _is_whole_copy(sink, lasting)
    ]
    if not copies:
        return nodes
    uses: dict[Buffer, dict[View, None]] = defaultdict(dict)
    stores: dict[Buffer, list[View]] = defaultdict(list)
    last_store: dict[Buffer, int] = {}
    # A kernel that addresses a buffer itself needs it as it is.
    fixed = {view.buffer for node in nodes for view in node.reads + node.writes}
    fixed |= {sink.view.buffer for node in nodes for sink in node.sinks if sink.kind != "store"}
    for place, node in enumerate(nodes):
        for view in node.inputs() + node.outputs():
            uses[view.buffer][view] = None
        for view in node.outputs():
            stores[view.buffer].append(view)
            last_store[view.buffer] = place
    is_filled_once = {b: _are_apart(stores[b]) for b in {sink.view.buffer for _, sink in copies}}

    moved: dict[View, View] = {}
    needless: set[Sink] = set()
    for place, sink in reversed(copies):  # Outermost first, so that a target has moved already.
        whole, target = sink.expr.view, moved.get(sink.view, sink.view)
        assert whole
        is_final = last_store.get(whole.buffer, place) < place and whole.buffer not in fixed
        if not is_final or not is_filled_once[sink.view.buffer]:
            continue
        views = {view: new for view in uses[whole.buffer] if (new := _inside(view, whole, target))}
        if len(views) == len(uses[whole.buffer]):
            moved |= views
            fixed.add(whole.buffer)
            needless.add(sink)
    rewritten = (_rewritten(node, moved, needless) for node in nodes)
    return [node for node in rewritten if node.sinks or node.writes or node.action]


def _is_whole_copy(sink: Sink, lasting: Set[Buffer]) -> bool:
    """Whether it copies all of one temporary into a part of another, keeping rows in one piece."""
    source, target = sink.expr.view, sink.view
    return (
        source is not None
        and (sink.kind, source.dtype, target.strides[-1:]) == ("store", target.dtype, (1,))
        and source.buffer not in lasting
        and target.buffer not in lasting
        and source.is_dense()
        and source.byte_extent == source.buffer.nbytes < target.buffer.nbytes
    )


def _are_apart(views: Sequence[View]) -> bool:
    """Whether no element is in two of the views: a proof for the slices that `cat` writes."""

    def span(view: View, period: int) -> tuple[int, int]:
        """Where in any stretch of `period` elements the view may be."""
        steps = [(n - 1) * s for n, s in zip(view.shape, view.strides, strict=True) if s % period]
        return view.offset % period, view.offset % period + sum(steps) + 1

    all_of_it = max(view.offset + layout.extent(view.shape, view.strides) for view in views)
    for period in (all_of_it, *(stride for stride in views[0].strides if stride > 1)):
        spans = sorted(span(view, period) for view in views)
        if spans[-1][1] <= period and all(a[1] <= b[0] for a, b in pairwise(spans)):
            return len({view.dtype for view in views}) == 1
    return False


def _inside(view: View, whole: View, target: View) -> View | None:
    """Where `view`, a box within the dense `whole`, is once `whole` lies at `target`."""
    steps = dict(zip(whole.strides, target.strides, strict=True)) | {0: 0}
    if view.dtype is not whole.dtype or not all(stride in steps for stride in view.strides):
        return None
    offset = 0
    for size, stride in zip(whole.shape, whole.strides, strict=True):
        first = view.offset // stride % size
        reach = sum(n - 1 for n, s in zip(view.shape, view.strides, strict=True) if s == stride)
        if first + reach >= size:
            return None
        offset += first * steps[stride]
    return target.restrided(view.shape, tuple([steps[s] for s in view.strides]), offset)


def _rewritten(node: Node, moved: dict[View, View], needless: Set[Sink]) -> Node:
    views = {view: moved[view] for view in node.inputs() + node.outputs() if view in moved}
    if not views:
        return node
    loads = {old: Expr("load", view=new) for old, new in views.items()}
    sources = [Source(loop, substitute(expr, loads, {})) for loop, expr in node.sources]
    sinks = with_views([sink for sink in node.sinks if sink not in needless], views)
    return replace(node, sources=sources, sinks=sinks)
