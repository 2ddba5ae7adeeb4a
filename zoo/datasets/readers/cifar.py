"""CIFAR-10's binary format: six files of records, each a label and then three colour planes."""

from collections.abc import Collection, Sequence
from pathlib import Path

import numpy as np

from zoo.datasets.archive import read_members
from zoo.datasets.augmentation import Augmentation
from zoo.datasets.images import DatasetInfo, ImageDataset
from zoo.datasets.splits import Split
from zoo.errors import ZooError
from zoo.files import open_regular, reading

INFO = DatasetInfo(
    "cifar10",
    ("airplane", "automobile", "bird", "cat", "deer", "dog", "frog", "horse", "ship", "truck"),
    (3, 32, 32),
    train_size=50_000,
    test_size=10_000,
)
AUGMENTATION = Augmentation(shift=4, flip=True)

FOLDER = "cifar-10-batches-bin"
TRAIN_FILES = tuple(f"data_batch_{number}.bin" for number in range(1, 6))
TEST_FILE = "test_batch.bin"
NAMES_FILE = "batches.meta.txt"
RECORD_BYTES = 1 + 3 * 32 * 32
FULL_FILE_BYTES = 10_000 * RECORD_BYTES

_FILES = (*TRAIN_FILES, TEST_FILE, NAMES_FILE)
_PICKLED_FILES = tuple(name.removesuffix(".bin") for name in (*TRAIN_FILES, TEST_FILE))
_REMEDY = "Download or copy it again."


def is_among(names: Collection[str]) -> bool:
    """Whether a folder or archive with these entries, in lower case, is CIFAR-10."""
    signs = (FOLDER, "cifar-10-batches-py", *TRAIN_FILES, TEST_FILE, *_PICKLED_FILES)
    return any(name in names for name in signs)


def read(path: Path) -> ImageDataset:
    """Read a `cifar-10-batches-bin` folder, the folder that holds it, or its tar archive."""
    # The pickled batches are a little larger than the binary ones, and deserve their own message.
    path, files = read_files(path, FOLDER, (*_FILES, *_PICKLED_FILES), max_bytes=2**25)
    _check_complete(path, _entries(path) if path.is_dir() else files)
    _check_sizes(path, files)
    classes = _class_names(path / NAMES_FILE, files.get(NAMES_FILE))
    train = _take_split(path, files, TRAIN_FILES, len(classes))
    test = _take_split(path, files, (TEST_FILE,), len(classes))
    return ImageDataset(path.name, str(path), classes, train, test, AUGMENTATION)


def read_files(
    path: Path, folder_name: str, names: Collection[str], max_bytes: int
) -> tuple[Path, dict[str, bytes]]:
    """The folder or archive that the files are in, and those of `names` that it has."""
    with reading(path):
        if not path.is_dir():
            return path, read_members(path, names, max_bytes)
        path = _entries(path).get(folder_name, path)
        files = {}
        for name, entry in _entries(path).items():
            if name in names:
                with open_regular(entry) as file:
                    files[name] = file.read(min(entry.stat().st_size, max_bytes + 1))
        return path, files


def _entries(folder: Path) -> dict[str, Path]:
    return {entry.name.lower(): entry for entry in sorted(folder.iterdir())}


def _check_complete(path: Path, names: Collection[str]) -> None:
    missing = [name for name in (*TRAIN_FILES, TEST_FILE) if name not in names]
    if not missing:
        return
    if len(missing) <= len(TRAIN_FILES):
        raise ZooError(f"{path} lacks {', '.join(missing)}. {_REMEDY}")
    if any(name in names for name in ("cifar-10-batches-py", *_PICKLED_FILES)):
        raise ZooError(
            f"{path} is CIFAR-10's Python version. Its files are pickles, which can run code, so "
            "zoo does not open them. Use the binary version, cifar-10-binary.tar.gz."
        )
    raise ZooError(
        f"{path} holds no CIFAR-10 batches ({TRAIN_FILES[0]} and others). "
        f"Give a {FOLDER} folder, the folder that holds it, or cifar-10-binary.tar.gz."
    )


def _check_sizes(path: Path, files: dict[str, bytes]) -> None:
    """Smaller sets in this format are welcome, but one file shorter than its fellows was cut."""
    for name, content in files.items():
        if len(content) > FULL_FILE_BYTES:
            raise ZooError(f"{path / name} is larger than a batch of 10,000 images. {_REMEDY}")
    longest = max(len(files[name]) for name in TRAIN_FILES)
    for name in (*TRAIN_FILES, TEST_FILE):
        size = len(files[name])
        if size == 0 or size % RECORD_BYTES:
            cause = f"its {size:,} bytes are not one or more whole records of {RECORD_BYTES:,}"
        elif size < longest and (
            longest == FULL_FILE_BYTES or (name != TEST_FILE and size < longest - RECORD_BYTES)
        ):
            cause = (
                f"it has {size // RECORD_BYTES:,} images "
                f"where the other batches have {longest // RECORD_BYTES:,}"
            )
        else:
            continue
        raise ZooError(f"{path / name} is truncated: {cause}. {_REMEDY}")


def _class_names(path: Path, content: bytes | None) -> tuple[str, ...]:
    if content is None:
        return INFO.classes
    remedy = "Save it as UTF-8 with one class name a line, or delete it to use CIFAR-10's names."
    try:
        lines = content.decode("utf-8-sig").splitlines()
    except UnicodeDecodeError as error:
        raise ZooError(f"{path} is not UTF-8 text. {remedy}") from error
    names = tuple(" ".join(line.split()) for line in lines if line.strip())
    if not 2 <= len(set(names)) == len(names) <= 256 or not "".join(names).isprintable():
        raise ZooError(f"{path} does not list 2 to 256 different, printable names. {remedy}")
    return INFO.classes if tuple(map(str.lower, names)) == INFO.classes else names


def _take_split(path: Path, files: dict[str, bytes], names: Sequence[str], classes: int) -> Split:
    """Move the named files out of `files` one by one, so that the set is never held twice."""
    count = sum(len(files[name]) for name in names) // RECORD_BYTES
    planes = np.empty((count, *INFO.image_shape), np.uint8)
    labels = np.empty(count, np.int64)
    first = 0
    for name in names:
        records = np.frombuffer(files.pop(name), np.uint8).reshape(-1, RECORD_BYTES)
        rows = slice(first, first + len(records))
        labels[rows] = records[:, 0]
        if len(bad := np.flatnonzero(labels[rows] >= classes)):
            raise ZooError(
                f"{path / name} is damaged: image {bad[0] + 1} has the label {records[bad[0], 0]}, "
                f"but the classes are 0 to {classes - 1}. {_REMEDY}"
            )
        planes[rows] = records[:, 1:].reshape(-1, *INFO.image_shape)
        first = rows.stop
    return Split(planes.transpose(0, 2, 3, 1), labels)
