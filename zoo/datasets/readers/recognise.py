"""Telling from a path what form of data it holds."""

import hashlib
import stat
from itertools import islice
from pathlib import Path

from zoo.datasets import archive, cache, folders, shards, table
from zoo.datasets.images import ImageDataset
from zoo.datasets.messages import note
from zoo.datasets.readers import cifar, cifar100, class_folders, idx, lists, npz, numbers
from zoo.datasets.readers.parts import Parts, assemble
from zoo.errors import ZooError
from zoo.files import atomic_folder, reading

_PEEKED_MEMBERS = 16
_CIFARS = ((cifar.is_among, cifar.read), (cifar100.is_among, cifar100.read))


def read(path: Path, *, split: bool = True) -> ImageDataset:
    """Open the data at an absolute path. With `split`, it must be fit to train on."""
    with reading(path):
        mode = path.stat().st_mode
        if stat.S_ISDIR(mode):
            found = _read_folder(path)
        elif stat.S_ISREG(mode):
            found = _read_file(path)
        else:  # Opening a pipe would wait for ever.
            raise ZooError(f"{path} is not a regular file. Give --data a file or a folder.")
    if isinstance(found, ImageDataset):
        return found
    return assemble(path.name, str(path), found, split=split)


def _read_file(path: Path) -> Parts | ImageDataset:
    name = path.name.lower()
    if name == shards.MANIFEST:
        return shards.read(path.parent)
    if idx.is_idx(name):
        return idx.read(path)
    if name.endswith((".npz", ".mdb", *table.TABLE_ENDINGS)):
        return _read_pair(path, None)
    if folders.is_image(name):
        raise ZooError(f"{path} is one image. Give --data a folder with a folder for each class.")
    if name.endswith(".py"):
        raise ZooError(f"{path} is code. Name the data set's class in it, as in {path.name}:Class.")
    names = archive.first_names(path, _PEEKED_MEMBERS)
    for is_among, read_cifar in _CIFARS:
        if is_among(names):
            return read_cifar(path)
    return _read_folder(_unpacked(path))


def _read_folder(folder: Path, depth: int = 0) -> Parts | ImageDataset:
    inner, files = folders.contents(folder)
    for is_among, read_cifar in _CIFARS:
        if is_among([name.lower() for name in (*inner, *files)]):
            return read_cifar(folder)
    if shards.MANIFEST in files:
        return shards.read(folder)
    if any(map(idx.is_idx, files)) and not folders.has_images(folder):
        return idx.read(folder)
    if "data.mdb" in files:
        return _read_pair(folder, None)
    if chosen := _files_of_data(folder, inner, files):
        note(f"Reading {' and '.join(path.name for path in chosen if path)} in {folder}.")
        return _read_pair(*chosen)
    inner = list(islice((name for name in inner if folders.has_images(folder / name)), 2)) or inner
    if len(inner) == 1 and depth < folders.MAX_DEPTH and not any(map(folders.is_image, files)):
        # A folder around the data, as archives have, unless it is one class of images.
        below = folder / inner[0]
        folders_below, files_below = folders.contents(below)
        if folders_below or not any(map(folders.is_image, files_below)):
            return _read_folder(below, depth + 1)
    return class_folders.read(folder)


def _files_of_data(
    folder: Path, inner: list[str], files: list[str]
) -> tuple[Path, Path | None] | None:
    """The folder's training and held-out databases, lists, .npz files or tables, if it has any."""
    databases = [folder / name for name in inner if (folder / name / "data.mdb").is_file()]
    if databases:
        return folders.pair(databases)
    tables = [folder / name for name in files if name.lower().endswith(table.TABLE_ENDINGS)]
    if folders.has_images(folder):
        return _lists_of_images(folder, tables)
    arrays = [folder / name for name in files if name.lower().endswith(".npz")]
    return folders.pair(arrays or [path for path in tables if "readme" not in path.name.lower()])


def _lists_of_images(folder: Path, tables: list[Path]) -> tuple[Path, Path | None] | None:
    """Class folders come with all sorts of lists. Only one named for training overrules them."""
    train, held_out = folders.split_folders(folder)
    in_classes = len(folders.contents(train)[0]) > 1
    if in_classes and held_out:
        return None
    chosen = folders.pair([path for path in tables if lists.has_labelled_paths(path)])
    names = {"labels", *folders.TRAINING_NAMES}
    return (
        None if chosen and in_classes and names.isdisjoint(folders.words_of(chosen[0])) else chosen
    )


def _read_pair(train: Path, held_out: Path | None) -> Parts:
    if train.is_dir() or train.suffix.lower() == ".mdb":
        from zoo.datasets.readers import caffe_lmdb  # protobuf is slow to import.

        return caffe_lmdb.read(train, held_out)
    if train.suffix.lower() == ".npz":
        return npz.read(train, held_out)
    if not lists.is_list(train):
        return numbers.read(train, held_out)
    parts = lists.read(train)
    return (parts[0], lists.read(held_out)[0]) if held_out and parts[1] is None else parts


def _unpacked(path: Path) -> Path:
    """The archive's files, in a folder of the cache that serves until the archive changes."""
    status = path.stat()
    name = f"unpacked-{hashlib.sha256(bytes(path)).hexdigest()[:16]}"
    folder = cache.folder() / f"{name}-{status.st_size}-{status.st_mtime_ns}"
    if not folder.exists():
        with cache.locked(name):
            if not folder.exists():
                note(f"Unpacking {path} into {folder}")
                with atomic_folder(folder) as partial:
                    archive.unpack(path, partial)
    return folder
