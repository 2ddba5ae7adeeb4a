"""Reading tar and zip archives, which may be damaged or hostile."""

import io
import lzma
import shutil
import stat
import tarfile
import zipfile
import zlib
from collections.abc import Collection, Iterator
from contextlib import contextmanager, suppress
from itertools import islice
from pathlib import Path, PurePosixPath
from typing import IO, NamedTuple, cast

from zoo.datasets.folders import MAX_DEPTH, is_junk
from zoo.datasets.messages import note, some
from zoo.errors import ZooError
from zoo.files import open_regular, reading

MAX_MEMBERS = 256
MAX_SKIPPED_BYTES = 64 * 2**20
MAX_EXPANSION = 200
_MAX_EXTENDED_HEADERS = 8
_BLOCK_BYTES = 2**20


class _Entry(NamedTuple):
    """`file` is None for a link or a device, and can be read until the next entry is taken."""

    location: PurePosixPath
    size: int
    is_folder: bool
    file: IO[bytes] | None


def first_names(path: Path, count: int) -> list[str]:
    """The last parts of the first entries' names, in lower case."""
    entries = _entries(path, None, _most_unpacked_bytes(path))
    return [entry.location.name.lower() for entry in islice(entries, count)]


def read_members(path: Path, names: Collection[str], max_bytes: int) -> dict[str, bytes]:
    """The contents of the members called `names`, whatever their folder and letter case.

    It is for small archives of known files. No member may be larger than `max_bytes`.
    """
    contents: dict[str, bytes] = {}
    skipped = 0
    for count, entry in enumerate(_entries(path, None, max_bytes), 1):
        name = entry.location.name.lower()
        if count > MAX_MEMBERS:
            raise _refusal(path, f"has more than {MAX_MEMBERS} entries")
        if name not in names:
            skipped += entry.size
            if skipped > MAX_SKIPPED_BYTES:
                raise _refusal(path, "holds mostly files of another kind")
        elif name in contents:
            raise _refusal(path, f"has two members called {name}")
        elif entry.file is None:
            raise _refusal(path, f"has a link or folder in the place of {name}")
        else:
            contents[name] = entry.file.read()
    return contents


def members(
    path: Path, file: IO[bytes] | None = None, max_bytes: int = 2**38, max_total: int = 2**62
) -> Iterator[tuple[PurePosixPath, IO[bytes]]]:
    """The regular files that are no junk, in the archive's order. `file` is read, if given."""
    links, total = [], 0
    for entry in _entries(path, file, max_bytes):
        if (total := total + entry.size + tarfile.BLOCKSIZE) > max_total:
            raise _refusal(path, f"unpacks to more than {MAX_EXPANSION} times its size")
        if entry.is_folder or any(map(is_junk, entry.location.parts)):
            continue
        if entry.file:
            yield entry.location, entry.file
        else:
            links.append(str(entry.location))
    if links:
        note(f"Leaving out the links in {path}: {some(links, 3)}.")


def _most_unpacked_bytes(path: Path) -> int:
    with reading(path):
        return max(MAX_EXPANSION * path.stat().st_size, MAX_SKIPPED_BYTES)


def bounded_members(path: Path) -> Iterator[tuple[PurePosixPath, IO[bytes]]]:
    """The `members` of an archive that must not expand without end."""
    return members(path, max_total=_most_unpacked_bytes(path))


def unpack(path: Path, folder: Path) -> None:
    """Write the archive's regular files and no links, so that nothing leads out of `folder`."""
    for location, file in bounded_members(path):
        target = folder / location
        target.parent.mkdir(parents=True, exist_ok=True)
        with target.open("wb") as out:
            shutil.copyfileobj(file, out, _BLOCK_BYTES)


def _refusal(path: Path, cause: str) -> ZooError:
    return ZooError(f"{path} {cause}. Use the data set's own archive, or its unpacked folder.")


@contextmanager
def _damage_explained(path: Path) -> Iterator[None]:
    try:
        yield
    except (
        tarfile.TarError,
        zipfile.BadZipFile,
        zlib.error,
        lzma.LZMAError,
        EOFError,
        OSError,
        ValueError,
        NotImplementedError,
    ) as error:
        raise ZooError(
            f"{path} is truncated or damaged ({error}). Download or copy it again."
        ) from error


