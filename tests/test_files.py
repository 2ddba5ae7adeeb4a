"""Atomic writes, beside other writers and after killed ones."""

import os
import signal
from pathlib import Path

import pytest
from confined import ChildFailed, in_child

from zoo.errors import ZooError
from zoo.files import atomic_folder, atomic_write


def test_two_writers_of_one_file_do_not_mix(tmp_path):
    path = tmp_path / ("n" * 250)
    with atomic_write(path) as slow:
        slow.write(b"slow, ")
        slow.flush()
        with atomic_write(path) as quick:
            quick.write(b"quick and longer")
        assert path.read_bytes() == b"quick and longer"
        slow.write(b"whole")
    assert path.read_bytes() == b"slow, whole"
    assert list(tmp_path.iterdir()) == [path]


def test_the_next_writer_removes_what_a_killed_one_left(tmp_path):
    def killed():
        with atomic_folder(tmp_path / "[out]") as folder:
            (folder / "half").write_bytes(b"half")
            os.kill(os.getpid(), signal.SIGKILL)

    with pytest.raises(ChildFailed, match="-9"):
        in_child(killed)
    assert [path.name for path in tmp_path.rglob("half")] == ["half"]
    with atomic_folder(tmp_path / "[out]"):
        pass
    assert list(tmp_path.rglob("*")) == [tmp_path / "[out]"]


def test_links_in_a_strangers_folder_are_not_written_through(tmp_path):
    (own := tmp_path / "own").mkdir()
    (own / "lock").write_text("mine")
    (tmp_path / "curves.png").symlink_to(own / "lock")
    (tmp_path / ".curves.png.partial").symlink_to(own / "lock")
    (tmp_path / ".curves.png.x.partial").symlink_to(own)
    with atomic_write(tmp_path / "curves.png") as file:
        file.write(b"picture")
    assert (own / "lock").read_text() == "mine"


def test_only_files_are_replaced(tmp_path):
    os.mkfifo(pipe := tmp_path / "pipe")
    for path, what in ((pipe, "a pipe"), (tmp_path, "a folder"), (Path(), "a folder")):
        with pytest.raises(ZooError, match=what), atomic_write(path):
            pass
    assert pipe.is_fifo()
