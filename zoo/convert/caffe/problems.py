"""What is wrong with a net, gathered so that one message can tell all of it."""

from collections.abc import Iterable
from pathlib import Path
from typing import NamedTuple

from zoo.errors import ZooError, did_you_mean, printable

MAX_SHOWN = 200


class Refusal(Exception):
    """One layer cannot be converted. The text follows the layer's name in the message."""


class Problem(NamedTuple):
    line: int  # 0 for the net as a whole.
    text: str


def require(condition: object, text: str) -> None:
    if not condition:
        raise Refusal(text)


def refuse(path: Path, problems: Iterable[Problem]) -> ZooError:
    listed = sorted(dict.fromkeys(problems), key=lambda problem: problem.line)
    lines = [f"line {line}: {text}" if line else text for line, text in listed[:MAX_SHOWN]]
    if len(listed) > MAX_SHOWN:
        lines.append(f"and {len(listed) - MAX_SHOWN} more")
    count = "1 problem" if len(listed) == 1 else f"{len(listed)} problems"
    return ZooError("\n  ".join([f"Cannot convert {path} ({count}):", *map(printable, lines)]))


def suggestion(word: str, choices: Iterable[str]) -> str:
    """The closest choice, if any is close. There are too many to list them all."""
    advice = did_you_mean(word[:80], choices)
    return advice if advice.startswith("Did") else ""


def show(shape: Iterable[int]) -> str:
    return " x ".join(str(int(size)) for size in shape) or "a scalar"
