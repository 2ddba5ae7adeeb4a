"""Finding files in folders as people have them."""

import os
from collections.abc import Iterator
from pathlib import Path, PurePath

from zoo.datasets.messages import reading
from zoo.errors import ZooError

# HEIC and JPEG XL cannot be decoded, but a folder of them should be told so.
IMAGE_ENDINGS = (
    *(".jpg", ".jpeg", ".jpe", ".jfif", ".png", ".webp", ".bmp", ".tif", ".tiff", ".gif", ".avif"),
    *(".ppm", ".pgm", ".pbm", ".heic", ".heif", ".jxl"),
)
TRAINING_NAMES = ("train", "training")
HELD_OUT_NAMES = ("val", "valid", "validation", "dev", "test", "testing", "t10k")  # Best first.
MAX_DEPTH = 64

_JUNK = {"__macosx", "__pycache__", "thumbs.db", "desktop.ini", "@eadir", "$recycle.bin", "icon\r"}


def is_junk(name: str) -> bool:
    """Whether this is a hidden file or folder, or one that an operating system left."""
    return name.startswith(".") or name.lower() in _JUNK


def is_image(name: str) -> bool:
    return name.lower().endswith(IMAGE_ENDINGS)


def contents(folder: Path) -> tuple[list[str], list[str]]:
    """The sorted names of its folders and of its files, without junk. Links are followed."""
    folders: list[str] = []
    files: list[str] = []
    with reading(folder), os.scandir(folder) as entries:
        for entry in entries:
            if not is_junk(entry.name):
                # Unlike an entry's own test, `isdir` does not raise for a loop of links.
                is_folder = os.path.isdir(entry) if entry.is_symlink() else entry.is_dir()  # noqa: PTH112
                (folders if is_folder else files).append(entry.name)
    return sorted(folders), sorted(files)


def walk(folder: Path, _above: tuple[Path, ...] = ()) -> Iterator[str]:
    """The relative path of every file under `folder`, in a fixed order, without junk.

    A link to a folder that the walk is already inside, or to one above it, is not followed.
    """
    if len(_above) > MAX_DEPTH:
        raise ZooError(f"{folder} is more than {MAX_DEPTH} folders deep. Move its files higher.")
    above = (*_above, folder.resolve())
    folders, files = contents(folder)
    yield from files
    for name in folders:
        target = (folder / name).resolve()
        if not any(ancestor.is_relative_to(target) for ancestor in above):
            yield from (f"{name}/{inner}" for inner in walk(folder / name, above))


def find_images(folder: Path) -> list[Path]:
    """Every image under `folder`, by its ending."""
    return [folder / name for name in walk(folder) if is_image(name)]


def split_folders(folder: Path) -> tuple[Path, Path | None]:
    """The folders of training and held-out classes; `folder` itself if it is not divided so."""
    names = {name.lower(): folder / name for name in contents(folder)[0]}
    train = next((names[name] for name in TRAINING_NAMES if name in names), None)
    if train is None:
        return folder, None
    inner_folders, inner_files = contents(train)
    others = names.keys() - {*TRAINING_NAMES, *HELD_OUT_NAMES}
    if others and (not inner_folders or any(map(is_image, inner_files))):
        return folder, None  # Trains, among cars and boats.
    labelled = (names[name] for name in HELD_OUT_NAMES if name in names)
    return train, next((path for path in labelled if contents(path)[0]), None)


def pair(paths: list[Path]) -> tuple[Path, Path | None] | None:
    """The training file and the held-out one, by a word in their names; or the only file."""
    if len(paths) == 1:
        return paths[0], None
    training, held_out = (_named(paths, names) for names in (TRAINING_NAMES, HELD_OUT_NAMES))
    return (training[0], next(iter(held_out), None)) if len(training) == 1 else None


def words_of(path: PurePath | str) -> list[str]:
    """The runs of letters and digits in a file's name, in lower case."""
    return "".join(c if c.isalnum() else " " for c in PurePath(path).name.lower()).split()


def _named(paths: list[Path], names: tuple[str, ...]) -> list[Path]:
    return [path for name in names for path in paths if name in words_of(path)]
