"""One trace of a function: when it still holds, and how to repeat its effects."""

from collections.abc import Callable, Mapping, Sequence
from typing import Any

from zoo.engine import autograd, modes
from zoo.engine.graph import Node
from zoo.engine.memory import Buffer
from zoo.engine.plan import trees
from zoo.engine.plan.call import Call, Place, form
from zoo.engine.plan.cuda_graph import CudaGraph
from zoo.engine.plan.executable import Executable
from zoo.engine.plan.fusion import fuse
from zoo.engine.plan.segments import Segments
from zoo.engine.tensors import Tensor
from zoo.engine.tracing import Trace


class Replay:
    def __init__(self, function: Callable[[Any], Any], call: Call) -> None:
        self._trace = trace = Trace()
        slots = {
            buffer: Buffer(place.end - place.start, buffer.device, None, trace)
            for buffer, place in call.places.items()
        }
        self._arguments = list(slots.values())
        proxies = [_proxy(tensor, call, slots) for tensor in call.tensors]
        self._positions = {proxy: position for position, proxy in enumerate(proxies)}

        def swap(leaf: Any) -> Any:
            return proxies[call.tensors[leaf]] if isinstance(leaf, Tensor) else leaf

        with modes.using(trace=trace):
            self._results = function(trees.map_leaves(swap, call.arguments))
        # Where the function froze a tensor or unfroze one, each replay does too.
        found = trace.requires_grad | {
            proxy: tensor._requires_grad
            for proxy, tensor in zip(proxies, call.tensors, strict=True)
            if proxy is not tensor
        }
        self._flags_left = {t: not flag for t, flag in found.items() if t._requires_grad != flag}
        for proxy in proxies:
            if proxy not in call.tensors:
                proxy._grad = None
        self._build()

    def _build(self) -> None:
        trace = self._trace

        def is_outer(tensor: Tensor) -> bool:
            return tensor in self._positions or tensor._view.buffer.storage is not None

        self._grads_found = {t: view for t, view in trace.grads_found.items() if is_outer(t)}
        self._grads_left = {t: grad for t, grad in trace.grads.items() if is_outer(t)}
        leaving: list[Any] = list(self._grads_left.values())
        trees.map_leaves(leaving.append, self._results)
        shown = [tensor._view for tensor in leaving if isinstance(tensor, Tensor)]
        for view in shown:
            if view.buffer.trace is not trace:
                view.buffer.check_real("compile")

        given = [*self._arguments, *(v.buffer for v in self._grads_found.values() if v)]
        touched = [view for node in trace.nodes for view in node.inputs() + node.outputs()]
        captured = {view.buffer for view in touched + shown if view.buffer.storage}
        self._captured = {buffer: Place.whole(buffer) for buffer in captured}
        # The real buffers that the function got at, other than through its arguments' stand-ins.
        self.reached = captured | {t._view.buffer for t in (*trace.grads, *trace.requires_grad)}
        self._fresh = list({view.buffer for view in shown}.difference(given, captured))
        bound = [*given, *self._captured, *self._fresh]
        nodes = fuse(trace.nodes, set(bound))
        written = {view.buffer for node in nodes for view in node.outputs()}
        self._changed = written.intersection([*given, *captured])
        self.executable = _executable(nodes, bound, set(given))
        trace.nodes = []

    def holds(self, call: Call) -> bool:
        """Whether tracing now would give this same plan."""
        tensors = list(call.tensors)
        for owner, view in self._grads_found.items():
            grad = self._real(owner, tensors)._grad
            if form(None if grad is None else grad._view) != form(view):
                return False
        flags = self._trace.requires_grad.items()
        return all(
            tensor in self._positions or tensor._requires_grad is flag for tensor, flag in flags
        ) and all(read() == value for read, value in self._trace.guards.items())

    def _real(self, owner: Tensor, tensors: Sequence[Tensor]) -> Tensor:
        return tensors[self._positions[owner]] if owner in self._positions else owner

    def run(self, call: Call, seconds: list[float] | None = None) -> Any:
        for prelude in self._trace.preludes:
            prelude()
        tensors = list(call.tensors)
        places = dict(zip(self._arguments, call.places.values(), strict=True))
        for owner, view in self._grads_found.items():
            if view and (grad := self._real(owner, tensors)._grad) is not None:
                places[view.buffer] = Place.of(grad._view)
        places |= self._captured
        self._check_apart(places)
        for buffer in self._changed:
            places[buffer].buffer.mark_changed("compile")
        # Gradients that the function discards go before new ones are allocated.
        for owner in self._grads_left.keys() - self._grads_found.keys():
            self._real(owner, tensors)._grad = None
        places |= {b: Place.whole(Buffer.allocate(b.nbytes, b.device)) for b in self._fresh}
        self.executable.run([place.start for place in places.values()], seconds)

        def realised(leaf: Any) -> Any:
            if not isinstance(leaf, Tensor):
                return leaf
            if leaf in self._positions or leaf._view.buffer.storage:
                return self._real(leaf, tensors)
            return self._result(leaf, places[leaf._view.buffer])

        for owner, grad in self._grads_left.items():
            self._real(owner, tensors)._grad = realised(grad)
        for owner, flag in self._flags_left.items():
            self._real(owner, tensors).requires_grad = flag
        for effect in self._trace.effects:
            effect()
        return trees.map_leaves(realised, self._results)

    def _result(self, traced: Tensor, place: Place) -> Tensor:
        view = traced._view
        result = Tensor.of(view._replace(buffer=place.buffer, offset=place.offset + view.offset))
        if traced._step:
            # Backward must fail here, rather than leave out a part of the gradient.
            result._step = autograd.Step("compile", result, (), lambda grad, needs: ())
            result._step.trace = self._trace
        return result

    def _check_apart(self, places: Mapping[Buffer, Place]) -> None:
        """The passes reorder the uses of two buffers, so none that changes may overlap another."""
        spans = sorted((p.start, p.end, traced in self._changed) for traced, p in places.items())
        end_of_any = end_of_changed = 0
        for start, end, is_changed in spans:
            if start < min(end, end_of_any if is_changed else end_of_changed):
                raise ValueError(
                    "compile: the function changes memory that it reaches under two names, such as "
                    "one array given to from_numpy twice, or a .grad that is also an argument. "
                    "Use one tensor for both, or a clone."
                )
            if end > end_of_any:
                end_of_any = end
            if is_changed and end > end_of_changed:
                end_of_changed = end


def _executable(nodes: list[Node], bound: list[Buffer], given: set[Buffer]) -> Executable:
    used = {node.device: node.kernel for node in nodes}
    if len(used) > 1:
        raise RuntimeError(
            f"compile: the function computes on both devices ({used['cpu']} on the CPU), and a "
            "plan runs on one. Make its tensors with device=, or move that work outside."
        )
    return CudaGraph(nodes, bound, given) if "cuda" in used else Segments(nodes, bound)


def _proxy(tensor: Tensor, call: Call, slots: Mapping[Buffer, Buffer]) -> Tensor:
    """What the traced function gets in place of the argument `tensor`."""
    if call.is_itself(tensor):
        return tensor
    view = tensor._view
    if place := call.places.get(view.buffer):
        view = view._replace(buffer=slots[view.buffer], offset=view.offset - place.offset)
    proxy = Tensor.of(view)
    proxy._requires_grad, proxy._step = tensor._requires_grad, tensor.grad_fn
    proxy._grad = tensor._grad
    return proxy
