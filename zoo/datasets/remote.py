"""A file on the web: where it is, and what it must contain."""

import os
from dataclasses import dataclass
from urllib.parse import urlsplit

from zoo.errors import ZooError


class DownloadError(ZooError):
    """No mirror gave the file."""


@dataclass(frozen=True)
class RemoteFile:
    name: str
    size: int
    sha256: str
    mirrors: tuple[str, ...]

    def urls(self) -> list[str]:
        """The file's addresses. Folders listed in `ZOO_MIRROR` replace the usual mirrors."""
        folders = os.environ.get("ZOO_MIRROR", "").replace(",", " ").split() or self.mirrors
        if not all(map(_is_web_address, folders)):
            # The value is not repeated, as it may hold a password.
            raise DownloadError(
                "ZOO_MIRROR must list http:// or https:// addresses of folders, "
                "without a user name or password."
            )
        return list(dict.fromkeys(f"{folder.rstrip('/')}/{self.name}" for folder in folders))


def _is_web_address(text: str) -> bool:
    try:
        parts = urlsplit(text)
    except ValueError:
        return False
    return parts.scheme in ("http", "https") and bool(parts.netloc) and "@" not in parts.netloc
