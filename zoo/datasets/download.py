"""Fetching a file from whichever mirror is fastest, with resumption and a checksum."""

import hashlib
import os
import threading
import time
from collections.abc import Callable
from contextlib import ExitStack, suppress
from dataclasses import dataclass
from http import HTTPStatus
from http.client import HTTPException, HTTPResponse
from io import BufferedRandom
from pathlib import Path
from queue import Empty, SimpleQueue
from urllib.error import URLError
from urllib.request import Request, urlopen

from rich.filesize import decimal

from zoo.datasets.progress import progress
from zoo.datasets.remote import DownloadError, RemoteFile
from zoo.files import writing

PATIENCE_SECONDS = 6.0
_BLOCK_BYTES = 2**18
_NETWORK_ERRORS = (OSError, HTTPException, ValueError)


@dataclass
class _Stream:
    """A mirror's answer, which starts at byte `offset`; `head` has been read from it already."""

    url: str
    response: HTTPResponse
    offset: int
    head: bytes = b""


def download(remote: RemoteFile, path: Path) -> None:
    """Make `path` hold the remote file, going on from the bytes that it has."""
    urls = remote.urls()
    with writing(path):
        path.touch()
        title = f"Downloading {remote.name} ({decimal(remote.size)})"
        bar = progress(title, remote.size, path.stat().st_size, in_bytes=True)
        with path.open("r+b") as file, bar as report:
            faults = _fill(file, remote, urls, report)
    if faults:
        causes = "".join(f"\n  {url}: {faults[url]}" for url in urls)
        raise DownloadError(f"Cannot download {remote.name}.{causes}")


def _fill(
    file: BufferedRandom, remote: RemoteFile, urls: list[str], report: Callable[[int], None]
) -> dict[str, str]:
    """Complete `file`, or give each mirror's fault. Mirrors stay in play while they advance it."""
    faults: dict[str, str] = {}
    # Who wrote the file's bytes; "" stands for an earlier run.
    sources = {""} if file.seek(0, os.SEEK_END) else set()
    restarted = False
    while True:
        size = file.seek(0, os.SEEK_END)
        if size >= remote.size:
            file.seek(0)
            if hashlib.file_digest(file, "sha256").hexdigest() == remote.sha256:
                return {}
            # A mixture has no one culprit, so it earns one fresh start.
            if len(sources) == 1 or restarted:
                faults |= dict.fromkeys(sources - {""}, "its file has the wrong checksum")
            restarted = True
            sources.clear()
            size = file.truncate(0)
        stream = _fastest([url for url in urls if url not in faults], remote, size, faults)
        if stream is None:
            return faults
        fault = _copy(stream, file, remote.size, report)
        sources.add(stream.url)
        if fault and file.tell() <= size:
            faults[stream.url] = fault


def _fastest(
    urls: list[str], remote: RemoteFile, offset: int, faults: dict[str, str]
) -> _Stream | None:
    """Ask all mirrors at once, and keep the first to send a block. Failures go into `faults`."""
    answers: SimpleQueue[tuple[str, _Stream | str]] = SimpleQueue()
    winner = threading.Lock()

    def ask(url: str) -> None:
        try:
            stream = _connect(url, remote, offset)
        except _NETWORK_ERRORS as error:
            answers.put((url, _cause(error)))
            return
        if winner.acquire(blocking=False):
            answers.put((url, stream))
        else:
            stream.response.close()

    # Daemon threads, because no socket timeout covers a name look-up that hangs.
    for url in urls:
        threading.Thread(target=ask, args=(url,), daemon=True).start()
    deadline = time.monotonic() + PATIENCE_SECONDS
    with suppress(Empty):
        for _ in urls:
            url, answer = answers.get(timeout=max(0, deadline - time.monotonic()))
            if isinstance(answer, _Stream):
                return answer
            faults[url] = answer
    winner.acquire(blocking=False)
    for url in urls:
        faults.setdefault(url, "timed out")
    return None


def _connect(url: str, remote: RemoteFile, offset: int) -> _Stream:
    headers = {"User-Agent": "zoo"} | ({"Range": f"bytes={offset}-"} if offset else {})
    with ExitStack() as on_failure:
        response = urlopen(Request(url, headers=headers), timeout=PATIENCE_SECONDS)
        on_failure.enter_context(response)
        resumed = response.status == HTTPStatus.PARTIAL_CONTENT
        stream = _Stream(url, response, offset if resumed else 0)
        # Before any of it is written over the good bytes of an earlier attempt.
        if response.headers.get_content_type() == "text/html" and _is_markup(response.peek()):
            raise ValueError("it sent a web page, perhaps an error or a network's sign-in")
        length = response.headers.get("Content-Length")
        if length and (size := stream.offset + int(length)) != remote.size:
            raise ValueError(f"its file has {size:,} bytes, not {remote.size:,}")
        enough = time.monotonic() + PATIENCE_SECONDS / 6
        while len(stream.head) < _BLOCK_BYTES and time.monotonic() < enough:
            if not (block := response.read1(_BLOCK_BYTES)):
                break
            stream.head += block
        on_failure.pop_all()
    return stream


def _is_markup(start: bytes) -> bool:
    """Some servers call every file that they do not know HTML."""
    return start.lstrip()[:1] in (b"<", b"")


def _copy(
    stream: _Stream, file: BufferedRandom, size: int, report: Callable[[int], None]
) -> str | None:
    """Write the stream into `file`, up to `size`; if it breaks off, say why."""
    file.seek(stream.offset)
    block = stream.head
    with stream.response:
        while block:
            file.write(block[: size - file.tell()])
            report(file.tell())
            if file.tell() == size:
                return None
            try:
                block = stream.response.read1(_BLOCK_BYTES)
            except _NETWORK_ERRORS as error:
                return _cause(error)
    return "the connection closed early"


def _cause(error: BaseException) -> str:
    reason = error.reason if type(error) is URLError else error
    text = getattr(reason, "strerror", None) or str(reason)
    return "".join(filter(str.isprintable, text))  # A server chooses some of these words.
