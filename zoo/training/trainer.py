"""A task under way: its phases, and how far the run has come."""

import time
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from itertools import accumulate

from zoo import engine
from zoo.engine import Tensor, distributed
from zoo.errors import ZooError
from zoo.own_code import OwnCode
from zoo.recipes.build import build_schedule
from zoo.training.phase import Batch, Phase
from zoo.training.tally import Tally
from zoo.training.tasks.task import Task

_STEPS_WORTH_TUNING = 2000


class Stage:
    """A phase with its place in the run: the steps after `start`, up to `end`."""

    def __init__(self, task: Task, phase: Phase, start: int, end: int, first_epoch: int) -> None:
        self.task, self.phase = task, phase
        self.start, self.end, self.first_epoch = start, end, first_epoch
        self.steps_per_epoch = len(phase.batches)
        self.schedule = build_schedule(phase.schedule or task.recipe.schedule, end - start)
        self.tally = Tally(task.runtime.device)
        self.run = task.runtime.compile(self._step)

    def _step(self, size: int, *batch: Tensor) -> None:
        division = self.task.division
        with division.stepping(size):
            self.tally.add(self.phase.step(*batch), division.count(size))
        if self.task.average:
            self.task.average.follow()

    def place(self, step: int) -> tuple[int, int]:
        """The phase's epoch, and the batch in it, that come after `step` steps of the run."""
        return divmod(step - self.start, self.steps_per_epoch)

    def epochs_at(self, step: int) -> float:
        return self.first_epoch + (step - self.start) / self.steps_per_epoch


