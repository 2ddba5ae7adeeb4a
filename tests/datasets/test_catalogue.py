import errno
import json
import os

import numpy as np
import pytest
from typer.testing import CliRunner

from zoo.cli import app
from zoo.datasets import Augmentation, cache, describe, open_dataset
from zoo.errors import ZooError


def data(*arguments):
    result = CliRunner().invoke(app, ["data", *map(str, arguments)], catch_exceptions=False)
    assert result.exit_code == 0
    return result.stdout


def test_digits_are_ucis_with_a_fifth_of_each_class_held_out():
    digits = open_dataset("Digits")
    published = np.array([178, 182, 177, 183, 181, 182, 181, 179, 174, 180])
    np.testing.assert_array_equal(np.bincount(digits.test.labels), published // 5)
    np.testing.assert_array_equal(np.bincount(digits.train.labels), published - published // 5)
    assert digits.info == describe("digits")
    assert digits.train.images.max() == 255
    assert not digits.augmentation.flip
    train, test = ({image.tobytes() for image in s.images} for s in (digits.train, digits.test))
    assert not train & test


def test_the_fingerprint_that_old_checkpoints_hold_is_unchanged():
    assert open_dataset("digits").fingerprint == "2a0aa8b99c420b9f"


def test_describing_needs_no_download():
    info = describe("CIFAR-10")
    assert (info.train_size, info.test_size, info.image_shape) == (50_000, 10_000, (3, 32, 32))
    assert not cache.home().exists()


@pytest.mark.parametrize("source", ["", "~nobody-has-this-name/x", "x" * 5000, "a\0b"])
def test_a_source_that_does_not_exist(source):
    with pytest.raises(ZooError, match="neither"):
        open_dataset(source)


def test_a_mistyped_path(tmp_path):
    (tmp_path / "photos").mkdir()
    with pytest.raises(ZooError, match=f"Did you mean '{tmp_path}/photos'"):
        open_dataset(f"{tmp_path}/photo")


def test_a_mistyped_name():
    with pytest.raises(ZooError, match="Did you mean 'cifar10'"):
        open_dataset("cifra10")
    with pytest.raises(ZooError, match="Did you mean 'digits'"):
        data("get", "digit")


@pytest.mark.parametrize("form", ["folder", "archive"])
def test_import_fills_the_cache(tiny, tiny_entry, form):
    def status():
        return {row["name"]: row["status"] for row in json.loads(data("list", "--json"))}

    assert (status()["cifar10"], status()["digits"]) == ("not downloaded", "embedded")
    path = getattr(tiny, form)()
    data("import", "cifar10", path)
    assert status()["cifar10"] == "cached"
    assert "ready" in data("get", "cifar10")
    dataset = open_dataset("cifar10")
    tiny.check(dataset)
    assert (dataset.source, dataset.augmentation) == ("cifar10", Augmentation(4, True))
    assert dataset.fingerprint == open_dataset(str(path)).fingerprint


def test_the_list_is_a_table():
    assert "cifar10 not downloaded 3x32x32 10 50,000 10,000" in " ".join(data("list").split())


def test_import_refuses_what_is_not_the_set(tiny):
    with pytest.raises(ZooError, match=r"is not cifar10. It has 20 \+ 3 images"):
        data("import", "cifar10", tiny.folder())
    with pytest.raises(ZooError, match="No such file"):
        data("import", "cifar10", tiny.root / "missing")
    with pytest.raises(ZooError, match="needs no import"):
        data("import", "digits", tiny.root)
    assert not cache.location("cifar10").exists()


@pytest.mark.parametrize("keep", [True, False])
def test_a_decayed_cache_is_noticed_and_import_mends_it(tiny, tiny_entry, keep):
    tiny_entry.install(tiny.archive())
    content = bytearray(tiny_entry.location.read_bytes())
    content[5000] ^= 1
    tiny_entry.location.write_bytes(content if keep else content[:5000])
    with pytest.raises(ZooError, match="zoo data import cifar10"):
        open_dataset("cifar10")
    tiny_entry.install(tiny.archive())
    tiny.check(open_dataset("cifar10"))


def test_a_full_disk_leaves_the_cache_as_it_was(tiny, tiny_entry, monkeypatch):
    def full(_):
        raise OSError(errno.ENOSPC, os.strerror(errno.ENOSPC))

    tiny_entry.install(tiny.archive())
    tiny.files["test_batch.bin"] = bytes(3 * 3073)
    monkeypatch.setattr(os, "fsync", full)
    with pytest.raises(ZooError, match="No space left"):
        tiny_entry.install(tiny.archive())
    tiny.check(open_dataset("cifar10"))


def test_a_home_that_cannot_be_made(tiny, monkeypatch):
    monkeypatch.setenv("ZOO_HOME", str(tiny.archive()))
    with pytest.raises(ZooError, match="set ZOO_HOME"):
        open_dataset("cifar10")