class _Member(io.RawIOBase):
    """A member's bytes. A fault in reading them is the archive's, whoever does the reading."""

    def __init__(self, path: Path, file: IO[bytes]) -> None:
        self._path, self._file = path, file

    def read(self, size: int = -1) -> bytes:
        with _damage_explained(self._path):
            return self._file.read(size)

    def seek(self, offset: int, whence: int = io.SEEK_SET) -> int:
        with _damage_explained(self._path):
            return self._file.seek(offset, whence)


def _entries(path: Path, given: IO[bytes] | None, max_bytes: int) -> Iterator[_Entry]:
    with given or open_regular(path) as file, _damage_explained(path):
        is_zip = file.read(4) == b"PK\x03\x04"
        file.seek(0)
        for entry in _zip_entries(path, file) if is_zip else _tar_entries(path, file, max_bytes):
            name, parts = str(entry.location), entry.location.parts
            if entry.location.is_absolute() or ".." in parts or "\0" in name:
                raise _refusal(path, f"has a member outside its own folder, {name!r}")
            if len(parts) > MAX_DEPTH:
                raise _refusal(path, f"has a member more than {MAX_DEPTH} folders deep")
            _check_size(path, name, entry.size, max_bytes)
            member = entry.file and cast(IO[bytes], _Member(path, entry.file))
            yield entry._replace(file=member)


def _zip_entries(path: Path, file: IO[bytes]) -> Iterator[_Entry]:
    with zipfile.ZipFile(file) as archive:
        for member in archive.infolist():
            name = member.filename.replace("\\", "/")
            if not member.flag_bits & 0x800:  # macOS writes UTF-8 without saying so.
                with suppress(UnicodeError):
                    name = name.encode("cp437").decode()
            plain = not name.endswith("/") and not stat.S_ISLNK(member.external_attr >> 16)
            try:
                content = archive.open(member) if plain else None
            except RuntimeError as error:
                raise _refusal(path, "is encrypted, or compressed in an unusual way") from error
            yield _Entry(PurePosixPath(name), member.file_size, name.endswith("/"), content)


def _tar_entries(path: Path, file: IO[bytes], max_bytes: int) -> Iterator[_Entry]:
    headers = 0

    class BoundedMember(tarfile.TarInfo):
        # tarfile's hook for subclasses. It also sees extended headers, which tarfile reads whole
        # and follows recursively before it yields a member.
        def _proc_member(self, archive: tarfile.TarFile) -> tarfile.TarInfo:
            nonlocal headers
            headers += 1
            if headers > _MAX_EXTENDED_HEADERS:
                raise _refusal(path, "has a member with too many headers")
            _check_size(path, self.name, self.size, max_bytes if self.isfile() else 2**16)
            return super()._proc_member(archive)  # type: ignore[misc, no-any-return]

    try:
        archive = tarfile.open(fileobj=file, tarinfo=BoundedMember)  # noqa: SIM115
    except tarfile.ReadError as error:
        raise ZooError(
            f"{path} is not a tar archive or a zip file, or its start is damaged. Check the path; "
            "a table's name ends in .csv, .tsv or .txt, and NumPy's in .npz."
        ) from error
    with archive:
        while member := archive.next():
            headers = 0
            archive.members.clear()  # type: ignore[attr-defined]  # It would keep every header.
            content = archive.extractfile(member) if member.isfile() else None
            yield _Entry(PurePosixPath(member.name), member.size, member.isdir(), content)
        # tarfile takes a file that stops between two members for a whole one.
        if archive.fileobj.tell() - archive.offset < tarfile.BLOCKSIZE:
            raise EOFError("it has no end mark")
        # A decompressor checks its CRC only on reaching the end, after the tar's padding.
        archive.fileobj.read(2**22)


def _check_size(path: Path, name: str, size: int, max_bytes: int) -> None:
    if not 0 <= size <= max_bytes:
        raise _refusal(
            path, f"has a member of {size:,} bytes, {name!r}; the limit is {max_bytes:,}"
        )
