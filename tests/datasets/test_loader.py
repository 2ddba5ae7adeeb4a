import itertools
import threading
from collections import Counter

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from zoo.datasets import Augmentation, ImageDataset, Loader, Split, _image

LAYOUTS = {
    "interleaved": lambda images: images,
    "planar": lambda images: images.transpose(0, 3, 1, 2).copy().transpose(0, 2, 3, 1),
    "reversed": lambda images: images[::-1, ::-1, :, ::-1].copy()[::-1, ::-1, :, ::-1],
}
layouts = st.sampled_from(sorted(LAYOUTS))
shapes = st.tuples(*(st.integers(1, limit) for limit in (6, 7, 7, 4)))
quick = settings(max_examples=60, deadline=None, derandomize=True, database=None)


def numbered(shape, layout="interleaved"):
    """Random images, each labelled with its own index."""
    images = np.random.default_rng(1).integers(1, 256, shape, np.uint8)
    return Split(LAYOUTS[layout](images), np.arange(shape[0]))


def every_crop(image, shift, flip):
    padded = np.pad(image, ((shift, shift), (shift, shift), (0, 0))) / 255
    for top, left in itertools.product(range(2 * shift + 1), repeat=2):
        crop = padded[top : top + image.shape[0], left : left + image.shape[1]]
        yield crop
        if flip:
            yield crop[:, ::-1]


def joined(batches):
    return [np.concatenate(parts) for parts in zip(*batches, strict=True)]


@quick
@given(shapes, layouts, st.integers(0, 4), st.booleans(), st.integers(-(2**70), 2**70))
def test_each_image_is_a_normalised_crop_of_its_sample(shape, layout, shift, flip, seed):
    split = numbered(shape, layout)
    mean, std = np.linspace(0.3, 0.6, shape[3]), np.linspace(0.2, 0.4, shape[3])
    shift = min(shift, min(shape[1:3]) - 1)
    how = Augmentation(shift, flip)
    for images, labels in Loader(split, 4, mean, std, augmentation=how, seed=seed).epoch(0):
        pixels = images.transpose(0, 2, 3, 1)
        assert (images.dtype, labels.dtype) == (np.float32, np.int64)
        assert pixels.flags.c_contiguous
        for image, sample in zip(pixels, labels, strict=True):
            crops = np.stack(list(every_crop(split.images[sample], shift, flip)))
            assert abs((crops - mean) / std - image).max(axis=(1, 2, 3)).min() < 1e-6


def test_crops_and_flips_are_uniform():
    image = numbered((1, 5, 5, 1)).images
    split = Split(np.repeat(image, 10_000, axis=0), np.arange(10_000))
    images, _ = joined(Loader(split, 999, [0], [1], augmentation=Augmentation(2, True)).epoch(0))
    counts = Counter(crop.tobytes() for crop in images)
    assert len(counts) == 5 * 5 * 2
    assert sum((n - 200) ** 2 / 200 for n in counts.values()) < 85  # Chi-squared(49) at 0.999.


def training_loader(batch_size=4, seed=7, shuffle=True):
    how = Augmentation(2, True)
    split = numbered((30, 6, 6, 1))
    return Loader(split, batch_size, [0.5], [0.2], augmentation=how, shuffle=shuffle, seed=seed)


def test_starting_mid_epoch_repeats_the_same_bits():
    whole = list(training_loader().epoch(3))
    for start in range(len(whole) + 1):
        np.testing.assert_equal(list(training_loader().epoch(3, start)), whole[start:])


def test_draws_follow_the_sample_whatever_the_batch_size_and_order():
    images, order = joined(training_loader().epoch(3))
    in_order, _ = joined(training_loader(batch_size=7, shuffle=False).epoch(3))
    np.testing.assert_array_equal(images, in_order[order])


@pytest.mark.parametrize(("seed", "epoch"), [(8, 3), (7, 4)])
def test_seed_and_epoch_each_change_the_order_and_the_crops(seed, epoch):
    images, order = joined(training_loader().epoch(3))
    other_images, other_order = joined(training_loader(seed=seed).epoch(epoch))
    assert (order != other_order).any()
    assert (images[np.argsort(order)] != other_images[np.argsort(other_order)]).any()