class Trainer:
    def __init__(self, task: Task, code: OwnCode | None, graph: bytes | None = None) -> None:
        self.task, self.recipe, self.code, self.graph = task, task.recipe, code, graph
        phases = [phase for phase in task.phases() if phase.epochs]
        _check_batch_size(task)
        self.updates = {name: u for phase in phases for name, u in phase.updates.items()}
        self.stages: list[Stage] = []
        start = epoch = 0
        for phase, end in zip(phases, _ends(phases, task.recipe.max_steps), strict=True):
            if end > start:
                self.stages.append(Stage(task, phase, start, end, epoch))
                start, epoch = end, epoch - (start - end) // len(phase.batches)
        self.total_steps = start
        task.runtime.tune(self.total_steps >= _STEPS_WORTH_TUNING)

        self.step = 0
        self.rows_summed = 0
        self.best_score: float | None = None
        self.validations_since_best = 0
        self.bytes_sent = 0
        # Of this process only.
        self.samples = 0
        self.seconds_waiting = 0.0

    def stage_of(self, step: int) -> Stage:
        """The one that the `step`th step belongs to."""
        return next((stage for stage in self.stages if step <= stage.end), self.stages[-1])

    @property
    def stage(self) -> Stage:
        """That of the last step taken."""
        return self.stage_of(self.step)

    def epoch_of(self, step: int) -> int:
        """The epoch, counted from 1, that the `step`th step belongs to."""
        stage = self.stage_of(step)
        return 1 + stage.first_epoch + stage.place(max(step, 1) - 1)[0]

    @property
    def out_of_patience(self) -> bool:
        patience = self.recipe.patience
        return patience is not None and self.validations_since_best >= patience

    @property
    def finished(self) -> bool:
        return self.step >= self.total_steps or self.out_of_patience

    @property
    def epoch_ended(self) -> bool:
        return self.stage.place(self.step)[1] == 0

    @property
    def validation_is_due(self) -> bool:
        stage = self.stage
        usual = stage.steps_per_epoch * self.task.epochs_between_validations()
        period = self.recipe.validate_every or usual
        return (self.step - stage.start) % period == 0 or self.step == stage.end

    @property
    def environment(self) -> dict[str, str]:
        """What the rounding of results depends on, besides the recipe and the data."""
        runtime = self.task.runtime
        return {
            "device": runtime.device,
            "workers": str(distributed.get_world_size()),
            "threads": str(engine.get_num_threads()),
            "instruction set": engine.cpu.isa(),
            "mode": "eager" if runtime.eager else "compiled",
        }

    def remaining_batches(self) -> Iterator[Batch]:
        """The batch for each step that is left. The caller takes one step with each."""
        while not self.finished:
            stage = self.stage_of(self.step + 1)
            epoch, index = stage.place(self.step)
            asked_at = time.perf_counter()
            for batch in stage.phase.batches.epoch(stage.first_epoch + epoch, index):
                self.seconds_waiting += time.perf_counter() - asked_at
                yield batch
                if self.step == stage.end or self.finished:
                    break
                asked_at = time.perf_counter()

    def take_step(self, batch: Batch) -> None:
        """Nothing here waits for the device."""
        stage = self.stage_of(self.step + 1)
        phase, (epoch, index) = stage.phase, stage.place(self.step)
        if index == 0 and phase.on_epoch:
            phase.on_epoch(epoch)
        for update in phase.updates.values():
            update.scale_rate(stage.schedule(self.step - stage.start))
        if self.task.average:
            self.task.average.prepare(self.step - stage.start)
        size, sent = phase.batches.size(index), distributed.traffic().bytes_sent
        stage.run(size, *batch)
        self.step += 1
        self.rows_summed += self.task.division.count(size)
        self.samples += size * phase.samples_a_row
        self.bytes_sent += distributed.traffic().bytes_sent - sent

    def agree(self, flags: list[bool]) -> list[bool]:
        """Whether any worker raises each flag. Every worker asks once after each step."""
        update = next(iter(self.stage.phase.updates.values()))
        return [total > 0 for total in update.strategy.agree([float(flag) for flag in flags])]

    def take_means(self) -> dict[str, float]:
        """The training metrics since the last call, over all workers."""
        tally = self.stage.tally
        sums = tally.read()
        *totals, rows = distributed.sum_numbers([*sums.values(), self.rows_summed])
        tally.reset({})
        self.rows_summed = 0
        return {name: total / rows for name, total in zip(sums, totals, strict=True)}

    @contextmanager
    def consensus(self) -> Iterator[None]:
        """Within, every worker's model has the same weights."""
        with ExitStack() as stack:
            for update in self.updates.values():
                stack.enter_context(update.strategy.consensus())
            yield

    @contextmanager
    def published(self) -> Iterator[None]:
        """Within, the model has the weights that are scored and saved: averaged, under `ema`."""
        with self.consensus(), ExitStack() as stack:
            if self.task.average:
                stack.enter_context(self.task.average.applied())
            yield

    def record_score(self, row: dict[str, float]) -> bool:
        """Whether this validation's weights are the best so far. Of equals, the latest are."""
        best = self.task.best
        if best is None or self.stage is not self.stages[-1]:
            return True
        score, previous = row[best.metric], self.best_score
        if previous is None or best.beats(score, previous):
            self.best_score, self.validations_since_best = score, 0
        else:
            self.validations_since_best += 1
        return score == self.best_score


def _ends(phases: list[Phase], cap: int | None) -> list[int]:
    """Each phase's last step. A cap shortens them all alike, but leaves each a step if it can."""
    ends = list(accumulate(phase.epochs * len(phase.batches) for phase in phases))
    if cap is None or cap >= ends[-1]:
        return ends
    kept = min(cap, len(phases))
    return [
        max(0, kept - len(phases) + number) + (cap - kept) * end // ends[-1]
        for number, end in enumerate(ends, 1)
    ]


def _check_batch_size(task: Task) -> None:
    workers, size = distributed.get_world_size(), task.recipe.batch_size
    # A row with state of its own cannot be repeated to fill a share.
    fewest = workers * task.division.parts * (task.division.fewest_rows if task.carried else 1)
    if workers > 1 and size < fewest:
        raise ZooError(
            f"A batch of {size} is too small to share among {workers} workers. "
            f"--batch-size counts all of them together: give at least {fewest}, or fewer workers."
        )
