"""CIFAR-100's binary format: two files of records, each two labels and then three colour planes."""

from collections.abc import Collection
from pathlib import Path

import numpy as np

from zoo.datasets.images import DatasetInfo, ImageDataset
from zoo.datasets.readers import cifar
from zoo.datasets.splits import Split
from zoo.errors import ZooError

_CLASSES = """
    apple aquarium_fish baby bear beaver bed bee beetle bicycle bottle bowl boy bridge bus butterfly
    camel can castle caterpillar cattle chair chimpanzee clock cloud cockroach couch crab crocodile
    cup dinosaur dolphin elephant flatfish forest fox girl hamster house kangaroo keyboard lamp
    lawn_mower leopard lion lizard lobster man maple_tree motorcycle mountain mouse mushroom
    oak_tree orange orchid otter palm_tree pear pickup_truck pine_tree plain plate poppy porcupine
    possum rabbit raccoon ray road rocket rose sea seal shark shrew skunk skyscraper snail snake
    spider squirrel streetcar sunflower sweet_pepper table tank telephone television tiger tractor
    train trout tulip turtle wardrobe whale willow_tree wolf woman worm
"""
INFO = DatasetInfo("cifar100", tuple(_CLASSES.split()), (3, 32, 32), 50_000, 10_000)

FOLDER = "cifar-100-binary"
FILES = ("train.bin", "test.bin")
RECORD_BYTES = 2 + 3 * 32 * 32


def is_among(names: Collection[str]) -> bool:
    """Whether a folder or archive with these entries, in lower case, is CIFAR-100."""
    return any(name in names for name in (FOLDER, "cifar-100-python", FILES[0]))


def read(path: Path) -> ImageDataset:
    """Read a `cifar-100-binary` folder, the folder that holds it, or its tar archive."""
    path, files = cifar.read_files(path, FOLDER, FILES, INFO.train_size * RECORD_BYTES)
    if missing := [name for name in FILES if name not in files]:
        raise ZooError(
            f"{path} lacks {' and '.join(missing)}. Use CIFAR-100's binary version, "
            "cifar-100-binary.tar.gz: the Python version's files are pickles, which can run code."
        )
    train, test = (_split(path / name, files[name]) for name in FILES)
    return ImageDataset(path.name, str(path), INFO.classes, train, test, cifar.AUGMENTATION)


def _split(path: Path, content: bytes) -> Split:
    if content and not len(content) % RECORD_BYTES:
        records = np.frombuffer(content, np.uint8).reshape(-1, RECORD_BYTES)
        labels = records[:, 1].astype(np.int64)  # The first label is the coarse one.
        if labels.max() < len(INFO.classes):
            return Split(records[:, 2:].reshape(-1, 3, 32, 32).transpose(0, 2, 3, 1), labels)
    raise ZooError(
        f"{path} is truncated or damaged: it is not whole records of {RECORD_BYTES:,} bytes with "
        "labels from 0 to 99. Download or copy it again."
    )
