"""Every recipe of the zoo learns data that is made here, and its run can be used."""

import contextlib
import math
from pathlib import Path

import numpy as np
import pytest
from PIL import Image
from zoo_command import fail, metrics, report, succeed
from zoo_runs import SMALL, WORDS, bars, write_data

from zoo import engine
from zoo.inference import open_model
from zoo.inference.sample import choose, sample_images
from zoo.models.cifar_fast import CifarFast

pytestmark = pytest.mark.usefixtures("no_curves", "data")


@pytest.fixture
def data(tmp_path):
    write_data(tmp_path)


@pytest.fixture(scope="module")
def writer(tmp_path_factory):
    """A trained char-rnn, in a folder with its data."""
    folder = tmp_path_factory.mktemp("writer")
    write_data(folder)
    with contextlib.chdir(folder), pytest.MonkeyPatch.context() as patch:
        patch.setattr("zoo.training.curves.draw_curves", lambda *arguments: None)
        train(*SMALL["char-rnn"], "epochs=8", "optimizer.lr=0.03")
    return folder / "run"


def train(*arguments):
    return report("train", *arguments, "--out", "run")


@pytest.mark.parametrize(
    "recipe",
    [
        ("mnist/mlp", "model.widths=[32]"),
        ("mnist/cnn", "model.widths=[8,8]"),
        ("cifar10/alexnet",),
        ("cifar10/resnet-paper", "model.depth=8", "augmentation.shift=1"),
        ("cifar10/fast", "model.widths=[32,32]", "optimizer.lr=2"),
    ],
    ids=lambda recipe: recipe[0],
)
def test_classifiers_learn(recipe):
    last = train(*recipe, "--data", "colours.npz", "epochs=4", "batch_size=32")
    assert last["val_accuracy"] > 0.9


def test_the_fast_stem_whitens_and_views_are_averaged():
    noise = np.random.default_rng(0).standard_normal((200, 3, 6, 6))
    images = engine.from_numpy((noise + noise.cumsum(1)).astype(np.float32))
    model = CifarFast(3, (6, 6), widths=(24,), test_views=6).eval()
    model.initialise_from(images)
    with engine.no_grad():
        stem = (model.whiten(images) - model.whiten.bias[:, None, None]).numpy()
        patches = stem.transpose(1, 0, 2, 3).reshape(24, -1)
        covariance = patches @ patches.T / patches.shape[1]
        np.testing.assert_allclose(covariance, np.kron([[1, -1], [-1, 1]], np.eye(12)), atol=0.01)

        averaged, model.test_views = model(images[:2]).numpy(), 1
        padded = np.pad(images[:2].numpy(), [(0, 0), (0, 0), (1, 1), (1, 1)], "reflect")
        views = [padded[..., k : k + 6, k : k + 6][..., ::s] for k in (0, 1, 1, 2) for s in (1, -1)]
        expected = np.mean([model(engine.from_numpy(view.copy())).numpy() for view in views], 0)
    np.testing.assert_allclose(averaged, expected, atol=1e-5)


def test_char_rnn_learns_to_spell(writer):
    # The only uncertainty is which word comes next.
    floor = math.log(len(WORDS)) / np.mean([len(word) + 1 for word in WORDS])
    loss = metrics(writer)[-1]["val_loss"]
    assert 0.85 * floor < loss < 1.3 * floor
    options = ("--prompt", "гам", "--length", 60, "--temperature", 0.8, "--top-k", 5)
    text = succeed("sample", writer, *options, "--seed", 1).out
    assert text.startswith("гамма ")
    assert len(text) == 3 + 60 + 1
    assert np.isin(text.split()[:-1], WORDS).mean() > 0.8
    assert succeed("sample", writer, *options, "--seed", 1).out == text
    assert succeed("sample", writer, *options, "--seed", 2).out != text


def test_scoring_text_carries_the_state_through_all_of_it(writer):
    text = " ".join(WORDS * 11)
    Path("other.txt").write_text(text, "utf-8")
    saved = open_model(writer)
    model, vocabulary = saved.build(None).eval(), saved.weights.header.vocabulary
    tokens = engine.tensor([[vocabulary.index(character) for character in text]])
    logits, _ = model(tokens[:, :-1], model.initial_state(1))
    expected = engine.nn.functional.cross_entropy(logits[0], tokens[0, 1:]).item()
    scores = report("eval", writer, "--data", "other.txt", "--precision", "fp32")
    assert (scores["loss"], scores["samples"]) == (pytest.approx(expected, 1e-4), len(text))


def test_training_carries_the_state_between_windows():
    # With windows of one, only the carried state can tell the two a's apart. Without it: 0.46.
    Path("runs.txt").write_text("aab" * 40)
    settings = ("batch_size=4", "task.window=1", "model.layers=1", "model.dropout=0", "lr=0.05")
    last = train("char-rnn", "--data", "runs.txt", *settings, "hidden=16", "epochs=8")
    assert last["train_loss"] < 0.15


