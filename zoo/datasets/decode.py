"""From an image as people have it to upright 8-bit pixels, grey or RGB."""

from __future__ import annotations

import io
import os
import warnings
from collections.abc import Callable, Iterator
from contextlib import ExitStack, contextmanager
from typing import TYPE_CHECKING, Any, BinaryIO, TypeAlias

import numpy as np
from numpy.typing import NDArray

from zoo.datasets import _image
from zoo.errors import ZooError, printable

if TYPE_CHECKING:
    from PIL import Image

Picture: TypeAlias = "str | os.PathLike[str] | bytes | Image.Image | NDArray[Any]"
"""A path, a file's contents, a Pillow image, or an array shaped HW or HWC."""

Pixels: TypeAlias = NDArray[np.uint8]
"""[row, column, channel] with any strides, and one or three channels."""

Reduction: TypeAlias = Callable[[int, int], float]
"""Given an image's height and width, how many times smaller it may be decoded."""

# Pillow knows more, but some of the others start outside programs.
FORMATS = ("JPEG", "PNG", "BMP", "GIF", "PPM", "WEBP", "TIFF", "AVIF")

_ORIENTATION_TAG = 0x0112
# For each EXIF orientation: whether to transpose, and then the steps down and across.
_UPRIGHT = {
    2: (False, 1, -1),
    3: (False, -1, -1),
    4: (False, -1, 1),
    5: (True, 1, 1),
    6: (True, 1, -1),
    7: (True, -1, -1),
    8: (True, -1, 1),
}
_AS_STORED = (False, 1, 1)

# Damaged EXIF is common and harmless, and Pillow's warnings do not name the file.
warnings.filterwarnings("ignore", module=r"PIL\.")


class UnreadableImage(ZooError):
    """One image that cannot be decoded. Those who read many may skip it."""

    def __init__(self, name: str, cause: str) -> None:
        super().__init__(printable(f"Cannot read {name}: {cause}."))
        self.name, self.cause = name, cause


