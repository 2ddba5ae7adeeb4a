"""Running text, labelled texts and words."""

import csv
import io
import tarfile

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from zoo.datasets.labelled_text import Columns, Texts, open_labelled_texts
from zoo.datasets.text import encode_characters, open_text
from zoo.datasets.text_loaders import IGNORED, Streams, TextLoader, held_out_streams
from zoo.datasets.words import UNKNOWN, WordEncoder, choose_vocabulary, split_words
from zoo.errors import ZooError

PAIRS = [(f'A "fine", long\nfilm, number {n}', "good") for n in range(5)]
PAIRS += [(f"Dull; très dull {n}", "bad") for n in range(5)]


def write(root, files):
    for name, content in files.items():
        (root / name).parent.mkdir(parents=True, exist_ok=True)
        (root / name).write_bytes(content if isinstance(content, bytes) else content.encode())
    return str(root)


def as_table(rows, **dialect):
    text = io.StringIO()
    csv.writer(text, **dialect).writerows(rows)
    return text.getvalue()


def pairs(data, *splits):
    return sorted(
        (text, data.classes[label])
        for split in splits or (data.train, data.test)
        for text, label in zip(split.texts, split.labels, strict=True)
    )


def test_text_is_the_same_however_it_was_saved(tmp_path):
    write(tmp_path, {"a": "café\nभारत\n", "b": "\ufeffcafe\u0301\r\nभारत\r\n"})
    plain, windows = open_text(str(tmp_path / "a")), open_text(str(tmp_path / "b"))
    assert windows.text == plain.text == "café\nभारत\n"
    assert windows.fingerprint == plain.fingerprint


def test_a_folder_is_its_files_in_order_without_junk(tmp_path):
    files = {"b.txt": "two\n", "a.md": "one", "c/d": "three", ".DS_Store": b"\0\xff", "e": ""}
    assert open_text(write(tmp_path, files)).text == "one\ntwo\nthree"


@pytest.mark.parametrize(
    ("content", "cause"),
    [("a\ncafé".encode("latin-1"), "line 2 has the byte 0xe9"), ("ab".encode("utf-16-le"), "zero")],
)
def test_other_encodings_are_named(tmp_path, content, cause):
    with pytest.raises(ZooError, match=f"old.txt is not UTF-8 text: .*{cause}"):
        open_text(write(tmp_path, {"fine.txt": "fine", "old.txt": content}))


@given(st.text())
@settings(derandomize=True, max_examples=50, deadline=None)
def test_characters_come_back_from_their_numbers(text):
    vocabulary = sorted(set(text))
    assert "".join(vocabulary[n] for n in encode_characters(text, vocabulary, "It")) == text


@pytest.mark.parametrize(
    "content",
    [
        as_table([("text", "label"), *PAIRS]),
        as_table(PAIRS),
        as_table([pair[::-1] for pair in [("Kommentar", "Urteil"), *PAIRS]], delimiter=";"),
        "\ufeffMy reviews\r\n\r\n" + as_table([("Review", "Sentiment"), *PAIRS, ("", "")]),
        as_table([("id", "Label", "Text"), *((n, b, a) for n, (a, b) in enumerate(PAIRS))]),
        as_table([*PAIRS[:-1], (PAIRS[-1][0], " BAD "), ("Not judged yet", "")], delimiter="\t"),
    ],
)
def test_tables_as_people_save_them(tmp_path, content):
    write(tmp_path, {"reviews.csv": content})
    data = open_labelled_texts(str(tmp_path / "reviews.csv")).divided()
    assert pairs(data) == sorted(PAIRS)
    assert (data.classes, sorted(data.test.labels)) == (("bad", "good"), [0, 1])


def test_numbered_and_missing_labels(tmp_path, capsys):
    rows = [
        ("text", "label"),
        *zip("abcdef", ["10", "2.0", "NaN", "2", "#N/A", "10.0"], strict=True),
    ]
    data = open_labelled_texts(write(tmp_path, {"a.csv": as_table(rows)}))
    assert (data.classes, data.train.labels.tolist()) == (("2", "10"), [1, 0, 0, 1])
    assert "at lines 4, 6" in capsys.readouterr().err


def test_unclear_columns_must_be_named(tmp_path):
    source = write(tmp_path, {"a.csv": as_table([("a", "b", "c"), *((*p, 1) for p in PAIRS)])})
    with pytest.raises(ZooError, match=r"a, b, c\. Add task.text_column"):
        open_labelled_texts(source)
    assert pairs(open_labelled_texts(source, Columns("A", 2))) == sorted(PAIRS)
    with pytest.raises(ZooError, match=r"task\.label_column is 4"):
        open_labelled_texts(source, Columns("a", 4))


