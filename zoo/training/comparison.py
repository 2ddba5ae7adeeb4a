"""Runs side by side: the settings that differ, the metrics, and the curves."""

import os
from collections import defaultdict
from collections.abc import Sequence
from dataclasses import asdict, dataclass
from pathlib import Path
from typing import Any

from zoo.datasets import Augmentation
from zoo.errors import ZooError
from zoo.recipes import Recipe, validate_recipe
from zoo.recipes.load import flatten
from zoo.training.curves import Curve, draw_panels
from zoo.training.metrics import SPLITS, Row, best_of, scores_in
from zoo.training.run_folder import RunFolder
from zoo.training.tasks import find_task
from zoo.weights import read_header


@dataclass(frozen=True)
class Run:
    """`rows` are the lines of metrics.jsonl from the run's latest phase.

    Unless it `is_ranked`, its scores do not say which weights are better, as with a GAN.
    """

    name: str
    settings: dict[str, Any]
    rows: list[Row]
    is_ranked: bool

    @classmethod
    def read(cls, path: Path) -> "Run":
        folder = RunFolder(path)
        if not os.path.isfile(folder.last):  # noqa: PTH113
            raise ZooError(
                f"{path} is not a run folder: it has no {folder.last.name}. "
                "Name folders that `zoo train` made, such as runs/resnet-1 runs/resnet-2."
            )
        header, rows = read_header(folder.last), folder.read_metrics()
        recipe = validate_recipe(header.recipe, str(folder.last))
        sections = recipe.as_dict()
        del sections["description"]
        if header.preprocessing:  # Version 1 had fewer kinds of augmentation to leave off.
            sections["augmentation"] = asdict(Augmentation()) | sections["augmentation"]
        settings = flatten(sections)
        machine = {"device": "cpu", "workers": "1"}
        machine |= header.training.environment if header.training else {}
        settings |= {f"({key})": value for key, value in machine.items()}
        latest = [row for row in rows if row.get("phase") == rows[-1].get("phase")]
        return cls(str(path), settings, latest, find_task(recipe).best is not None)

    def best(self) -> dict[str, Row]:
        """Each held-out metric's best value, and when it came."""
        found = {}
        for name in scores_in(self.rows[-1]) if self.rows and self.is_ranked else ():
            if name.startswith("val_") and (best := best_of(name)):
                row = best.row_of(self.rows)
                found[name] = {"value": row[name], "epoch": row["epoch"], "step": row["step"]}
        return found

    def epochs(self) -> list[float]:
        """Each row's place, with those inside an epoch spread over it by their steps."""
        last_steps = {row["epoch"]: row["step"] for row in self.rows}
        whole = [step / epoch for epoch, step in last_steps.items()]
        return [row["step"] / max(whole) for row in self.rows]


def compare_runs(runs: Sequence[Run]) -> dict[str, Any]:
    keys = sorted(dict.fromkeys(key for run in runs for key in run.settings), key=_place)
    values = {key: [run.settings.get(key) for run in runs] for key in keys}
    return {
        "runs": [
            {"run": run.name, "final": run.rows[-1] if run.rows else None, "best": run.best()}
            for run in runs
        ],
        "differences": {
            k: found for k, found in values.items() if any(v != found[0] for v in found)
        },
    }


def _place(key: str) -> int:
    """A section's keys stay together, in the recipe's order. Those of the machine come last."""
    sections, section = list(Recipe.model_fields), key.partition(".")[0]
    return sections.index(section) if section in sections else len(sections)


def draw_runs(path: Path, runs: Sequence[Run]) -> None:
    panels = defaultdict(list)
    for colour, run in enumerate(runs):
        for name in scores_in(run.rows[-1]) if run.rows else ():
            split, _, metric = name.partition("_")
            values = [row.get(name, float("nan")) for row in run.rows]
            panels[f"{SPLITS[split]} {metric}"].append(
                Curve(run.name, run.epochs(), values, colour)
            )
    if not panels:
        raise ZooError("None of these runs has been validated yet, so there is nothing to draw.")
    draw_panels(path, "", panels)
