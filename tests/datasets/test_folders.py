import io
import shutil
import tarfile
import unicodedata
import zipfile
from pathlib import Path

import numpy as np
import pytest
from PIL import Image

from zoo.datasets import Loader, cache, find_images, imagenet, open_dataset
from zoo.errors import ZooError

SHARED = Path(__file__).parents[3] / "shared" / "data"


def many(*classes, count=5):
    return [f"{name}/{number}.png" for name in classes for number in range(count)]


def test_class_folders_as_people_have_them(album, contents, tmp_path, capsys):
    decomposed = unicodedata.normalize("NFD", "crème brûlée")
    good = ["cat/a b.JPG", "cat/deep/er/c.jpeg", f"{decomposed}/é.PNG", f"{decomposed}/2.tif"]
    junk = ["cat/._a b.JPG", "__MACOSX/cat/a.jpg", ".git/x/a.png", "cat/.thumbs/a.png", "stray.png"]
    root = album(*good, *junk, "../elsewhere/1.png", "../elsewhere/2.png")
    for name in (".DS_Store", "cat/Thumbs.db", "cat/notes.txt"):
        (root / name).write_text("x")
    (root / "empty").mkdir()
    (root / "linked").symlink_to(tmp_path / "elsewhere")
    (root / "cat" / "up").symlink_to(root)
    (root / "cat" / "loop").symlink_to("loop")
    dataset = open_dataset(root)
    assert dataset.classes == ("cat", "crème brûlée", "linked")
    train, test = contents(dataset, "train"), contents(dataset, "test")
    assert sorted(test.values()) == list(dataset.classes)
    assert train | test == dict(
        zip([0, 1, 2, 3, 9, 10], np.repeat(dataset.classes, 2), strict=True)
    )
    assert dataset.class_counts == (1, 1, 1)
    notes = capsys.readouterr().err
    assert all(word in notes for word in ("stray.png", "empty", ".txt (1)"))
    assert len(find_images(root)) == 7


@pytest.mark.parametrize("held_out", ["val", "Valid", "TEST"])
def test_a_held_out_folder_is_matched_by_name(album, contents, held_out):
    root = album(f"{held_out}/Sea_Lion/1.png", *many("Train/ant", "Train/bee", "Train/sea lion"))
    dataset = open_dataset(root)
    assert (contents(dataset, "test"), len(dataset.train)) == ({0: "sea lion"}, 15)


def test_val_is_preferred_and_an_unlabelled_test_folder_is_no_split(album, contents):
    root = album("val/a/1.png", "test/1.png", *many("train/a", "train/b"))
    assert contents(open_dataset(root), "test") == {0: "a"}
    shutil.rmtree(root / "val")
    assert open_dataset(root).class_counts == (4, 4)


def test_trains_can_be_a_class(album):
    assert open_dataset(album(*many("car", "train", "test"))).classes == ("car", "test", "train")


@pytest.mark.parametrize(
    ("names", "message"),
    [
        (many("only"), "only one class"),
        (["1.png", "2.png"], "no classes"),
        (["a/1.png", "b/1.png"], "none can be held out"),
        (many("train/a", "train/b", "val/c"), "training part lacks: c"),
    ],
)
def test_folders_that_cannot_be_trained_on(album, names, message):
    with pytest.raises(ZooError, match=message):
        open_dataset(album(*names))


def test_the_split_and_the_fingerprint_survive_a_move(album, contents, tmp_path):
    root = album(*many("a", "b", count=10))
    before = open_dataset(root)
    held_out = contents(before, "test")
    after = open_dataset(root := root.rename(tmp_path / "moved"))
    assert (contents(after, "test"), after.fingerprint) == (held_out, before.fingerprint)
    (root / "a" / "0.png").rename(root / "a" / "00.png")
    assert open_dataset(root).fingerprint != before.fingerprint


def test_matching_a_models_classes(album, contents):
    dataset = open_dataset(album("n03126707/1.png", "n01443537/1.png"), split=False)
    assert dataset.classes == ("goldfish", "crane (machine)")
    caffe_names = [f"{wnid} some, words" for wnid in imagenet.wnids()]
    for classes in (imagenet.names(), imagenet.wnids(), caffe_names):
        assert dataset.matched(classes).test.labels.tolist() == [1, 517]
    with pytest.raises(ZooError, match="model lacks: crane"):
        dataset.matched(["cat", "Goldfish"])


