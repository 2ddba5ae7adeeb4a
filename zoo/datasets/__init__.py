"""Data sets: where they come from, and how they reach a training step."""

from zoo.datasets.augmentation import Augmentation
from zoo.datasets.decode import UnreadableImage, read_image
from zoo.datasets.folders import find_images
from zoo.datasets.images import DatasetInfo, ImageDataset
from zoo.datasets.loader import Loader
from zoo.datasets.preprocessing import Preprocessing, prepare
from zoo.datasets.sources import describe, is_code, open_dataset, resolve_source
from zoo.datasets.splits import Split, StoredSplit

__all__ = [
    "Augmentation",
    "DatasetInfo",
    "ImageDataset",
    "Loader",
    "Preprocessing",
    "Split",
    "StoredSplit",
    "UnreadableImage",
    "describe",
    "find_images",
    "is_code",
    "open_dataset",
    "prepare",
    "read_image",
    "resolve_source",
]
