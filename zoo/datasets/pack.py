"""Writing any set of images as shards, resized once so that training need not decode them."""

import io
import os
from collections.abc import Iterator
from pathlib import Path

from PIL import Image

from zoo.datasets import _image, shards
from zoo.datasets.decode import Pixels
from zoo.datasets.images import ImageDataset
from zoo.datasets.progress import progress
from zoo.datasets.splits import Split, StoredSplit
from zoo.datasets.threads import in_parallel, prefetched
from zoo.errors import ZooError
from zoo.files import atomic_folder, writing

_IMAGES_AT_ONCE = 64


def pack(dataset: ImageDataset, out: Path, size: int = 256, jpeg: int | None = None) -> None:
    """Shrink each image's shorter side to `size`. Store its pixels, or a JPEG of that quality."""
    if not dataset.test.holds_pictures:
        raise ZooError(
            f"{dataset.source} does not hold grey or colour images. Train on it as it is."
        )
    with writing(out):
        if os.path.lexists(out) and not (out.is_dir() and not any(out.iterdir())):
            raise ZooError(f"{out} exists already. Choose another folder with --out, or delete it.")
    total = len(dataset.train) + len(dataset.test)
    with atomic_folder(out) as folder, progress(f"Packing {total:,} images", total) as report:

        def samples(split: Split | StoredSplit, done: int) -> Iterator[shards.Sample]:
            def convert(sample: int) -> shards.Sample | None:
                # Twice the size needed leaves almost no trace of a reduced decoding.
                if (pixels := split.read(sample, lambda *sides: min(sides) / size / 2)) is None:
                    return None
                name = os.fsdecode(split.short_name(sample))
                return name, int(split.labels[sample]), _stored(_shrunk(pixels, size), jpeg)

            def convert_from(first: int) -> list[shards.Sample | None]:
                count = min(_IMAGES_AT_ONCE, len(split) - first)
                return in_parallel(lambda index: convert(first + index), count)

            for group in prefetched(convert_from, range(0, len(split), _IMAGES_AT_ONCE), ahead=1):
                yield from filter(None, group)
                report(done := done + len(group))

        train, val = samples(dataset.train, 0), samples(dataset.test, len(dataset.train))
        # Data without a held-out part stays undivided, so that it can also be scored whole.
        shards.write(folder, dataset.classes, *((train, val) if len(dataset.train) else (val, ())))


def _shrunk(pixels: Pixels, size: int) -> Pixels:
    shorter = min(pixels.shape[:2])
    if shorter <= size:
        return pixels
    height, width = (side * size // shorter for side in pixels.shape[:2])
    return _image.resize(pixels, (height, 0, height), (width, 0, width), bicubic=False)


def _stored(pixels: Pixels, jpeg: int | None) -> Pixels | bytes:
    packed = pixels.copy()
    if jpeg is None:
        return packed
    file = io.BytesIO()
    Image.fromarray(packed[..., 0] if packed.shape[2] == 1 else packed).save(
        file, "JPEG", quality=jpeg
    )
    return file.getvalue()
