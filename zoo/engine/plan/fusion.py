"""The passes. Each takes a list of nodes in running order and returns one that does the same.

A buffer is temporary unless it is in `lasting`: something outside the plan can see those.
"""

import math
from bisect import bisect_left, bisect_right
from collections import defaultdict
from collections.abc import Callable, Iterable, Set

from zoo.engine import _core, dtypes
from zoo.engine.graph import Expr, Node, Sink, Source, parts, replace, substitute
from zoo.engine.memory import Buffer
from zoo.engine.plan.nesting import nest
from zoo.engine.plan.reshaping import reshaped_node, reshaped_sink

# Results this small cost nothing to keep, so they may be computed as early as they can be.
_SMALL = 4096
_CHEAP_OPS = {"add", "sub", "mul", "addcmul", "relu", "relu_backward", "round_bfloat16"}
_CHEAP_OPS |= {"relu6", "relu6_backward"}
_LEAVES = {"load", "constant"}


def fuse(nodes: list[Node], lasting: Set[Buffer]) -> list[Node]:
    nodes = inline(drop_dead(nodes, lasting), lasting, _has_one_map_reader)
    nodes = drop_dead(merge(nodes, lasting), lasting)
    return nest(inline(nodes, lasting, _is_cheaper_than_memory), lasting)


def drop_dead(nodes: list[Node], lasting: Set[Buffer]) -> list[Node]:
    """Remove the results that nothing reads."""
    needed = set(lasting)
    kept = []
    for node in reversed(nodes):
        sinks = [sink for sink in node.sinks if sink.view.buffer in needed]
        if sinks or node.action or any(view.buffer in needed for view in node.writes):
            kept.append(replace(node, sinks=sinks))
            needed.update(view.buffer for view in kept[-1].inputs())
    return kept[::-1]


def inline(
    nodes: list[Node], lasting: Set[Buffer], is_worthwhile: Callable[[Sink, list[Node]], bool]
) -> list[Node]:
    """Compute a map's value where it is read, so that it is never stored."""
    nodes = list(nodes)
    readers: dict[Buffer, set[int]] = defaultdict(set)
    writers: dict[Buffer, list[int]] = defaultdict(list)
    for place, node in enumerate(nodes):
        for view in node.inputs():
            readers[view.buffer].add(place)
        for view in node.outputs():
            writers[view.buffer].append(place)

    def is_replaced(place: int, sink: Sink, reads_from: int) -> bool:
        """Give the sink's readers its expression, whose loads are as at the time `reads_from`."""
        users = sorted(readers[sink.view.buffer])
        for view in sink.expr.loads:
            times = writers[view.buffer]
            if bisect_left(times, reads_from) != bisect_right(times, users[-1]):
                return False
        updated = {u: new for u in users if (new := with_value(nodes[u], nodes[place], sink))}
        if len(updated) < len(users):
            return False
        for user, new in updated.items():
            nodes[user] = new
        for view in sink.expr.loads:
            readers[view.buffer].update(users)
        return True

    def is_needless(place: int, sink: Sink, others: list[Sink]) -> bool:
        node, buffer = nodes[place], sink.view.buffer
        if buffer in lasting or writers[buffer] != [place] or not _can_forward(node, sink):
            return False
        # An op done in place stores its result twice: for its tensor, and for its gradient.
        for kind, view, expr in others:
            is_twin = (kind, expr, view.dtype) == ("store", sink.expr, sink.view.dtype)
            if is_twin and is_replaced(
                place, sink._replace(expr=Expr("load", view=view)), place + 1
            ):
                return True
        users = [nodes[user] for user in readers[buffer]]
        return (
            node.kernel == "map" and is_worthwhile(sink, users) and is_replaced(place, sink, place)
        )

    kept = []
    for place, node in enumerate(nodes):
        sinks = list(node.sinks)
        for sink in node.sinks:
            others = [other for other in sinks if other is not sink]
            if readers[sink.view.buffer] and is_needless(place, sink, others):
                sinks = others
        if sinks or node.writes or node.action:
            kept.append(replace(node, sinks=sinks))
    return kept


def _has_one_map_reader(sink: Sink, readers: list[Node]) -> bool:
    return len(readers) == 1 and readers[0].kernel == "map"


def _is_cheaper_than_memory(sink: Sink, readers: list[Node]) -> bool:
    """Whether repeating the arithmetic in each reader moves no more bytes than storing it would."""
    whole = {view for view in sink.expr.loads if 0 not in view.strides}
    if len(whole) > 2 or not is_cheap(sink.expr):
        return False
    if sink.view.device != "cpu":  # A library's kernel has no stage, so it needs a copy each time.
        return len(whole) < 2 or len(readers) <= 2
    repeated = sum(len(whole.difference(reader.inputs())) for reader in readers)
    return repeated <= len(whole) + 1 + len(readers)


def is_cheap(expr: Expr) -> bool:
    ops = [part.op for part in parts([expr]) if part.op not in _LEAVES]
    return len(ops) <= 4 and _CHEAP_OPS.issuperset(ops)


def with_value(reader: Node, writer: Node, sink: Sink) -> Node | None:
    """`reader` with the sink's expression in place of its loads, if they all match it."""
    buffer = sink.view.buffer
    if reader.is_integer != writer.is_integer:
        return None
    if any(view.buffer is buffer for view in reader.reads + reader.writes):
        return None
    values = {sink.view: sink.expr}
    for view in reader.inputs():
        if view.buffer is buffer and view not in values:
            reshaped = reshaped_sink(sink, view.shape) if view.size == sink.view.size else None
            if not reshaped or reshaped.view != view:
                return None
            values[view] = reshaped.expr
    done: dict[Expr, Expr] = {}
    sources = [Source(loop, substitute(expr, values, done)) for loop, expr in reader.sources]
    sinks = [Sink(kind, view, substitute(expr, values, done)) for kind, view, expr in reader.sinks]
    has_room = fits(sink.expr for sink in sinks) and all(fits([source.expr]) for source in sources)
    return replace(reader, sources=sources, sinks=sinks) if has_room else None


