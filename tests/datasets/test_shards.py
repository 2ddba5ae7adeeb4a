import io
import json
import os
import tarfile
from dataclasses import replace
from functools import partial
from pathlib import Path

import numpy as np
import pytest
from PIL import Image
from typer.testing import CliRunner

from zoo.cli import app
from zoo.datasets import Loader, catalogue, importers, open_dataset, shards
from zoo.errors import ZooError

SHARED = Path(__file__).parents[3] / "shared" / "data"


def data(*arguments):
    result = CliRunner().invoke(app, ["data", *map(str, arguments)], catch_exceptions=False)
    assert result.exit_code == 0
    return result.stdout


@pytest.fixture
def photos(tmp_path, photograph):
    for number in range(20):
        (folder := tmp_path / "photos" / "ab"[number // 10]).mkdir(parents=True, exist_ok=True)
        image = Image.fromarray(photograph(10 + number * 3, 40, number))
        image.convert("RGB" if number % 4 else "L").save(folder / f"{number}.png")
    return tmp_path / "photos"


@pytest.mark.parametrize(("options", "error"), [([], 0), (["--jpeg", 98], 12)])
def test_shards_hold_the_same_split_resized(photos, tmp_path, monkeypatch, options, error):
    monkeypatch.setattr(shards, "SHARD_BYTES", 2000)
    data("pack", photos, "--out", out := tmp_path / "out", "--size", 16, *options)
    assert len(list(out.glob("train-*.shard"))) > 3
    original, packed = open_dataset(photos), open_dataset(out)
    assert packed.classes == original.classes
    for before, after in ((original.train, packed.train), (original.test, packed.test)):
        np.testing.assert_array_equal(after.labels, before.labels)
        for sample in range(len(before)):
            with Image.open(before.name(sample)) as image:
                size = [side * 16 // max(min(image.size), 16) for side in image.size]
                expected = np.atleast_3d(image.resize(size, Image.Resampling.BILINEAR))
            assert abs(after.read(sample).astype(int) - expected).mean() <= error


def test_an_epoch_mixes_all_shards(tmp_path, monkeypatch):
    monkeypatch.setattr(shards, "SHARD_BYTES", 100)
    samples = [("", n // 20, np.full((1, 1, 1), n, np.uint8)) for n in range(200)]
    shards.write(tmp_path, list("abcdefghij"), samples, samples[:1])
    images, labels = next(Loader(open_dataset(tmp_path).train, 50, [0], [1], shuffle=True).epoch(0))
    assert len(set(labels)) == 10
    np.testing.assert_array_equal(np.rint(images.ravel() * 255) // 20, labels)


def test_packing_counts_what_it_skips_and_overwrites_nothing(photos, tmp_path):
    (photos / "a" / "3.png").write_bytes(b"")
    report = json.loads(data("pack", photos, "-o", tmp_path / "out", "--json"))
    assert report["images"] == 19
    assert list(report["skipped"]) == [str(photos / "a" / "3.png")]
    with pytest.raises(ZooError, match="exists already"):
        data("pack", photos, "-o", photos)


@pytest.mark.parametrize(
    ("name", "damage", "message"),
    [
        ("train-00000.shard", lambda content: content[:-1], "does not have its"),
        ("train.index", lambda content: b"\1" + content[1:], "checksum"),
        ("train.crc", lambda content: content[:-4], "does not have its"),
        ("shards.json", lambda content: content[:-9], "damaged"),
        ("shards.json", lambda content: content.replace(b'n": 1', b'n": 2'), "Upgrade"),
    ],
)
def test_damaged_shards(photos, tmp_path, name, damage, message):
    data("pack", photos, "-o", out := tmp_path / "out")
    (out / name).write_bytes(damage((out / name).read_bytes()))
    with pytest.raises(ZooError, match=message):
        open_dataset(out)


def test_a_changed_pixel_is_noticed_if_the_shards_have_checksums(photos, tmp_path):
    data("pack", photos, "-o", out := tmp_path / "out")
    content = (shard := out / "train-00000.shard").read_bytes()
    shard.write_bytes(content[:-1] + bytes([content[-1] ^ 1]))
    images = open_dataset(out, split=False).test
    assert [images.read(n) is None for n in range(20)] == [False] * 19 + [True]
    assert "wrong checksum" in images.skipped[images.name(19)]
    for checksums in out.glob("*.crc"):
        checksums.unlink()
    assert open_dataset(out, split=False).test.read(19) is not None


def test_a_shard_cut_during_a_run_is_no_crash(photos, tmp_path):
    data("pack", photos, "-o", out := tmp_path / "out")
    dataset = open_dataset(out)
    os.truncate(out / "train-00000.shard", 10)
    with pytest.raises(ZooError, match="Too many"):
        list(Loader(dataset.train, 4, [0] * 3, [1] * 3, shuffle=True).epoch(0))


def test_the_loaders_benchmark_reports_each_source(photos, tmp_path):
    data("pack", photos, "-o", out := tmp_path / "out")
    results = json.loads(data("bench", photos, out, "--rounds", 1, "--size", 8, "--json"))
    assert [result["data"] for result in results] == [str(photos), str(out)]


def tar(files):
    with tarfile.open(fileobj=(buffer := io.BytesIO()), mode="w") as archive:
        for name, content in files.items():
            member = tarfile.TarInfo(name)
            member.size = len(content)
            archive.addfile(member, io.BytesIO(content))
    return buffer.getvalue()


def png(level):
    Image.new("L", (4, 4), level).save(file := io.BytesIO(), "PNG")
    return file.getvalue()


def test_importing_imagenet(tmp_path, capsys):
    with pytest.raises(ZooError, match="zoo data import imagenet"):
        open_dataset("imagenet")
    classes = {"n02119789": 7, "n01440764": 8}
    train = {f"{w}.tar": tar({f"{w}_5.JPEG": png(level)}) for w, level in classes.items()}
    val = {f"ILSVRC2012_val_{number:08}.JPEG": png(number) for number in (4, 1, 5, 3, 2)}
    truth = {"kit/data/ILSVRC2012_validation_ground_truth.txt": b"490\n361\n171\n822\n297\n"}
    (tmp_path / "ILSVRC2012_img_train.tar").write_bytes(tar(train))
    (tmp_path / "ILSVRC2012_img_val.tar").write_bytes(tar(val))
    with pytest.raises(ZooError, match="no ILSVRC2012_devkit"):
        data("import", "imagenet", tmp_path)
    (tmp_path / "ILSVRC2012_devkit_t12.tar.gz").write_bytes(tar(truth))

    def labels(split):
        return {split.read(i)[0, 0, 0]: label for i, label in enumerate(split.labels)}

    for paths in ([tmp_path], list(tmp_path.glob("ILSVRC*"))):
        data("import", "imagenet", *paths)
        dataset = open_dataset("imagenet")
        assert labels(dataset.train) == {7: 278, 8: 0}
        assert labels(dataset.test) == {1: 65, 2: 970, 3: 230, 4: 809, 5: 516}
    os.truncate(tmp_path / "ILSVRC2012_img_train.tar", 12_000)
    with pytest.raises(ZooError, match="truncated"):
        data("import", "imagenet", tmp_path)
    assert len(open_dataset("imagenet").train) == 2


def test_importing_imagenette(album, monkeypatch):
    entry = catalogue.CATALOGUE["imagenette"]
    wnids = ["n01440764", "n02102040", "n02979186", "n03000684", "n03028079"]
    wnids += ["n03394916", "n03417042", "n03425413", "n03445777", "n03888257"]
    root = album(
        *(f"imagenette2/{part}/{wnid}/1.JPEG" for part in ("train", "val") for wnid in wnids)
    )
    with pytest.raises(ZooError, match="is not imagenette"):
        data("import", "imagenette", root)
    assert entry.status() == "not downloaded"
    info = replace(entry.info, train_size=10, test_size=10)
    small = replace(entry, info=info, fill=partial(importers.copy_class_folders, info))
    monkeypatch.setitem(catalogue.CATALOGUE, "imagenette", small)
    data("import", "imagenette", root)
    assert open_dataset("Imagenette").classes[:2] == ("tench", "English springer")


@pytest.mark.skipif(not SHARED.exists(), reason="needs ../shared/data")
def test_importing_the_real_mnist_and_shakespeare():
    data("import", "mnist", SHARED / "mnist")
    assert open_dataset("MNIST").mean == pytest.approx([0.1307], abs=1e-4)
    with pytest.raises(ZooError, match="is mnist, not fashion-mnist"):
        data("import", "fashion_mnist", SHARED / "mnist")
    with pytest.raises(ZooError, match="checksum"):
        data("import", "tinyshakespeare", SHARED / "README.md")
    data("import", "tinyshakespeare", SHARED / "tinyshakespeare")
    assert catalogue.locate("tiny-shakespeare").path.read_text().startswith("First Citizen")
    with pytest.raises(ZooError, match="holds text"):
        open_dataset("tinyshakespeare")
