"""The arguments of one call, split into what keys a plan and what is bound to it."""

from collections.abc import Hashable, Set
from typing import Any, NamedTuple

from zoo.engine.memory import Buffer, View
from zoo.engine.plan import trees
from zoo.engine.tensors import Tensor


class Place(NamedTuple):
    """The part of a real buffer that a traced buffer stands for, in one call."""

    buffer: Buffer
    offset: int  # In elements.
    start: int  # As addresses.
    end: int

    @staticmethod
    def of(*views: View) -> "Place":
        """The smallest place that holds these views of one buffer."""
        first = min(views, key=lambda view: view.offset)
        end = max(view.byte_offset + view.byte_extent for view in views)
        address = first.buffer.address
        return Place(first.buffer, first.offset, address + first.byte_offset, address + end)

    @staticmethod
    def whole(buffer: Buffer) -> "Place":
        return Place(buffer, 0, buffer.address, buffer.address + buffer.nbytes)


def form(view: View | None) -> Hashable:
    return view and (view.shape, view.strides, view.dtype, view.buffer.device)


class Call:
    def __init__(self, arguments: Any, pinned: Set[Buffer]) -> None:
        """A plan is made for each of the `pinned` buffers; any other is bound at each replay."""
        self.arguments = arguments
        self.tensors: dict[Tensor, int] = {}
        nesting = trees.structure(self._describe, arguments)
        # Tensors that share a buffer keep their distance; where the buffer is does not matter.
        views: dict[Buffer, list[View]] = {}
        for tensor in self.tensors:
            if tensor._view.buffer not in pinned:
                views.setdefault(tensor._view.buffer, []).append(tensor._view)
        self.places = {buffer: Place.of(*shared) for buffer, shared in views.items()}
        numbers = {buffer: number for number, buffer in enumerate(self.places)}

        def location(tensor: Tensor) -> Hashable:
            buffer, offset = tensor._view.buffer, tensor._view.offset
            if buffer in numbers:
                return numbers[buffer], offset - self.places[buffer].offset
            return buffer, offset, self.is_itself(tensor) and id(tensor)

        self.key = (
            nesting,
            *((location(t), form(t._view), t.requires_grad, t.is_leaf) for t in self.tensors),
        )

    def is_itself(self, tensor: Tensor) -> bool:
        """Whether the trace gets this very tensor: a stand-in would have a `.grad` of its own."""
        return tensor._requires_grad and tensor._view.buffer not in self.places

    def _describe(self, leaf: Any) -> Hashable:
        if isinstance(leaf, Tensor):
            leaf._view.buffer.check_real("compile")
            return self.tensors.setdefault(leaf, len(self.tensors))
        if not isinstance(leaf, Hashable):
            raise TypeError(
                f"compile: an argument of type {type(leaf).__name__} cannot key a plan. Pass "
                "tensors (see from_numpy), plain values, or tuples, lists and dicts of them."
            )
        # By `==`, 0.0 would be -0.0, and NaN would never be itself.
        return type(leaf), leaf.hex() if isinstance(leaf, float) else leaf
