"""`zoo eval`, `zoo compare`, and what a run shows as it goes."""

import re
import shutil
import time
from pathlib import Path

import numpy as np
import pytest
from safetensors.numpy import save_file
from tiny_run import tensors, train, write_photos, write_recipe
from zoo_command import fail, metrics, report, succeed

from zoo.datasets import Loader, open_dataset
from zoo.training.class_counts import describe_counts
from zoo.training.confusion import Confusion
from zoo.training.trainer import Trainer
from zoo.weights import read_header


@pytest.fixture(autouse=True)
def files(in_empty_folder):
    write_recipe()


def test_the_report_is_what_numpy_finds(no_curves):
    train("run", "model.norm=false")
    header, w = read_header(Path("run/best.safetensors")), tensors("run", "best")
    test = open_dataset("digits").test
    x = (test.images[..., 0] / 255 - header.mean[0]) / header.std[0]
    windows = np.lib.stride_tricks.sliding_window_view(x, (3, 3), (1, 2))[:, ::2, ::2]
    x = (
        np.einsum("nhwij,kij->nkhw", windows, w["conv.weight"][:, 0])
        + w["conv.bias"][:, None, None]
    )
    x = np.tanh(np.tanh(x).reshape(len(x), -1) @ w["mix.weight"].T + w["mix.bias"])
    order = np.argsort(-(x @ w["fc.weight"].T + w["fc.bias"]))
    predicted, labels = order[:, 0], test.labels
    recall = [np.mean(predicted[labels == c] == c) for c in range(10)]
    precision = [
        np.mean(labels[predicted == c] == c) if c in predicted else None for c in range(10)
    ]

    scores = report("eval", "run", "--trust-code", "--batch-size", 100)
    assert scores["accuracy"] == np.mean(predicted == labels)
    assert scores["top5_accuracy"] == (order[:, :5] == labels[:, None]).any(1).mean()
    assert scores["balanced_accuracy"] == pytest.approx(np.mean(recall))
    assert [row["recall"] for row in scores["classes"]] == recall
    assert [row["precision"] for row in scores["classes"]] == precision
    assert sum(pair["samples"] for pair in scores["confusions"]) == np.sum(predicted != labels)


def test_a_run_is_scored_on_its_own_held_out_images_and_others_by_name(monkeypatch):
    monkeypatch.setattr("zoo.training.curves.draw_curves", lambda *arguments: None)
    write_photos("photos", {"red": 10, "green": 15, "$blue$": 20})
    train("run", "--data", "photos", "--batch-size", 8, "--epochs", 3)
    own = report("eval", "run", "--trust-code")
    assert (own["samples"], own["picture"]) == (9, "run/confusion.png")
    assert Path("run/confusion.png").read_bytes().startswith(b"\x89PNG")
    monkeypatch.setattr(Confusion, "draw", lambda *arguments: None)
    shutil.copytree("photos", "moved")
    assert report("eval", "run", "--trust-code", "--data", "moved")["samples"] == 9
    shutil.copy("photos/red/1.png", "photos/red/new.png")
    assert report("eval", "run", "--trust-code")["loss"] == own["loss"]
    write_photos("only", {"red": 3})
    other = report("eval", "run", "--trust-code", "--data", "only")
    assert other["classes"] == [{"name": "red", "samples": 3, "precision": 1, "recall": 1}]
    Path("photos/red/0.png").write_bytes(b"not a picture")
    Path("only/red/0.png").write_bytes(b"not a picture")
    other = report("eval", "run", "--trust-code", "--data", "only")
    assert (other["samples"], other["skipped"]) == (2, 1)
    assert train("again", "--data", "photos", "--batch-size", 8, "--epochs", 1)["skipped"] == 1
    write_photos("strange", {"red": 3, "grey": 3})
    assert "grey" in fail("eval", "run", "--trust-code", "--data", "strange")
    assert "no use for epochs" in fail("eval", "run", "epochs=4")


def test_equal_scores_are_not_all_right(no_curves):
    train("run", "--max-steps", 1)
    blank = {name: 0 * array if "fc" in name else array for name, array in tensors("run").items()}
    header = read_header(Path("run/last.safetensors")).model_dump_json()
    save_file(blank, "run/last.safetensors", {"zoo": header})
    scores, labels = report("eval", "run/last.safetensors", "--trust-code"), open_dataset("digits")
    assert scores["accuracy"] == np.mean(labels.test.labels == 0)
    assert scores["top5_accuracy"] == np.mean(labels.test.labels < 5)


