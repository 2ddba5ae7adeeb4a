"""Shards: images one after another in a few large files, with an index of where each lies.

    shards.json        the format's version, the classes, and each index's SHA-256
    train.index        a `RECORD` for each image
    train.crc          the CRC-32 of each image, in four little-endian bytes
    train-00000.shard  for each image, its name and then its pixels [H, W, C] or its file's bytes

and the same for `val`. Any image can be read alone, so an epoch shuffles the whole set.
"""

import hashlib
import json
import mmap
import os
import zlib
from collections.abc import Iterable, Sequence
from contextlib import ExitStack
from pathlib import Path

import numpy as np

from zoo.datasets.decode import Picture, Pixels, UnreadableImage
from zoo.datasets.readers.parts import Part, Parts
from zoo.datasets.splits import Store, StoredSplit
from zoo.errors import ZooError
from zoo.files import check_fits_in_memory, open_regular

FORMAT_VERSION = 1
MANIFEST = "shards.json"
SHARD_BYTES = 2**30

# The shape is zeros if the image is stored as a file's bytes.
RECORD = np.dtype(
    [
        ("shard", "<u4"),
        ("offset", "<u4"),
        ("name_bytes", "<u4"),
        ("image_bytes", "<u4"),
        ("shape", "<u4", 3),
        ("label", "<u4"),
    ]
)

Sample = tuple[str, int, Pixels | bytes]
"""A name, a label, and pixels or an image file's contents."""


def write(
    folder: Path, classes: Sequence[str], train: Iterable[Sample], val: Iterable[Sample]
) -> None:
    """Fill an empty folder. Samples go straight to the disk."""
    indexes = {
        "train": _write_split(folder, "train", train),
        "val": _write_split(folder, "val", val),
    }
    manifest = {"format_version": FORMAT_VERSION, "classes": list(classes), "indexes": indexes}
    (folder / MANIFEST).write_text(json.dumps(manifest, indent=1))


def read(folder: Path) -> Parts:
    try:
        manifest = json.loads(_read_whole(folder / MANIFEST))
        if manifest["format_version"] != FORMAT_VERSION:
            raise ZooError(
                f"{folder} holds shards of format {manifest['format_version']!r}, and this zoo "
                f"reads format {FORMAT_VERSION}. Upgrade zoo, or pack the images again."
            )
        classes = [str(name) for name in manifest["classes"]]
        train, val = (
            Part(_Shards(folder, name, manifest["indexes"][name]).split(len(classes)), classes)
            for name in ("train", "val")
        )
    except (OSError, ValueError, KeyError, TypeError, RecursionError) as error:
        raise ZooError(
            f"The shards in {folder} are damaged or incomplete ({error}). "
            "Copy them again, or make them again."
        ) from error
    return train, val if len(val.split) else None


def _read_whole(path: Path) -> bytes:
    with open_regular(path) as file:
        check_fits_in_memory(
            path, path.stat().st_size, "Copy the shards again, or make them again."
        )
        return file.read()


def _shard_path(folder: Path, split: str, number: int) -> Path:
    return folder / f"{split}-{number:05}.shard"


def _write_split(folder: Path, split: str, samples: Iterable[Sample]) -> str:
    digest = hashlib.sha256()
    number, offset = -1, SHARD_BYTES
    with (
        (folder / f"{split}.index").open("wb") as index,
        (folder / f"{split}.crc").open("wb") as checksums,
        ExitStack() as current,
    ):
        for name, label, image in samples:
            if offset >= SHARD_BYTES:
                current.close()
                number, offset = number + 1, 0
                shard = current.enter_context(_shard_path(folder, split, number).open("wb"))
            shape = (0, 0, 0) if isinstance(image, bytes) else image.shape
            content = image if isinstance(image, bytes) else image.tobytes()
            sizes = shard.write(os.fsencode(name)), shard.write(content)
            record = np.array((number, offset, *sizes, shape, label), RECORD).tobytes()
            index.write(record)
            digest.update(record)
            checksums.write(zlib.crc32(content).to_bytes(4, "little"))
            offset += sum(sizes)
    return digest.hexdigest()


class _Shards(Store):
    def __init__(self, folder: Path, split: str, sha256: str) -> None:
        self.location, self._sha256 = str(folder), sha256
        content = _read_whole(folder / f"{split}.index")
        if hashlib.sha256(content).hexdigest() != sha256:
            raise ValueError(f"{split}.index has the wrong checksum")
        self._records = records = np.frombuffer(content, RECORD)
        # Shards that were packed without checksums have none to check.
        checksums = folder / f"{split}.crc"
        self._unchecked = np.full(len(records), has_checksums := checksums.exists())
        if has_checksums:
            self._checksums = np.frombuffer(_read_whole(checksums), "<u4")
            if len(self._checksums) != len(records):
                raise ValueError(f"{checksums.name} does not have its {4 * len(records):,} bytes")
        self._paths: list[str] = []
        # A shard's last image ends where its file should.
        for last in records[np.flatnonzero(np.diff(records["shard"], append=-1))]:
            path = _shard_path(folder, split, len(self._paths))
            end = sum(int(last[field]) for field in ("offset", "name_bytes", "image_bytes"))
            if path.stat().st_size != end or last["shard"] != len(self._paths):
                raise ValueError(f"{path.name} does not have its {end:,} bytes")
            self._paths.append(str(path))

    def split(self, classes: int) -> StoredSplit:
        if (self._records["label"] >= classes).any():
            raise ValueError(f"it has labels past its {classes} classes")
        return StoredSplit.whole(self, self._records["label"].astype(np.int64))

    def identity(self) -> bytes:
        return self._sha256.encode()

    def name(self, index: int) -> str:
        shard = self._paths[self._records[index]["shard"]]
        return f"{os.fsdecode(self.short_name(index))} in {shard}"

    def short_name(self, index: int) -> bytes:
        shard, offset, name_bytes, *_ = self._records[index].item()
        try:
            return bytes(self._mapped(shard, offset, name_bytes))
        except (OSError, ValueError):
            return super().short_name(index)

    def picture(self, index: int) -> Picture:
        shard, offset, name_bytes, image_bytes, shape, _ = self._records[index].item()
        try:
            content = self._mapped(shard, offset + name_bytes, image_bytes)
            if self._unchecked[index]:  # Only once, so that later epochs lose no speed.
                if zlib.crc32(content) != self._checksums[index]:
                    raise ValueError("it has the wrong checksum; copy or pack the shards again")
                self._unchecked[index] = False
            return np.frombuffer(content, np.uint8).reshape(shape) if shape[0] else bytes(content)
        except (OSError, ValueError) as error:
            raise UnreadableImage(self.name(index), str(error)) from error

    def _mapped(self, shard: int, offset: int, size: int) -> memoryview:
        """Each image is mapped alone, so only those in use count as the process's memory."""
        if not size:
            return memoryview(b"")
        lead = offset % mmap.ALLOCATIONGRANULARITY
        flags = mmap.MAP_SHARED | getattr(mmap, "MAP_POPULATE", 0)  # One read, not a fault a page.
        descriptor = os.open(self._paths[shard], os.O_RDONLY)
        try:
            pages = mmap.mmap(descriptor, lead + size, flags, mmap.PROT_READ, offset=offset - lead)
        finally:
            os.close(descriptor)
        return memoryview(pages)[lead:]
