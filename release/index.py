"""Add wheels and sdists to a static package index (PEP 503), keeping all that it holds."""

import argparse
import filecmp
import hashlib
import re
import shlex
import shutil
from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from email.parser import BytesHeaderParser
from html import escape
from pathlib import Path
from urllib.parse import quote
from zipfile import BadZipFile, ZipFile

from channels import CHANNELS
from packaging.utils import parse_sdist_filename, parse_wheel_filename
from packaging.version import Version

PROJECT = "zoo-engine"
DESCRIPTIONS = CHANNELS | {f"{name}-dev": f"Development builds of {name}" for name in CHANNELS}
STYLE = """
:root { color-scheme: light dark }
body { font: 1rem/1.5 system-ui; max-width: 52rem; margin: 2rem auto; padding: 0 1rem }
pre { background: #8882; padding: 0.8rem; white-space: pre-wrap; overflow-wrap: anywhere }
"""


@dataclass(frozen=True)
class Package:
    path: Path
    version: Version
    requires_python: str

    @property
    def channel(self) -> str:
        """An sdist has no local version, and builds for the CPU."""
        return (self.version.local or "cpu") + ("-dev" if self.version.is_devrelease else "")

    def digest(self, algorithm: str) -> str:
        with self.path.open("rb") as file:
            return hashlib.file_digest(file, algorithm).hexdigest()


def read_package(path: Path) -> Package:
    is_wheel = path.suffix == ".whl"
    try:
        name, version, *_ = (parse_wheel_filename if is_wheel else parse_sdist_filename)(path.name)
        if name != PROJECT or version.local not in (CHANNELS if is_wheel else [None]):
            raise ValueError(f"it is in no channel of {PROJECT}")
        path.stat()
        return Package(path, version, _requires_python(path, version) if is_wheel else "")
    except (BadZipFile, KeyError, OSError, ValueError) as error:
        raise SystemExit(f"Cannot index {path}: {error}. Build it with `make wheels`.") from None


def _requires_python(wheel: Path, version: Version) -> str:
    with ZipFile(wheel) as archive:
        metadata = archive.read(f"{PROJECT.replace('-', '_')}-{version}.dist-info/METADATA")
    return BytesHeaderParser().parsebytes(metadata).get("Requires-Python", "")


def add_packages(root: Path, packages: Sequence[Package]) -> None:
    """All or none of them. A published file never changes, since lock files hold its hash."""
    stored = {package.path: root / "files" / package.path.name for package in packages}
    for source, target in stored.items():
        if target.exists() and not filecmp.cmp(source, target, shallow=False):
            raise SystemExit(
                f"{target} exists, and differs from {source}. Raise the version, or build with "
                "`make wheels DEV=1`. If nobody has installed from this index, delete that file."
            )
    for source, target in stored.items():
        if not target.exists():
            shutil.copyfile(source, _staged(root, target)).replace(target)


def write_pages(root: Path, url: str) -> None:
    packages = [read_package(path) for path in sorted(root.glob("files/[!.]*"))]
    packages.sort(key=lambda package: package.version, reverse=True)
    sums = (f"{package.digest('sha512')}  files/{package.path.name}\n" for package in packages)
    texts = {"SHA512SUMS": "".join(sums)}
    sections = []
    for channel in DESCRIPTIONS:
        members = [package for package in packages if package.channel == channel]
        texts[f"{channel}/{PROJECT}/index.html"] = _page(PROJECT, map(_link, members))
        texts[f"{channel}/index.html"] = _page(channel, [f'<a href="{PROJECT}/">{PROJECT}</a>'])
        sections += _section(channel, members, url)
    texts["index.html"] = _landing_page(sections)
    for name, text in texts.items():
        staged = _staged(root, root / name)
        staged.write_text(text, encoding="utf-8")
        staged.replace(root / name)


def _staged(root: Path, target: Path) -> Path:
    """Where to write `target` first, so that a server never hands out half of it."""
    target.parent.mkdir(parents=True, exist_ok=True)
    return root / ".incoming"


def _link(package: Package) -> str:
    address = f"../../files/{quote(package.path.name)}#sha256={package.digest('sha256')}"
    python = (
        package.requires_python and f' data-requires-python="{escape(package.requires_python)}"'
    )
    return f'<a href="{address}"{python}>{escape(package.path.name)}</a><br>'


def _section(channel: str, members: Sequence[Package], url: str) -> list[str]:
    lines = [
        f'<h2 id="{channel}">{channel}</h2>',
        f'<p>{DESCRIPTIONS[channel]}. <a href="{channel}/{PROJECT}/">All files</a>.</p>',
    ]
    newest = next((package.version for package in members if package.version.local), None)
    if newest is None:
        return [*lines, "<p>This channel has no wheels yet.</p>"]
    source = shlex.quote(f"{url.rstrip('/')}/{channel}/")
    command = f'pip install "{PROJECT}=={newest}" --extra-index-url {source}'
    return [*lines, f"<pre>{escape(command, quote=False)}</pre>"]


def _landing_page(sections: Iterable[str]) -> str:
    introduction = """\
<p>A model zoo and benchmark suite on its own small, fast deep-learning engine. Install it with one
of the commands below, then try <code>zoo train resnet --data digits</code>. With uv, put
<code>uv</code> in front of the command. To switch channels or to upgrade, run the new command.</p>
<p><b>Keep the whole version, with the part after the plus sign.</b> The project is not on PyPI, and
PyPI accepts no such version, so no package there can take its place.</p>
<p><a href="SHA512SUMS">SHA512SUMS</a> covers every file.</p>"""
    return _page("zoo", [introduction, *sections])


def _page(title: str, body: Iterable[str]) -> str:
    head = f"""\
<!DOCTYPE html>
<html lang="en">
<head>
<meta charset="utf-8">
<meta name="viewport" content="width=device-width">
<meta name="pypi:repository-version" content="1.0">
<title>{title}</title>
<style>{STYLE}</style>
</head>
<body>
<h1>{title}</h1>"""
    return "\n".join([head, *body, "</body>", "</html>", ""])


def main(arguments: Sequence[str] | None = None) -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("index", type=Path, help="the index's folder, new or not")
    parser.add_argument("files", type=Path, nargs="*", help="wheels and sdists to add")
    parser.add_argument("--url", help="where users will find the folder; by default, where it is")
    options = parser.parse_intermixed_args(arguments)
    url = options.url or options.index.resolve().as_uri()
    if not re.match("(https?|file)://", url):
        parser.error(f"--url must start with https://, http:// or file://, and {url!r} does not")
    try:
        add_packages(options.index, [read_package(path) for path in options.files])
        write_pages(options.index, url)
    except OSError as error:
        raise SystemExit(f"Cannot write the index in {options.index}: {error}") from None
    print(f"The install commands are in {options.index / 'index.html'}")


if __name__ == "__main__":
    main()
