"""Tensors as a PyTorch user expects them: aliasing, indexing, types and Python's protocols."""

import copy
import pickle

import numpy as np
import pytest

from zoo import engine


def counting(*shape):
    return engine.arange(int(np.prod(shape))).float().reshape(shape)


def shares(a, b):
    return np.shares_memory(a.numpy(), b.numpy())


@pytest.mark.parametrize(
    "view",
    [
        lambda x: x.view(-1),
        lambda x: x.reshape(4, 6),
        lambda x: x.flatten(1),
        lambda x: x.T,
        lambda x: x.mT[1:, ::2, None],
        lambda x: x[:, 1:].view(2, 8),
        lambda x: x.unsqueeze(1).squeeze(),
        lambda x: x.chunk(2, -1)[1],
        lambda x: x.detach(),
        lambda x: x.data,
        lambda x: x.contiguous(),
        lambda x: x.to("cpu", engine.float32, non_blocking=True),
        lambda x: next(iter(x)),
    ],
)
def test_a_write_to_a_view_reaches_its_base(view):
    x = counting(2, 3, 4) + 1
    chosen = view(x).flatten().tolist()
    view(x).zero_()
    assert x.flatten().tolist() == [0 if n in chosen else n for n in range(1, 25)]


@pytest.mark.parametrize(
    "op",
    [
        lambda x: x.clone(),
        lambda x: x + 0,
        lambda x: x**1,
        lambda x: x[[0]],
        lambda x: x.repeat(1, 1),
        lambda x: x.flip([]),
        lambda x: x.sum(0),
        lambda x: x.amax(0),
        lambda x: x.cumsum(0),
        lambda x: engine.cat([x]),
        lambda x: engine.pad(x, (0, 0)),
        copy.deepcopy,
    ],
)
def test_other_results_have_memory_of_their_own(op):
    x = counting(1, 3)
    assert not shares(op(x), x)


def test_a_view_that_had_to_copy_refuses_writes():
    images = counting(1, 2, 2, 2).contiguous(memory_format=engine.channels_last)
    flat = images.view(-1)
    assert flat.tolist() == list(range(8))
    with pytest.raises(ValueError, match="had to copy"):
        flat[0] = 9
    assert images.reshape(-1).add_(1).tolist() == list(range(1, 9))


@pytest.mark.parametrize("mode", [lambda function: function, engine.compile])
def test_overlapping_operands_are_read_before_they_are_written(mode):
    def change(x):
        x[1:] = x[:-1]
        x += x.T
        x -= x[0]

    x = counting(67, 67)
    expected = x.numpy().copy()
    change(expected)
    mode(change)(x)
    assert np.array_equal(x.numpy(), expected)


def random_key(rng, shape):
    """Index arrays or integers, not both: NumPy and PyTorch order the result differently then."""
    count, has_arrays, key = rng.integers(1, 4), rng.random() < 0.6, []
    for size in shape[: rng.integers(len(shape) + 1)]:
        kind = rng.integers(4)
        if kind == 0:
            key.append(slice(*rng.integers(-size - 1, size + 2, 2), rng.integers(1, 4)))
        elif kind == 1:
            key += [None, slice(None)]
        elif not has_arrays:
            key.append(int(rng.integers(-size, size)))
        elif kind == 2:
            key.append(rng.permutation(size)[:count] - size * rng.integers(2))
        else:
            key.append(rng.permutation(size) < count)
    return (*key, ...)


@pytest.mark.parametrize("seed", range(4))
def test_indexing_agrees_with_numpy(seed):
    rng = np.random.default_rng(seed)
    for _ in range(50):
        array = rng.integers(2**60, size=(3, 5, 4, 3)).transpose(rng.permutation(4))
        x, key = engine.tensor(array), random_key(rng, array.shape)
        assert np.array_equal(x[key].numpy(), array[key]), key
        value = rng.integers(2**60, size=array[key].shape[rng.integers(5) :])
        array[key], x[key] = value, engine.tensor(value)
        assert np.array_equal(x.numpy(), array), key


def test_masks_and_augmented_assignment():
    x = engine.tensor([2**60 + 1, -1, 5])
    x[x < 0] = 2.5
    x[[1, 2]] += 10
    x[engine.tensor(1)] *= 2
    assert x.tolist() == [2**60 + 1, 24, 15]


@pytest.mark.parametrize(
    ("a", "b", "expected"),
    [
        ("uint8", "int32", "int32"),
        ("bool", "uint8", "uint8"),
        ("int64", "float16", "float16"),
        ("bfloat16", "float16", "float32"),
        ("bfloat16", 2.5, "bfloat16"),
        ("bfloat16", engine.tensor(2.5), "bfloat16"),
        ("uint8", engine.tensor(2), "uint8"),
        ("int32", 2.5, "float32"),
        ("bool", 2, "int64"),
        ("float16", np.float64(2), "float16"),
    ],
)
def test_type_promotion(a, b, expected):
    a, b = (engine.ones(1, dtype=getattr(engine, x)) if isinstance(x, str) else x for x in (a, b))
    assert (a * b).dtype.name == (b * a).dtype.name == expected


def test_a_number_is_compared_as_the_tensor_would_hold_it():
    for dtype in (engine.float32, engine.bfloat16, engine.float16):
        assert engine.tensor(0.1, dtype=dtype) == 0.1


def test_layout_is_kept():
    images = engine.zeros(2, 3, 4, 5).to(memory_format=engine.channels_last)
    assert images.stride() == (60, 1, 15, 3) and not images.is_contiguous()
    for result in (images.clone(), images.half(), engine.ones(3, 1, 1) + images.relu()):
        assert result.is_contiguous(engine.channels_last)
    assert images.clone(memory_format=engine.contiguous_format).is_contiguous()
    assert images.type_as(engine.tensor(1)).dtype is engine.int64


def test_python_protocols():
    x = engine.tensor([[1.5, 2], [3, 4]], requires_grad=True)
    assert repr(x[0]) == "tensor([1.5, 2. ], requires_grad=True)"
    assert repr(x.byte()[1, 0]) == "tensor(3, dtype=uint8)"
    assert (len(x), x.size(-1), x.numel(), x.dim(), x.half().element_size()) == (2, 2, 4, 2, 2)
    assert (int(x[0, 0]), float(x[0, 0]), f"{x[0, 0]:.2f}") == (1, 1.5, "1.50")
    assert "abcd"[x.argmax()] == "d"
    assert x in {x} and x != "text" and 3 in x and 5 not in x
    assert copy.deepcopy(x).requires_grad
    with pytest.raises(TypeError, match="pickled"):
        pickle.dumps(x)