def test_numbers_are_positions_only_among_classes_that_have_names(album):
    dataset = open_dataset(album("10/1.png", "2/1.png"), split=False)
    assert dataset.classes == ("2", "10")
    assert dataset.matched(imagenet.names()).test.labels.tolist() == [10, 2]
    with pytest.raises(ZooError, match="lacks: 10"):
        dataset.matched([str(number) for number in range(0, 60, 2) if number != 10])


def test_imagenets_names_are_all_different():
    assert len({name.lower() for name in imagenet.names()}) == 1000
    assert list(imagenet.wnids()) == sorted(imagenet.wnids())


@pytest.mark.skipif(not SHARED.exists(), reason="needs ../shared/data")
def test_real_photographs_get_their_standard_indices():
    dataset = open_dataset(SHARED / "imagenet" / "sample200", split=False).matched(imagenet.names())
    assert dataset.image_shape == (3, 224, 224)
    assert (dataset.test.labels // 5).tolist() == list(range(200))


def test_photographs_get_a_size_and_statistics(tmp_path):
    for number, name in enumerate(many("a", "b")):
        (tmp_path / name).parent.mkdir(exist_ok=True)
        Image.new("RGB", (300 + number, 240), (51, 102, 255)).save(tmp_path / name)
    dataset = open_dataset(tmp_path)
    how = dataset.preprocessing(64)
    assert (dataset.image_shape, how.image_shape) == ((3, 224, 224), (3, 64, 64))
    assert how.mean == pytest.approx((0.2, 0.4, 1))
    assert dataset.augmentation.crop_area < 1


def test_an_unreadable_image_is_named_once_replaced_in_training_and_left_out_of_scores(
    album, capsys
):
    root = album(*many("train/a", "train/b"), "val/a/0.png", "val/a/1.png", "val/b/0.png")
    dataset = open_dataset(root)
    for name in ("train/b/1.png", "val/a/1.png"):
        (root / name).write_bytes((root / name).read_bytes()[:45])
    training = Loader(dataset.train, 5, [0] * 3, [1 / 255] * 3, shuffle=True)
    for epoch in range(3):
        for images, labels in training.epoch(epoch):
            assert len(labels) == 5
            np.testing.assert_array_equal(images[:, 0, 0, 0].round() // 5, labels)
    scoring = Loader(dataset.test, 1, [0] * 3, [1] * 3)
    assert [labels.tolist() for _, labels in scoring.epoch(0)] == [[0], [1]]
    assert sorted(dataset.skipped) == [str(root / "train/b/1.png"), str(root / "val/a/1.png")]
    assert capsys.readouterr().err.count("train/b/1.png") == 1


def test_many_unreadable_images_stop_a_run(album):
    root = album(*many("a", "b", count=10))
    dataset = open_dataset(root)
    for path in (root / "a").iterdir():
        path.write_bytes(b"\0\0\0\x18ftypheic")
    with pytest.raises(ZooError, match=r"(?s)Too many.*HEIC"):
        open_dataset(root)
    with pytest.raises(ZooError, match="Too many"):
        list(Loader(dataset.train, 4, [0] * 3, [1] * 3, shuffle=True).epoch(0))


@pytest.mark.parametrize("kind", ["zip", "gztar"])
def test_an_archive_is_unpacked_into_the_cache_once(album, contents, tmp_path, kind, capsys):
    root = album(*many("photos/thé", "photos/b"), "__MACOSX/photos/b/._0.png")
    path = shutil.make_archive(tmp_path / "packed", kind, root)
    for _ in range(2):
        dataset = open_dataset(path)
        assert contents(dataset, "train") == contents(open_dataset(root), "train")
    assert (dataset.source, dataset.classes) == (path, ("b", "thé"))
    assert capsys.readouterr().err.count("Unpacking") == 1


@pytest.mark.parametrize("name", ["../../../../escaped.png", "{}/escaped.png", "..\\escaped.png"])
def test_an_archive_cannot_write_outside_its_folder(tmp_path, name):
    with zipfile.ZipFile(path := tmp_path / "a.zip", "w") as archive:
        for number in range(20):
            archive.writestr(f"a/{number}.png", "x")
        archive.writestr(name.format(tmp_path), "x")
    with pytest.raises(ZooError, match="outside its own folder"):
        open_dataset(path)
    assert not list(tmp_path.rglob("*.png"))


def test_an_archives_links_are_not_made(album, tmp_path):
    (outside := tmp_path / "outside").mkdir()
    with tarfile.open(path := tmp_path / "a.tar", "w") as archive:
        link = tarfile.TarInfo("a")
        link.type, link.linkname = tarfile.SYMTYPE, str(outside)
        archive.addfile(link)
        archive.add(album(*many("a", "b")), ".")
    assert open_dataset(path).classes == ("a", "b")
    assert not list(outside.iterdir())


def test_an_archive_that_expands_without_end_or_stops_short(tmp_path, monkeypatch):
    monkeypatch.setattr("zoo.datasets.archive.MAX_SKIPPED_BYTES", 0)
    for path, mode in ((tmp_path / "bomb.tgz", "w:gz"), (tmp_path / "cut.tar", "w")):
        with tarfile.open(path, mode) as archive:
            for number in range(20):
                member = tarfile.TarInfo(f"a/{number}.png")
                member.size = 2**16
                archive.addfile(member, io.BytesIO(bytes(member.size)))
    path.write_bytes(path.read_bytes()[: 18 * (2**16 + 512)])
    for name, message in (("bomb.tgz", "200 times its size"), ("cut.tar", "truncated")):
        with pytest.raises(ZooError, match=message):
            open_dataset(tmp_path / name)
    assert not list(cache.home().rglob("*.png"))


@pytest.mark.parametrize(
    ("train", "held_out", "other"),
    [
        ("training_set", "test_set", "single_prediction"),
        ("seg_train/seg_train", "seg_test/seg_test", "seg_pred/seg_pred"),
        ("TrainSet", "ValSet", "TestSet/a"),
        ("train2017", "val2017", "unlabeled2017"),
        ("training", "evaluation", "more"),
    ],
)
def test_split_folders_as_downloads_name_them(album, contents, capsys, train, held_out, other):
    names = [f"{held_out}/b/1.png", f"{other}/1.png", f"{train}/preview.png"]
    dataset = open_dataset(album(*names, *many(f"{train}/a", f"{train}/b")))
    assert (dataset.class_counts, contents(dataset, "test")) == ((5, 5), {0: "b"})
    assert f"leaving out {other.partition('/')[0]}" in capsys.readouterr().err


@pytest.mark.parametrize("names", [("train", "test1"), ("train_images", "test_images")])
def test_splits_without_classes_are_not_classes_themselves(album, names):
    with pytest.raises(ZooError, match="no classes"):
        open_dataset(album(*many(*names)))


@pytest.mark.parametrize("names", [("car", "dog", "train/2024"), ("steam train", "test tube")])
def test_classes_may_look_like_splits(album, names):
    assert len(open_dataset(album(*many(*names))).classes) == len(names)


@pytest.mark.parametrize("inside", ["", "photos/"])
def test_runs_among_the_images_are_no_class(album, inside):
    root = album(*many(f"{inside}a", f"{inside}b"))
    before = open_dataset(root).fingerprint
    (album("runs/finetune-1/curves.png") / "runs/finetune-1/last.safetensors").touch()
    assert open_dataset(root).fingerprint == before


def test_an_added_image_leaves_the_split_almost_as_it_was(album):
    def held_out():
        split = open_dataset(root).test
        return {split.name(sample) for sample in range(len(split))}

    root = album(*many("a", "b", count=30))
    for number in range(8):
        before = held_out()
        album(f"a/0 {number}.png")
        assert len(before ^ (held_out() - {str(root / f"a/0 {number}.png")})) <= 1


def test_names_keep_their_joiners(album):
    assert open_dataset(album(*many("a\u200cb", "c\x1b"))).classes == ("a\u200cb", "c\\x1b")
