"""Downloads, from servers that the tests start on the loopback interface."""

import resource
import socket
from concurrent.futures import ThreadPoolExecutor
from dataclasses import replace

import pytest
from mirror import serving

from zoo.datasets import cache, catalogue, download, open_dataset
from zoo.errors import ZooError


@pytest.fixture
def server(tiny, tiny_entry, monkeypatch):
    with serving(tiny_entry, tiny.archive().read_bytes(), monkeypatch) as server:
        server.partial = cache.home() / "datasets" / "cifar-10-binary.tar.gz.download"
        server.partial.parent.mkdir(parents=True)
        yield server


@pytest.fixture
def impatient(monkeypatch):
    monkeypatch.setattr(download, "PATIENCE_SECONDS", 1.0)
    monkeypatch.setattr(download, "_BLOCK_BYTES", 1000)


def fails(cause):
    advice = "zoo data import cifar10 PATH.*--data digits"
    with pytest.raises(ZooError, match=f"(?s){cause}.*{advice}") as caught:
        open_dataset("cifar10")
    assert not cache.location("cifar10").exists()
    return str(caught.value)


def test_a_set_of_several_files_and_a_text(server, monkeypatch):
    server.use("good")
    (remote,) = catalogue.CATALOGUE["cifar10"].files

    def fill(sources, folder):
        (source,) = sources
        assert [file.read_bytes() for file in source.iterdir()] == [server.content] * 2
        (folder / "one").write_text("text")

    files = (replace(remote, name="one"), replace(remote, name="two"))
    entry = replace(catalogue.CATALOGUE["imdb"], files=files, fill=fill)
    monkeypatch.setitem(catalogue.CATALOGUE, "imdb", entry)
    for _ in range(2):
        assert catalogue.locate("IMDB").path.read_text() == "text"
    assert len(server.requests) == 2
    assert not list(cache.folder().glob("*.download"))


def test_first_use_downloads_and_second_does_not(server, tiny, capsys):
    server.use("good")
    tiny.check(open_dataset("cifar10"))
    tiny.check(open_dataset("cifar10"))
    assert server.requests == [("good", 0)]
    assert not server.partial.exists()
    out, err = capsys.readouterr()
    assert out == ""
    assert "100%" in err
    assert "\x1b" not in err


@pytest.mark.parametrize("habit", ["moved", "overlong", "stalling", "mislabelling"])
def test_odd_mirrors_that_still_serve(server, tiny, impatient, habit):
    server.use(habit)
    tiny.check(open_dataset("cifar10"))


def test_one_good_mirror_is_enough(server, tiny):
    server.use("silent", "missing", "corrupt", "portal", "good")
    tiny.check(open_dataset("cifar10"))


def test_broken_connections_resume(server, tiny):
    server.use("flaky")
    tiny.check(open_dataset("cifar10"))
    assert [start for _, start in server.requests] == [0, 30_000, 60_000]


@pytest.mark.parametrize(
    ("habit", "earlier", "starts"),
    [
        ("good", lambda content: content[:999], [999]),
        ("good", lambda content: content, []),
        ("good", lambda content: bytes(999), [999, 0]),
        ("good", lambda content: content + b"x", [0]),
        ("rangeless", lambda content: content[:999], [999]),
    ],
)
def test_going_on_from_an_earlier_run(server, tiny, habit, earlier, starts):
    server.use(habit)
    server.partial.write_bytes(earlier(server.content))
    tiny.check(open_dataset("cifar10"))
    assert [start for _, start in server.requests] == starts


@pytest.mark.parametrize(
    ("habit", "cause"),
    [
        ("missing", "404"),
        ("corrupt", "wrong checksum"),
        ("portal", "7 bytes"),
        ("silent", "timed out"),
        ("flaky-rangeless", "closed early"),
    ],
)
def test_failures_name_the_cause_and_the_ways_out(server, impatient, habit, cause):
    server.use(habit)
    fails(cause)


def test_a_failure_keeps_what_was_downloaded(server, dead_mirror):
    server.partial.write_bytes(server.content[:999])
    fails(f"{dead_mirror}/cifar-10-binary.tar.gz: Connection refused")
    assert server.partial.read_bytes() == server.content[:999]


def test_an_error_page_is_named_and_spoils_nothing(server):
    server.use("apologetic")
    server.partial.write_bytes(server.content[:999])
    fails("it sent a web page")
    assert server.partial.read_bytes() == server.content[:999]


@pytest.mark.parametrize("hangs", [False, True])
def test_a_name_look_up_that_fails_or_hangs(server, impatient, monkeypatch, hangs):
    def look_up(*_):
        server.finished.wait(None if hangs else 0)
        raise socket.gaierror(socket.EAI_NONAME, "Name not known")

    monkeypatch.setattr(socket, "getaddrinfo", look_up)
    fails("timed out" if hangs else "Name not known")


def test_a_malformed_mirror(dead_mirror, monkeypatch):
    for mirror in (dead_mirror.replace("//", "//me:secret@"), dead_mirror[7:], "http://["):
        monkeypatch.setenv("ZOO_MIRROR", mirror)
        assert "secret" not in fails("ZOO_MIRROR must")


def test_a_disk_that_fills_is_not_blamed_on_the_mirror(server, tiny):
    server.use("good")
    limits = resource.getrlimit(resource.RLIMIT_FSIZE)
    resource.setrlimit(resource.RLIMIT_FSIZE, (40_000, limits[1]))
    try:
        with pytest.raises(ZooError, match=r"Cannot write .*Free some space"):
            open_dataset("cifar10")
    finally:
        resource.setrlimit(resource.RLIMIT_FSIZE, limits)
    tiny.check(open_dataset("cifar10"))
    assert server.requests == [("good", 0), ("good", 40_000)]


def test_simultaneous_first_uses_download_once(server, tiny):
    server.use("good")
    with ThreadPoolExecutor(4) as threads:
        for dataset in threads.map(open_dataset, ["cifar10"] * 4):
            tiny.check(dataset)
    assert len(server.requests) == 1
