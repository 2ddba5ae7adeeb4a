"""Functions that make tensors, and the two that compare whole tensors."""

import numpy as np
import pytest
from ops.rows import ANY

from zoo import engine


@pytest.mark.parametrize("shape", [(), (0, 3), (3, 1031)], ids=str)
@pytest.mark.parametrize("name", [dtype.name for dtype in ANY])
def test_filled_tensors(mode, shape, name):
    dtype = getattr(engine, name)

    def make():
        model = engine.empty(shape, dtype=dtype)
        return [
            (
                0,
                engine.zeros(*shape, dtype=dtype),
                engine.zeros_like(model),
                model.new_zeros(shape),
            ),
            (1, engine.ones(shape, dtype=dtype), engine.ones_like(model), model.new_ones(shape)),
            (7, engine.full(shape, 7, dtype=dtype), engine.full_like(model, 7)),
            (7, model.new_full(shape, 7), engine.empty_like(model).fill_(7)),
        ]

    for value, *results in mode(make)():
        for result in results:
            assert (result.shape, result.dtype) == (shape, dtype)
            assert np.array_equal(result.numpy(), np.full(shape, value, name))


def test_like_keeps_the_layout():
    images = engine.empty(2, 5, 7, 3).permute(0, 3, 1, 2)
    assert engine.zeros_like(images).stride() == images.stride()


def test_sequences(mode):
    def make():
        return [
            *(engine.arange(3), engine.arange(5, 0, -2), engine.arange(0, 1, 0.25)),
            *(engine.arange(0), engine.linspace(-1, 1, 3), engine.eye(2, 3)),
        ]

    assert [(result.dtype.name, result.tolist()) for result in mode(make)()] == [
        ("int64", [0, 1, 2]),
        ("int64", [5, 3, 1]),
        ("float32", [0, 0.25, 0.5, 0.75]),
        ("int64", []),
        ("float32", [-1, 0, 1]),
        ("float32", [[1, 0, 0], [0, 1, 0]]),
    ]


@pytest.mark.parametrize(
    ("data", "name"),
    [
        (2.5, "float32"),
        ([], "float32"),
        ([[2**62 + 1], [-1]], "int64"),
        ([True], "bool"),
        (np.arange(3.0)[::-1], "float32"),
        (np.arange(3, dtype=">i2"), "int64"),
        (np.arange(3, dtype=">f4"), "float32"),
        (np.arange(3, dtype=np.uint8), "uint8"),
    ],
)
def test_tensor_infers_the_type(data, name):
    result = engine.tensor(data)
    assert (result.dtype.name, result.tolist()) == (name, np.asarray(data).tolist())


def test_tensor_copies():
    array = np.zeros(2, np.float32)
    first = engine.tensor(array)
    second = engine.tensor(first)
    array += 1
    first += 2
    assert (first.tolist(), second.tolist()) == ([2, 2], [0, 0])
    assert first.half().new_tensor([1]).dtype is engine.float16


def test_equal_and_allclose():
    x = engine.tensor([1, -np.inf])
    assert engine.equal(x, x.clone()) and engine.allclose(x, x + 5e-6)
    assert not engine.equal(x, x + 5e-6) and not engine.equal(x, x[None])
    assert not engine.allclose(x, x + 1e-4) and not engine.allclose(x, x.abs())
    assert not engine.allclose(x * 0, x * 0)
