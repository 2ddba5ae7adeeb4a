from collections import Counter

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from PIL import Image, ImageEnhance

from zoo.datasets import Augmentation, Loader, Preprocessing, Split, _image, open_dataset
from zoo.datasets.augmentation import PixelDraws
from zoo.datasets.batches import BatchMaker
from zoo.datasets.resident import ResidentSplit
from zoo.datasets.sampling import balanced_order, hold_out
from zoo.errors import ZooError

IMAGE = np.arange(1, 17, dtype=np.uint8).reshape(4, 4)


def outcomes(count=800, epoch=0, **how):
    split = Split(np.broadcast_to(IMAGE[..., None], (count, 4, 4, 1)), np.arange(count))
    ((images, _),) = Loader(split, count, [0], [1 / 255], augmentation=Augmentation(**how)).epoch(
        epoch
    )
    return [image.round().astype(np.uint8).tobytes() for image in images]


TURNS = [np.rot90(IMAGE, turns) for turns in range(4)]
PADDED = np.pad(IMAGE, 1, "reflect")
SHIFTS = [PADDED[top : top + 4, left : left + 4] for top in range(3) for left in range(3)]


@pytest.mark.parametrize(
    ("how", "expected"),
    [
        ({"vertical_flip": True}, [IMAGE, IMAGE[::-1]]),
        ({"quarter_turns": True}, TURNS),
        ({"quarter_turns": True, "flip": True}, TURNS + [turn.T for turn in TURNS]),
        ({"shift": 1, "padding": "reflect"}, SHIFTS),
    ],
)
def test_moves_are_equally_likely(how, expected):
    counts = Counter(outcomes(**how))
    assert counts.keys() == {image.tobytes() for image in expected}
    assert min(counts.values()) > 0.7 * 800 / len(expected)


def test_alternate_flips_change_with_each_epoch():
    first, second, third = (outcomes(50, epoch, flip="alternate") for epoch in range(3))
    assert first == third
    assert len(set(first)) == 2
    assert all(a != b for a, b in zip(first, second, strict=True))


def test_random_boxes_have_torchvisions_distribution():
    how = Augmentation(crop_area=0.08)
    boxes = np.array([PixelDraws(how, key, 0, 0).box(375, 500, 1) for key in range(4000)])
    top, left, height, width = boxes.T
    assert boxes.min() == 0 and (top + height).max() == 375 and (left + width).max() == 500
    assert 0.74 < (width / height).min() < 0.76 and 1.32 < (width / height).max() < 1.35

    random = np.random.default_rng(0)
    area = random.uniform(0.08, 1, 10**5)
    ratio = np.exp(random.uniform(np.log(3 / 4), np.log(4 / 3), 10**5))
    fitting = area[(area * ratio <= 500 / 375) & (area / ratio <= 375 / 500)]
    quartiles = [np.quantile(x, [0.25, 0.5, 0.75]) for x in (height * width / 187500, fitting)]
    np.testing.assert_allclose(*quartiles, atol=0.02)
    assert abs(np.mean((left + width / 2) / 500) - 0.5) < 0.01


def test_a_panorama_falls_back_to_the_widest_allowed_box():
    assert PixelDraws(Augmentation(crop_area=0.9), 0, 0, 0).box(30, 900, 1)[2:] == (30, 40)


@pytest.mark.parametrize("factor", [0.6, 1.3])
@pytest.mark.parametrize("position", range(3))
def test_jitter_agrees_with_pillow(photograph, position, factor):
    pixels, factors = photograph(20, 20), [1, 1, 1]
    factors[position] = factor
    kind = (ImageEnhance.Brightness, ImageEnhance.Contrast, ImageEnhance.Color)[position]
    expected = np.asarray(kind(Image.fromarray(pixels)).enhance(factor), int)
    assert abs(_image.jitter(pixels, *factors, 0) - expected).max() <= 1


