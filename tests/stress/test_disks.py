"""Commands on a real file system that is full or read-only, mounted where only they see it."""

import ctypes
import os
import shutil
from itertools import count
from pathlib import Path

import pytest
from confined import in_child
from tiny_run import write_photos
from zoo_command import assert_same_run, contents, run, samples, succeed

pytestmark = pytest.mark.stress

NEW_NAMESPACES = 0x10000000 | 0x20000  # Of users and of mounts.
READ_ONLY, REMOUNT = 1, 32
ROOMY = "size=64m,nr_inodes=10000"
TRAIN = ("train", "mlp", "model.widths=[16]", "--data", "digits", "--epochs", 2)


def mount(options, flags=REMOUNT):
    assert ctypes.CDLL(None).mount(b"none", b"disk", b"tmpfs", flags, options.encode()) == 0


def on_own_disk(scenario):
    def mounted():
        identities = {"uid_map": os.getuid(), "gid_map": os.getgid()}
        if ctypes.CDLL(None).unshare(NEW_NAMESPACES):
            return False
        Path("/proc/self/setgroups").write_text("deny")
        for name, number in identities.items():
            Path("/proc/self", name).write_text(f"{number} {number} 1")
        mount(ROOMY, flags=0)
        scenario()
        return True

    Path("disk").mkdir()
    if not in_child(mounted, cpu_seconds=200):
        pytest.skip("needs user namespaces")


def assert_refused(result):
    assert result.status == 1 and "Error: Cannot write" in result.err, result.err
    assert ".partial" not in result.err
    assert not list(Path("disk").rglob("*.partial"))


def fill_up(command, check):
    """On ever larger disks, so that each write fails once. With room, the command must finish."""

    def cramped(options, flags=0):
        for entry in Path("disk").iterdir():
            shutil.rmtree(entry) if entry.is_dir() else entry.unlink()
        mount(options, REMOUNT | flags)
        result = run(*command)
        mount(ROOMY)
        if result.status:
            assert_refused(result)
            succeed(*command)
        check()
        return result.status != 0

    def scenario():
        assert cramped(ROOMY, READ_ONLY)
        assert next(files for files in count(1) if not cramped(f"nr_inodes={files}")) > 1
        next(step for step in count() if not cramped(f"size={int(4 * 1.5**step)}k"))

    on_own_disk(scenario)


@pytest.fixture
def trained():
    write_photos("photos", {"red": 40, "green": 40})
    succeed(*TRAIN, "--out", "whole")


@pytest.mark.parametrize("tensorboard", [False, True])
def test_training(tensorboard):
    if tensorboard:
        pytest.importorskip("tensorboardX")
    train = (*TRAIN, f"tensorboard={tensorboard}")
    succeed(*train, "--out", "whole")
    command = (*train, "--out", "disk/run", "--resume", "auto")
    fill_up(command, lambda: assert_same_run("disk/run", "whole"))


def test_downloading(download, monkeypatch):
    monkeypatch.setenv("ZOO_HOME", "disk/home")
    expected = samples(Path("source"))

    def check():
        assert samples(download.name) == expected

    fill_up(("data", "get", download.name), check)


@pytest.mark.usefixtures("trained")
@pytest.mark.parametrize(
    ("command", "name"),
    [
        (("data", "pack", "photos", "-o"), "packed"),
        (("export", "whole", "-o"), "net.onnx"),
        (("eval", "whole", "--plot"), "confusion.png"),
        (("predict", "whole", "photos", "-o"), "results.csv"),
    ],
    ids=lambda value: value if isinstance(value, str) else "",
)
def test_other_outputs(command, name):
    Path("reference").mkdir()
    succeed(*command, f"reference/{name}")

    def check():
        assert contents("disk") == contents("reference")

    fill_up((*command, f"disk/{name}"), check)


@pytest.mark.usefixtures("trained")
def test_a_read_only_run_and_cache_can_be_used(download, monkeypatch):
    monkeypatch.setenv("ZOO_HOME", "disk/home")

    def scenario():
        shutil.copytree("whole", "disk/run")
        succeed("data", "get", download.name)
        mount(ROOMY, REMOUNT | READ_ONLY)
        succeed("eval", "disk/run")
        succeed("predict", "disk/run", "photos")
        succeed("compare", "disk/run", "--json")
        assert samples(download.name) == samples(Path("source"))
        assert_refused(run("train", "--resume", "disk/run"))
        assert_refused(run("new", "disk/net"))

    on_own_disk(scenario)
