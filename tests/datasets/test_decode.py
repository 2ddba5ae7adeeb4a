import base64
import os
from dataclasses import replace

import numpy as np
import PIL
import pytest
from hypothesis import assume, given, settings
from hypothesis import strategies as st
from PIL import Image, ImageOps

from zoo.datasets import Preprocessing, UnreadableImage, _image, prepare, read_image
from zoo.datasets.decode import read_shape
from zoo.errors import ZooError

VIEWS = {
    "packed": lambda a: a,
    "planar": lambda a: a.transpose(2, 0, 1).copy().transpose(1, 2, 0),
    "turned": lambda a: np.rot90(np.rot90(a, -1).copy()),
    "reversed": lambda a: a[::-1, ::-1, ::-1].copy()[::-1, ::-1, ::-1],
}
sides = st.tuples(st.integers(1, 70), st.integers(1, 70))


@settings(max_examples=150, deadline=None, derandomize=True, database=None)
@given(sides, sides, st.sampled_from([1, 3]), st.booleans(), st.sampled_from(sorted(VIEWS)))
def test_resizing_gives_pillows_bytes(shape, size, channels, bicubic, view):
    down_first = shape[0] - size[0] > max(2 * (shape[1] - size[1]), 0)
    assume(int(PIL.__version__.split(".")[0]) >= 13 or not down_first)
    pixels = np.random.default_rng(0).choice(np.uint8([0, 7, 130, 255]), (*shape, channels))
    method = Image.Resampling.BICUBIC if bicubic else Image.Resampling.BILINEAR
    source = Image.fromarray(pixels if channels == 3 else pixels[..., 0])
    expected = np.atleast_3d(source.resize(size[::-1], method))
    rows, columns = ((side, side // 3, side - side // 3 - side // 4) for side in size)
    window = _image.resize(VIEWS[view](pixels), rows, columns, bicubic)
    np.testing.assert_array_equal(
        window, expected[rows[1] : sum(rows[1:]), columns[1] : sum(columns[1:])]
    )


@pytest.mark.parametrize(
    ("shape", "window"),
    [
        ((4, 4, 2), (4, 0, 4)),
        ((4, 0, 3), (4, 0, 4)),
        ((4, 4, 3), (4, 1, 4)),
        ((4, 4, 3), (4, -1, 2)),
    ],
)
def test_resizing_refuses_bad_arguments(shape, window):
    with pytest.raises(ValueError):
        _image.resize(np.zeros(shape, np.uint8), window, window, False)


@pytest.mark.parametrize("kind", ["JPEG", "PNG", "WEBP", "BMP", "TIFF"])
def test_the_decoder_follows_the_content_and_not_the_name(tmp_path, photograph, kind):
    pixels = photograph(40, 50)
    Image.fromarray(pixels).save(path := tmp_path / "é a.JPEG", kind, quality=95)
    assert abs(read_image(path).astype(int) - pixels).mean() < 4


@pytest.mark.parametrize("kind", ["JPEG", "PNG", "WEBP", "TIFF"])
@pytest.mark.parametrize("orientation", range(10))
def test_exif_orientation(tmp_path, photograph, kind, orientation):
    exif = Image.Exif()
    exif[0x0112] = orientation
    Image.fromarray(photograph(9, 14)).save(path := tmp_path / "a", kind, exif=exif)
    with Image.open(path) as image:
        expected = np.asarray(ImageOps.exif_transpose(image))
    assert expected.shape[:2] == ((14, 9) if 5 <= orientation <= 8 else (9, 14))
    np.testing.assert_array_equal(read_image(path), expected)
    assert read_shape(path) == (3, *expected.shape[:2])


def palette(transparency=None):
    image = Image.new("P", (8, 8), 1)
    image.putpalette([0, 0, 0, 200, 100, 50])
    image.info |= {} if transparency is None else {"transparency": transparency}
    return image


@pytest.mark.parametrize(
    ("image", "kind", "colour"),
    [
        (Image.new("L", (8, 8), 90), "JPEG", [90]),
        (Image.new("1", (8, 8), 1), "PNG", [255]),
        (Image.new("CMYK", (8, 8), (0, 255, 255, 0)), "JPEG", [255, 0, 0]),
        (Image.new("CMYK", (8, 8), (255, 0, 0, 0)), "TIFF", [0, 255, 255]),
        (palette(), "PNG", [200, 100, 50]),
        (palette(transparency=1), "PNG", [255, 255, 255]),
        (Image.new("RGBA", (8, 8), (200, 100, 50, 255)), "PNG", [200, 100, 50]),
        (Image.new("RGBA", (8, 8), (0, 0, 100, 51)), "PNG", [204, 204, 224]),
        (Image.new("LA", (8, 8), (0, 0)), "PNG", [255]),
        (Image.new("I;16", (8, 8), 100 * 257), "PNG", [100]),
        (Image.new("I;16B", (8, 8), 100 * 257), "TIFF", [100]),
        (Image.new("I", (8, 8), 100 * 257), "TIFF", [100]),
        (Image.new("F", (8, 8), 0.2), "TIFF", [51]),
    ],
)
def test_colour_modes(tmp_path, image, kind, colour):
    image.save(path := tmp_path / "a", kind)
    for picture in (path, image):
        assert read_image(picture)[3, 3].tolist() == colour
    assert read_shape(path) == (len(colour), 8, 8)


def test_deep_pixels_of_no_known_scale_fill_the_range():
    image = Image.fromarray(np.float32([[-1000, 0, 4000, np.nan]]))
    assert read_image(image).ravel().tolist() == [0, 51, 255, 51]


def test_an_image_too_large_for_one_of_pillows_blocks(tmp_path):
    Image.new("RGB", (2400, 1800), (10, 20, 30)).save(path := tmp_path / "a.bmp")
    assert read_image(path)[-1, -1].tolist() == [10, 20, 30]


def test_a_reduction_is_asked_about_the_upright_size(tmp_path, photograph):
    exif = Image.Exif()
    exif[0x0112] = 6
    Image.fromarray(photograph(80, 160)).save(path := tmp_path / "a.jpg", exif=exif)
    assert read_image(path, lambda height, width: height / 25).shape == (40, 20, 3)


def test_unreadable_images_are_named_with_their_cause(tmp_path, photograph):
    Image.fromarray(photograph(64, 64)).save(tmp_path / "whole.jpg")
    whole = (tmp_path / "whole.jpg").read_bytes()
    causes = {b"": "empty", whole[:-200]: "truncated", b"<html>": "not a JPEG"}
    causes[b"\0\0\0\x18ftypheic" + bytes(64)] = "HEIC"
    for content, cause in causes.items():
        (tmp_path / "bad.jpg").write_bytes(content)
        with pytest.raises(UnreadableImage, match=f"bad.jpg: .*{cause}"):
            read_image(tmp_path / "bad.jpg")
    os.mkfifo(tmp_path / "pipe.jpg")
    for picture in (
        tmp_path / "pipe.jpg",
        tmp_path / "gone.jpg",
        tmp_path,
        np.full((4, 4), 2.5),
        7,
    ):
        with pytest.raises(UnreadableImage):
            read_image(picture)


def test_prepare_does_what_timm_does_whatever_holds_the_image(tmp_path, photograph):
    pixels = photograph(50, 75)
    image = Image.fromarray(pixels)
    image.save(path := tmp_path / "a.png")
    how = Preprocessing((3, 16, 16), (0.4, 0.5, 0.6), (0.2, 0.3, 0.4), "crop", 0.75, "bicubic")
    centre = np.asarray(image.resize((31, 21), Image.Resampling.BICUBIC))[2:18, 8:24]
    expected = ((centre / 255 - how.mean) / how.std).transpose(2, 0, 1)
    forms = [path, str(path), image, pixels, pixels / 255, pixels.transpose(2, 0, 1)]
    for result in prepare([*forms, pixels.astype(np.uint16) * 257], how):
        np.testing.assert_allclose(result, expected, atol=1e-6)


def test_prepare_does_what_caffe_does(photograph):
    image = Image.fromarray(photograph(30, 50))
    residue = np.random.default_rng(0).normal(size=(3, 9, 9)).astype("<f4")
    how = Preprocessing((3, 9, 9), (104, 117, 123), (2, 2, 2), "stretch", 9 / 16, scale=255)
    how = replace(how, order="bgr", mean_image=base64.b64encode(residue).decode())
    centre = np.asarray(image.resize((16, 16), Image.Resampling.BILINEAR))[3:12, 3:12, ::-1]
    expected = ((centre - np.array(how.mean)).transpose(2, 0, 1) - residue) / 2
    np.testing.assert_allclose(prepare([image], how)[0], expected, atol=1e-4)
    assert how.at_size(4, 4).offsets() is None


def test_prepare_converts_between_grey_and_colour():
    red, grey = np.full((4, 4, 3), (255, 0, 0), np.uint8), np.full((6, 6), 51, np.uint8)
    assert np.allclose(prepare([red], Preprocessing((1, 2, 2), (0,), (1,))), 76 / 255)
    assert np.allclose(prepare([grey], Preprocessing((3, 2, 2), (0,) * 3, (1,) * 3)), 0.2)


def test_prepare_skips_only_when_asked(album):
    root, skipped = album("a.png", "b.png"), []
    paths, how = (
        [root / "a.png", root / "x.png", root / "b.png"],
        Preprocessing((1, 1, 1), (0,), (1,)),
    )
    batch = prepare(paths, how, skip=lambda position, _: skipped.append(position))
    assert (skipped, np.rint(batch.ravel() * 255).tolist()) == ([1], [0, 1])
    with pytest.raises(UnreadableImage, match=r"x\.png"):
        prepare(paths, how)


def test_numbers_are_taken_as_they_are():
    how = Preprocessing((2, 1, 1), (1, 500), (2, 100), "none")
    assert prepare(np.array([[3, 1000]]), how).ravel().tolist() == [1, 5]
    with pytest.raises(ZooError, match="not trained on pictures"):
        prepare(["a.png"], how)


@pytest.mark.parametrize(
    "change",
    [
        {"std": (0,)},
        {"mean": (np.nan,)},
        {"mean": (0, 0)},
        {"crop_fraction": 0},
        {"image_shape": (1, 10**6, 2)},
        {"resize": "squash"},
        {"mean_image": "AAAAAA=="},
    ],
)
def test_a_preprocessing_checks_itself(change):
    with pytest.raises(ValueError):
        replace(Preprocessing((1, 2, 2), (0,), (1,)), **change)
