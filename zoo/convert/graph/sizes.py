"""Sizes that are known for the example input, and may be different when the model runs."""

from __future__ import annotations

from typing import NamedTuple

Shape = tuple[int, ...]


class Axis(NamedTuple):
    """The length of one axis of a value in the graph."""

    value: str
    number: int


class Arithmetic(NamedTuple):
    operator: str
    left: int
    right: int


class Size(int):
    """An integer that remembers how the running graph can compute it.

    A plain `int` is a size that never changes, so shape rules are written once for both. `free`
    holds the axes of the model's inputs that it depends on, and `label` names it if it is one.
    """

    source: Axis | Arithmetic
    free: frozenset[Axis]
    label: str | None

    def __new__(
        cls, value: int, source: Axis | Arithmetic, free: frozenset[Axis], label: str | None = None
    ) -> Size:
        size = super().__new__(cls, value)
        size.source, size.free, size.label = source, free, label
        return size

    @classmethod
    def of_axis(cls, value: int, axis: Axis, label: str | None = None) -> Size:
        """A size that depends on no other: an input's, or one that the data decides."""
        return cls(value, axis, frozenset([axis]), label)

    def __add__(self, other: int) -> int:
        return self if _is(other, 0) else _derived(int(self) + int(other), "Add", self, other)

    def __sub__(self, other: int) -> int:
        return self if _is(other, 0) else _derived(int(self) - int(other), "Sub", self, other)

    def __rsub__(self, other: int) -> int:
        return _derived(int(other) - int(self), "Sub", other, self)

    def __mul__(self, other: int) -> int:
        return self if _is(other, 1) else _derived(int(self) * int(other), "Mul", self, other)

    def __floordiv__(self, other: int) -> int:
        """Only for sizes that are not negative: ONNX's division rounds towards zero."""
        return self if _is(other, 1) else _derived(int(self) // int(other), "Div", self, other)

    def __rfloordiv__(self, other: int) -> int:
        return _derived(int(other) // int(self), "Div", other, self)

    __radd__ = __add__
    __rmul__ = __mul__


def free_axes(*sizes: int) -> frozenset[Axis]:
    return frozenset(axis for size in sizes if isinstance(size, Size) for axis in size.free)


def is_always_equal(first: Shape, second: Shape) -> bool:
    """Whether two shapes are equal at any size of the inputs, and not only for the example."""
    pairs = zip(first, second, strict=False)
    return first == second and all(a is b or not free_axes(a, b) for a, b in pairs)


def anchored(shape: Shape, value: str) -> Shape:
    """`shape`, with its computed sizes read from `value`, so that formulas do not pile up."""
    return tuple(
        Size(size, Axis(value, number), size.free)
        if isinstance(size, Size) and isinstance(size.source, Arithmetic)
        else size
        for number, size in enumerate(shape)
    )


def _is(size: int, constant: int) -> bool:
    return not isinstance(size, Size) and size == constant


def _derived(value: int, operator: str, left: int, right: int) -> Size:
    return Size(value, Arithmetic(operator, left, right), free_axes(left, right))
