"""Sharing memory with NumPy, and with other libraries through DLPack."""

import gc
import weakref

import numpy as np
import pytest

from zoo import engine

NAMES = ["float32", "float16", "int32", "int64", "uint8", "bool"]


class Foreign:
    """An array of some other library: it has DLPack and nothing else."""

    def __init__(self, array):
        self.__dlpack__ = array.__dlpack__


def through_dlpack(array):
    return engine.from_dlpack(Foreign(array))


IMPORTS = pytest.mark.parametrize("take", [engine.from_numpy, through_dlpack])


@IMPORTS
@pytest.mark.parametrize("give", [engine.Tensor.numpy, np.asarray, np.from_dlpack])
@pytest.mark.parametrize("name", NAMES)
def test_a_round_trip_shares_memory(take, give, name):
    array = np.arange(60).reshape(3, 4, 5).astype(name)[1:, ::2].transpose(2, 0, 1)
    tensor = take(array)
    assert (tensor.dtype.name, tensor.tolist()) == (name, array.tolist())
    returned = give(tensor[1:])
    tensor[1] = 0
    assert returned.dtype == name and not array[1].any()
    assert np.array_equal(returned, array[1:])


@IMPORTS
@pytest.mark.parametrize("shape", [(), (0,), (2, 0, 3), (1, 1)], ids=str)
def test_scalar_and_empty_arrays(take, shape):
    result = take(np.ones(shape, np.float32)) + 1
    for array in (result.numpy(), np.from_dlpack(result)):
        assert np.array_equal(array, np.full(shape, 2))


@IMPORTS
def test_memory_lives_exactly_as_long_as_its_last_user(take):
    array = np.arange(100_000, dtype=np.float32)
    alive = weakref.ref(array)
    last = np.from_dlpack(take(array)[-2:])
    unused = take(array).__dlpack__()
    del array
    gc.collect()
    assert alive() is not None and last.tolist() == [99_998, 99_999]
    del last, unused
    assert alive() is None


def test_an_array_outlives_its_tensor():
    array = engine.full((100_000,), 1.0).numpy()
    engine.full((100_000,), 2.0)
    assert (array == 1).all()


@pytest.mark.parametrize(
    "write",
    [
        lambda x: x.add_(1),
        lambda x: x[:1].zero_(),
        lambda x: x.__setitem__([0], 5),
        lambda x: x.numpy().fill(1),
        lambda x: engine.batch_norm(engine.ones(2, 3), x, None, training=True),
        engine.compile(lambda x: x.add_(1)),
    ],
)
def test_read_only_memory_is_never_written(tmp_path, write):
    np.save(tmp_path / "zeros.npy", np.zeros(3, np.float32))
    mapped = np.load(tmp_path / "zeros.npy", mmap_mode="r")
    for x in (engine.from_numpy(mapped), engine.from_dlpack(mapped)):
        with pytest.raises(ValueError, match="read-only"):
            write(x)
        assert (x + 1).tolist() == [1, 1, 1]
        assert not np.shares_memory(np.from_dlpack(x), mapped)


def test_two_tensors_of_one_array_may_overlap():
    array = np.arange(5000)
    engine.from_numpy(array[1:]).copy_(engine.from_numpy(array[:-1]))
    assert array.tolist() == [0, *range(4999)]


@IMPORTS
@pytest.mark.parametrize(
    ("array", "kind", "words"),
    [
        (np.zeros(2), TypeError, "float32"),
        (np.zeros(2, np.float32)[::-1], ValueError, "reversed"),
        (np.zeros(9, np.uint8)[1:].view(np.float32), ValueError, "unaligned"),
    ],
)
def test_what_cannot_be_shared_is_refused(take, array, kind, words):
    with pytest.raises(kind, match=words):
        take(array)


def test_other_objects_are_refused():
    for given in ([1], np.zeros(2, ">f4"), np.zeros(2, object)):
        for take in (engine.from_numpy, engine.from_dlpack):
            with pytest.raises(TypeError, match="from_"):
                take(given)


@pytest.mark.parametrize("name", [*NAMES, "bfloat16"])
def test_pytorch_shares_memory_both_ways(name):
    torch = pytest.importorskip("torch")
    theirs = torch.arange(12).reshape(3, 4).to(getattr(torch, name)).T[1:]
    ours = engine.from_dlpack(theirs)
    assert (ours.dtype.name, ours.tolist()) == (name, theirs.tolist())
    torch.from_dlpack(ours[1]).zero_()
    assert ours.tolist() == theirs.tolist() and not theirs[1].any()
