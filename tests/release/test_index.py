"""The index's pages, from stand-ins for wheels. release/test_install.py installs the real ones."""

import hashlib
import re
from html import unescape
from urllib.parse import unquote
from zipfile import ZipFile

import index
import pytest


@pytest.fixture
def root(tmp_path):
    return tmp_path / "the index"


@pytest.fixture
def wheel(tmp_path):
    def write(version, content=""):
        path = tmp_path / f"zoo_engine-{version}-py3-none-any.whl"
        with ZipFile(path, "w") as archive:
            archive.writestr(f"zoo_engine-{version}.dist-info/METADATA", "Requires-Python: >=3.11")
            archive.writestr("zoo/__init__.py", content)
        return path

    return write


def publish(root, *arguments):
    index.main([str(root), *map(str, arguments)])


def versions(root, channel):
    """Those that a channel links to, each with the hash of the file that its link leads to."""
    folder = root / channel / "zoo-engine"
    assert 'href="zoo-engine/"' in (root / channel / "index.html").read_text()
    links = re.findall(r'href="(.+)#sha256=(\w+)".*>(.+)</a>', (folder / "index.html").read_text())
    for address, digest, name in links:
        file = folder / unquote(address)
        assert (file.name, hashlib.sha256(file.read_bytes()).hexdigest()) == (name, digest)
    return [name.removesuffix(".tar.gz").split("-")[1] for _, _, name in links]


def commands(root):
    return [
        unescape(text) for text in re.findall("<pre>(.+)</pre>", (root / "index.html").read_text())
    ]


def contents(root):
    return {path: path.read_bytes() for path in root.rglob("*") if path.is_file()}


def test_each_file_is_in_its_channel(root, wheel, tmp_path):
    sdist = tmp_path / "zoo_engine-1.0.tar.gz"
    sdist.write_bytes(b"source")
    built = ["1.0+cpu", "1.0+cu130", "1.1.dev5+cpu", "1.1.dev5+cu130"]
    publish(root, sdist, *map(wheel, built), "--url", "https://example.org/zoo/")
    assert versions(root, "cpu") == ["1.0+cpu", "1.0"]
    assert versions(root, "cu130") == ["1.0+cu130"]
    assert versions(root, "cpu-dev") == ["1.1.dev5+cpu"]
    assert versions(root, "cu130-dev") == ["1.1.dev5+cu130"]
    assert commands(root) == [
        f'pip install "zoo-engine=={version}" --extra-index-url https://example.org/zoo/{channel}/'
        for version, channel in zip(built, ["cpu", "cu130", "cpu-dev", "cu130-dev"], strict=True)
    ]
    assert 'data-requires-python="&gt;=3.11"' in (root / "cpu/zoo-engine/index.html").read_text()


def test_a_release_keeps_the_earlier_ones(root, wheel):
    for version in ["0.9+cpu", "0.10+cpu", "0.2+cpu"]:
        path = wheel(version)
        publish(root, path)
        path.unlink()
    assert versions(root, "cpu") == ["0.10+cpu", "0.9+cpu", "0.2+cpu"]
    assert commands(root) == [
        f'pip install "zoo-engine==0.10+cpu" --extra-index-url {root.as_uri()}/cpu/'
    ]
    assert (root / "SHA512SUMS").read_text().splitlines() == [
        f"{hashlib.sha512((root / name).read_bytes()).hexdigest()}  {name}"
        for name in (f"files/zoo_engine-0.{n}+cpu-py3-none-any.whl" for n in (10, 9, 2))
    ]


def test_a_published_file_never_changes(root, wheel):
    first = wheel("1.0+cpu")
    publish(root, first)
    before = contents(root)
    publish(root, first)
    assert contents(root) == before
    with pytest.raises(SystemExit, match=r"differs from .* Raise the version"):
        publish(root, wheel("2.0+cpu"), wheel("1.0+cpu", "changed"))
    assert contents(root) == before


@pytest.mark.parametrize(
    "name",
    [
        "zoo_engine-1.0-py3-none-any.whl",
        "zoo_engine-1.0+rocm-py3-none-any.whl",
        "zoo_engine-2.0+cpu-py3-none-any.whl",
        "other-1.0.tar.gz",
        "notes.txt",
    ],
)
def test_other_files_are_refused(root, wheel, tmp_path, name):
    (tmp_path / name).write_text("not an archive")
    with pytest.raises(SystemExit, match=f"Cannot index .*{re.escape(name)}"):
        publish(root, wheel("1.0+cpu"), tmp_path / name)
    assert not root.exists()
