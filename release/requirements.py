"""Print lists of requirements from pyproject.toml, one a line, for `pip install -r`.

Each argument is `build-system`, `dependencies` or an extra. pip can install an extra only together
with the project, which is too late for what the build needs.
"""

import sys
import tomllib
from pathlib import Path

settings = tomllib.loads(Path("pyproject.toml").read_text(encoding="utf-8"))
lists = settings["project"]["optional-dependencies"] | {
    "build-system": settings["build-system"]["requires"],
    "dependencies": settings["project"]["dependencies"],
}
for name in sys.argv[1:]:
    print(*lists[name], sep="\n")
