"""Opening the user's files, and recognising those that are not what they should be."""

from pathlib import Path

from zoo.errors import ZooError
from zoo.files import reading

_IMPOSTORS = {
    b"version https://git-lfs": "is a Git LFS pointer, not the file itself. Run `git lfs pull`",
    b"\x89HDF\r\n": "is in HDF5. Save it from Caffe again with `snapshot_format: BINARYPROTO`",
    b"PK\x03\x04": "is a zip archive. Unpack it first or, if PyTorch saved it, export it to ONNX",
    b"\x1f\x8b": "is compressed with gzip. Unpack it first",
    b"\xff\xfe": "is UTF-16 text. Save it as UTF-8",
    b"\xfe\xff": "is UTF-16 text. Save it as UTF-8",
    b"<!doctype html": "is a web page. Download the raw file",
    b"<html": "is a web page. Download the raw file",
}


def read_bytes(path: Path, limit: int) -> bytes:
    with reading(path), path.open("rb") as file:
        # Asking for the limit itself would reserve that much memory.
        size = path.stat().st_size or limit
        content = file.read(size + 1) if size <= limit else None
    if content is None or len(content) > limit:
        raise ZooError(
            f"{path} is larger than {round(limit / 2**20)} MiB, the most that such a file may "
            "hold. Is it the right file, and are the arguments in the right order?"
        )
    if not content:
        raise ZooError(f"{path} is empty. Copy or download it again.")
    start = content[:256].lstrip().lower()
    for signature, verdict in _IMPOSTORS.items():
        if start.startswith(signature.lower()):
            raise ZooError(f"{path} {verdict}.")
    return content


def is_text(content: bytes) -> bool:
    """Binary protobuf always has control characters near its start: field tags and lengths."""
    return all(byte >= 0x20 or byte in b"\t\n\v\f\r\x1a" for byte in content[:4096])


def as_text(content: bytes) -> str:
    # Comments come in any encoding, and a damaged name cannot match a layer or its weights.
    return content.decode("utf-8-sig", "replace").replace("\r\n", "\n").replace("\r", "\n")
