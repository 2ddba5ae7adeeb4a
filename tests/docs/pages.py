"""The manual's pages, taken apart."""

import re
import shlex
from pathlib import Path

ROOT = Path(__file__).parents[2]
MANUAL = [
    ROOT / "README.md",
    ROOT / "CHANGELOG.md",
    ROOT / "CONTRIBUTING.md",
    *sorted(ROOT.glob("docs/*.md")),
]
BLOCK = re.compile(r"(?ms)^```(\w*)\n(.*?)^```$")


def blocks(page):
    """The language and text of each block of code."""
    return BLOCK.findall(page.read_text("utf-8"))


def prose(page):
    return BLOCK.sub("", page.read_text("utf-8"))


def command_lines(language, text):
    """The words of each `cd` and `zoo` command, without a launcher before or a pipe after."""
    for line in text.replace("\\\n", " ").splitlines():
        if language == "console" and not line.startswith("$ "):
            continue
        start = r"(?:\$ )?(?:(?:mpiexec|srun) .*?|\w+=\S+ +)?((?:zoo|cd) .*?)(?: [|>&].*)?"
        if found := re.fullmatch(start, line.strip()):
            yield shlex.split(found[1], comments=True)
