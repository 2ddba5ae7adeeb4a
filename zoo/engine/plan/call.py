"""The arguments of one call, split into what keys a plan and what is bound to it."""

from collections.abc import Hashable
from typing import Any

from zoo.engine import _core
from zoo.engine.memory import Buffer, View
from zoo.engine.tensors import Tensor


class Call:
    """`origins` has the first view of each buffer that is bound, and `addresses` its start."""

    __slots__ = ("addresses", "arguments", "key", "origins", "tensors")

    def __init__(self, arguments: Any, pinned: set[Buffer]) -> None:
        """A plan is made for each of the `pinned` buffers; any other is bound at each replay."""
        self.arguments = arguments
        try:
            self.key, self.tensors, self.addresses = _core.describe(*arguments)
        except TypeError as error:
            raise TypeError(
                f"compile: {error} cannot key a plan. Pass tensors (see from_numpy), plain "
                "values, or tuples, lists and dicts of them."
            ) from None
        self.origins = {tensor._view.buffer: tensor._view for tensor in self.tensors}
        if len(self.origins) < len(self.tensors) or not pinned.isdisjoint(self.origins):
            self._note_sharing(pinned)

    def _note_sharing(self, pinned: set[Buffer]) -> None:
        """Tensors that share a buffer keep their distance; where the buffer is does not matter."""
        origins: dict[Buffer, View] = {}
        for view in (tensor._view for tensor in self.tensors if tensor._view.buffer not in pinned):
            if view.offset <= origins.get(view.buffer, view).offset:
                origins[view.buffer] = view
        self.origins, self.addresses = origins, [view.address for view in origins.values()]
        numbers = {buffer: number for number, buffer in enumerate(origins)}

        def location(tensor: Tensor) -> Hashable:
            buffer, offset = tensor._view.buffer, tensor._view.offset
            if buffer in numbers:
                return numbers[buffer], offset - origins[buffer].offset
            return buffer, offset, self.is_itself(tensor) and id(tensor)

        self.key = self.key, *map(location, self.tensors)

    def spans(self) -> dict[Buffer, int]:
        """How many bytes of each buffer, from its origin on, the arguments reach."""
        spans = dict.fromkeys(self.origins, 0)
        for view in (tensor._view for tensor in self.tensors if tensor._view.buffer in spans):
            start = view.byte_offset - self.origins[view.buffer].byte_offset
            spans[view.buffer] = max(spans[view.buffer], start + view.byte_extent)
        return spans

    def is_itself(self, tensor: Tensor) -> bool:
        """Whether the trace gets this very tensor: a stand-in would have a `.grad` of its own."""
        return tensor._requires_grad and tensor._view.buffer not in self.origins


def form(view: View | None) -> Hashable:
    return view and (view.shape, view.strides, view.dtype, view.buffer.device)