@pytest.mark.parametrize(
    ("files", "message"),
    [
        ({"a.csv": "text,label\na,x\nb,y\nc, d,x\ne,y\n"}, "line 4, has 3 cells"),
        ({"a.csv": "text,label\na,x\nb,x\n"}, "only the class 'x'"),
        ({"a.csv": "text,label\na,x\nb,y\n"}, "none can be held out"),
        ({"a.csv": "just\nlines\n"}, "no table of texts and labels"),
        ({"a.txt": "loose", "b.txt": "files"}, "no labelled texts"),
        ({"x/a.txt": "fine", "y/b.txt": b"\xff"}, "b.txt is not UTF-8"),
    ],
)
def test_bad_labelled_texts_are_explained(tmp_path, files, message):
    with pytest.raises(ZooError, match=message):
        open_labelled_texts(write(tmp_path, files)).divided()


def test_class_folders(tmp_path):
    files = {f"{label}/{n}.txt": text for n, (text, label) in enumerate(PAIRS)}
    source = write(tmp_path, files | {"README": "Not a review"})
    assert pairs(open_labelled_texts(source)) == sorted(PAIRS)
    assert len(open_labelled_texts(source).for_scoring().test) == len(PAIRS)


def test_imdb_reads_alike_packed_and_unpacked(tmp_path):
    names = ["train/pos/0_9", "train/neg/0_1", "train/unsup/0_0", "train/urls_pos", "test/pos/1_8"]
    folder = write(tmp_path / "aclImdb", {f"{name}.txt": name for name in names} | {"README": ""})
    with tarfile.open(tmp_path / "imdb.tar.gz", "w:gz") as archive:
        archive.add(folder, "aclImdb")
    for source in (folder, str(tmp_path / "imdb.tar.gz")):
        data = open_labelled_texts(source)
        assert pairs(data, data.train) == [("train/neg/0_1", "neg"), ("train/pos/0_9", "pos")]
        assert pairs(data, data.test) == [("test/pos/1_8", "pos")]


@pytest.mark.parametrize(
    ("text", "words"),
    [
        ("Don\u2019t<br /><br />GO, 'now'!", ["don't", "go", ",", "'", "now", "'", "!"]),
        ("हिन्दी भाषा", ["हिन्दी", "भाषा"]),
        ("很好ok 👍", ["很", "好", "ok", "👍"]),
    ],
)
def test_words(text, words):
    assert split_words(text) == words


def test_long_texts_keep_both_ends_and_batches_have_few_widths():
    vocabulary = choose_vocabulary(["z z z a a b b once"], 3)
    assert vocabulary == (UNKNOWN, "z", "a")
    encoder = WordEncoder(vocabulary, 5)
    tokens, lengths = encoder.pad([encoder.encode(t) for t in ("a a b b b b z z z", "", "z b")])
    assert tokens.tolist() == [[2, 2, 1, 1, 1], [0] * 5, [1, 0, 0, 0, 0]]
    assert lengths.tolist() == [5, 1, 2]
    encoder = WordEncoder(vocabulary, 400)
    assert len({encoder.pad([np.zeros(n, np.int32)])[0].shape for n in range(1, 401)}) == 7


@given(st.integers(2, 200), st.integers(1, 7), st.integers(1, 9))
@settings(derandomize=True, max_examples=40, deadline=None)
def test_held_out_streams_ask_for_each_token_once(count, streams, window):
    batches = list(held_out_streams(np.arange(count), streams, window, np.arange, "cpu"))
    inputs, targets = (np.hstack([batch[part].numpy() for batch in batches]) for part in (0, 1))
    asked = targets != IGNORED
    assert targets[asked].tolist() == (inputs[asked] + 1).tolist() == list(range(1, count))


def test_training_streams_go_on_from_batch_to_batch():
    streams = Streams(np.arange(103), 4, 5, 0, np.arange, "cpu")
    first, second = (np.hstack([x.numpy() for x, _ in streams.epoch(epoch)]) for epoch in (0, 1))
    assert first.flatten().tolist() == ((first[0, 0] + np.arange(100)) % 103).tolist()
    assert first[0, 0] != second[0, 0]


def test_an_epoch_of_texts_has_each_once_with_little_padding():
    lengths = np.random.default_rng(0).integers(1, 100, 203)
    texts = Texts(["a " * length for length in lengths], np.arange(203))
    loader = TextLoader(texts, WordEncoder([UNKNOWN, "a"], 100), 8, np.arange, "cpu", seed=0)
    batches = [[part.numpy() for part in batch] for batch in loader.epoch(0)]
    assert [len(labels) for *_, labels in batches] == list(map(loader.size, range(len(loader))))
    assert sorted(np.concatenate([labels for *_, labels in batches])) == list(range(203))
    assert all((tokens.sum(1) == lengths[labels]).all() for tokens, _, labels in batches)
    assert sum(tokens.size for tokens, *_ in batches) < 1.5 * lengths.sum()
