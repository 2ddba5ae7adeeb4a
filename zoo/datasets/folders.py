"""Finding files in folders as people have them."""

import os
import string
from collections.abc import Iterator
from pathlib import Path, PurePath

from zoo.errors import ZooError
from zoo.files import reading

# HEIC and JPEG XL cannot be decoded, but a folder of them should be told so.
IMAGE_ENDINGS = (
    *(".jpg", ".jpeg", ".jpe", ".jfif", ".png", ".webp", ".bmp", ".tif", ".tiff", ".gif", ".avif"),
    *(".ppm", ".pgm", ".pbm", ".heic", ".heif", ".jxl"),
)
TRAINING_NAMES = ("train", "training")
# Best first.
HELD_OUT_NAMES = (
    *("val", "valid", "validation", "dev", "test", "testing", "t10k"),
    *("eval", "evaluation", "holdout"),
)
MAX_DEPTH = 64
RUN_FILE = "last.safetensors"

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

    A link to a folder that the walk is already inside, or to one above it, is not followed. Nor
    is a run folder, whose curves would join the images of someone who trains with `--data .`.
    """
    if len(_above) > MAX_DEPTH:
        raise ZooError(f"{folder} is more than {MAX_DEPTH} folders deep. Move its files higher.")
    above = (*_above, folder.resolve())
    folders, files = contents(folder)
    if _above and RUN_FILE in files:
        return
    yield from files
    for name in folders:
        target = (folder / name).resolve()
        if not any(ancestor.is_relative_to(target) for ancestor in above):
            yield from (f"{name}/{inner}" for inner in walk(folder / name, above))


def find_images(folder: Path) -> list[Path]:
    """Every image under `folder`, by its ending."""
    return [folder / name for name in walk(folder) if is_image(name)]


def has_images(folder: Path) -> bool:
    return any(map(is_image, walk(folder)))


def split_folders(folder: Path) -> tuple[Path, Path | None]:
    """The folders of training and held-out classes; `folder` itself if it is not divided so."""
    names = contents(folder)[0]
    for train, partners in _training_folders(names):
        inside = _unwrapped(folder / train)
        classes, files = contents(inside)
        labelled = [path for name in partners if contents(path := _unwrapped(folder / name))[0]]
        others = sum(has_images(folder / name) for name in {*names} - {train, *partners})
        # Trains can also be a class, among cars and boats.
        is_tidy = classes and not any(map(is_image, files)) and (partners or others < 2)
        if not others or is_tidy or any({*classes} & {*contents(path)[0]} for path in labelled):
            return inside, next(iter(labelled), None)
    return folder, None


def _training_folders(names: list[str]) -> Iterator[tuple[str, list[str]]]:
    """Each with the held-out names that differ in that word alone: `training_set`, `test_set`."""
    plain = {name.lower().rstrip(string.digits): name for name in names}
    for key in sorted(plain, key=len):
        for word in filter(key.__contains__, reversed(TRAINING_NAMES)):
            spellings = (key.replace(word, held_out) for held_out in HELD_OUT_NAMES)
            partners = [plain[spelling] for spelling in spellings if spelling in plain]
            if partners or plain[key].lower() == word:
                yield plain[key], partners
            break


def _unwrapped(folder: Path) -> Path:
    """Unpacking `train.zip` often gives `train/train`."""
    return folder / folder.name if contents(folder)[0] == [folder.name] else folder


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
