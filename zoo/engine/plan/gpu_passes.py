"""Passes for a GPU, where only maps have stages. They follow those of `fusion`."""

from collections import defaultdict
from collections.abc import Iterable, Sequence, Set

from zoo.engine.graph import Expr, Node, Sink, replace, substitute
from zoo.engine.memory import Buffer, View
from zoo.engine.plan.fusion import fits, is_cheap, merge, with_value

_FURTHEST = 24  # How many nodes may come between a tensor's first late reader and its new maker.


def tune_for_gpu(nodes: list[Node], lasting: Set[Buffer]) -> list[Node]:
    # An update has no temporaries by now, so it can move up and free its gradient.
    nodes = merge(nodes, lasting)
    return _Recomputation(_with_sequels(nodes), lasting).apply()


def _buffers(views: Iterable[View]) -> set[Buffer]:
    return {view.buffer for view in views}


def _whole(views: Iterable[View]) -> set[Buffer]:
    return _buffers(view for view in views if 0 not in view.strides)


def _must_keep_order(first: Node, second: Node) -> bool:
    return (
        bool(first.action and second.action)
        or not _buffers(first.outputs()).isdisjoint(_buffers(second.inputs() + second.outputs()))
        or not _buffers(first.inputs()).isdisjoint(_buffers(second.outputs()))
    )


class _Recomputation:
    """Makes an activation again for the backward pass, so that it need not be kept until then.

    Batch-norm's gradient passes over all that its ReLU's output was made from. So that map can
    write the output again, for the next convolution's weight gradient, instead of reading it.
    """

    def __init__(self, nodes: Sequence[Node], lasting: Set[Buffer]) -> None:
        self._nodes = [replace(node) for node in nodes]  # These are changed in place.
        self._late_readers: dict[Buffer, list[Node]] = defaultdict(list)
        self._unsteady = set(lasting)
        written: set[Buffer] = set()
        for node in self._nodes:
            for buffer in _buffers(node.inputs()) if node.phase != "forward" else ():
                self._late_readers[buffer].append(node)
            for view in node.outputs():
                (self._unsteady if view.buffer in written else written).add(view.buffer)

    def apply(self) -> list[Node]:
        makers = [n for n in self._nodes if (n.kernel, n.phase) == ("map", "forward")]
        for maker in makers:
            for sink in maker.sinks:
                if self._is_candidate(sink):
                    self._recompute(maker, sink)
        return self._nodes

    def _is_candidate(self, sink: Sink) -> bool:
        sources = _whole(sink.expr.loads)
        return (
            sink.kind == "store"
            and sink.view.dtype.is_floating_point
            and len(sink.view.shape) > 1
            and is_cheap(sink.expr)
            and 0 < len(sources) <= 2
            and all(self._late_readers[buffer] for buffer in [sink.view.buffer, *sources])
            and self._unsteady.isdisjoint(_buffers([sink.view, *sink.expr.loads]))
        )

    def _recompute(self, maker: Node, sink: Sink) -> None:
        old, sources = sink.view.buffer, _whole(sink.expr.loads)
        readers = sorted(self._late_readers[old], key=self._nodes.index)
        host = next((reader for reader in readers if reader.kernel == "map"), None)
        if not host or sources.isdisjoint(_buffers(host.inputs())):
            return
        # A map computes the value if it has the sources at hand. Others read the host's copy.
        computing = {
            reader: with_value(reader, maker, sink)
            for reader in readers
            if reader is host or (reader.kernel == "map" and sources <= _buffers(reader.inputs()))
        }
        sinks = {reader: new.sinks for reader, new in computing.items() if new}
        if len(sinks) < len(computing):
            return
        if reading := [reader for reader in readers if reader not in computing]:
            new = Buffer(old.nbytes, old.device, None, old.trace)
            sinks[host] = [*sinks[host], sink._replace(view=sink.view._replace(buffer=new))]
            if not fits(s.expr for s in sinks[host]) or not self._move_after(host, reading):
                return
            for reader in reading:
                _redirect(reader, old, new)
        for reader, changed in sinks.items():
            reader.sinks = changed
            for buffer in _buffers(sink.expr.loads):
                if reader not in self._late_readers[buffer]:
                    self._late_readers[buffer].append(reader)
        self._late_readers[old] = []

    def _move_after(self, host: Node, readers: Sequence[Node]) -> bool:
        """Put off these readers, and all that must follow them, if the host can do without."""
        end = self._nodes.index(host) + 1
        start = min(self._nodes.index(readers[0]), end)
        if end - start > _FURTHEST:
            return False
        staying: list[Node] = []
        moving: list[Node] = []
        for node in self._nodes[start:end]:
            must_move = node in readers or any(_must_keep_order(other, node) for other in moving)
            (moving if must_move else staying).append(node)
        if host not in moving:
            self._nodes[start:end] = staying + moving
        return host not in moving


def _redirect(node: Node, old: Buffer, new: Buffer) -> None:
    moved = {view: view._replace(buffer=new) for view in node.inputs() if view.buffer is old}
    loads = {view: Expr("load", view=other) for view, other in moved.items()}
    done: dict[Expr, Expr] = {}
    node.reads = tuple(moved.get(view, view) for view in node.reads)
    node.sinks = [sink._replace(expr=substitute(sink.expr, loads, done)) for sink in node.sinks]


def _with_sequels(nodes: Sequence[Node]) -> list[Node]:
    """Have a reduction's kernel run the map over its results that comes next."""
    kept: list[Node] = []
    for node in nodes:
        if kept and _is_sequel(kept[-1], node):
            kept[-1] = replace(kept[-1], sequel=node)
        else:
            kept.append(node)
    return kept


def _is_sequel(host: Node, guest: Node) -> bool:
    if not host.loop or not guest.loop or host.sequel or guest.is_integer:
        return False
    columns = host.loop.columns
    if guest.loop.shape != (columns,) or any(sink.kind != "store" for sink in guest.sinks):
        return False
    # A thread sees the results for its own column only, and other blocks may still be running.
    results = {
        sink.view.restrided(guest.loop.shape, (1,), row * guest.loop.shape[0])
        for sink in host.sinks
        for row in {"store": (), "sum": (0,), "moments": (0, 1)}[sink.kind]
    }
    made = _buffers(host.outputs())
    taken = {view for view in guest.inputs() if view.buffer in made}
    is_apart = _buffers(guest.outputs()).isdisjoint(made | _buffers(host.inputs()))
    return bool(taken) and taken <= results and is_apart
