import gzip
import io
import os
import struct

import numpy as np
import pytest
from PIL import Image

from zoo.datasets import Augmentation, Loader, open_dataset
from zoo.errors import ZooError

IMAGES = np.random.default_rng(0).integers(0, 256, (12, 8, 8, 3), np.uint8)
GREY = IMAGES[..., :1]
LABELS = np.arange(12) % 3


def whole(path):
    return open_dataset(path, split=False)


def refused(path, message):
    with pytest.raises(ZooError, match=message):
        open_dataset(path, trust_code=True)


@pytest.mark.parametrize(
    "text",
    [
        "x/a b.png big cat\nx/c.png dog\n",
        "x/a b.png\tbig cat\r\n\r\nx/c.png\tdog",
        "My pets\nas of May\n\nx/a b.png big cat\nx/c.png dog\n",
        "```csv\npath,label\nx/a b.png,big cat\nx/c.png,dog\n```\n",
        "x/a b.png, big cat\nx/c.png, dog\n",
        "\ufeffLabel;File\r\nbig cat;x\\a b.png\r\n;\r\ndog;x\\c.png\r\n",
        "My pets,,\n\n,image,breed\n0,a b.png,big cat\n1,c.png,dog\n",
        'id,path,class\n7,"{0}/x/a b.png","big cat"\n8,{0}/x/c.png,dog\n',
    ],
)
def test_lists_as_people_write_them(album, contents, text):
    root = album("x/a b.png", "x/c.png")
    (root / "labels.csv").write_bytes(text.format(root).encode())
    for source in (root / "labels.csv", root):
        assert contents(whole(source), "test") == {0: "big cat", 1: "dog"}


def test_a_model_notices_columns_in_another_order(tmp_path):
    (tmp_path / "a.csv").write_text("label,length,width\nx,1.5,2\ny,3,4\n")
    (tmp_path / "b.csv").write_text("width,length,label\n2,1.5,x\n4,3,y\n")
    how = whole(tmp_path / "a.csv").preprocessing()
    with pytest.raises(ZooError, match="are width, length, and the model takes length, width"):
        Loader(whole(tmp_path / "b.csv").test, 2, preprocessing=how)


def test_typed_labels_differ_in_case_only_if_they_are_letters(tmp_path):
    (path := tmp_path / "table.csv").write_text("Cat,1\ncat ,2\nA,3\na,4\n")
    assert whole(path).classes == ("A", "Cat", "a")


def test_class_folders_keep_their_say_beside_other_lists(album):
    root = album("cat/1.png", "dog/1.png")
    (root / "labels.txt").write_text("cat\ndog\n")
    (root / "val.txt").write_text("cat/1.png 0\n")
    (root / "blurred.csv").write_text("cat/1.png,yes\ndog/1.png,no\n")
    assert whole(root).classes == ("cat", "dog")


def test_lists_with_a_held_out_part(album, contents):
    root = album("train/1.png", "train/2.png", "val/1.png")
    (root / "train.txt").write_text("1.png 0\n2.png 10\n")
    (root / "val.txt").write_text("1.png 10\n")
    rows = "file,label,split\ntrain/1.png,0,train\ntrain/2.png,10,Train\nval/1.png,10,val\n"
    (root / "all.csv").write_text(rows + "val/1.png,0,test\n")
    for source in (root, root / "all.csv"):
        dataset = open_dataset(source)
        assert contents(dataset, "train") == {0: "0", 1: "10"}
        assert contents(dataset, "test") == {2: "10"}


@pytest.mark.parametrize(
    ("content", "message"),
    [
        (b"a.png,cat\nb.png,dog\na.png,\n", "line 3: a path or label is missing"),
        (b"a.png\nb.png\n", "without labels"),
        (b"a.png,cat,1\nb.png,dog,2\n", "several columns"),
        (b"gone.png,cat\nlost.png,dog\n", "not there"),
        ("a.png,cat\n".encode("utf-16"), "not UTF-8"),
        (b"", "is empty"),
        (b"length,label\ncm,\n1,a\n2,b\n", "line 2, column 1: 'cm' is not a number"),
        (b"label,a,b\nx,1,2\ny,3,4\ny,3,?\n", r"line 4, column 3: '\?' is not a number"),
        (b"label,a,b\nx,1,2\ny,3,4\ny,3\n", "line 4 has 2 cells"),
        (b"label,a\nx,1\ny,nan\n", "holds NaN"),
        (b"label;a\nx;1,234\ny;2\n", "'1,234' could have a decimal mark"),
        (b"label;a\nx;1.234\ny;2,5\n", "'1.234' could have a decimal mark"),
        (b"0,1.5,1\n1,2.5,0\n0,3.5,0\n1,4.5,1\n", "which column"),
    ],
)
def test_tables_that_are_wrong_or_ambiguous(album, content, message):
    (path := album("a.png", "b.png") / "table.csv").write_bytes(content)
    refused(path, f"table.csv.*{message}|{message}.*table.csv")


