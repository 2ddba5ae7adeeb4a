"""Data sets: where they come from, and how they reach a training step."""

from zoo.datasets.catalogue import describe, open_dataset
from zoo.datasets.images import Augmentation, DatasetInfo, ImageDataset, Split
from zoo.datasets.loader import Loader

__all__ = [
    "Augmentation",
    "DatasetInfo",
    "ImageDataset",
    "Loader",
    "Split",
    "describe",
    "open_dataset",
]
