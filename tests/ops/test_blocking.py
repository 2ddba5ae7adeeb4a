"""Products, stages, reductions and scatters at sizes where they cut their work into pieces."""

import numpy as np
import pytest
from ops.arrays import relative_error

from zoo import engine


def whole_numbers(rng, *shape):
    """Small enough that any order of summing is exact, in bfloat16 products too."""
    return rng.integers(-3, 4, shape).astype(np.float32)


def stored(array, is_transposed):
    """A tensor of these values, whose last two dimensions may lie the other way round."""
    if is_transposed:
        return engine.tensor(np.ascontiguousarray(array.swapaxes(-1, -2))).mT
    return engine.tensor(array)


@pytest.mark.parametrize(
    ("batch", "rows", "columns", "depth", "threads"),
    [
        (1, 1, 531, 2100, 3),  # Dot products, or the weights where they lie.
        (1, 11, 304, 277, 2),
        (1, 29, 300, 530, 1),  # One band, in several pieces and stretches.
        (1, 170, 150, 33, 2),  # A weight's gradient.
        (1, 151, 35, 521, 1),  # Several bands and stretches.
        (1, 530, 520, 3, 1),
        (5, 19, 45, 21, 3),
        (2, 48, 13, 16, 1),  # Rows that are one vector apart.
        (1, 70, 90, 300, 16),
        (1, 50, 41, 2001, 9),  # Threads divide the depth.
    ],
)
def test_products_in_every_layout(batch, rows, columns, depth, threads):
    engine.set_num_threads(threads)
    rng = np.random.default_rng(rows)
    a, b = whole_numbers(rng, batch, rows, depth), whole_numbers(rng, batch, depth, columns)
    expected = (a @ b).reshape(-1, columns)

    @engine.compile
    def staged(left, right):
        product = (left.relu() @ (right * 2)).flatten(0, 1)
        return product, product.sum(0)

    for layouts in np.ndindex(2, 2):
        left, right = (stored(x, flag) for x, flag in zip((a, b), layouts, strict=True))
        assert np.array_equal((left @ right).flatten(0, 1), expected), layouts
        product, sums = staged(left, right)
        wanted = (a.clip(0) @ b * 2).reshape(-1, columns)
        assert np.array_equal(product, wanted), layouts
        assert np.array_equal(sums, wanted.sum(0)), layouts
    rounded = (left.bfloat16() @ right.bfloat16()).float().flatten(0, 1)
    assert relative_error(rounded, expected) < 6e-3


# Each takes two values of a chain, and a row or a column of factors.
LINKS = [
    lambda a, b, c: (a + b) % 5,
    lambda a, b, c: a + c,
    lambda a, b, c: c - a,
    lambda a, b, c: a - b,
    lambda a, b, c: a * c,
    lambda a, b, c: a * a,
    lambda a, b, c: a.clip(0) if isinstance(a, np.ndarray) else a.relu(),
    lambda a, b, c: c + a * b if isinstance(a, np.ndarray) else c.addcmul(a, b),
    lambda a, b, c: b + c * a if isinstance(a, np.ndarray) else b.addcmul(c, a),
    lambda a, b, c: c + a * c if isinstance(a, np.ndarray) else c.addcmul(a, c),
]


def chain(lines, x, y, row, column):
    values = [x, y]
    for link, first, second, by_row in lines:
        values.append(LINKS[link](values[-first], values[-second], row if by_row else column))
    return values[-1], values[-2].sum(0), (values[-1] * (x - row)).sum(0), values[-3] * 1


@pytest.mark.parametrize("seed", range(4))
def test_random_chains_at_every_edge_of_a_tile(seed):
    rng = np.random.default_rng(seed)
    for _ in range(12):
        rows, columns = rng.choice([1, 4, 7, 70]), rng.choice([3, 8, 16, 29, 64, 183, 2100])
        ages = rng.integers(1, 3, (rng.integers(1, 5), 2)).tolist()
        lines = [(rng.integers(len(LINKS)), *pair, rng.integers(2)) for pair in ages]
        shapes = [(rows, columns + 3), (rows, columns), (columns,), (rows, 1)]
        arrays = [whole_numbers(rng, *shape) for shape in shapes]
        tensors = [engine.tensor(array) for array in arrays]
        narrow = rng.choice([engine.float32, engine.bfloat16])
        results = engine.compile(
            lambda x, y, *rest, lines=lines: chain(lines, x[:, 3:].float(), y.float(), *rest)
        )(tensors[0].to(narrow), tensors[1].to(narrow), *tensors[2:])
        expected = chain(lines, arrays[0][:, 3:].astype(np.float64), *arrays[1:])
        for result, wanted in zip(results, expected, strict=True):
            allowed = 1e-6 * np.abs(wanted).max()
            np.testing.assert_allclose(result, wanted, atol=allowed, err_msg=str((lines, shapes)))


@pytest.mark.parametrize("shape", [(1, 300_007, 1), (2, 40_001, 3), (300, 777, 1)])
def test_a_long_axis_is_reduced_in_pieces(shape):
    engine.set_num_threads(7)
    values = np.random.default_rng(0).integers(-50, 50, shape).astype(np.float32)
    values[-1, -2, 0] = 99
    for array in (values, values.astype(np.int64), np.where(values == 99, np.nan, values)):
        for op in ("sum", "amax", "amin", "argmax", "argmin"):
            result = getattr(engine, op)(engine.tensor(array), 1)
            np.testing.assert_array_equal(result, getattr(np, op)(array, 1), err_msg=op)


def test_threads_that_share_a_table_add_every_row_once():
    engine.set_num_threads(5)
    rng = np.random.default_rng(0)
    indices, incoming = rng.integers(23, size=3000), whole_numbers(rng, 3000, 70)
    table = engine.zeros(23, 70, requires_grad=True)
    (table.index_select(0, engine.tensor(indices)) * engine.tensor(incoming)).sum().backward()
    expected = np.zeros((23, 70))
    np.add.at(expected, indices, incoming)
    assert np.array_equal(table.grad, expected)