@pytest.mark.parametrize(
    "text",
    [
        "1.5,-20,3\n2.25,1e3,7\n0.5,8,3\n0.125,9,7\n",
        "3,1.5,-20\n7.0,2.25,1e3\n3,0.5,8\n7,0.125,9\n",
        "Sizes\n\nId;a;Class;b\r\n1;1,5;3;-20\r\n2;2,25;7;1000\r\n;;;\r\n3;0,5;3;8\r\n4;0,125;7;9",
        ',a,b,label,\n0,"1.5", -20,3,\n1,2.25,1000,7,\n2,.5,8,3,\n3,.125,9,7,\n',
    ],
)
def test_a_table_of_features(tmp_path, text):
    (path := tmp_path / "table.csv").write_bytes(text.encode("utf-8-sig"))
    dataset = whole(path)
    assert (dataset.classes, dataset.test.labels.tolist()) == (("3", "7"), [0, 1, 0, 1])
    features = np.array([[1.5, -20], [2.25, 1000], [0.5, 8], [0.125, 9]])
    how = {"preprocessing": dataset.preprocessing(), "augmentation": Augmentation(shift=2)}
    ((batch, _),) = Loader(dataset.test, 4, **how).epoch(0)
    standard = (features - features.mean(0)) / features.std(0)
    np.testing.assert_allclose(batch, standard[..., None, None], atol=1e-6)


@pytest.mark.parametrize("label_first", [True, False])
def test_a_table_of_pixels(tmp_path, label_first):
    columns = [LABELS, GREY.reshape(12, -1)][:: 1 if label_first else -1]
    for name, rows in (("set_train.csv", slice(9)), ("set_test.csv.gz", slice(9, None))):
        np.savetxt(tmp_path / name, np.column_stack(columns)[rows], "%d", ",")
    dataset = open_dataset(tmp_path)
    np.testing.assert_equal((dataset.test.images, dataset.test.labels), (GREY[9:], LABELS[9:]))
    assert dataset.train.images.dtype == np.uint8


@pytest.mark.parametrize(
    ("arrays", "expected"),
    [
        ({"images": IMAGES, "labels": LABELS}, IMAGES),
        ({"X": IMAGES.transpose(0, 3, 1, 2) / 255, "y": np.eye(3)[LABELS]}, IMAGES),
        ({"arr_0": GREY[..., 0].astype(np.uint16) * 257, "arr_1": LABELS[:, None]}, GREY),
        ({"data": GREY.reshape(12, -1).astype(float), "target": LABELS.astype(str)}, GREY),
        (
            {"x": GREY / 7 - 9, "y": 2 - LABELS, "classes": ["2", "1", "0"]},
            np.float32(GREY / 7 - 9),
        ),
    ],
)
def test_npz_in_its_usual_forms(tmp_path, arrays, expected):
    np.savez(path := tmp_path / "set.npz", **arrays)
    dataset = whole(path)
    np.testing.assert_array_equal(dataset.test.images, expected, strict=True)
    assert dataset.classes == tuple(arrays.get("classes", "012"))
    assert [int(dataset.classes[label]) for label in dataset.test.labels] == LABELS.tolist()


def test_flat_colour_images_are_read_either_way(tmp_path, photograph):
    images = np.stack([photograph(8, 8, seed) for seed in range(12)])
    for layout in (images, images.transpose(0, 3, 1, 2)):
        np.savez(path := tmp_path / "set.npz", x=layout.reshape(12, -1), y=LABELS)
        np.testing.assert_array_equal(whole(path).test.images, images)


