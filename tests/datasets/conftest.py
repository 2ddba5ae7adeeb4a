import io
import socket
import tarfile
from dataclasses import replace

import numpy as np
import pytest
from PIL import Image

from zoo.datasets import catalogue
from zoo.datasets.readers import cifar


class TinyCifar:
    """Twenty training and three test images in CIFAR-10's format."""

    def __init__(self, root):
        self.root = root
        random = np.random.default_rng(0)
        self.images = random.integers(0, 256, (23, 32, 32, 3), np.uint8)
        self.labels = random.integers(0, 10, 23)
        records = [
            bytes([label]) + b"".join(image[:, :, channel].tobytes() for channel in range(3))
            for label, image in zip(self.labels, self.images, strict=True)
        ]
        self.files = {
            f"data_batch_{i + 1}.bin": b"".join(records[4 * i : 4 * i + 4]) for i in range(5)
        }
        self.files["test_batch.bin"] = b"".join(records[20:])

    def folder(self):
        folder = self.root / "data" / "cifar-10-batches-bin"
        folder.mkdir(parents=True)
        for name, content in self.files.items():
            (folder / name).write_bytes(content)
        return folder

    def archive(self, compression="gz", prefix="cifar-10-batches-bin/", extra=()):
        path = self.root / "tiny.tar"
        with tarfile.open(path, f"w:{compression}") as archive:
            for name, content in self.files.items():
                member = tarfile.TarInfo(prefix + name)
                member.size = len(content)
                archive.addfile(member, io.BytesIO(content))
            for member in extra:
                archive.addfile(member)
        return path

    def check(self, dataset):
        for split, rows in ((dataset.train, slice(20)), (dataset.test, slice(20, None))):
            np.testing.assert_array_equal(split.images, self.images[rows])
            np.testing.assert_array_equal(split.labels, self.labels[rows])


@pytest.fixture
def tiny(tmp_path):
    return TinyCifar(tmp_path)


@pytest.fixture
def tiny_entry(monkeypatch):
    """Makes the catalogue's cifar10 the size of `tiny`."""
    info = replace(cifar.INFO, train_size=20, test_size=3)
    entry = replace(catalogue.CATALOGUE["cifar10"], info=info)
    monkeypatch.setitem(catalogue.CATALOGUE, "cifar10", entry)
    return entry


@pytest.fixture(autouse=True)
def dead_mirror(tmp_path, monkeypatch):
    """An empty cache, and a mirror that refuses connections: no test reaches a real host."""
    with socket.socket() as reserved:
        reserved.bind(("127.0.0.1", 0))
        url = f"http://127.0.0.1:{reserved.getsockname()[1]}"
        monkeypatch.setenv("ZOO_HOME", str(tmp_path / "home"))
        monkeypatch.setenv("ZOO_MIRROR", url)
        monkeypatch.setenv("no_proxy", "*")
        yield url


@pytest.fixture
def photograph():
    """Makes smooth RGB pictures with some grain, which survive JPEG and show every turn."""

    def make(height, width, seed=0):
        random = np.random.default_rng(seed)
        coarse = Image.fromarray(random.integers(0, 256, (3, 3, 3), np.uint8))
        smooth = np.asarray(coarse.resize((width, height), Image.Resampling.BICUBIC))
        return (smooth + random.integers(-3, 4, smooth.shape)).clip(0, 255).astype(np.uint8)

    return make


@pytest.fixture
def album(tmp_path):
    """Writes plain 8x8 images at the given paths; each one's grey level is its position there."""

    def write(*names, root=tmp_path / "album"):
        for level, name in enumerate(names):
            (root / name).parent.mkdir(parents=True, exist_ok=True)
            Image.new("RGB", (8, 8), (level,) * 3).save(root / name, "PNG")
        return root

    return write


@pytest.fixture
def contents():
    """Gives a split's images as {grey level: class name}."""

    def read(dataset, split):
        split = getattr(dataset, split)
        images = map(split.read, range(len(split)))
        pairs = zip(images, split.labels, strict=True)
        return {int(x[0, 0, 0]): dataset.classes[label] for x, label in pairs if x is not None}

    return read
