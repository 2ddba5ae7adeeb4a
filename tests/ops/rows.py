"""What a row of the table is made of."""

from collections.abc import Callable
from dataclasses import dataclass

import numpy as np
from ops.arrays import BFLOAT16

FLOATS = (np.dtype("float32"), BFLOAT16, np.dtype("float16"))
INTEGERS = tuple(map(np.dtype, ("int64", "int32", "uint8")))
NUMBERS = FLOATS + INTEGERS
BITS = (*INTEGERS, np.dtype("bool"))
ANY = FLOATS + BITS


def normal(rng, shape, dtype):
    if dtype in FLOATS:
        return rng.standard_normal(shape)
    return rng.integers(*{"b": (0, 2), "u": (0, 200), "i": (-50, 50)}[dtype.kind], shape)


def positive(rng, shape, dtype):
    return rng.uniform(0.5, 2, shape) if dtype in FLOATS else rng.integers(1, 5, shape)


def nonzero(rng, shape, dtype):
    return positive(rng, shape, dtype) * (1 if dtype.kind == "u" else rng.choice([-1, 1], shape))


def fraction(rng, shape, dtype):
    return rng.uniform(-0.9, 0.9, shape)


def few(rng, shape, dtype):
    """So few values that many are equal."""
    return rng.integers(0, 3, shape)


def special(rng, shape, dtype):
    return rng.choice([0, 1, -2, np.inf, -np.inf, np.nan], shape)


@dataclass(frozen=True)
class Fixed:
    """An input that keeps its own type and values, and gets no gradient."""

    make: Callable


def mask(*shape):
    return Fixed(lambda rng: np.asarray(rng.random(shape) < 0.5))


def index(limit, *shape, dtype=np.int64):
    return Fixed(lambda rng: rng.integers(0, limit, shape, dtype))


def unrepeated(dim, *shape):
    return Fixed(lambda rng: rng.random(shape).argsort(dim))


def exactly(*values):
    return Fixed(lambda rng: np.array(values))


def statistic(size):
    return Fixed(lambda rng: rng.uniform(0.5, 2, size).astype(np.float32))


@dataclass(frozen=True)
class Row:
    """`engine.<op>(*inputs, **option)` must equal `reference(*inputs, **option)`.

    Each list of inputs (shapes, or `Fixed`) is tried with each option.
    """

    op: str
    reference: Callable
    inputs: list
    options: tuple | list = ({},)
    types: tuple = FLOATS
    values: Callable = normal
    call: Callable | None = None  # For a method, or arguments in another order.
    traceable: bool = True


def each(name, *values):
    return [{name: value} for value in values]
