"""Checking that a download, or a user's copy, is the catalogue's set, and bringing it in."""

import hashlib
import shutil
from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path

from zoo.datasets import archive, folders
from zoo.datasets.entries import check_same, one_path
from zoo.datasets.images import DatasetInfo, ImageDataset
from zoo.datasets.readers import recognise
from zoo.datasets.remote import RemoteFile
from zoo.errors import ZooError
from zoo.files import open_regular, reading

# The two sets have the same file names, sizes and labels, so the labels' order tells them apart.
_FIRST_LABELS = {
    (5, 0, 4, 1, 9, 2, 1, 3, 1, 4): "mnist",
    (9, 0, 0, 3, 0, 2, 7, 2, 5, 5): "fashion-mnist",
}


def read_mnist(info: DatasetInfo, path: Path) -> ImageDataset:
    """MNIST or Fashion-MNIST, from IDX files or any other form."""
    dataset = recognise.read(path)
    found = _FIRST_LABELS.get(tuple(dataset.train.labels[:10].tolist()), info.name)
    if found != info.name:
        raise ZooError(f"{path} is {found}, not {info.name}. Import it under that name.")
    numbered = dataset.classes == tuple("0123456789")
    return replace(dataset, classes=info.classes) if numbered else dataset


def copy_class_folders(info: DatasetInfo, sources: Sequence[Path], folder: Path) -> None:
    """Imagenette, at any of its sizes."""
    source = one_path(sources)
    if source.is_dir():
        _copy_folder(source, folder)
    else:
        archive.unpack(source, folder)
    check_same(source, replace(recognise.read(folder).info, image_shape=info.image_shape), info)


def copy_imagenet(sources: Sequence[Path], folder: Path) -> None:
    from zoo.datasets.readers import ilsvrc  # Its progress bar is slow to import.

    ilsvrc.fill(sources, folder)


def copy_text(
    remote: RemoteFile, unpacked: str | None, sources: Sequence[Path], folder: Path
) -> None:
    """The published file as it is; or, if it is an archive, the folder `unpacked` from it."""
    source = one_path(sources)
    with reading(source):
        for name in filter(None, (remote.name, unpacked)):
            if (source / name).exists():
                source /= name
                break
        if unpacked and source.is_dir() and folders.split_folders(source)[1]:
            _copy_folder(source, folder / unpacked)
            return
        with open_regular(source) as file:
            same = hashlib.file_digest(file, "sha256").hexdigest() == remote.sha256
    if not same:
        raise ZooError(
            f"{source} is not the published {remote.name}: its checksum differs. "
            "To train on it as it is, give its path to --data."
        )
    shutil.copyfile(source, folder / remote.name)


def _copy_folder(source: Path, folder: Path) -> None:
    for name in list(folders.walk(source)):
        (folder / name).parent.mkdir(parents=True, exist_ok=True)
        with reading(source / name), open_regular(source / name) as file:
            content = file.read()
        (folder / name).write_bytes(content)
