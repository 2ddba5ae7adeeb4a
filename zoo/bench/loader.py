"""How fast training batches come from images, beside PyTorch's DataLoader with Pillow.

Both sides do ImageNet's usual work: a random resized crop, a flip, and normalising to float32.
"""

import statistics
import time
from collections.abc import Callable, Iterable, Sequence
from importlib.util import find_spec
from itertools import count
from typing import Any

from zoo import engine
from zoo.datasets import Augmentation, Loader, Preprocessing, Split, StoredSplit, open_dataset
from zoo.datasets.readers.parts import Files
from zoo.errors import ZooError

AUGMENTATION = Augmentation(flip=True, crop_area=0.08)
MEAN, STD = (0.485, 0.456, 0.406), (0.229, 0.224, 0.225)

Epoch = Callable[[], Iterable[tuple[Any, Any]]]


def measure(
    sources: Sequence[str], *, size: int, batch_size: int, rounds: int, against_torch: bool
) -> list[dict[str, Any]]:
    """Time whole epochs of each source in turns, after one that warms the caches.

    PyTorch reads the first source's files, with a worker process for each of zoo's threads.
    """
    how = Preprocessing((3, size, size), MEAN, STD)
    splits = [open_dataset(source, trust_code=True).train for source in sources]
    sides = [
        ("zoo", source, _epochs(split, how, batch_size))
        for source, split in zip(sources, splits, strict=True)
    ]
    if against_torch:
        sides.append(("torch", sources[0], _peer(sources[0], splits[0], how, batch_size)))
    turns = [[_rate(epoch) for *_, epoch in sides] for _ in range(rounds + 1)][1:]
    results = []
    for (side, source, _), rates in zip(sides, zip(*turns, strict=True), strict=True):
        result = {"side": side, "data": source, "threads": engine.get_num_threads()}
        result |= {"images_per_second": statistics.median(rates), "range": [min(rates), max(rates)]}
        if against_torch:
            ratios = (rate / turn[-1] for rate, turn in zip(rates, turns, strict=True))
            result["ratio"] = statistics.median(ratios)
        results.append(result)
    return results


def _epochs(split: Split | StoredSplit, how: Preprocessing, batch_size: int) -> Epoch:
    loader = Loader(split, batch_size, preprocessing=how, augmentation=AUGMENTATION, shuffle=True)
    numbers = count()
    return lambda: loader.epoch(next(numbers))


def _peer(source: str, split: Split | StoredSplit, how: Preprocessing, batch_size: int) -> Epoch:
    if find_spec("torch") is None:
        raise ZooError("--against torch needs PyTorch. Install it with `pip install torch`.")
    if not isinstance(split, StoredSplit) or not isinstance(split.store, Files):
        raise ZooError(
            f"PyTorch needs image files, and {source} has none. Give their folder first."
        )
    from zoo.bench.loader_peer import data_loader

    readable = (i for i in range(len(split)) if split.read(i, lambda *_: 8) is not None)
    samples = [(split.name(sample), int(split.labels[sample])) for sample in readable]
    loader = data_loader(samples, how, AUGMENTATION, batch_size, engine.get_num_threads())
    return lambda: loader


def _rate(epoch: Epoch) -> float:
    start = time.perf_counter()
    images = sum(len(labels) for _, labels in epoch())
    return images / (time.perf_counter() - start)