def read_image(picture: Picture, reduction: Reduction | None = None) -> Pixels:
    """Decode `picture`. Only JPEG files can make use of a `reduction`, which changes pixels."""
    if isinstance(picture, np.ndarray):
        return _from_array(picture)
    with _opened(picture) as image:
        ours = image is not picture
        if reduction and ours and image.format in ("JPEG", "MPO"):
            size = image.size if _turn(image)[0] else image.size[::-1]
            if (times := int(reduction(*size))) > 1:
                image.draft(None, (max(image.width // times, 1), max(image.height // times, 1)))
        image.load()  # This turns a TIFF upright, and then it has no orientation.
        transpose, down, across = _turn(image)
        pixels = _view(image) if ours and image.mode == "RGB" else _converted(image)
    return (pixels.swapaxes(0, 1) if transpose else pixels)[::down, ::across]


def read_shape(picture: Picture) -> tuple[int, int, int]:
    """The channels, height and width that `read_image` would give, from a file's header alone."""
    if isinstance(picture, np.ndarray):
        height, width, channels = _from_array(picture).shape
        return channels, height, width
    with _opened(picture) as image:
        turned = image.format != "TIFF" and "exif" in image.info and _turn(image)[0]
        height, width = image.size if turned else image.size[::-1]
        return 1 if _is_grey(image) else 3, height, width


def with_channels(pixels: Pixels, channels: int) -> Pixels:
    """Grey as colour, or colour as grey."""
    if pixels.shape[2] == channels:
        return pixels
    if channels == 3:
        return np.broadcast_to(pixels, (*pixels.shape[:2], 3))
    from PIL import Image

    return np.asarray(Image.fromarray(pixels).convert("L"))[..., None]


def as_bytes(values: NDArray[Any]) -> NDArray[np.uint8] | None:
    """Pixel values on the scale 0 to 255, or None if their own scale is not evident."""
    if values.dtype == np.uint8:
        return values
    if values.dtype.kind == "u" and values.dtype.itemsize == 2:
        return ((values.astype(np.uint32) + 128) // 257).astype(np.uint8)
    if values.dtype.kind not in "biuf" or not 0 <= values.min() <= values.max() <= 255:
        return None
    if values.dtype.kind in "bf" and values.max() <= 1:
        return np.rint(values * np.float32(255)).astype(np.uint8)  # type: ignore[no-any-return]
    whole = values.astype(np.uint8)
    return whole if np.array_equal(whole, values) else None


@contextmanager
def _opened(picture: Picture) -> Iterator[Image.Image]:
    """The image, not yet decoded. Whatever goes wrong with it becomes `UnreadableImage`."""
    from PIL import Image, UnidentifiedImageError  # Sets in memory never need to import it.

    name = "an image"
    file: BinaryIO | None = None
    with ExitStack() as stack:
        try:
            if isinstance(picture, Image.Image):
                yield picture
                return
            if isinstance(picture, bytes):
                file = io.BytesIO(picture)
            elif isinstance(picture, str | os.PathLike):
                name = os.fspath(picture)
                file = stack.enter_context(open(name, "rb", opener=_without_waiting))
            else:
                raise TypeError(f"{type(picture).__name__} is not a path, Pillow image or array")
            image = Image.open(file, formats=FORMATS)
            image.decodermaxblock = 2**20  # Each block takes the GIL again.
            yield image
        except UnidentifiedImageError as error:
            raise UnreadableImage(name, _what_it_is(file)) from error
        except Exception as error:  # Pillow's decoders raise many kinds.
            cause = getattr(error, "strerror", None) or str(error) or type(error).__name__
            raise UnreadableImage(name, cause.rstrip(".")) from error


def _without_waiting(path: str, flags: int) -> int:
    return os.open(path, flags | os.O_NONBLOCK)  # Opening a pipe would wait for ever.


def _what_it_is(file: BinaryIO | None) -> str:
    start = b""
    if file and file.seekable():
        file.seek(0)
        start = file.read(12)
    if start[4:8] == b"ftyp" and start[8:11] in (b"hei", b"hev", b"mif", b"msf"):
        return "it is a HEIC image, which Pillow cannot decode; convert it to JPEG"
    if not start:
        return "the file is empty"
    return "it is not a JPEG, PNG, WebP, BMP or TIFF image, or its start is damaged"


def _turn(image: Image.Image) -> tuple[bool, int, int]:
    try:
        return _UPRIGHT.get(image.getexif().get(_ORIENTATION_TAG, 1), _AS_STORED)
    except Exception:  # The pixels are good even if the EXIF is not.
        return _AS_STORED


def _is_grey(image: Image.Image) -> bool:
    return image.mode[0] in "1IF" or image.mode in ("L", "LA", "La")


def _view(image: Image.Image) -> Pixels:
    """An RGB image's own memory, where Pillow keeps it in one block: up to 4 megapixels."""
    if not image.has_transparency_data:
        try:
            return _image.view_rgb(image.__arrow_c_array__()[1], image.height, image.width)
        except ValueError:
            pass
    return _converted(image)


def _converted(image: Image.Image) -> Pixels:
    from PIL import Image

    if not image.width or not image.height:
        raise ValueError("it has no pixels")
    if image.mode[0] in "IF":  # Pillow's own conversion would clip these to white.
        return _scaled(np.asarray(image))[..., None]
    mode = "L" if _is_grey(image) else "RGB"
    if image.has_transparency_data:
        # What lies under transparent pixels is arbitrary, and often as black as the drawing.
        white = Image.new("RGBA", image.size, "white")
        image = Image.alpha_composite(white, image.convert("RGBA"))
    return np.atleast_3d(np.asarray(image if image.mode == mode else image.convert(mode)))


def _scaled(values: NDArray[Any]) -> NDArray[np.uint8]:
    """Deep pixels: 16 bits and floats up to 1 keep their scale, and all else fills the range."""
    values = np.nan_to_num(values, posinf=0, neginf=0)
    low, high = float(values.min()), float(values.max())
    white = 1 if values.dtype.kind == "f" else 2**16 - 1
    if low >= 0 and high <= white:
        low, high = 0, white
    return np.rint((values - low) * (255 / (high - low or 1))).astype(np.uint8)  # type: ignore[no-any-return]


def _from_array(array: NDArray[Any]) -> Pixels:
    name = f"an array of {array.dtype} shaped {array.shape}"
    if array.ndim == 3 and array.shape[2] > 4 and array.shape[0] in (1, 3):
        array = array.transpose(1, 2, 0)
    if array.ndim not in (2, 3) or not array.size or np.atleast_3d(array).shape[2] > 4:
        raise UnreadableImage(name, "an image is [height, width] or [height, width, channels]")
    pixels = as_bytes(np.atleast_3d(array))
    if pixels is None:
        raise UnreadableImage(name, "pixels are whole numbers from 0 to 255, or floats from 0 to 1")
    if pixels.shape[2] in (1, 3):
        return pixels
    from PIL import Image

    return _converted(Image.fromarray(pixels))
