"""Every kind of file, cut and changed at random, under caps on memory and time.

A command may succeed, since many changes leave a good file. Otherwise it must name the file.
"""

import gzip
import io
import json
import os
import shutil
import struct
from pathlib import Path
from random import Random

import numpy as np
import pytest
from confined import ChildFailed, in_child
from PIL import Image
from safetensors import safe_open
from safetensors.numpy import load_file, save_file
from tiny_run import write_photos
from zoo_command import run, samples, succeed

from zoo.datasets import open_dataset
from zoo.errors import ZooError

pytestmark = pytest.mark.stress

TRIALS = int(os.environ.get("ZOO_TEST_MUTATIONS", "200"))
CAFFE = Path(__file__).parents[3] / "shared/data/caffe/mtcnn_det2"
EXTREMES = (b"\0\0\0\0", b"\xff\xff\xff\xff", b"\xff\xff\xff\x7f", b"\x7f\xff\xff\xff", b"\0\0\0\1")
ODD_VALUES = (None, -1, 0, 8192, 10**9, 10**30, 1e308, "", "x", [], [0], [10**9] * 3, {}, True)


def mutated(content, random):
    """Headers are short and come first or last, so most changes fall there."""
    content = bytearray(content)
    if random.random() < 0.2:
        return content[: random.randrange(len(content))]
    for _ in range(random.choice((1, 1, 2, 8))):
        at = random.randrange(min(len(content), random.choice((32, 256, 4096, len(content)))))
        at = len(content) - 1 - at if random.random() < 0.2 else at
        match random.randrange(5):
            case 0:
                content[at] ^= 1 << random.randrange(8)
            case 1:
                content[at] = random.randrange(256)
            case 2:
                content[at : at + 4] = random.choice(EXTREMES)
            case 3:
                del content[at + 1 : at + random.randint(2, 9)]
            case 4:
                content[at:at] = random.choice((b"9999", random.randbytes(3)))
    return content


def survives(file, command, *, change=mutated, named=None):
    """The numbers of the trials that succeeded, though the file was changed."""
    file, faults, taken = Path(file), {}, []
    original = file.read_bytes()
    assert command() is None
    for trial in range(TRIALS):
        file.write_bytes(content := change(original, Random(f"{file}{trial}")))
        try:
            message = in_child(command)
        except ChildFailed as error:
            faults.setdefault(str(error)[-400:], trial)
            continue
        if message is None:
            taken += [trial] * (content != original)
        elif (named or file.name) not in message or len(message) > 5000:
            faults.setdefault(message[:400], trial)
    file.write_bytes(original)
    assert not faults, "\n".join(f"Trial {n}: {text}" for text, n in list(faults.items())[:12])
    return taken


def zoo(*arguments):
    def command():
        Path("out.onnx").unlink(missing_ok=True)
        result = run(*arguments)
        return result.err if result.status else None

    return command


def reading(source):
    """Opens the data and reads every sample."""

    def command():
        shutil.rmtree("home", ignore_errors=True)
        try:
            dataset = open_dataset(source, split=False)
            for split in (dataset.train, dataset.test):
                for sample in range(len(split)):
                    split.read(sample)
        except ZooError as error:
            return str(error)
        return "\n".join(dataset.skipped) or None

    return command


@pytest.fixture(scope="module")
def trained(tmp_path_factory):
    folder = tmp_path_factory.mktemp("trained")
    write_photos(folder / "photos", {"red": 5, "green": 5})
    settings = "model.widths=[4]", "model.hidden=4", "--max-steps", 1, "--data", folder / "photos"
    succeed("train", "cnn", *settings, "--out", folder / "run")
    succeed("export", folder / "run", "-o", folder / "net.onnx")
    succeed("convert", "onnx", folder / "net.onnx", "-o", folder / "net.safetensors")
    return folder


@pytest.fixture
def files(trained):
    shutil.copytree(trained, ".", dirs_exist_ok=True)


@pytest.mark.usefixtures("files")
def test_weights_are_never_taken_when_changed():
    file = "run/best.safetensors"
    taken = survives(file, zoo("predict", file, "photos/red/0.png"))
    # A change to the checksum's own key, or to the header's padding, leaves the content as it was.
    assert len(taken) <= TRIALS // 50


def with_odd_header(content, random):
    """A whole file without a checksum, in whose header one value is replaced."""
    Path("original").write_bytes(content)
    with safe_open("original", "np") as file:
        header = json.loads(file.metadata()["zoo"])
    del header["image_shape"], header["mean"], header["std"]

    def places(value):
        for key in value if isinstance(value, dict) else range(len(value)):
            yield value, key
            if isinstance(value[key], dict | list):
                yield from places(value[key])

    owner, key = random.choice(list(places(header)))
    owner[key] = random.choice(ODD_VALUES)
    save_file(load_file("original"), "changed", {"zoo": json.dumps(header)})
    return Path("changed").read_bytes()


