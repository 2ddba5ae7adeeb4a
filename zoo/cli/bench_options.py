"""Reading the arguments of `zoo bench`, some of which `zoo profile` shares."""

import os
import re
from typing import Annotated, Any

import typer

from zoo.errors import ZooError, did_you_mean

PEERS = ("torch", "onnxruntime")
MOST_THREADS, LARGEST_BATCH, LARGEST_IMAGE = 1024, 10**9, 4096
ImageSize = Annotated[
    str | None, typer.Option(metavar="HxW", help="Such as 75x113, or 64 for a square.")
]


def split_overrides(words: list[str]) -> tuple[list[str], dict[str, Any]]:
    from zoo.recipes import parse_override

    changes = [word for word in words if "=" in word and not os.path.lexists(word)]
    return [word for word in words if word not in changes], dict(map(parse_override, changes))


def split_list(typed: list[str] | None) -> list[str]:
    return " ".join(typed or ()).lower().replace(",", " ").split()


def parse_numbers(option: str, typed: list[str] | None, most: int) -> list[int]:
    words = split_list(typed)
    if not all(re.fullmatch(r"[1-9]\d{0,9}", word) and int(word) <= most for word in words):
        raise ZooError(f"{option} takes numbers from 1 to {most:,}, with commas between them.")
    return list(dict.fromkeys(map(int, words)))


def parse_image_size(typed: str | None) -> tuple[int, int] | None:
    if typed is None:
        return None
    found = re.fullmatch(r"([1-9]\d{0,3})(?:x([1-9]\d{0,3}))?", typed.lower())
    if not found or max(map(int, found.groups("1"))) > LARGEST_IMAGE:
        raise ZooError(f"--image-size takes a size such as 75x113 or 64, up to {LARGEST_IMAGE}.")
    return int(found[1]), int(found[2] or found[1])


def parse_peers(typed: list[str] | None) -> list[str]:
    words = split_list(typed)
    for word in set(words) - {*PEERS, "all"}:
        raise ZooError(f"There is no peer called '{word}'. {did_you_mean(word, [*PEERS, 'all'])}")
    return [peer for peer in PEERS if {peer, "all"} & set(words)]


def use_threads(count: int | None) -> None:
    from zoo import engine

    if count:
        engine.set_num_threads(count)
