"""Reverse-mode differentiation over a tape of ops."""

from __future__ import annotations

import heapq
import itertools
from collections.abc import Callable, Sequence
from functools import partial
from typing import TYPE_CHECKING, Any

from zoo.engine import modes

if TYPE_CHECKING:
    from zoo.engine.memory import View
    from zoo.engine.tensors import Tensor

    # From the result's gradient, and which inputs want one, to the inputs' gradients. These may
    # be broadcast or of another type: the tape sums and converts them.
    Rule = Callable[[Tensor, Sequence[bool]], Sequence[Tensor | None]]

_clock = itertools.count()


def no_grad() -> modes.using:
    """A context, or a decorator, within which ops are not recorded."""
    return modes.using(grad_enabled=False)


def enable_grad() -> modes.using:
    return modes.using(grad_enabled=True)


def is_grad_enabled() -> bool:
    return modes.current.grad_enabled


class Step:
    """One recorded op. `edges` say where each gradient goes: to a step, a leaf, or nowhere."""

    __slots__ = (
        "dtype",
        "edges",
        "gives_copies",
        "is_lasting",
        "layer",
        "name",
        "rule",
        "saved",
        "shape",
        "time",
        "trace",
    )

    def __init__(
        self,
        name: str,
        result: View,
        edges: Sequence[Step | Tensor | None],
        rule: Rule,
        saved: Sequence[Tensor] = (),
        gives_copies: bool = False,
    ) -> None:
        """`saved` lists the tensors whose values the rule reads.

        A rule that `gives_copies` makes a leaf's gradient for it alone, and in its layout.
        """
        self.name, self.shape, self.dtype = name, result.shape, result.dtype
        self.edges, self.gives_copies = edges, gives_copies
        self.saved = [(t._view, t._view.buffer.version) for t in saved] if saved else []
        self.rule: Rule | None = rule
        self.is_lasting = False  # Whether its rule stays after a backward pass.
        self.time = next(_clock)
        self.layer, self.trace = modes.current.layer, modes.current.trace

    def __repr__(self) -> str:
        return f"<{self.name} backward>"


def step_from(
    name: str, result: Tensor, inputs: Sequence[Any], rule: Rule, saved: Sequence[Tensor] = ()
) -> Step:
    edges = [(value.grad_fn or value) if needs_grad(value) else None for value in inputs]
    return Step(name, result._view, edges, rule, saved)


def needs_grad(value: object) -> bool:
    return getattr(value, "requires_grad", False)


def is_recording(*inputs: object) -> bool:
    return modes.current.grad_enabled and any(map(needs_grad, inputs))


def record(
    name: str, result: Tensor, inputs: Sequence[object], rule: Rule, saved: Sequence[Tensor] = ()
) -> Tensor:
    """Note how `result` came about. `saved` lists the tensors whose values `rule` reads."""
    if result.dtype.is_floating_point and is_recording(*inputs):
        result._step = step_from(name, result, inputs, rule, saved)
    return result


def record_several(
    name: str,
    results: list[Tensor],
    inputs: Sequence[object],
    rule: Callable[[Sequence[Tensor | None]], Sequence[Tensor | None]],
    saved: Sequence[Tensor] = (),
    *,
    is_lasting: bool = False,
) -> list[Tensor]:
    """As `record`, for an op with several results. Those that were not used get None.

    If the rule `is_lasting`, each result may have a backward pass of its own.
    """
    # Each result hands in its gradient and passes an empty one to a step that they all wait for.
    joint = results[0].new_empty(0)
    signal, count = joint.detach(), len(results)
    arrived: dict[int, Tensor] = {}

    def hand_in(place: int, grad: Tensor, needs: Sequence[bool]) -> list[Tensor]:
        arrived[place] = grad
        return [signal]

    record(
        name, joint, inputs, lambda *_: rule([arrived.pop(i, None) for i in range(count)]), saved
    )
    if joint._step:
        joint._step.is_lasting = is_lasting
    return [record(name, x, [joint], partial(hand_in, i)) for i, x in enumerate(results)]


def backward(root: Tensor, gradient: Tensor | None = None, retain_graph: bool = False) -> None:
    """Add the gradient of `root` to the `.grad` of each leaf that it depends on."""
    if not root.requires_grad:
        raise RuntimeError("backward: the tensor does not depend on any that requires a gradient")
    if gradient is None and root.numel() != 1:
        raise ValueError(f"backward: a tensor of shape {root.shape} needs an explicit gradient")
    if gradient is not None and gradient.shape != root.shape:
        raise ValueError(f"backward: a gradient of shape {gradient.shape} for shape {root.shape}")
    pending: dict[Step, Tensor] = {}
    latest_first: list[tuple[int, Step]] = []

    def send(edge: Step | Tensor, grad: Tensor, is_copy: bool = False) -> None:
        if grad._view.shape != edge.shape or grad._view.dtype is not edge.dtype:
            grad = grad.sum_to_size(edge.shape).to(edge.dtype)
        if not isinstance(edge, Step):
            _accumulate(edge, grad, is_copy)
        elif edge in pending:
            pending[edge] = pending[edge] + grad
        else:
            pending[edge] = grad
            heapq.heappush(latest_first, (-edge.time, edge))

    first = root.grad_fn or root
    with modes.using(grad_enabled=False, autocast=None, phase="backward", layer=None):
        send(first, root.new_ones(root.shape) if gradient is None else gradient)
        while latest_first:
            _, step = heapq.heappop(latest_first)
            modes.current.layer = step.layer
            grads = _checked_rule(step)(pending.pop(step), [e is not None for e in step.edges])
            for edge, grad in zip(step.edges, grads, strict=True):
                if edge is not None and grad is not None:
                    send(edge, grad, step.gives_copies)
            if not (retain_graph or step.is_lasting):
                step.rule, step.saved = None, []


def _accumulate(leaf: Tensor, grad: Tensor, is_copy: bool) -> None:
    if (total := leaf.grad) is None:
        # A copy, in the leaf's own layout: `grad` may be shared with other inputs.
        leaf.grad = grad if is_copy else leaf.empty_like().copy_(grad)
    else:
        total.add_(grad)


def _checked_rule(step: Step) -> Rule:
    if step.rule is None:
        raise RuntimeError(
            f"backward: {step.name} has been through backward already. Detach what you carry "
            "from one step to the next, or pass retain_graph=True."
        )
    if step.trace is not modes.current.trace:
        raise RuntimeError(
            "backward: gradients cannot cross the edge of a compiled function. Compile forward "
            "and backward together, or detach the tensors that go in and come out."
        )
    for view, version in step.saved:
        if view.buffer.version != version:
            raise RuntimeError(
                f"backward: {step.name} needs a tensor of shape {view.shape} that has since been "
                "changed in place. Change a clone instead."
            )
    return step.rule
