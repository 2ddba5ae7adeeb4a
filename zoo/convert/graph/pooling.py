"""Pooling that rounds its size up, without ONNX's `ceil_mode`.

Runtimes disagree about that mode at the edge. Rounding up is the same as rounding down with an
overhang of further padding at the end, whatever the size of the input.
"""

from dataclasses import dataclass

import numpy as np

from zoo.convert.graph.builder import Graph
from zoo.convert.graph.sizes import Shape


@dataclass(frozen=True)
class Pooling:
    kernel: Shape
    stride: Shape
    before: Shape
    after: Shape
    overhang: Shape

    @property
    def ends(self) -> Shape:
        return tuple(a + b for a, b in zip(self.after, self.overhang, strict=True))

    @property
    def pads_by_a_kernel(self) -> bool:
        """ONNX Runtime refuses that much padding."""
        return any(p >= k for p, k in zip(self.before + self.ends, self.kernel * 2, strict=True))

    def largest(self, graph: Graph, x: str, outputs: int = 1, dilation: Shape = ()) -> list[str]:
        pads = self.before + self.ends
        if self.pads_by_a_kernel:
            lowest = np.finfo(np.float32).min
            x = graph.op("Pad", x, [0, 0, *self.before, 0, 0, *self.ends], lowest)
            pads = (0,) * len(pads)
        window = {"kernel_shape": self.kernel, "strides": self.stride, "pads": pads}
        window |= {"dilations": dilation} if max(dilation, default=1) > 1 else {}
        return graph.op_with_outputs(outputs, "MaxPool", x, **window)

    def average(self, graph: Graph, x: str, counts_padding: bool = True) -> str:
        """The divisor never counts the overhang."""
        pads, counts = self.before + self.ends, counts_padding and not any(self.overhang)
        if counts_padding and not counts and any(self.before + self.after):
            x = graph.op("Pad", x, [0, 0, *self.before, 0, 0, *self.after])
            pads = (0,) * len(self.kernel) + self.overhang
        window = {"kernel_shape": self.kernel, "strides": self.stride, "pads": pads}
        return graph.op("AveragePool", x, count_include_pad=int(counts), **window)
