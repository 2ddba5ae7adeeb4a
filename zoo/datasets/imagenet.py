"""The 1,000 classes of ILSVRC2012, in the order that models predict them: sorted by wnid.

The classes are the ImageNet project's (Russakovsky et al., 2015), and their names come from
Princeton's WordNet. A line of `imagenet.tsv` holds a wnid, its id in the development kit, and its
first name, with a few words added where two classes share one.
"""

from functools import cache
from pathlib import Path


def wnids() -> tuple[str, ...]:
    return tuple(_classes())


def names() -> tuple[str, ...]:
    """Short names, all different."""
    return tuple(name for _, name in _classes().values())


def devkit_ids() -> tuple[int, ...]:
    """The number by which the validation ground truth refers to each class."""
    return tuple(int(number) for number, _ in _classes().values())


def name_of(wnid: str) -> str | None:
    return _classes()[wnid][1] if wnid in _classes() else None


@cache
def _classes() -> dict[str, list[str]]:
    lines = Path(__file__).with_suffix(".tsv").read_text("utf-8").splitlines()
    return {wnid: rest for wnid, *rest in (line.split("\t") for line in lines)}