def test_bad_text_and_options_are_explained(writer):
    Path("short.txt").write_text("To be, or not to be. " * 10)
    message = fail("train", "char-rnn", "--data", "short.txt")
    assert "short.txt is too short: it has 210 characters" in message
    assert "add --batch-size 3." in message
    Path("latin.txt").write_bytes("déjà".encode("latin-1"))
    assert "latin.txt is not UTF-8" in fail("train", "char-rnn", "--data", "latin.txt")
    assert not Path("runs").exists()
    assert "'Z' (U+005A), 'é' (U+00E9)" in fail("sample", writer, "--prompt", "alphaéZ")
    assert "--count does not apply" in fail("sample", writer, "--count", 3)
    assert "finite" in fail("sample", writer, "--temperature", "inf")


def test_temperature_and_top_k_shape_the_draws():
    logits, random = np.log(np.float32([0.1, 0.5, 0.15, 0.25])), np.random.default_rng(0)
    draws = [choose(logits, 0.5, 2, random) for _ in range(2000)]
    np.testing.assert_allclose(np.bincount(draws) / 2000, [0, 0.8, 0, 0.2], atol=0.03)
    assert choose(logits, 0, None, random) == 1


@pytest.mark.parametrize("persistent", [True, False])
def test_rbm_learns(persistent):
    chains = (f"task.persistent={persistent}", "task.k=5")
    train(*SMALL["rbm"], *chains, "epochs=60", "lr=0.15", "validate_every=200")
    first, *_, last = metrics("run")
    assert last["val_loss"] < min(first["val_loss"], 1)
    scores = report("eval", "run", "task.ais_temperatures=1000")
    # Independent pixels get -24.1, and no model can pass -log 8.
    assert -8 < scores["log_likelihood"] < -math.log(8) + 3 * scores["log_likelihood_spread"]
    samples = sample_images(open_model("run").build(None), steps=200, seed=0)
    assert np.median(((samples - bars()) ** 2).sum((2, 3)).min(1)) < 1
    assert Image.open("run/filters.png").size == (4 * 58, 4 * 58)


def test_gaussian_rbm_learns_and_draws():
    train(
        *SMALL["rbm"], "model.visible_units=gaussian", "epochs=20", "lr=0.03", "validate_every=200"
    )
    # The best that independent pixels of this deviation can do.
    independent = -64 * (7 / 64 / (2 * 0.3**2) + math.log(0.3 * math.sqrt(math.tau)))
    perfect = -64 * math.log(0.3 * math.sqrt(math.tau)) - math.log(8)
    likelihood = report("eval", "run", "task.ais_temperatures=1000")["log_likelihood"]
    assert independent + 20 < likelihood < perfect + 0.5
    for number in (1, 2):
        assert f"samples-{number}.png" in succeed("sample", "run", "--count", 6, "--steps", 9).out
    assert Image.open("samples-1.png").size == (3 * 58, 2 * 58)


def test_autoencoder_is_pretrained_unrolled_and_fine_tuned():
    train(*SMALL["autoencoder"], "task.pretrain_epochs=15", "epochs=10", "lr=0.02")
    losses = [row["val_loss"] for row in metrics("run")]
    assert len(losses) == 2 * 15 + 10
    # The mean image has an error of 7.
    assert losses[14] < 1
    assert losses[-1] < min(0.3, losses[29])
    assert report("eval", "run")["loss"] == pytest.approx(min(losses[30:]), 1e-4)
    assert Image.open("run/reconstructions.png").size == (16 * 58, 8 * 58)
    assert "cannot make samples" in fail("sample", "run")


def test_unrolling_keeps_what_the_machines_learnt():
    train(*SMALL["autoencoder"], "task.pretrain_epochs=5", "epochs=1", "lr=1e-9")
    *_, pretrained, unrolled = metrics("run")
    assert unrolled["val_loss"] == pytest.approx(pretrained["val_loss"], 1e-2)


@pytest.mark.parametrize("loss", ["plain", "least-squares"])
def test_gan_learns(loss):
    ring = np.pad(np.zeros((4, 4)), 2, constant_values=1)
    images = ring * np.random.default_rng(0).uniform(150, 250, (400, 1, 1))
    np.savez("rings.npz", x=images.astype(np.uint8), y=np.arange(400) % 2)
    train(*SMALL["gan"], "--data", "rings.npz", f"task.loss={loss}", "epochs=30", "lr=4e-3")
    samples = sample_images(open_model("run").build(None), seed=0)
    # An untrained generator is 0.34 away.
    assert np.abs(samples.mean(0) - images.mean(0) / 255).mean() < 0.15
    assert Image.open("run/samples.png").size == (10 * 58, 10 * 58)


def test_text_classifier_learns_and_predicts():
    assert train(*SMALL["text"], "epochs=6", "lr=0.03")["val_accuracy"] > 0.9
    assert report("eval", "run")["samples"] == 30
    Path("review.txt").write_text("\ufeffalpha, unheard-of DULL alpha\r\n", "utf-8")
    good, bad = report("predict", "run", "Great alpha", "review.txt")
    assert (good["top"][0]["label"], bad["top"][0]["label"]) == ("good", "bad")
    [alone] = report("predict", "run", "Great alpha")  # With less padding.
    assert alone["top"][0]["probability"] == pytest.approx(good["top"][0]["probability"], 1e-4)
    assert "reveiw.txt" in fail("predict", "run", "reveiw.txt")