@pytest.mark.parametrize(
    ("count", "batch_size", "shuffle", "sizes"),
    [
        (9, 4, True, [4, 5]),
        (9, 4, False, [4, 4, 1]),
        (10, 4, True, [4, 4, 2]),
        (3, 1, True, [1, 1, 1]),
        (1, 4, True, [1]),
    ],
)
def test_an_epoch_holds_every_sample_once(count, batch_size, shuffle, sizes):
    loader = Loader(numbered((count, 2, 2, 1)), batch_size, [0], [1], shuffle=shuffle)
    batches = [labels for _, labels in loader.epoch(0)]
    assert [len(labels) for labels in batches] == sizes
    assert len(loader) == len(sizes)
    assert sorted(np.concatenate(batches)) == list(range(count))


def test_leaving_an_epoch_early_ends_its_thread(monkeypatch):
    monkeypatch.setattr("zoo.datasets.loader._NOT_WORTH_A_THREAD", 0)
    before = set(threading.enumerate())
    batches = training_loader().epoch(0)
    next(batches)
    (thread,) = set(threading.enumerate()) - before
    batches.close()
    assert not thread.is_alive()


@quick
@given(shapes | st.just((1, 300, 300, 1)), layouts)
def test_mean_and_std_equal_numpys(shape, layout):
    split = numbered(shape, layout)
    dataset = ImageDataset("x", "x", ("a",), split, split, Augmentation(0, False))
    pixels = split.images.reshape(-1, shape[3]) / 255
    deviation = pixels.std(axis=0)
    np.testing.assert_allclose(dataset.mean, pixels.mean(axis=0))
    np.testing.assert_allclose(dataset.std, np.where(deviation < 1e-12, 1, deviation))


def test_sums_of_a_large_white_image_do_not_overflow():
    white = np.full((1, 400, 400, 1), 255, np.uint8)
    assert _image.channel_sums(white) == [(255 * 160_000, 255**2 * 160_000)]


@pytest.mark.parametrize(
    ("change", "error"),
    [
        ({"images": np.zeros((2, 4, 4), np.uint8)}, ValueError),
        ({"images": np.zeros((2, 0, 4, 1), np.uint8)}, ValueError),
        ({"images": np.zeros((2, 4, 4, 1), np.float64)}, TypeError),
        ({"images": None}, TypeError),
        ({"samples": np.array([2])}, IndexError),
        ({"samples": np.array([-1])}, IndexError),
        ({"samples": np.array([[0]])}, ValueError),
        ({"samples": np.array([0.0])}, TypeError),
        ({"mean": [0, 0]}, ValueError),
        ({"mean": [np.nan]}, ValueError),
        ({"std": []}, ValueError),
        ({"std": [0]}, ValueError),
        ({"crops": np.zeros((2, 5), np.int32)}, ValueError),
        ({"images": np.zeros((2, 2, 8, 1), np.uint8)}, ValueError),
        ({"out": np.zeros(15, np.float32)}, ValueError),
        ({"out": np.zeros(32, np.float32)[::2]}, TypeError),
    ],
)
def test_the_binding_refuses_bad_arguments(change, error):
    good = {"images": np.zeros((2, 4, 4, 1), np.uint8), "samples": np.array([1])}
    good |= {"crops": np.ones((1, 5), np.int32), "mean": [-1], "std": [1], "reflect": False}
    good |= {"out": np.zeros((1, 4, 4, 1), np.float32)}
    _image.make_batch(**good)
    assert (good["out"] == 1).all()
    with pytest.raises(error):
        _image.make_batch(**good | change)


def test_the_loader_refuses_bad_arguments():
    with pytest.raises(ValueError, match="batch_size"):
        training_loader(batch_size=0)
    with pytest.raises(ValueError, match="3 channels"):
        Loader(numbered((2, 2, 2, 3)), 1, [0], [1])
    with pytest.raises(ValueError, match="no batch 9"):
        next(training_loader().epoch(0, 9))
    with pytest.raises(ValueError, match=r"labels \[N\]"):
        Split(np.zeros((2, 2, 2, 1), np.uint8), np.arange(3))
