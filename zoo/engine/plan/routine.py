"""An eager op, traced once for arguments of one form.

Checking shapes and lowering take a hundred times as long as a small kernel. A routine does neither
again, and fuses an op that is written in other ops. Its gradient is a second small plan.
"""

from __future__ import annotations

import threading
from collections.abc import Callable, Hashable, Sequence
from enum import Enum
from functools import partial
from types import EllipsisType
from typing import TYPE_CHECKING, Any

from zoo.engine import autograd, cpu, dispatch, modes, tensors
from zoo.engine.dtypes import DType
from zoo.engine.graph import Node
from zoo.engine.memory import View
from zoo.engine.plan import trees
from zoo.engine.plan.blocks import Blocks
from zoo.engine.plan.fusion import drop_dead
from zoo.engine.plan.launch import Launch
from zoo.engine.plan.overlaps import Overlaps
from zoo.engine.tracing import Trace

if TYPE_CHECKING:
    from zoo.engine.tensors import Tensor

_PLAIN = int | float | str | slice | EllipsisType | DType | Enum | type | None
_MOST_CONSTANT_BYTES = 64 << 10  # Tables that an op makes, such as flip's, stay with its routine.


class Unsuitable(Exception):
    """The op must run one kernel at a time."""


class Routine:
    def __init__(
        self, op: str, function: Callable[..., Any], arguments: Any, given: list[Tensor]
    ) -> None:
        """Trace the call. `given` lists the distinct tensors among its `arguments`."""
        traced = _TracedOp(function, arguments, given)
        self._op, self._preludes = op, traced.preludes
        result, inputs = traced.result, traced.inputs
        positions: dict[object, int] = {stand_in: n for n, stand_in in enumerate(inputs)}
        # The result is None, an input, a view of one, or new memory.
        self._passed = positions.get(result)
        made = None if result is None or result in positions else result._view
        self._viewed = positions.get(result._base) if made else None
        self.changed = [n for n, stand_in in enumerate(inputs) if stand_in._view.buffer.version]

        self._gradient = _Gradient(traced) if traced.output is not None else None
        self._rewritten = positions.get(traced.output)  # The input that gets a new history.
        self._wanted = [positions[stand_in] for stand_in in traced.wanted]
        saved = self._gradient.saved if self._gradient else []
        buffers = [stand_in._view.buffer for stand_in in inputs]
        blocks = Blocks(traced.nodes, buffers, [made, *saved])
        is_heavy = sum(buffer.nbytes for buffer in blocks.captured) > _MOST_CONSTANT_BYTES
        if is_heavy or any(buffer.device != "cpu" for buffer in blocks.all):
            raise Unsuitable
        self._launch = Launch(traced.nodes, blocks, [made, *saved])
        self._overlaps = Overlaps(buffers, (), {buffers[n] for n in self.changed})

    def may_change(self, given: list[Tensor], addresses: list[int]) -> bool:
        """Whether the tensors that the op changes stand alone, as they did in the trace."""
        for position in self.changed:
            base = given[position]._base
            if base is not None and (self._gradient or autograd.is_recording(base)):
                return False  # The history of the whole changes with the part.
        return len(given) == 1 or not self._overlaps.exist(addresses)

    def run(self, given: list[Tensor]) -> Any:
        for position in self.changed:
            given[position]._view.buffer.mark_changed(self._op)
        made = self._draw(given) if self._preludes else self._launch.run(given)
        result = made.pop(0)
        if self._passed is not None:
            result = given[self._passed]
        elif self._viewed is not None:
            result._become_view_of(given[self._viewed])
        if self._gradient:
            edges = []
            for position in self._wanted:  # Quicker than a comprehension, before Python 3.12.
                edges.append(given[position]._step or given[position])
            output = result if self._rewritten is None else given[self._rewritten]
            rule = partial(self._gradient.run, made)
            output._step = autograd.Step(
                self._op, output._view, edges, rule, made[: self._gradient.exposed], True
            )
        return result

    def _draw(self, given: list[Tensor]) -> list[Any]:
        """Run an op that advances the random generator, which its preludes fetch."""
        with dispatch.turn:
            for prelude in self._preludes:
                prelude()
            return self._launch.run(given)


