"""ImageNet's official archives (ILSVRC2012), copied into shards with their JPEGs unchanged."""

import re
import shutil
from collections.abc import Iterator, Sequence
from pathlib import Path

from zoo.datasets import archive, folders, imagenet, shards
from zoo.datasets.messages import note, some
from zoo.datasets.progress import progress
from zoo.errors import ZooError
from zoo.files import reading

TRAIN, VAL, DEVKIT = "ILSVRC2012_img_train.tar", "ILSVRC2012_img_val.tar", "ILSVRC2012_devkit_t12"
GROUND_TRUTH = "ILSVRC2012_validation_ground_truth.txt"
TRAIN_SIZE, VAL_SIZE = 1_281_167, 50_000

_MAX_IMAGE_BYTES = 2**26
_VAL_NAME = re.compile(r"ILSVRC2012_val_([0-9]{8})\.JPEG", re.IGNORECASE)


def fill(sources: Sequence[Path], folder: Path) -> None:
    """`sources` are the archives, or folders that hold them. Training's may be left out."""
    paths = list(sources)
    for source in filter(Path.is_dir, sources):
        paths += [source / name for names in folders.contents(source) for name in names]
    train, val, devkit = (
        next((path for path in paths if path.name.lower().startswith(name.lower())), None)
        for name in (TRAIN, VAL, DEVKIT)
    )
    if val is None or devkit is None:
        raise ZooError(
            f"Found no {VAL if devkit else DEVKIT + '.tar.gz'} in {some(list(map(str, sources)))}. "
            f"Give the folder that holds {TRAIN}, {VAL} and {DEVKIT}.tar.gz, or all three paths."
        )
    labels = _ground_truth(devkit)
    _check_room(folder, sum(path.stat().st_size for path in (train, val) if path))
    training = _counted(_training(train), train, TRAIN_SIZE) if train else ()
    if train is None:
        note(f"There is no {TRAIN}, so this copy of imagenet is only for `zoo eval`.")
    validation = _counted(_validation(val, labels), val, VAL_SIZE)
    shards.write(folder, imagenet.names(), training, validation)


def _check_room(folder: Path, size: int) -> None:
    if size > (free := shutil.disk_usage(folder).free):
        raise ZooError(
            f"This needs {size / 1e9:.1f} GB, and the cache's disk has {free / 1e9:.1f} GB free. "
            "Free some space, or set ZOO_HOME to a folder on another disk."
        )


def _ground_truth(devkit: Path) -> list[int]:
    """Each validation image's class. The kit numbers the classes in an order of its own."""
    if devkit.is_dir():
        with reading(devkit):
            content = (devkit / "data" / GROUND_TRUTH).read_bytes()
    else:
        name = GROUND_TRUTH.lower()
        content = archive.read_members(devkit, [name], max_bytes=2**25).get(name, b"")
    positions = {b"%d" % number: index for index, number in enumerate(imagenet.devkit_ids())}
    labels = [positions.get(line, -1) for line in content.split()]
    if not labels or -1 in labels:
        raise ZooError(f"{devkit} has no valid {GROUND_TRUTH}. Download the kit again.")
    return labels


def _training(path: Path) -> Iterator[shards.Sample]:
    positions = {f"{wnid}.tar": index for index, wnid in enumerate(imagenet.wnids())}
    for inner, file in archive.members(path):
        if inner.name not in positions:
            raise _stranger(path, inner.name)
        for name, image in archive.members(path / inner, file, _MAX_IMAGE_BYTES):
            yield name.name, positions[inner.name], image.read()


def _validation(path: Path, labels: list[int]) -> Iterator[shards.Sample]:
    for name, image in archive.members(path, max_bytes=_MAX_IMAGE_BYTES):
        # The archive is in no order: an image's number is its line in the ground truth.
        number = _VAL_NAME.fullmatch(name.name)
        if not number or not 1 <= int(number[1]) <= len(labels):
            raise _stranger(path, name.name)
        yield name.name, labels[int(number[1]) - 1], image.read()


def _stranger(path: Path, name: str) -> ZooError:
    return ZooError(
        f"{path} holds {some([name])}, so it is not the official archive. "
        "To train on class folders, give their path to --data."
    )


def _counted(samples: Iterator[shards.Sample], path: Path, total: int) -> Iterator[shards.Sample]:
    count = 0
    with progress(f"Copying {path}", total) as report:
        for count, sample in enumerate(samples, 1):
            yield sample
            report(count)
    if not count:
        raise ZooError(f"{path} holds no images. Download it again.")
    if count != total:
        note(f"{path} has {count:,} images, where the official archive has {total:,}.")