def test_many_classes_are_listed_from_the_worst():
    labels = np.arange(20_000)
    predicted = np.where(labels == 77, 5, labels)
    rows = Confusion([f"c{n}" for n in labels], labels, predicted).by_class()
    lines = Confusion.table(rows).splitlines()
    assert lines[1].split() == ["c77", "1", "-", "0.0%"]
    assert len(lines) < 30


def test_compare(monkeypatch):
    with monkeypatch.context() as patch:
        patch.setattr("zoo.training.curves.draw_curves", lambda *arguments: None)
        train("slow", "lr=0.01")
        train("[b]$fast_^$", "--epochs", 3, "ema=0.5")
    runs = ("slow", "[b]$fast_^$")
    found = report("compare", *runs)
    assert found["differences"] == {
        "epochs": [2, 3],
        "optimizer.lr": [0.01, 0.3],
        "ema": [None, 0.5],
    }
    for run, entry in zip(runs, found["runs"], strict=True):
        assert entry["final"] == metrics(run)[-1]
        assert entry["best"]["val_loss"]["value"] == min(row["val_loss"] for row in metrics(run))
    assert Path(found["picture"]).read_bytes().startswith(b"\x89PNG")
    monkeypatch.setattr("zoo.training.comparison.draw_panels", lambda *arguments: None)
    text = succeed("compare", *runs).out
    assert re.search(r"optimizer.lr +0.01 +0.3", text)
    assert runs[1] in text
    assert "not a run folder" in fail("compare", "slow", "nowhere")


def test_compare_keeps_sections_together_and_ranks_no_rbm(no_curves, monkeypatch):
    monkeypatch.setattr("zoo.training.comparison.draw_panels", lambda *arguments: None)
    train("classifier")
    succeed("train", "rbm", "--data", "digits", "model.hidden=4", "--epochs", 1, "--out", "rbm")
    found = report("compare", "classifier", "rbm")
    sections = [key.partition(".")[0] for key in found["differences"]]
    assert sections == sorted(sections, key=sections.index)
    assert [bool(run["best"]) for run in found["runs"]] == [True, False]


def test_class_names_cannot_steer_the_terminal():
    for counts in ([2, 2], [2, 3]):
        [line] = describe_counts(["\x1b[2J", "a\0b"], np.array(counts), balanced=False)
        assert line.isprintable()
        assert r"a\x00b" in line


def test_slow_checkpoints_are_written_less_often(monkeypatch, no_curves):
    """On a clock where an epoch takes 12 s and a checkpoint 1 s, which is 3% of 33 s."""
    now, saved, take_step = [1.0], [], Trainer.take_step

    def slow_step(trainer, batch):
        now[0] += 3
        take_step(trainer, batch)

    def slow_save(recorder, checkpoint):
        now[0] += 1
        saved.append(checkpoint.header.step // 4)

    monkeypatch.setattr(time, "perf_counter", lambda: now[0])
    monkeypatch.setattr(Trainer, "take_step", slow_step)
    monkeypatch.setattr("zoo.training.recorder.Recorder.save", slow_save)
    train("run", "--epochs", 8)
    assert saved == [1, 4, 7, 8]


def test_progress_shows_the_share_of_time_spent_waiting_for_data(monkeypatch, no_curves):
    """On a clock that moves only while a batch is made, and three times as much in a step."""
    now, epoch, take_step = [0.0], Loader.epoch, Trainer.take_step

    def slow_batches(loader, *arguments):
        for batch in epoch(loader, *arguments):
            now[0] += 20
            yield batch

    def slow_step(trainer, batch):
        now[0] += 60
        take_step(trainer, batch)

    monkeypatch.setattr(time, "perf_counter", lambda: now[0])
    monkeypatch.setattr(Loader, "epoch", slow_batches)
    monkeypatch.setattr(Trainer, "take_step", slow_step)
    said = succeed("train", "tiny.yaml", "--epochs", 1).err
    assert set(re.findall(r"data wait (\d+)%", said)) == {"25"}
