import shutil
from dataclasses import replace
from functools import partial
from pathlib import Path

import numpy as np
import pytest
from mirror import serving
from tiny_run import write_photos

from zoo.datasets import catalogue, importers
from zoo.datasets.readers import cifar


@pytest.fixture(autouse=True)
def in_empty_folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    monkeypatch.setenv("ZOO_HOME", str(tmp_path / "home"))


@pytest.fixture(params=["cifar10", "imagenette"])
def download(request, monkeypatch):
    """A local mirror of the small set `name`: one that is cached as a file, or as a folder."""
    entry = catalogue.CATALOGUE[request.param]
    if request.param == "cifar10":
        records = np.random.default_rng(0).integers(0, 10, (6, 20, cifar.RECORD_BYTES), np.uint8)
        Path("source").mkdir()
        for name, content in zip((*cifar.TRAIN_FILES, cifar.TEST_FILE), records, strict=True):
            Path("source", name).write_bytes(content)
        entry = replace(entry, info=replace(entry.info, train_size=100, test_size=20))
    else:
        write_photos("source/train", {"red": 8, "green": 8})
        write_photos("source/val", {"red": 2, "green": 2})
        info = replace(entry.info, classes=("green", "red"), train_size=16, test_size=4)
        entry = replace(entry, info=info, fill=partial(importers.copy_class_folders, info))
    content = Path(shutil.make_archive("source", "tar", "source")).read_bytes()
    with serving(entry, content, monkeypatch) as server:
        server.use("flaky")
        server.name = request.param
        yield server
