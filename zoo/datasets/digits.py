"""1,797 handwritten digits of 8x8 pixels, which ship inside the package.

`digits.csv.gz` is the test file of "Optical Recognition of Handwritten Digits" by E. Alpaydin and
C. Kaynak (UCI Machine Learning Repository, 1998; CC BY 4.0), as scikit-learn distributes it.
A row holds 64 pixels from 0 to 16, then the label.
"""

from pathlib import Path

import numpy as np

from zoo.datasets.augmentation import Augmentation
from zoo.datasets.images import DatasetInfo, ImageDataset
from zoo.datasets.splits import Split

INFO = DatasetInfo("digits", tuple("0123456789"), (1, 8, 8), train_size=1442, test_size=355)
AUGMENTATION = Augmentation(shift=1, flip=False)


def read() -> ImageDataset:
    """The digits, with every fifth image of each class held out."""
    rows = np.loadtxt(Path(__file__).with_name("digits.csv.gz"), delimiter=",", dtype=np.int64)
    images = np.rint(rows[:, :-1] * (255 / 16)).astype(np.uint8).reshape(-1, 8, 8, 1)
    labels = rows[:, -1]
    held_out = np.zeros(len(labels), bool)
    for label in range(len(INFO.classes)):
        held_out[np.flatnonzero(labels == label)[4::5]] = True
    train, test = (Split(images[chosen], labels[chosen]) for chosen in (~held_out, held_out))
    return ImageDataset(INFO.name, INFO.name, INFO.classes, train, test, AUGMENTATION)