def test_npz_with_splits_pickles_or_damage(tmp_path):
    path = tmp_path / "set.npz"
    np.savez(path, x_train=IMAGES[:11], y_train=LABELS[:11], x_test=IMAGES[11:], y_test=LABELS[11:])
    assert (len(open_dataset(path).train), open_dataset(path).test.labels.tolist()) == (11, [2])
    os.truncate(path, 1000)
    refused(path, "truncated")
    for arrays, message in (
        ({"x": np.array([None]), "y": [0]}, "pickled"),
        ({"x": IMAGES, "y": LABELS / 2}, "one label"),
        ({"x": IMAGES, "y": LABELS[1:]}, "one label"),
        ({"a": IMAGES}, "has the arrays a"),
    ):
        np.savez(path, **arrays)
        refused(path, message)


def idx(array):
    return struct.pack(f">HBB{array.ndim}I", 0, 8, array.ndim, *array.shape) + bytes(array.flat)


def test_idx_files_packed_or_not(tmp_path):
    (tmp_path / "train-images.idx3-ubyte").write_bytes(idx(GREY[:9, ..., 0]))
    (tmp_path / "train-labels-idx1-ubyte.gz").write_bytes(gzip.compress(idx(LABELS[:9])))
    (tmp_path / "t10k-images-idx3-ubyte.gz").write_bytes(idx(GREY[9:, ..., 0]))
    refused(tmp_path, "t10k-images.* no labels")
    (labels := tmp_path / "t10k-labels-idx1-ubyte").write_bytes(idx(LABELS[9:]))
    dataset = open_dataset(tmp_path)
    np.testing.assert_equal((dataset.train.images, dataset.test.labels), (GREY[:9], LABELS[9:]))
    assert len(whole(tmp_path / "train-images.idx3-ubyte").test) == 9
    for content, message in (
        (idx(LABELS[9:])[:-1], "truncated"),
        (idx(LABELS), "12 labels"),
        (b"<html>", "does not start"),
        (b"\0\0\x08\x02" + b"\xff" * 8, "does not hold"),
    ):
        labels.write_bytes(content)
        refused(tmp_path, message)


