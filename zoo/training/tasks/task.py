"""What the loop asks of a task, and what every task may count on."""

# ruff: noqa: B027  # The empty methods are hooks, which most tasks do not need.

from abc import ABC, abstractmethod
from collections import defaultdict
from collections.abc import Callable, Iterable, Iterator, Mapping
from contextlib import contextmanager
from functools import cached_property
from pathlib import Path
from typing import Any, ClassVar

import numpy as np
from numpy.typing import NDArray

from zoo import engine
from zoo.engine import Tensor, distributed, nn
from zoo.errors import ZooError
from zoo.models.modes import evaluating
from zoo.recipes import Recipe, schema
from zoo.recipes.build import build_optimizer
from zoo.recipes.validate import explaining
from zoo.training.average import Average
from zoo.training.division import Division, fewest_rows
from zoo.training.metrics import Best, format_metric
from zoo.training.phase import Batch, Phase
from zoo.training.runtime import Runtime
from zoo.training.update import Metrics, Update
from zoo.weights import Header, Inputs

# Recipe keys that mean something only to a task that lists them in `uses`.
OPTIONAL_KEYS = (
    "image_size",
    "crop_fraction",
    "augmentation",
    "mixup",
    "cutmix",
    "balance",
    "label_smoothing",
)


class Task(ABC):
    """A model with its data: how to train it, and how to score it.

    The data has a `name`, a `source` that opens it again, and a `fingerprint`. `carried` holds
    what one step leaves for the next: tensors with a row for each of `division.rows(batch_size)`.
    `best` picks the best weights; None picks the latest. `picture_name` is the file in a run folder
    that `report` draws.
    """

    class Settings(schema.Section):
        """The keys of the recipe's `task` section."""

    unit: ClassVar[str] = "samples"
    uses: ClassVar[tuple[str, ...]] = ()
    model_kind: ClassVar[type[nn.Module]] = nn.Module
    picture_name: ClassVar[str | None] = None
    best: Best | None = Best("val_loss", highest=False)

    def __init__(
        self, recipe: Recipe, data: Any, inputs: Inputs, model: nn.Module, runtime: Runtime
    ) -> None:
        self.recipe, self.data, self.inputs = recipe, data, inputs
        self.model, self.runtime = model, runtime
        self.settings: Any = self.read_settings(recipe)
        self.division = Division(recipe.accumulate or 1, fewest_rows(model))
        self.carried: dict[str, Tensor] = {}
        self._measures: dict[Callable[..., Metrics], Callable[..., Metrics]] = {}

    # Before there is a model

    @classmethod
    def read_settings(cls, recipe: Recipe) -> schema.Section:
        keys = [f"task.{key}" for key in cls.Settings.model_fields]
        with explaining(f"The task {recipe.task.name}", keys, "task"):
            return cls.Settings.model_validate(recipe.task.options)

    @classmethod
    def check(cls, recipe: Recipe) -> None:
        """Refuse what is wrong with a recipe, before anything is downloaded."""
        cls.read_settings(recipe)
        for key in OPTIONAL_KEYS:
            if key not in cls.uses and getattr(recipe, key) != Recipe.model_fields[key].default:
                raise ZooError(f"The task {recipe.task.name} has no use for {key}. Remove it.")
        if recipe.patience and cls.best is None:
            raise ZooError(f"The task {recipe.task.name} has no score to watch. Remove patience.")

    @classmethod
    @abstractmethod
    def open_data(cls, recipe: Recipe, saved: Header | None, *, trusted: bool) -> Any:
        """Open `recipe.data`, for the weights with the header `saved`, if any are to be loaded."""

    @classmethod
    def open_to_score(cls, recipe: Recipe, saved: Header, *, trusted: bool) -> Any:
        """As `open_data`, for `zoo eval`: the data may be the run's own, or any other."""
        return cls.open_data(recipe, saved, trusted=trusted)

    @classmethod
    @abstractmethod
    def describe(cls, recipe: Recipe, data: Any, initial: Header | None) -> Inputs:
        """What a new run's model takes. `initial` is the header of its `init`."""

    @classmethod
    def preview(cls, recipe: Recipe, initial: Header | None) -> Inputs:
        """As `describe`, but without a download where that is possible."""
        return cls.describe(recipe, cls.open_data(recipe, initial, trusted=True), initial)

    @classmethod
    def preview_data(cls, recipe: Recipe) -> dict[str, Any]:
        """What `zoo show --json` says of the data."""
        return {"name": recipe.data}

    @classmethod
    def settle(cls, recipe: Recipe, data: Any) -> dict[str, Any]:
        """The values of the recipe's keys that were left to the data."""
        return {}

    @classmethod
    def example(cls, inputs: Inputs, rows: int) -> Batch | None:
        """Arguments for a trial of the model's `forward`, on the CPU."""
        return None

    @classmethod
    def check_output(cls, model: nn.Module, output: object, inputs: Inputs, rows: int) -> None:
        """Refuse a model that gives this `output` for the example."""

    # Training

    def begin(self) -> None:
        """Called once in a run that starts from random weights, on every worker."""

    @abstractmethod
    def phases(self) -> list[Phase]: ...

    @abstractmethod
    def validate(self, phase: Phase | None) -> dict[str, float]:
        """Held-out scores, the same on every worker. `phase` is None outside a run."""

    def epochs_between_validations(self) -> int:
        return 1

    def draw(self, folder: Path) -> None:
        """Write pictures into the run folder. One worker is asked, as `scoring`."""

    def describe_data(self) -> list[str]:
        """Lines for the start of a run."""
        return [self.data.name]

    def count_skipped(self) -> int:
        """The samples that some worker could not read. Every worker asks."""
        own = list(getattr(self.data, "skipped", ()))
        return len(set().union(*distributed.all_gather_object(own)))

    # Evaluation

    def report(self, picture: Path | None) -> dict[str, Any]:
        """What `zoo eval --json` prints. A task that has a picture writes it, if given a path."""
        return self.validate(None)

    def report_lines(self, report: Mapping[str, Any]) -> list[tuple[str, str]]:
        """Labels and values, for people."""
        numbers = {name: value for name, value in report.items() if isinstance(value, int | float)}
        return [
            (name.replace("_", " ").capitalize(), format_metric(name, value))
            for name, value in numbers.items()
        ]

    # For subclasses

    @cached_property
    def average(self) -> Average | None:
        decay = self.recipe.ema
        return Average(self.model, decay, self.runtime.device) if decay else None

    @property
    def held_out_batch_size(self) -> int:
        """No larger than what a training step runs at once."""
        return -(-self.recipe.batch_size // self.division.parts)

    def update(
        self,
        part: nn.Module | Iterable[Tensor] | None = None,
        optimizer: schema.Optimizer | None = None,
    ) -> Update:
        """An update of the model, or a `part` of it, by the recipe's optimizer or another."""
        recipe = self.recipe
        among = part.parameters() if isinstance(part, nn.Module) else part
        groups = () if optimizer else recipe.groups or ()
        return Update(
            self.model,
            build_optimizer(optimizer or recipe.optimizer, self.model, groups, among),
            self.runtime,
            clip_norm=recipe.clip_norm,
            division=self.division,
            averaged=self.average.tensors if self.average else None,
            **recipe.distributed.sharing,
        )

    @contextmanager
    def scoring(self) -> Iterator[None]:
        """Eval mode, and random draws that start from the seed and leave the run's alone."""
        random = engine.get_rng_state()
        engine.manual_seed(self.recipe.seed + 1 + distributed.get_rank())
        try:
            with evaluating(self.model):
                yield
        finally:
            engine.set_rng_state(random)

    def measure(
        self, function: Callable[..., Metrics], batches: Iterable[Batch]
    ) -> dict[str, NDArray[Any]]:
        """Each metric's value for each of this worker's rows. Empty if it has none.

        `function(*batch)` gives a value for each row, or their mean. It is compiled once, so pass
        the same one each time. The batches hold `held_out_rows(size)` of each.
        """
        if function not in self._measures:
            self._measures[function] = self.runtime.compile(function)
        results = []
        with self.runtime.autocast():
            for batch in batches:
                if rows := batch[0].shape[0]:
                    results.append((self._measures[function](*batch), rows))
        values = defaultdict(list)
        for metrics, rows in results:  # Only now, so that a GPU never waits for the host.
            for name, tensor in metrics.items():
                wide = tensor.float() if tensor.is_floating_point() else tensor
                values[name].append(np.broadcast_to(wide.cpu().numpy(), (rows,)))
        return {name: np.concatenate(parts) for name, parts in values.items()}

    def score(self, function: Callable[..., Metrics], batches: Iterable[Batch]) -> dict[str, float]:
        """The means of `measure` over the rows of all workers."""
        values = self.measure(function, batches)
        own = {name: (float(v.sum(dtype=np.float64)), len(v)) for name, v in values.items()}
        totals: defaultdict[str, NDArray[np.float64]] = defaultdict(lambda: np.zeros(2))
        for sums in distributed.all_gather_object(own):
            for name, pair in sums.items():
                totals[name] += pair
        return {name: float(total / rows) for name, (total, rows) in totals.items()}


def is_own_data(data: Any, saved: Header) -> bool:
    """Whether the weights were trained on this data, which may since have moved or changed."""
    return bool(
        data.fingerprint == saved.data_fingerprint or data.source == saved.recipe.get("data")
    )
