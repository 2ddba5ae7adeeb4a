"""One trace of a function: when it still holds, and how to repeat its effects."""

from collections.abc import Callable, Hashable, Sequence
from typing import Any, NamedTuple

from zoo.engine import autograd, modes
from zoo.engine.memory import Buffer, View
from zoo.engine.plan import trees
from zoo.engine.plan.executable import Executable
from zoo.engine.plan.fusion import fuse
from zoo.engine.tensors import Tensor
from zoo.engine.tracing import Trace


class Place(NamedTuple):
    """Where a traced buffer is, for one call."""

    buffer: Buffer
    offset: int = 0


class Call:
    """The arguments of one call, split into what keys a plan and what is bound to it."""

    def __init__(self, arguments: Any, pinned: set[Buffer]) -> None:
        self.arguments = arguments
        self.tensors: dict[Tensor, int] = {}
        nesting = trees.structure(self._describe, arguments)
        # Tensors that share a buffer keep their distance; where the buffer is does not matter.
        starts: dict[Buffer, int] = {}
        for view in (tensor._view for tensor in self.tensors):
            starts[view.buffer] = min(view.offset, starts.get(view.buffer, view.offset))
        self.places = {b: Place(b, start) for b, start in starts.items() if b not in pinned}
        numbers = {buffer: number for number, buffer in enumerate(self.places)}
        self.key = (
            nesting,
            *(
                (
                    numbers.get(view.buffer, view.buffer),
                    view.offset - (starts[view.buffer] if view.buffer in numbers else 0),
                    _form(view),
                    tensor.requires_grad,
                    tensor.is_leaf,
                )
                for tensor in self.tensors
                for view in [tensor._view]
            ),
        )

    def _describe(self, leaf: Any) -> Hashable:
        if isinstance(leaf, Tensor):
            leaf._view.buffer.check_real("compile")
            return self.tensors.setdefault(leaf, len(self.tensors))
        if not isinstance(leaf, Hashable):
            raise TypeError(
                f"compile: an argument of type {type(leaf).__name__} cannot key a plan. Pass "
                "tensors (see from_numpy), plain values, or tuples, lists and dicts of them."
            )
        return type(leaf), leaf


def _form(view: View | None) -> Hashable:
    return view and (view.shape, view.strides, view.dtype)


class Replay:
    def __init__(self, function: Callable[[Any], Any], call: Call) -> None:
        self._trace = trace = Trace()
        self._slots = {buffer: Buffer(0, None, trace) for buffer in call.places}
        proxies = [self._proxy(tensor, call) for tensor in call.tensors]
        self._positions = {proxy: position for position, proxy in enumerate(proxies)}
        for proxy, tensor in zip(proxies, call.tensors, strict=True):
            proxy._grad = tensor._grad

        def swap(leaf: Any) -> Any:
            return proxies[call.tensors[leaf]] if isinstance(leaf, Tensor) else leaf

        with modes.using(trace=trace):
            self._results = function(trees.map_leaves(swap, call.arguments))
        self._arguments = list(self._slots.values())
        self._slots.clear()
        for proxy in proxies:
            proxy._grad = None
        self._build()

    def _proxy(self, tensor: Tensor, call: Call) -> Tensor:
        view = tensor._view
        if view.buffer in call.places:
            start = call.places[view.buffer].offset
            view = view._replace(buffer=self._slots[view.buffer], offset=view.offset - start)
        proxy = Tensor.of(view)
        proxy._requires_grad, proxy._step = tensor._requires_grad, tensor.grad_fn
        return proxy

    def _build(self) -> None:
        trace = self._trace

        def is_outer(tensor: Tensor) -> bool:
            return tensor in self._positions or tensor._view.buffer.storage is not None

        self._grads_found = {t: view for t, view in trace.grads_found.items() if is_outer(t)}
        self._grads_left = {t: grad for t, grad in trace.grads.items() if is_outer(t)}
        leaving: list[Any] = list(self._grads_left.values())
        trees.map_leaves(leaving.append, self._results)
        shown = [tensor._view for tensor in leaving if isinstance(tensor, Tensor)]

        given = [*self._arguments, *(v.buffer for v in self._grads_found.values() if v)]
        touched = [view for node in trace.nodes for view in node.inputs() + node.outputs()]
        self.captured = {view.buffer for view in touched + shown if view.buffer.storage}
        self._fresh = list({view.buffer for view in shown}.difference(given, self.captured))
        self._captured_addresses = [buffer.address for buffer in self.captured]
        bound = [*given, *self._fresh, *self.captured]
        nodes = fuse(trace.nodes, set(bound))
        written = {view.buffer for node in nodes for view in node.outputs()}
        self._changed = list(written.intersection([*given, *self.captured]))
        self.executable = Executable(nodes, bound)
        trace.nodes = []

    def holds(self, call: Call) -> bool:
        """Whether tracing now would give this same plan."""
        tensors = list(call.tensors)
        for owner, view in self._grads_found.items():
            grad = self._real(owner, tensors)._grad
            if _form(None if grad is None else grad._view) != _form(view):
                return False
        flags = self._trace.requires_grad.items()
        return all(t._requires_grad is flag for t, flag in flags) and all(
            read() == value for read, value in self._trace.guards
        )

    def _real(self, owner: Tensor, tensors: Sequence[Tensor]) -> Tensor:
        return tensors[self._positions[owner]] if owner in self._positions else owner

    def run(self, call: Call) -> Any:
        tensors = list(call.tensors)
        places = dict(zip(self._arguments, call.places.values(), strict=True))
        sizes = {t._view.buffer: t.dtype.itemsize for t in tensors}
        for owner, view in self._grads_found.items():
            if view and (grad := self._real(owner, tensors)._grad) is not None:
                places[view.buffer] = Place(grad._view.buffer, grad._view.offset)
                sizes[grad._view.buffer] = grad.dtype.itemsize
        addresses = [buffer.address + offset * sizes[buffer] for buffer, offset in places.values()]
        for buffer in self._fresh:
            places[buffer] = Place(Buffer.allocate(buffer.nbytes))
            addresses.append(places[buffer].buffer.address)
        for buffer in self._changed:
            (places[buffer].buffer if buffer in places else buffer).mark_changed("compile")
        self.executable.run(addresses + self._captured_addresses)

        def realised(leaf: Any) -> Any:
            if not isinstance(leaf, Tensor):
                return leaf
            if leaf in self._positions or leaf._view.buffer not in places:
                return self._real(leaf, tensors)
            buffer, offset = places[leaf._view.buffer]
            result = Tensor.of(
                leaf._view._replace(buffer=buffer, offset=offset + leaf._view.offset)
            )
            if leaf._step:
                # Backward must fail here, rather than leave out a part of the gradient.
                result._step = autograd.Step("compile", result, (), lambda grad, needs: ())
                result._step.trace = self._trace
            return result

        for owner, grad in self._grads_left.items():
            self._real(owner, tensors)._grad = realised(grad)
        return trees.map_leaves(realised, self._results)