def datum(data, label, shape=None):
    """caffe.proto's Datum, byte by byte. Without a shape, the data is an encoded image."""
    size = bytes([len(data) % 128 + 128, len(data) // 128])
    head = bytes([8, shape[0], 16, shape[1], 24, shape[2]]) if shape else b""
    return head + b"\x22" + size + data + bytes([40, label, 56, shape is None])


def write_lmdb(path, values, key=b"%08d"):
    lmdb = pytest.importorskip("lmdb")
    with lmdb.open(str(path)) as database, database.begin(write=True) as transaction:
        for number, value in enumerate(values):
            transaction.put(key % number, value)


def test_caffes_lmdb(tmp_path, monkeypatch):
    monkeypatch.setattr("zoo.datasets.readers.caffe_lmdb._RECORDS_AT_ONCE", 5)
    planes = IMAGES[..., ::-1].transpose(0, 3, 1, 2)
    raw = [datum(x.tobytes(), y, x.shape) for x, y in zip(planes, LABELS, strict=True)]
    Image.fromarray(IMAGES[0]).save(encoded := io.BytesIO(), "PNG")
    write_lmdb(tmp_path / "pets_train_lmdb", raw)
    write_lmdb(tmp_path / "pets_val_lmdb", [datum(encoded.getvalue(), 2)])
    dataset = open_dataset(tmp_path)
    np.testing.assert_array_equal([dataset.train.read(i) for i in range(12)], IMAGES)
    np.testing.assert_equal((dataset.train.labels, dataset.test.labels), (LABELS, [2]))
    np.testing.assert_array_equal(dataset.test.read(0), IMAGES[0])
    os.truncate(tmp_path / "pets_train_lmdb" / "data.mdb", 2 * os.sysconf("SC_PAGE_SIZE"))
    refused(tmp_path / "pets_train_lmdb", "truncated")


def test_an_lmdb_whose_pages_would_crash_the_library(tmp_path):
    write_lmdb(tmp_path / "db", [datum(b"pixel", 1)] * 3)
    content = (file := tmp_path / "db" / "data.mdb").read_bytes()
    size = content.index(datum(b"pixel", 1)) - 8 - 8  # Of a node's value, before its key.
    file.write_bytes(content[:size] + b"\xff\xff\xff\x7f" + content[size + 4 :])
    refused(tmp_path / "db", "is damaged")


def test_lmdb_of_floats_or_of_something_else(tmp_path):
    floats = [b"\x35" + struct.pack("<f", -number) + b"\x35\0\0\x80?" for number in range(4)]
    write_lmdb(tmp_path / "a", [b"\x08\x02\x10\x01\x18\x01\x28\x01" + row for row in floats])
    assert whole(tmp_path / "a").test.images[3].ravel().tolist() == [-3, 1]
    write_lmdb(tmp_path / "b", [b"\xff\xff\xff"])
    refused(tmp_path / "b", "not one of Caffe's Datum")


OWN = """
import numpy as np
open(__file__ + ".ran", "w").close()

class Levels:
    classes = ["dark", "bright"]

    def __init__(self, split):
        self.levels = range(0, 200, 20) if split == "train" else [150, 10]

    def __len__(self):
        return len(self.levels)

    def __getitem__(self, index):
        if self.levels[index] == 20:
            raise FileNotFoundError("no such scan")
        return np.full((8, 8), self.levels[index], np.uint8), int(self.levels[index] >= 100)

class Broken(Levels):
    def __getitem__(self, index):
        return 1 / 0
"""


def test_a_users_class_runs_only_when_trusted(tmp_path, contents):
    (file := tmp_path / "mine.py").write_text(OWN)
    with pytest.raises(ZooError, match="--trust-code"):
        open_dataset(f"{file}:Levels")
    assert not (tmp_path / "mine.py.ran").exists()
    dataset = open_dataset(f"{file}:Levels", trust_code=True)
    assert contents(dataset, "test") == {150: "bright", 10: "dark"}
    assert (len(dataset.train), list(dataset.skipped.values())) == (9, ["no such scan"])
    refused(f"{file}:Broken", r"(?s)line 21:.*1 / 0.*ZeroDivisionError")
    refused(f"{file}:levels", "Did you mean 'Levels'")
    refused(f"{tmp_path}/gone.py:Levels", "No such file")
    refused(str(file), "mine.py:Class")


def test_cifar100_has_its_fine_labels(tmp_path):
    (folder := tmp_path / "cifar-100-binary").mkdir()
    (folder / "train.bin").write_bytes(bytes([11, 19]) + b"\1" * 1024 + bytes(2048))
    refused(tmp_path, "lacks test.bin")
    (folder / "test.bin").write_bytes(bytes([13, 99]) + bytes(3072))
    dataset = open_dataset(tmp_path)
    labels = (*dataset.train.labels, *dataset.test.labels)
    assert [dataset.classes[label] for label in labels] == ["cattle", "worm"]
    assert dataset.train.images[0, 31, 31].tolist() == [1, 0, 0]
    os.truncate(folder / "test.bin", 3000)
    refused(tmp_path, "truncated")


def test_a_path_that_is_listed_again_stays_on_one_side(album, contents):
    names = [f"{label}/{number}.png" for label in "ab" for number in range(5)]
    (path := album(*names) / "all.csv").write_text("".join(f"{n},{n[0]}\n" for n in names * 4))
    dataset = open_dataset(path)
    assert len(dataset.test) == 8
    assert not contents(dataset, "train").keys() & contents(dataset, "test").keys()


def test_a_list_may_spell_accents_and_numbers_otherwise(album, contents):
    path = album("\u00e9.png", "a\u0300.png") / "all.csv"
    path.write_text("e\u0301.png,1.0\n\u00e0.png,1\n", "utf-8")
    assert contents(whole(path), "test") == {0: "1", 1: "1"}


def test_y_beside_x_is_no_label(tmp_path, capsys):
    (path := tmp_path / "points.csv").write_text("x,y,kind\n0.5,1,a\n1.5,2,b\n")
    assert whole(path).classes == ("a", "b")
    assert "column 3 (kind)" in capsys.readouterr().err


def test_caffes_cifar_converter_writes_red_first(tmp_path):
    red_first = datum(b"\xff" * 1024 + bytes(2048), 0, (3, 32, 32))
    for name, key, colour in (("cifar", b"%05d", [255, 0, 0]), ("other", b"%08d", [0, 0, 255])):
        write_lmdb(tmp_path / name, [red_first], key)
        assert whole(tmp_path / name).test.read(0)[0, 0].tolist() == colour
