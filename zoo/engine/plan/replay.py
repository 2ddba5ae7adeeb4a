"""One trace of a function: when it still holds, and how to repeat its effects."""

from collections.abc import Callable, Mapping, Sequence
from typing import Any

from zoo.engine import autograd, modes
from zoo.engine.graph import Node
from zoo.engine.memory import Buffer, View
from zoo.engine.plan import trees
from zoo.engine.plan.blocks import Blocks
from zoo.engine.plan.call import Call, form
from zoo.engine.plan.cuda_graph import CudaGraph
from zoo.engine.plan.executable import Executable
from zoo.engine.plan.fusion import fuse
from zoo.engine.plan.gpu_passes import tune_for_gpu
from zoo.engine.plan.overlaps import Overlaps
from zoo.engine.plan.segments import Segments
from zoo.engine.tensors import Tensor
from zoo.engine.tracing import Trace

# Where a traced buffer starts: a real one, and an offset in elements. A view begins with both.
Origin = View | tuple[Buffer, int]


class Replay:
    def __init__(self, function: Callable[[Any], Any], call: Call) -> None:
        for tensor in call.tensors:
            tensor._view.buffer.check_real("compile")
        self._trace = trace = Trace()
        slots = {b: Buffer(nbytes, b.device, None, trace) for b, nbytes in call.spans().items()}
        self._arguments = list(slots.values())
        proxies = [_proxy(tensor, call, slots) for tensor in call.tensors]
        proxy_of = dict(zip(call.tensors, proxies, strict=True))
        self._positions = {proxy: position for position, proxy in enumerate(proxies)}

        def swap(leaf: Any) -> Any:
            return proxy_of[leaf] if isinstance(leaf, Tensor) else leaf

        with modes.using(trace=trace):
            self._results = function(trees.map_leaves(swap, call.arguments))
        # Where the function froze a tensor or unfroze one, each replay does too.
        found = trace.requires_grad | {
            proxy: tensor._requires_grad
            for tensor, proxy in proxy_of.items()
            if proxy is not tensor
        }
        self._flags_left = {t: not flag for t, flag in found.items() if t._requires_grad != flag}
        for proxy in proxies:
            if proxy not in proxy_of:
                proxy._grad = None
        self._note_gradients()
        self._build()

    def _note_gradients(self) -> None:
        """Sort out which `.grad` and `requires_grad` a replay must check, and which it must set."""
        trace = self._trace

        def is_outer(tensor: Tensor) -> bool:
            return tensor in self._positions or tensor._view.buffer.storage is not None

        for tensor, flag in trace.requires_grad.items():
            if tensor not in self._positions:
                trace.guards.add_entry(getattr, tensor, "_requires_grad", flag)
        self._grads_found: dict[Tensor, View | None] = {}
        for owner, view in trace.grads_found.items():
            if is_outer(owner) and (view or owner in self._positions):
                self._grads_found[owner] = view
            elif is_outer(owner):
                trace.guards.add_entry(getattr, owner, "_grad", None)
        owners = list(filter(is_outer, trace.grads))
        self._grads_discarded = [owner for owner in owners if owner not in trace.grads_found]
        self._grads_left = {
            owner: trace.grads[owner]
            for owner in owners
            if trace.grads[owner] is not None or trace.grads_found.get(owner)
        }

    def _build(self) -> None:
        trace = self._trace
        leaving: list[Any] = list(self._grads_left.values())
        trees.map_leaves(leaving.append, self._results)
        shown = [tensor._view for tensor in leaving if isinstance(tensor, Tensor)]
        for view in shown:
            if view.buffer.trace is not trace:
                view.buffer.check_real("compile")

        given = [*self._arguments, *(v.buffer for v in self._grads_found.values() if v)]
        self._blocks = blocks = Blocks(trace.nodes, given, shown)
        captured = set(blocks.captured)
        self._captured_addresses = [buffer.address for buffer in blocks.captured]
        # The real buffers that the function got at, other than through its arguments' stand-ins.
        self.reached = captured | {t._view.buffer for t in (*trace.grads, *trace.requires_grad)}
        nodes = fuse(trace.nodes, set(blocks.all))
        written = {view.buffer for node in nodes for view in node.outputs()}
        self._changed_blocks = [block for block, buffer in enumerate(given) if buffer in written]
        self._changed_captured = list(written & captured)
        for buffer in self._changed_captured:
            buffer.mark_changed("compile")
        self._overlaps = Overlaps(given, captured, written.intersection([*given, *captured]))
        self.executable = _executable(nodes, blocks.all, set(given))
        trace.nodes = []

    def holds(self, call: Call) -> bool:
        """Whether tracing now would give this same plan."""
        for owner, view in self._grads_found.items():
            grad = self._real(owner, call.tensors)._grad
            if form(None if grad is None else grad._view) != form(view):
                return False
        return self._trace.guards.hold()

    def _real(self, owner: Tensor, tensors: Sequence[Tensor]) -> Tensor:
        return tensors[self._positions[owner]] if owner in self._positions else owner

    def run(self, call: Call, seconds: list[float] | None = None) -> Any:
        for prelude in self._trace.preludes:
            prelude()
        tensors = call.tensors
        origins = self._execute(call, seconds)

        def realised(leaf: Any) -> Any:
            if not isinstance(leaf, Tensor):
                return leaf
            if leaf in self._positions or leaf._view.buffer.storage:
                return self._real(leaf, tensors)
            return self._result(leaf, origins)

        for owner, grad in self._grads_left.items():
            self._real(owner, tensors)._grad = realised(grad)
        for owner, flag in self._flags_left.items():
            self._real(owner, tensors).requires_grad = flag
        for effect in self._trace.effects:
            effect()
        return trees.map_leaves(realised, self._results)

    def _execute(self, call: Call, seconds: list[float] | None) -> list[Origin]:
        """Bind the buffers and run the kernels. Returns where the blocks are this time."""
        origins: list[Origin] = list(call.origins.values())
        addresses = call.addresses
        for owner, view in self._grads_found.items():
            if view and (grad := self._real(owner, call.tensors)._grad) is not None:
                origins.append(grad._view)
                addresses.append(grad._view.address)
        if self._overlaps.are_possible and self._overlaps.exist(addresses):
            raise ValueError(
                "compile: the function changes memory that it reaches under two names, such as "
                "one array given to from_numpy twice, or a .grad that is also an argument. "
                "Use one tensor for both, or a clone."
            )
        for block in self._changed_blocks:
            origins[block][0].mark_changed("compile")
        for buffer in self._changed_captured:
            buffer.version += 1
        # Gradients that the function discards go before new ones are allocated.
        for owner in self._grads_discarded:
            self._real(owner, call.tensors)._grad = None
        for promise in self._blocks.fresh:
            buffer = Buffer.allocate(promise.nbytes, promise.device)
            origins.append((buffer, 0))
            addresses.append(buffer.address)
        self.executable.run(addresses + self._captured_addresses, seconds)
        return origins

    def _result(self, traced: Tensor, origins: list[Origin]) -> Tensor:
        origin = origins[self._blocks.numbers[traced._view.buffer]]
        result = Tensor.of(traced._view.placed(origin[0], origin[1]))
        if traced._step:
            # Backward must fail here, rather than leave out a part of the gradient.
            result._step = autograd.Step("compile", result._view, (), lambda grad, needs: ())
            result._step.trace = self._trace
        return result


def _executable(nodes: list[Node], bound: list[Buffer], given: set[Buffer]) -> Executable:
    used = {node.device: node.kernel for node in nodes}
    if len(used) > 1:
        raise RuntimeError(
            f"compile: the function computes on both devices ({used['cpu']} on the CPU), and a "
            "plan runs on one. Make its tensors with device=, or move that work outside."
        )
    if "cuda" in used:
        return CudaGraph(tune_for_gpu(nodes, set(bound)), bound, given)
    return Segments(nodes, bound)


def _proxy(tensor: Tensor, call: Call, slots: Mapping[Buffer, Buffer]) -> Tensor:
    """What the traced function gets in place of the argument `tensor`."""
    if call.is_itself(tensor):
        return tensor
    view = tensor._view
    if origin := call.origins.get(view.buffer):
        view = view.placed(slots[view.buffer], -origin.offset)
    proxy = Tensor.of(view)
    proxy._requires_grad, proxy._step = tensor._requires_grad, tensor.grad_fn
    proxy._grad = tensor._grad
    return proxy