@pytest.mark.usefixtures("files")
@pytest.mark.parametrize("file", ["run/best.safetensors", "net.safetensors"])
def test_odd_headers(file):
    survives(file, zoo("predict", file, "photos/red/0.png"), change=with_odd_header)


@pytest.mark.usefixtures("files")
def test_odd_checkpoints(monkeypatch):
    monkeypatch.setattr("zoo.training.curves.draw_curves", lambda *arguments: None)
    resume = zoo("train", "--resume", "run")
    survives("run/last.safetensors", resume, change=with_odd_header, named="Error: ")


@pytest.mark.usefixtures("files")
def test_onnx():
    survives("net.onnx", zoo("predict", "net.onnx", "photos/red/0.png"))


@pytest.mark.skipif(not CAFFE.exists(), reason="needs ../shared/data")
@pytest.mark.parametrize("file", ["det2.prototxt", "det2.caffemodel"])
def test_caffe(file):
    shutil.copytree(CAFFE, ".", dirs_exist_ok=True, copy_function=shutil.copyfile)
    convert = zoo("convert", "caffe", "det2.prototxt", "det2.caffemodel", "-o", "out.onnx")
    survives(file, convert, named="det2.")


@pytest.mark.usefixtures("files")
@pytest.mark.parametrize("ending", ["jpg", "png", "webp", "bmp", "tif", "gif", "ppm", "avif"])
def test_images(ending):
    Image.open("photos/red/0.png").resize((24, 16)).save(file := f"picture.{ending}")
    survives(file, zoo("predict", "run", file))


@pytest.mark.usefixtures("files")
@pytest.mark.parametrize("file", ["train-00000.shard", "train.index", "train.crc", "shards.json"])
def test_shards_give_no_wrong_pixel(file):
    succeed("data", "pack", "photos", "-o", "packed")
    read = reading("packed")

    def command():
        message = read()
        assert message or samples("packed") == expected
        return message

    expected = samples("packed")
    survives(f"packed/{file}", command, named="packed")


@pytest.mark.parametrize("pack", [bytes, gzip.compress], ids=["plain", "gzip"])
@pytest.mark.parametrize("file", ["train-images-idx3-ubyte", "train-labels-idx1-ubyte"])
def test_idx(file, pack):
    images = struct.pack(">4I", 0x803, 6, 4, 4) + bytes(range(96))
    Path("train-images-idx3-ubyte").write_bytes(pack(images))
    Path("train-labels-idx1-ubyte").write_bytes(pack(struct.pack(">2I", 0x801, 6) + b"\0\1" * 3))
    survives(file, reading(Path.cwd()), named=str(Path.cwd()))


@pytest.mark.parametrize("save", [np.savez, np.savez_compressed])
def test_npz(save):
    save("set.npz", x=np.arange(96, dtype=np.uint8).reshape(6, 4, 4), y=np.arange(6) % 2)
    survives("set.npz", reading("set.npz"))


def test_lmdb():
    lmdb = pytest.importorskip("lmdb")
    with lmdb.open("set.mdb", subdir=False) as database, database.begin(write=True) as transaction:
        for number in range(60):  # One channel of 8x8, 64 bytes, and a label.
            datum = b"\x08\x01\x10\x08\x18\x08\x22\x40" + bytes(64) + bytes([0x28, number % 2])
            transaction.put(b"%08d" % number, datum)

    def in_one_page(content, random):
        at = random.randrange(0, len(content), 4096)
        page = mutated(content[at : at + 4096], random).ljust(4096)[:4096]
        return content[:at] + page + content[at + 4096 :]

    survives("set.mdb", reading("set.mdb"), change=in_one_page)


@pytest.mark.usefixtures("files")
def test_npy():
    np.save(file := io.BytesIO(), np.zeros((8, 8, 3), np.uint8))
    Path("input.npy").write_bytes(file.getvalue())
    survives("input.npy", zoo("predict", "run", "input.npy"))


@pytest.mark.usefixtures("files")
@pytest.mark.parametrize("kind", ["zip", "tar", "gztar", "xztar", "bztar"])
def test_archives(kind):
    file = Path(shutil.make_archive("set", kind, "photos")).name
    survives(file, reading(file), named=str(Path.cwd()))


@pytest.mark.usefixtures("files")
@pytest.mark.parametrize(
    "row", ["{0}.5,-{0},{1}", "photos/{1}/{0}.png,{1}", "photos/{1}/{0}.png 1"]
)
def test_tables_and_lists(row):
    rows = [row.format(number, name) for number in range(5) for name in ("red", "green")]
    Path("set.csv").write_text("\n".join(rows))
    survives("set.csv", reading("set.csv"), named="/")  # The table, or a path in it.


@pytest.mark.usefixtures("files")
def test_recipes():
    survives("run/recipe.yaml", zoo("show", "run/recipe.yaml"), named="Error: ")


@pytest.mark.usefixtures("files")
def test_metrics():
    survives("run/metrics.jsonl", zoo("compare", "run", "--json"), named="run")