class _TracedOp:
    """One call of an op on stand-ins. `output` is the one tensor that it gave a history."""

    def __init__(self, function: Callable[..., Any], arguments: Any, given: list[Tensor]) -> None:
        self._trace = trace = Trace()
        self._arrived: dict[Tensor, Tensor] = {}
        with modes.using(trace=trace):
            stand_ins = {tensor: self._stand_in(tensor) for tensor in given}
            self.inputs = list(stand_ins.values())
            self.wanted = [stand_in for stand_in in self.inputs if stand_in.requires_grad]
            before = {stand_in: stand_in._step for stand_in in self.inputs}
            args, kwargs = trees.map_leaves(partial(_swapped, stand_ins), arguments)
            self.result = result = function(*args, **kwargs)
        self.nodes, self.preludes = trace.nodes, list(trace.preludes)
        is_new = isinstance(result, tensors.Tensor) and result not in before
        if is_new and not result._requires_grad and not result._view.buffer.storage:
            before[result] = None
        elif is_new or not isinstance(result, tensors.Tensor | None):
            raise Unsuitable
        outputs = [tensor for tensor, step in before.items() if tensor._step is not step]
        has_effects = trace.effects or any(node.action for node in self.nodes)
        if has_effects or len(outputs) > 1:
            raise Unsuitable
        self.output = outputs[0] if outputs else None

    def _stand_in(self, tensor: Tensor) -> Tensor:
        if tensor._view.buffer.storage is None or tensor._view.buffer.device != "cpu":
            raise Unsuitable
        stand_in = tensors.Tensor.of(self._trace.stand_in(tensor._view))
        stand_in._requires_grad = tensor._requires_grad

        def receive(grad: Tensor, needs: Sequence[bool]) -> list[Tensor]:
            self._arrived[stand_in] = grad
            return []

        if tensor._step:
            stand_in._step = autograd.Step("input", stand_in._view, [], receive)
        return stand_in

    def backward(self, like: View | None) -> tuple[list[Node], View, list[View | None]]:
        """Trace the gradient, for one that arrives `like` this, or else laid out like the output.

        Returns the nodes, the stand-in for what arrives, and the gradients of the wanted inputs.
        """
        assert self.output is not None
        trace, output = self._trace, self.output._view
        trace.nodes, trace.grads, self._arrived = [], {}, {}
        with modes.using(trace=trace):
            if like:
                incoming = trace.stand_in(like)
            else:
                incoming = dispatch.allocate(output.shape, output.dtype, "cpu", output.order)
            autograd.backward(self.output, tensors.Tensor.of(incoming), retain_graph=True)
        grads = [self._arrived.get(x, trace.grads.get(x)) for x in self.wanted]
        return trace.nodes, incoming, [None if grad is None else grad._view for grad in grads]


def _swapped(stand_ins: dict[Tensor, Tensor], argument: object) -> object:
    if isinstance(argument, tensors.Tensor):
        return stand_ins[argument]
    if not isinstance(argument, _PLAIN):
        raise Unsuitable  # It may change, and keep its place in the key.
    return argument


class _Gradient:
    """The backward plans of a routine: one for each layout in which a gradient has arrived."""

    def __init__(self, traced: _TracedOp) -> None:
        self._traced = traced
        self._launches: dict[Hashable, Launch] = {}
        self._planning = threading.Lock()
        # What the gradient reads of the forward pass. A view's reads nothing.
        self.saved: list[View] = []
        self.exposed = 0  # How many of them, from the first, the user holds and so could change.
        if traced.nodes and traced.output is not None:
            known = {stand_in._view.buffer for stand_in in traced.inputs}
            known |= {view.buffer for node in traced.nodes for view in node.outputs()}
            nodes, _, grads = traced.backward(None)
            shown = [grad for grad in grads if grad]
            needed = drop_dead(nodes, {grad.buffer for grad in shown})
            read = shown + [view for node in needed for view in node.inputs()]
            reached = {view.buffer: view for view in read if view.buffer in known}
            whole = {tensor._view.buffer: tensor._view for tensor in traced.inputs}
            whole[traced.output._view.buffer] = traced.output._view
            exposed = [view for buffer, view in whole.items() if buffer in reached]
            hidden = [view for buffer, view in reached.items() if buffer not in whole]
            # Each starts where its buffer does. Its shape is only for the message if it changes.
            self.saved = [view._replace(offset=0) for view in exposed + hidden]
            self.exposed = len(exposed)

    def run(self, saved: list[Tensor], grad: Tensor, needs: Sequence[bool]) -> list[Tensor | None]:
        grad._view.buffer.check_real("backward")
        if (key := (grad._view.strides, cpu.configuration)) not in self._launches:
            with self._planning:
                nodes, incoming, grads = self._traced.backward(grad._view)
                given = [view.buffer for view in (incoming, *self.saved)]
                self._launches[key] = Launch(nodes, Blocks(nodes, given, grads), grads)
        return self._launches[key].run([grad, *saved])
