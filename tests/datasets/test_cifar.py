import gzip
import os
import tarfile

import pytest

from zoo.datasets import open_dataset
from zoo.datasets.readers import cifar
from zoo.errors import ZooError


def refused(path, message):
    with pytest.raises(ZooError, match=message) as caught:
        open_dataset(str(path))
    assert str(path) in str(caught.value)


def test_a_folder_and_its_parent_are_the_same_source(tiny, monkeypatch):
    folder = tiny.folder()
    monkeypatch.chdir(tiny.root)
    for source in (str(folder), "data"):
        dataset = open_dataset(source)
        tiny.check(dataset)
        assert dataset.source == str(folder.resolve())
        assert dataset.image_shape == (3, 32, 32)


@pytest.mark.parametrize(("compression", "prefix"), [("gz", "a/b/"), ("xz", "./"), ("", "")])
def test_repacked_archives(tiny, compression, prefix):
    tiny.files = {name.upper(): content for name, content in reversed(tiny.files.items())}
    tiny.files |= {"._data_batch_1.bin": b"resource fork", "readme.html": b"<p>"}
    tiny.check(open_dataset(str(tiny.archive(compression, prefix))))


def test_the_fingerprint_follows_the_content_alone(tiny):
    seen = [open_dataset(str(tiny.folder())).fingerprint]
    assert open_dataset(str(tiny.archive())).fingerprint == seen[0]
    for name, position in [("data_batch_5.bin", -1), ("test_batch.bin", 0), ("test_batch.bin", 9)]:
        tiny.files[name] = bytearray(tiny.files[name])
        tiny.files[name][position] ^= 1
        seen.append(open_dataset(str(tiny.archive())).fingerprint)
    assert len(set(seen)) == 4


def test_class_names_as_an_editor_saves_them(tiny):
    lines = "\r\n\r\n".join(f" {name.title()}" for name in cifar.INFO.classes)
    tiny.files["batches.meta.txt"] = lines.encode("utf-8-sig")
    assert open_dataset(str(tiny.archive())).classes == cifar.INFO.classes
    tiny.files["batches.meta.txt"] = "\n".join("ABCDEFGHIJÉ").encode()
    assert open_dataset(str(tiny.archive())).classes == tuple("ABCDEFGHIJÉ")


@pytest.mark.parametrize("form", ["folder", "archive"])
@pytest.mark.parametrize(
    ("name", "damage", "message"),
    [
        ("data_batch_2.bin", lambda data: data[:-1], "data_batch_2.bin is truncated"),
        ("data_batch_2.bin", lambda data: data[:3073], "1 images where the other batches have 4"),
        ("test_batch.bin", lambda data: b"", "test_batch.bin is truncated"),
        ("test_batch.bin", lambda data: b"\x0a" + data[1:], "image 1 has the label 10"),
        ("data_batch_4.bin", None, "lacks data_batch_4.bin"),
        ("batches.meta.txt", lambda _: "a\nb".encode("utf-16"), "not UTF-8"),
        ("batches.meta.txt", lambda _: b"cat\ncat", "different"),
    ],
)
def test_damaged_files(tiny, form, name, damage, message):
    content = tiny.files.pop(name, None)
    if damage:
        tiny.files[name] = damage(content)
    refused(getattr(tiny, form)(), message)


def test_sizes_beside_full_batches(tiny):
    folder = tiny.folder()
    for name in cifar.TRAIN_FILES:
        os.truncate(folder / name, 10_000 * 3073)
    refused(folder, "test_batch.bin is truncated: it has 3 images")
    os.truncate(folder / "test_batch.bin", 10_001 * 3073)
    refused(folder, "larger than a batch")


@pytest.mark.parametrize("form", ["folder", "archive"])
def test_the_python_version_is_named(tiny, form):
    tiny.files = {name.removesuffix(".bin"): b"\x80\x02}" for name in tiny.files}
    refused(getattr(tiny, form)(), "Python version.*cifar-10-binary.tar.gz")


def test_other_things_than_cifar(tmp_path):
    refused(tmp_path, "holds no images, and no other data")
    (tmp_path / "page.tar.gz").write_text("<html>Not found</html>")
    refused(tmp_path / "page.tar.gz", "not a tar archive")
    os.mkfifo(tmp_path / "pipe")
    refused(tmp_path / "pipe", "not a regular file")


def test_a_cut_or_altered_archive(tiny):
    path = tiny.archive()
    whole = path.read_bytes()
    path.write_bytes(whole[: len(whole) // 2])
    refused(path, "truncated or damaged")
    path.write_bytes(whole[:-8] + bytes([whole[-8] ^ 1]) + whole[-7:])
    refused(path, "CRC")


@pytest.mark.parametrize(
    ("names", "message"),
    [
        (["../escaped"], "outside its own folder"),
        (["/escaped"], "outside its own folder"),
        (["copy/test_batch.bin"], "two members"),
        ([str(number) for number in range(300)], "more than 256 entries"),
    ],
)
def test_unwelcome_members(tiny, names, message):
    refused(tiny.archive(extra=map(tarfile.TarInfo, names)), message)


def test_a_link_is_not_followed(tiny):
    del tiny.files["test_batch.bin"]
    link = tarfile.TarInfo("test_batch.bin")
    link.type, link.linkname = tarfile.SYMTYPE, "cifar-10-batches-bin/data_batch_1.bin"
    refused(tiny.archive(extra=[link]), "link")


@pytest.mark.parametrize("kind", [tarfile.REGTYPE, tarfile.XHDTYPE, tarfile.GNUTYPE_LONGNAME])
def test_a_huge_member_is_refused_from_its_header(tmp_path, kind):
    member = tarfile.TarInfo("data_batch_1.bin")
    member.type, member.size = kind, 2**40
    path = tmp_path / "huge.tar.gz"
    path.write_bytes(gzip.compress(member.tobuf(tarfile.GNU_FORMAT)))
    refused(path, "1,099,511,627,776 bytes")
