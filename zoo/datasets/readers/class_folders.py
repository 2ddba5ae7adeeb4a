"""A folder of images for each class."""

from collections import Counter
from pathlib import Path, PurePath

from zoo.datasets import folders
from zoo.datasets.messages import note, some
from zoo.datasets.readers.parts import Files, Labels, Part, Parts
from zoo.errors import ZooError


def read(folder: Path) -> Parts:
    train, held_out = folders.split_folders(folder)
    if train != folder:
        used = [path.relative_to(folder).parts[0] for path in (train, held_out) if path]
        unused = (name for name in folders.contents(folder)[0] if name not in used)
        if others := [name for name in unused if folders.has_images(folder / name)]:
            note(f"Reading {' and '.join(used)} in {folder}, and leaving out {some(others)}.")
    return _read_classes(train), _read_classes(held_out) if held_out else None


def _read_classes(folder: Path) -> Part:
    files, labels = Files(folder), Labels()
    ignored: Counter[str] = Counter()
    strays, empty = [], dict.fromkeys(folders.contents(folder)[0])
    for path in folders.walk(folder):
        name, inside, _ = path.partition("/")
        if not inside:
            strays += [path] * folders.is_image(path)
        elif folders.is_image(path):
            files.add(path)
            labels.add(name)
            empty.pop(name, None)
        else:
            ignored[PurePath(path).suffix.lower() or "no ending"] += 1
    if not len(files):
        raise ZooError(
            f"{folder} holds images, but no classes. Put each class in a folder of its own, or "
            "give --data a CSV of paths and labels."
            if strays
            else f"{folder} holds no images, and no other data that zoo knows. --data takes a "
            "folder of images for each class, a list or CSV, IDX files, .npz, LMDB, shards, "
            "CIFAR's binary batches or file.py:Class."
        )
    if strays:
        note(f"Leaving out images of {folder} that are in no class's folder: {some(strays, 3)}.")
    if empty:
        note(f"Leaving out folders of {folder} that hold no images: {some(list(empty))}.")
    if ignored:
        kinds = [f"{ending} ({count:,})" for ending, count in ignored.most_common()]
        note(f"Leaving out files of {folder} that have no image's ending: {some(kinds)}.")
    return labels.part(files)
