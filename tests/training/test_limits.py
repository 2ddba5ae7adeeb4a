"""Input that is far too large is refused by name, under caps on memory and processor time."""

import gzip
import io
import json
import os
import struct
import zipfile
import zlib
from pathlib import Path

import numpy as np
import pytest
from confined import refusal
from safetensors.numpy import load_file, save_file

from zoo.weights import read_header

TERABYTE = 10**12
EIGHT_GIB = 8 * 2**30


def sparse(name, start=b""):
    """A file that takes no room on the disk, and too much in memory."""
    Path(name).write_bytes(start)
    os.truncate(name, len(start) + EIGHT_GIB)
    return name


def tensor_header(size):
    text = json.dumps({"w": {"dtype": "U8", "shape": [size], "data_offsets": [0, size]}}).encode()
    return struct.pack("<Q", len(text)) + text


def write(name, content):
    Path(name).write_bytes(content)
    return name


def idx(pack):
    write("labels-idx1-ubyte", struct.pack(">2I", 0x801, 1) + b"\0")
    return write("images-idx3-ubyte", pack(struct.pack(">4I", 0x803, 10**6, 1000, 1000)))


def npy():
    facts = {"descr": "u1", "fortran_order": False, "shape": (10**6, 1000, 1000)}
    np.lib.format.write_array_header_1_0(file := io.BytesIO(), facts)
    return file.getvalue()


def zipped(name, members):
    with zipfile.ZipFile(name, "w", zipfile.ZIP_DEFLATED, compresslevel=4) as archive:
        for member, content in members.items():
            archive.writestr(member, content)
    return name


def png():
    def chunk(body):
        return struct.pack(">I", len(body) - 4) + body + struct.pack(">I", zlib.crc32(body))

    header = chunk(b"IHDR" + struct.pack(">2I5B", 10**6, 10**6, 8, 0, 0, 0, 0))
    return write("huge.png", b"\x89PNG\r\n\x1a\n" + header + chunk(b"IDAT" + zlib.compress(b"")))


def shards():
    write("shards.json", b'{"format_version": 1, "classes": [], "indexes": {"train": ""}}')
    sparse("train.index")
    return "."


IMAGES, TEXT, TEXTS = (("train", name, "--data") for name in ("mlp", "char-rnn", "lstm"))
# The command, what makes its last argument, and a part of the message.
CASES = {
    "weights that claim a terabyte": (
        ("eval",),
        lambda: write("w.safetensors", tensor_header(TERABYTE)),
        "cut short",
    ),
    "a header of a terabyte": (
        ("eval",),
        lambda: write("w.safetensors", struct.pack("<Q", TERABYTE) + b"{}"),
        "cut short",
    ),
    "weights": (("eval",), lambda: sparse("w.safetensors", tensor_header(EIGHT_GIB)), "too large"),
    "onnx": (("eval",), lambda: sparse("net.onnx"), "larger than"),
    "prototxt": (("convert", "caffe", "-o", "o.onnx"), lambda: sparse("n.prototxt"), "larger than"),
    "recipe": (("show",), lambda: sparse("mine.yaml"), "over 64 KiB"),
    "idx": (IMAGES, lambda: idx(bytes), "does not hold"),
    "packed idx": (IMAGES, lambda: idx(gzip.compress), "does not hold"),
    "npz": (IMAGES, lambda: zipped("set.npz", {"x.npy": npy(), "y.npy": npy()}), "damaged"),
    "shards": (IMAGES, shards, "too large"),
    "table": (IMAGES, lambda: sparse("set.csv"), "too large"),
    "a line without end": (
        IMAGES,
        lambda: write("set.csv.gz", gzip.compress(b"1" * 2**20) * 4000),
        "a line of over",
    ),
    "rows without end": (
        IMAGES,
        lambda: write("set.csv.gz", gzip.compress((b"cat," + b"0" * 4091 + b"\n") * 2**10) * 4000),
        "times its size",
    ),
    "text": (TEXT, lambda: sparse("book.txt"), "too large"),
    "labelled texts": (TEXTS, lambda: sparse("set.csv"), "too large"),
    "archived texts": (
        TEXTS,
        lambda: zipped("set.zip", {f"{n % 2}/{n}": b"a" * 2**23 for n in range(9)}),
        "times its size",
    ),
}


@pytest.mark.parametrize("case", CASES)
def test_a_file_that_is_too_large(case):
    command, make, cause = CASES[case]
    message = refusal(*command, name := make())
    assert name in message and cause in message


def test_inputs_that_claim_a_terabyte(finished_run):
    assert "huge.png" in refusal("predict", finished_run, png())
    assert "huge.npy" in refusal("predict", finished_run, write("huge.npy", npy()))


@pytest.mark.parametrize(
    "options", [{"layers": 10**9}, {"hidden": 65536, "layers": 100}, {"hidden": 10**30}]
)
def test_a_header_that_asks_for_a_huge_model(finished_run, options):
    header = read_header(finished_run / "best.safetensors").model_dump(mode="json")
    header["recipe"]["model"] = {"name": "char-rnn", **options}
    save_file(load_file(finished_run / "best.safetensors"), "w", {"zoo": json.dumps(header)})
    assert refusal("eval", "w").startswith("Error: w ")


@pytest.mark.parametrize(
    "settings",
    [
        pytest.param(("depth=8", "image_size=4096"), id="the batch"),
        pytest.param(("depth=8", "image_size=128"), id="the activations"),
        pytest.param(("depth=8", "image_size=128", "--eager"), id="the activations, eagerly"),
    ],
)
def test_a_batch_that_is_too_large(settings):
    message = refusal("train", "resnet", *settings, "--data", "digits", "--batch-size", 1400)
    assert "memory" in message and "--batch-size" in message
