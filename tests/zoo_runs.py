"""Small versions of the zoo's recipes, and the data that they train on."""

import csv
from pathlib import Path

import numpy as np

WORDS = ("alpha", "βήτα", "гамма", "数字", "दो")
IMAGES = ("--data", "bars.npz", "batch_size=32")

# Each takes its data from the folder that `write_data` filled.
SMALL = {
    "char-rnn": (
        *("char-rnn", "--data", "words.txt", "batch_size=8", "task.window=12"),
        *("model.hidden=32", "model.embedding=8"),
    ),
    "rbm": ("rbm", *IMAGES, "model.hidden=16"),
    "autoencoder": ("mnist/autoencoder", *IMAGES, "model.widths=[32,4]", "task.pretrain_epochs=1"),
    "gan": ("mnist/gan", *IMAGES, "model.width=8", "model.noise=8"),
    "text": (
        *("imdb/lstm", "--data", "reviews.csv", "batch_size=16", "task.max_words=8"),
        *("model.hidden=8", "model.embedding=8"),
    ),
}


def bars():
    """Eight images of 8x8 pixels, each with one bright row."""
    return np.repeat(np.eye(8)[:, :, None], 8, 2)


def write_data(folder):
    random = np.random.default_rng(0)
    labels = np.arange(400) % 8
    images = (bars()[labels] * 255).astype(np.uint8)
    np.savez(Path(folder, "bars.npz"), x=images, y=labels)
    # Brightness tells these apart, so flips and shifts keep the class.
    patches = random.integers(0, 100, (400, 8, 8, 3)) + 150 * np.eye(3)[labels % 3, None, None]
    np.savez(Path(folder, "colours.npz"), x=patches.astype(np.uint8), y=labels % 3)
    Path(folder, "words.txt").write_text(" ".join(random.choice(WORDS, 500)), "utf-8")
    with Path(folder, "reviews.csv").open("w", encoding="utf-8", newline="") as file:
        table = csv.writer(file)
        table.writerow(["text", "label"])
        for number in range(150):
            verdict, label = [("great", "good"), ("dull", "bad")][number % 2]
            words = [verdict, *random.choice(WORDS, random.integers(3, 6))]
            table.writerow([" ".join(random.permutation(words)), label])