def test_a_third_of_the_colour_wheel_takes_red_to_green(photograph):
    pixels = photograph(5, 5)
    np.testing.assert_array_equal(_image.jitter(pixels, 1, 1, 1, 1 / 3), np.roll(pixels, 1, 2))


def test_the_loader_jitters_over_the_whole_range():
    split = Split(np.full((300, 2, 2, 1), 100, np.uint8), np.arange(300))
    how = Augmentation(jitter=0.4)
    ((images, _),) = Loader(split, 300, [0], [1 / 255], augmentation=how).epoch(0)
    assert 59.9 < images.min() < 63 and 137 < images.max() < 140.1


def test_reduced_decoding_is_for_training_and_shows_the_same_crop(tmp_path, photograph):
    for name in ("a/1.jpg", "a/2.jpg", "b/1.jpg", "b/2.jpg"):
        (tmp_path / name).parent.mkdir(exist_ok=True)
        Image.fromarray(photograph(300, 400)).save(tmp_path / name)
    split = open_dataset(tmp_path).train
    how = Preprocessing((3, 24, 24), (0,) * 3, (1,) * 3), Augmentation(crop_area=0.2)
    (reduced, _), (full, _) = (
        BatchMaker(split, *how, seed=1, training=training).make(np.arange(2), 0)
        for training in (True, False)
    )
    assert 0 < abs(reduced - full).mean() < 0.02 < abs(full[0] - full[1]).mean()


def test_workers_rows_make_up_one_workers_batches(photograph):
    split = Split(np.stack([photograph(9, 12, seed) for seed in range(10)]), np.arange(10) % 3)
    settings = {
        "preprocessing": Preprocessing((3, 6, 6), (0,) * 3, (1,) * 3),
        "augmentation": Augmentation(1, True, True, True, crop_area=0.3, jitter=0.3, hue=0.1),
        "shuffle": True,
        "balance": True,
    }
    whole = list(Loader(split, 5, **settings).epoch(2))
    for rank in range(3):
        share = Loader(split, 5, **settings, rows=lambda size, r=rank: np.arange(r, size, 3))
        assert [share.size(0), share.size(1)] == [5, 5]
        expected = [(images[rank::3], labels[rank::3]) for images, labels in whole]
        np.testing.assert_equal(list(share.epoch(2)), expected)


def test_a_balanced_epoch_uses_every_rare_sample_and_none_of_the_common_twice():
    labels = np.repeat([0, 2, 3], [80, 7, 3])
    keys = balanced_order(labels, seed=0, epoch=0)
    samples = keys % 90
    assert np.bincount(labels[samples]).tolist() == [30, 0, 30, 30]
    assert len(set(keys)) == 90
    uses = np.bincount(samples, minlength=90)
    assert (set(uses[:80]), set(uses[80:87]), set(uses[87:])) == ({0, 1}, {4, 5}, {10})
    assert set(balanced_order(labels, 0, 1) % 90) != set(samples)
    assert (np.diff(labels[samples]) == 0).sum() in range(15, 45)  # Neither runs nor a rota.


def test_the_held_out_samples_are_stratified_and_never_change():
    labels = np.repeat([0, 1, 2, 3], [50, 10, 2, 1])
    assert np.bincount(labels[hold_out(labels)], minlength=4).tolist() == [10, 2, 1, 0]
    assert np.flatnonzero(hold_out(np.arange(20) % 2)).tolist() == [4, 7, 12, 19]
    assert hold_out(np.arange(100_000) % 10).sum() == 10_000


moves = st.builds(
    Augmentation,
    st.integers(0, 3),
    st.sampled_from([True, False, "alternate"]),
    st.booleans(),
    st.booleans(),
    st.sampled_from(["black", "reflect"]),
)


