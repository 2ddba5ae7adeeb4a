"""The buffers that a plan does not own, and where they are in one call."""

from collections.abc import Sequence

from zoo.engine.graph import Node
from zoo.engine.memory import Buffer, View


class Blocks:
    """In order: those `given` at each call, the `fresh` ones that it shows, the `captured` ones."""

    def __init__(
        self, nodes: Sequence[Node], given: list[Buffer], results: Sequence[View | None]
    ) -> None:
        shown = [view for view in results if view]
        touched = [view for node in nodes for view in node.inputs() + node.outputs()]
        self.given = given
        self.captured = list({view.buffer: 0 for view in (*touched, *shown) if view.buffer.storage})
        known = {*given, *self.captured}
        self.fresh = list({view.buffer: 0 for view in shown if view.buffer not in known})
        self.all = [*given, *self.fresh, *self.captured]
        self.numbers = {buffer: number for number, buffer in enumerate(self.all)}