def merge(nodes: list[Node], lasting: Set[Buffer]) -> list[Node]:
    """Move each map into the output stage of the last node that it waits for.

    This is what puts batch-norm's sums in a convolution, and a parameter's update in the kernel
    that makes its gradient. A map that cannot join still moves up, if that costs no memory, and
    so does an early call.
    """
    # A call cannot start until its tensors are filled, so those maps move up too.
    lasting = {*lasting, *(view.buffer for n in nodes if n.is_early for view in n.inputs())}
    when: dict[Node, tuple[int, float]] = {}
    drawable: dict[Node, tuple[int, float]] = {}  # After what each random draw could be made.
    writer: dict[Buffer, Node] = {}
    readers: dict[Buffer, list[Node]] = defaultdict(list)
    calls: list[Node] = []
    for place, node in enumerate(nodes):
        host, time = replace(node), (place, place)
        inputs, outputs = node.inputs(), node.outputs()
        awaited = [writer[view.buffer] for view in inputs + outputs if view.buffer in writer]
        awaited += [reader for view in outputs for reader in readers[view.buffer]]
        if node.kernel == "random":
            drawable[host] = max((when[other] for other in awaited), default=(-1, -1))
        elif node.kernel == "map" or node.is_early:
            awaited += calls[-1:] if node.action else []
            _draw_early(awaited, when, drawable)
            last = max(awaited, key=when.__getitem__, default=None)
            ready = when[last] if last else (-1, -1)
            hosts = [last] if last else []
            if all(_costs_no_memory(sink, lasting) for sink in node.sinks):
                time = (ready[0], place)
                # A map that passes over the same data anyway will do as well.
                shared = [readers[view.buffer][-1:] for view in inputs if 0 not in view.strides]
                hosts += [
                    n for found in shared for n in found if n.kernel == "map" and when[n] > ready
                ]
            host = next((other for other in hosts if _absorb(other, node)), host)
        when.setdefault(host, time)
        if node.action:
            calls.append(host)
        for view in inputs:
            readers[view.buffer].append(host)
        for view in outputs:
            writer[view.buffer], readers[view.buffer] = host, []
    return sorted(when, key=when.__getitem__)


def _draw_early(
    awaited: list[Node],
    when: dict[Node, tuple[int, float]],
    drawable: dict[Node, tuple[int, float]],
) -> None:
    """Put a map's random draws just before its last other input, whose kernel can then host it."""
    draws = [node for node in awaited if node in drawable]
    others = [when[node] for node in awaited if node not in drawable]
    if draws and others:
        group, place = max(others)
        for draw in draws:
            if drawable[draw] < (group, place - 0.5) < when[draw]:
                when[draw] = (group, place - 0.5)


def _costs_no_memory(sink: Sink, lasting: Set[Buffer]) -> bool:
    return sink.kind != "store" or sink.view.buffer in lasting or sink.view.size <= _SMALL


def _absorb(host: Node, guest: Node) -> bool:
    """Give `host` the sinks of the map `guest`, if running them together changes nothing."""
    if not host.loop or not guest.loop or host.is_integer != guest.is_integer:
        return False
    columns = {host.loop.columns, guest.loop.columns} - {None}
    if math.prod(host.loop.shape) != math.prod(guest.loop.shape) or len(columns) > 1:
        return False
    if host.loop.shape != guest.loop.shape:
        if fitted := reshaped_node(guest, host.loop.shape):
            return _absorb(host, fitted)
        fitted = reshaped_node(host, guest.loop.shape)
        if not fitted or not _absorb(fitted, guest):
            return False
        host.sinks, host.loop = fitted.sinks, fitted.loop
        return True
    # They may share a buffer only element for element, through one and the same view.
    values = {sink.view: sink.expr for sink in host.sinks if _can_forward(host, sink)}
    for made in host.outputs():
        for view in guest.inputs() + guest.outputs():
            if view.buffer is made.buffer and (view != made or made not in values):
                return False
    for sink in guest.sinks:
        if any(view.buffer is sink.view.buffer for view in host.kernel_inputs()):
            return False
        if any(v.buffer is sink.view.buffer and v != sink.view for v in host.sink_inputs()):
            return False
    done: dict[Expr, Expr] = {}
    overwritten = guest.outputs()
    sinks = [sink for sink in host.sinks if sink.view not in overwritten]
    sinks += [Sink(kind, view, substitute(expr, values, done)) for kind, view, expr in guest.sinks]
    if not fits(sink.expr for sink in sinks):
        return False
    host.sinks, host.loop = sinks, host.loop._replace(columns=next(iter(columns), None))
    return True


def _can_forward(node: Node, sink: Sink) -> bool:
    """Whether loading the sink's tensor gives its expression's value, 16-bit rounding aside."""
    dtype = sink.view.dtype
    is_exact = dtype is dtypes.int64 if node.is_integer else dtype.is_floating_point
    return sink.kind == "store" and (is_exact or dtype is dtypes.boolean)


def fits(results: Iterable[Expr]) -> bool:
    """Whether one program can hold these, with a store and perhaps a copy for each."""
    results = list(results)
    found = parts(results)
    distinct = {part.view or part for part in found}
    copies = sum(result.op == "load" or result.op.startswith("round_") for result in results)
    return len(distinct) + len(results) + copies <= _core.MAX_PROGRAM_LENGTH
