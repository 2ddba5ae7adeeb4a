"""Reading chosen files from a tar archive. Nothing is unpacked on to the disk."""

import lzma
import tarfile
import zlib
from collections.abc import Collection
from pathlib import Path, PurePosixPath

from zoo.errors import ZooError

MAX_MEMBERS = 256
MAX_SKIPPED_BYTES = 64 * 2**20


def read_members(path: Path, names: Collection[str], max_bytes: int) -> dict[str, bytes]:
    """The contents of the members called `names`, whatever their folder and letter case.

    No member may be larger than `max_bytes`.
    """
    try:
        return _read_members(path, names, max_bytes)
    except (tarfile.TarError, EOFError, OSError, zlib.error, lzma.LZMAError) as error:
        raise ZooError(
            f"{path} is truncated or damaged ({error}). Download or copy it again."
        ) from error


def _refusal(path: Path, cause: str) -> ZooError:
    return ZooError(f"{path} {cause}. Use the data set's own archive, or its unpacked folder.")


def _read_members(path: Path, names: Collection[str], max_bytes: int) -> dict[str, bytes]:
    headers = 0

    class BoundedMember(tarfile.TarInfo):
        # tarfile's hook for subclasses. It also sees extended headers, which tarfile reads whole
        # and follows recursively before it yields a member.
        def _proc_member(self, archive: tarfile.TarFile) -> tarfile.TarInfo:
            nonlocal headers
            headers += 1
            if headers > MAX_MEMBERS:
                raise _refusal(path, f"has more than {MAX_MEMBERS} entries")
            _check_size(path, self, max_bytes if self.isfile() else 2**16)
            return super()._proc_member(archive)  # type: ignore[misc, no-any-return]

    try:
        archive = tarfile.open(path, tarinfo=BoundedMember)  # noqa: SIM115
    except tarfile.ReadError as error:
        raise _refusal(path, "is not a tar archive, or its start is damaged") from error
    contents: dict[str, bytes] = {}
    skipped = 0
    with archive:
        for member in archive:
            location = PurePosixPath(member.name)
            name = location.name.lower()
            if location.is_absolute() or ".." in location.parts:
                raise _refusal(path, f"has a member outside its own folder, {member.name!r}")
            _check_size(path, member, max_bytes)
            if name not in names:
                skipped += member.size
                if skipped > MAX_SKIPPED_BYTES:
                    raise _refusal(path, "holds mostly files of another kind")
            elif name in contents:
                raise _refusal(path, f"has two members called {name}")
            elif member.isfile() and (file := archive.extractfile(member)):
                contents[name] = file.read()
            else:
                raise _refusal(path, f"has a link or folder in the place of {name}")
        # A decompressor checks its CRC only on reaching the end, after the tar's padding.
        archive.fileobj.read(2**22)
    return contents


def _check_size(path: Path, member: tarfile.TarInfo, max_bytes: int) -> None:
    if not 0 <= member.size <= max_bytes:
        cause = (
            f"has a member of {member.size:,} bytes, {member.name!r}; the limit is {max_bytes:,}"
        )
        raise _refusal(path, cause)