@settings(max_examples=12, deadline=None, derandomize=True, database=None)
@given(moves, st.sampled_from(["rgb", "bgr"]))
def test_a_resident_split_gives_the_hosts_batches(how, order):
    width = 4 if how.quarter_turns else 5
    images = np.random.default_rng(0).integers(0, 256, (9, 3, 4, width), np.uint8)
    split = Split(images.transpose(0, 2, 3, 1), np.arange(9) * 2)
    preprocessing = Preprocessing((3, 4, width), (0.4, 0.5, 0.6), (0.2, 0.3, 0.4), order=order)
    maker = BatchMaker(split, preprocessing, how, seed=3, training=True)
    resident = ResidentSplit(split, maker, "cpu")
    for epoch in range(2):
        keys = np.arange(epoch, 20 + epoch)
        for result, expected in zip(
            resident.make(keys, epoch), maker.make(keys, epoch), strict=True
        ):
            np.testing.assert_allclose(result.numpy(), expected, atol=1e-5)
            assert result.numpy().strides == expected.strides


@pytest.mark.parametrize("values_a_call", [1, 150, 10**6])
def test_a_resident_split_cuts_one_call_into_its_batches(values_a_call, monkeypatch):
    monkeypatch.setattr("zoo.datasets.resident.VALUES_A_CALL", values_a_call)
    images = np.random.default_rng(0).integers(0, 256, (14, 4, 4, 1), np.uint8)
    split, how = Split(images[:, ::-1], np.arange(14)), Preprocessing((1, 4, 4), (0,), (1,))
    maker = BatchMaker(split, how, Augmentation(1, True), 0, True)
    wanted = np.split(np.arange(14)[::-1].copy(), [4, 8, 12])
    made = list(ResidentSplit(split, maker, "cpu").batches(iter(wanted), 3))
    for keys, tensors in zip(wanted, made, strict=True):
        for tensor, array in zip(tensors, maker.make(keys, 3), strict=True):
            np.testing.assert_allclose(tensor.numpy(), array, atol=1e-6)


def test_a_resident_split_of_more_pixels_than_a_float_can_count():
    images = np.zeros((20_000, 32, 32, 1), np.uint8)
    images[-1] = np.random.default_rng(0).integers(0, 256, images.shape[1:])
    split, how = Split(images, np.arange(20_000)), Preprocessing((1, 32, 32), (0,), (1,))
    maker, keys = BatchMaker(split, how, Augmentation(4, True), 0, True), np.array([19_999])
    result, _ = ResidentSplit(split, maker, "cpu").make(keys, 0)
    np.testing.assert_allclose(result.numpy(), maker.make(keys, 0)[0], atol=1e-6)


@pytest.mark.cuda
@pytest.mark.parametrize(("crop_area", "resident"), [(1, True), (0.5, False)])
def test_a_gpu_gets_the_hosts_batches(crop_area, resident):
    data = open_dataset("digits")
    how = {"augmentation": Augmentation(2, True, True, True, crop_area=crop_area), "shuffle": True}
    host, gpu = (Loader(data.test, 200, [0.3], [0.4], **how, device=d) for d in (None, "cuda"))
    assert (gpu._resident is not None) == resident
    for arrays, tensors in zip(host.epoch(1), gpu.epoch(1), strict=True):
        for array, tensor in zip(arrays, tensors, strict=True):
            assert tensor.device == "cuda"
            np.testing.assert_allclose(tensor.cpu().numpy(), array, atol=1e-5)


@pytest.mark.parametrize(
    ("dtype", "how", "message"),
    [
        (np.uint8, Augmentation(quarter_turns=True), "square"),
        (np.uint8, Augmentation(shift=4), "out of sight"),
        (np.float32, Augmentation(jitter=0.1), "Only 8-bit"),
    ],
)
def test_augmentations_that_do_not_suit_the_data(dtype, how, message):
    with pytest.raises(ZooError, match=message):
        Loader(Split(np.zeros((2, 4, 5, 1), dtype), np.arange(2)), 2, [0], [1], augmentation=how)
