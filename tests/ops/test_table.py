"""Each row of the table against float64 NumPy, and its gradients against finite differences."""

import itertools
import zlib
from pathlib import Path

import numpy as np
import pytest
from ops.arrays import LAYOUTS, is_float, laid_out, widened
from ops.rows import FLOATS, Fixed
from ops.table import ROWS

from zoo import engine

# Of the largest value, or of 1 if that is more. A gradient may be rounded several times.
VALUE_ERROR = dict(zip(FLOATS, (4e-6, 1.2e-2, 1.5e-3), strict=True))
GRADIENT_ERROR = dict(zip(FLOATS, (1e-5, 4e-2, 5e-3), strict=True))
STEP = 1e-7

# The ops that no row can describe, and the files that test them.
ELSEWHERE = {
    "ops/test_creation.py": "allclose arange empty empty_like equal eye full full_like linspace "
    "ones ones_like tensor zeros zeros_like",
    "ops/test_random.py": "bernoulli get_rng_state manual_seed rand rand_like randint randn "
    "randn_like randperm set_rng_state",
    "engine/test_exchange.py": "from_dlpack from_numpy",
}


def test_every_op_is_tested():
    tested = {row.op for row in ROWS}
    for name, ops in ELSEWHERE.items():
        source = (Path(__file__).parents[1] / name).read_text()
        tested.update(op for op in ops.split() if f"engine.{op}(" in source)
    assert set(engine.ops.__all__) - tested == set()


@pytest.mark.parametrize("row", ROWS, ids=lambda row: row.op)
def test_row(row, isa, monkeypatch):
    if (row.op, isa) == ("recurrent", "cuda"):  # PyTorch's tests allow cuDNN this much.
        monkeypatch.setitem(VALUE_ERROR, FLOATS[0], 5e-5)
        monkeypatch.setitem(GRADIENT_ERROR, FLOATS[0], 1e-4)
    rng = np.random.default_rng(zlib.crc32(row.op.encode()))
    for inputs, option, dtype, layout in variants(row):
        try:
            check(row, rng, inputs, option, dtype, layout)
        except Exception as error:
            error.add_note(f"{row.op} of {inputs} with {option}, {dtype}, {layout}")
            raise


def variants(row):
    """Each case in the first type and two layouts, and in one other type. These take turns."""
    cases = list(itertools.product(row.inputs, row.options))
    layouts, others = itertools.cycle(LAYOUTS), itertools.cycle(row.types[1:])
    rounds = -(-max(len(LAYOUTS), len(row.types)) // len(cases))
    for inputs, option in cases * rounds:
        for dtype in (row.types[0], row.types[0], next(others)):
            yield inputs, option, dtype, next(layouts)


def as_list(results):
    return list(results) if isinstance(results, tuple | list) else [results]


def check(row, rng, inputs, option, dtype, layout):
    arrays = [
        laid_out(given.make(rng), layout)
        if isinstance(given, Fixed)
        else laid_out(np.asarray(row.values(rng, given, dtype)).astype(dtype), layout)
        for given in inputs
    ]
    exact = [widened(array).copy() for array in arrays]

    def reference(*values):
        return [np.asarray(result) for result in as_list(row.reference(*values, **option))]

    expected = reference(*exact)
    real = dtype if dtype in FLOATS else FLOATS[0]
    incoming = {
        place: laid_out(rng.standard_normal(result.shape).astype(real), layout)
        for place, result in enumerate(expected)
        if dtype in FLOATS and is_float(result)
    }
    varied = [i for i, given in enumerate(inputs) if incoming and not isinstance(given, Fixed)]
    slopes = {i: finite_differences(reference, exact, i, incoming, rng) for i in varied}

    def both_passes(tensors, gradients):
        results = as_list((row.call or getattr(engine, row.op))(*tensors, **option))
        for place, gradient in gradients.items():
            results[place].backward(gradient, retain_graph=True)
        return [result.detach() for result in results], [tensors[i].grad for i in varied]

    for run in [both_passes, engine.compile(both_passes)][: 1 + row.traceable]:
        tensors = [engine.from_numpy(a).requires_grad_(i in varied) for i, a in enumerate(arrays)]
        results, grads = run(tensors, {k: engine.from_numpy(g) for k, g in incoming.items()})
        for result, wanted in zip(results, expected, strict=True):
            check_value(result.numpy(), wanted, real)
        for i, grad in zip(varied, grads, strict=True):
            assert (grad.shape, grad.numpy().dtype) == (arrays[i].shape, dtype)
            # Only coarse or repeated values can sit on a kink.
            is_smooth = dtype == FLOATS[0] and layout != "broadcast"
            check_gradient(widened(grad.numpy()), slopes[i], GRADIENT_ERROR[dtype], is_smooth)
    for array, before in zip(arrays, exact, strict=True):
        assert np.array_equal(widened(array), before, equal_nan=True), "an input has changed"


def check_value(result, expected, real):
    assert result.shape == expected.shape
    if is_float(expected):
        assert result.dtype == real
        allowed = VALUE_ERROR[real] * np.abs(expected).max(initial=1)
        assert np.abs(widened(result) - expected).max(initial=0) <= allowed
    else:
        assert result.dtype == (np.int64 if expected.dtype == np.uint64 else expected.dtype)
        assert np.array_equal(result, expected)


def finite_differences(reference, inputs, varied, incoming, rng):
    """For random directions: the slope of the weighted result, and the doubt that kinks leave."""
    middle, slopes = reference(*inputs), []
    for direction in rng.standard_normal((2, *inputs[varied].shape)):
        below, above = (
            reference(*inputs[:varied], inputs[varied] + step * direction, *inputs[varied + 1 :])
            for step in (-STEP, STEP)
        )
        slope = doubt = 0
        for k, gradient in incoming.items():
            weights = widened(gradient) / (2 * STEP)
            slope += np.sum(weights * (above[k] - below[k]))
            doubt += np.abs(weights * (above[k] - 2 * middle[k] + below[k])).sum()
        slopes.append((direction, slope, doubt))
    return slopes


def check_gradient(grad, slopes, error, is_smooth):
    allowed = error * np.abs(grad).max(initial=1) * np.sqrt(grad.size)
    assert np.isfinite(allowed)
    for direction, slope, doubt in slopes:
        assert abs(np.sum(grad * direction) - slope) <= allowed + doubt
    if is_smooth:
        assert min(doubt for _, _, doubt in slopes) <= 10 * allowed, "the inputs sit on kinks"
