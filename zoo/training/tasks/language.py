"""Predicting the next character, by truncated back-propagation through time."""

import math
from collections.abc import Callable, Mapping
from dataclasses import replace
from functools import cached_property, partial
from pathlib import Path
from typing import Annotated, Any

import numpy as np
from numpy.typing import NDArray
from pydantic import Field

from zoo import engine
from zoo.datasets import catalogue
from zoo.datasets.text import TextDataset, encode_characters, open_text
from zoo.datasets.text_loaders import Streams, held_out_streams
from zoo.engine import Tensor, distributed, nn
from zoo.errors import ZooError
from zoo.models.char_rnn import CharRNN, State
from zoo.recipes import Recipe, schema
from zoo.training.division import held_out_rows
from zoo.training.phase import Phase
from zoo.training.tasks.task import Task, is_own_data
from zoo.training.update import Metrics, Update
from zoo.weights import Header, Inputs

# Each held-out stream starts without context. These keep the cost of that small, and the same for
# any batch size and number of workers.
HELD_OUT_STREAMS, SHORTEST_STREAM, HELD_OUT_WINDOW = 32, 1000, 100
FEWEST_CHARACTERS = 20
SHAKESPEARE_CHARACTERS = 65


class LanguageTask(Task):
    class Settings(schema.Section):
        window: Annotated[schema.Count, Field(le=100_000)] = 100
        """Characters that gradients flow through."""

    unit = "characters"
    data: TextDataset
    model: CharRNN
    model_kind = CharRNN

    @classmethod
    def open_data(cls, recipe: Recipe, saved: Header | None, *, trusted: bool) -> TextDataset:
        return open_text(recipe.data)

    @classmethod
    def open_to_score(cls, recipe: Recipe, saved: Header, *, trusted: bool) -> TextDataset:
        """All of a text is held out, unless it is the one that the weights were trained on."""
        data = open_text(recipe.data)
        data = data if is_own_data(data, saved) else replace(data, held_out=1.0)
        if len(data.text) - data.train_size < 2:
            raise ZooError(f"{data.source} is too short to score. Give a longer text.")
        return data

    @classmethod
    def describe(cls, recipe: Recipe, data: TextDataset, initial: Header | None) -> Inputs:
        settings: Any = cls.read_settings(recipe)
        _check_length(data, recipe.batch_size, settings.window)
        return Inputs(vocabulary=(initial and initial.vocabulary) or data.characters)

    @classmethod
    def preview(cls, recipe: Recipe, initial: Header | None) -> Inputs:
        if catalogue.find(recipe.data) is catalogue.lookup("tinyshakespeare") and not initial:
            return Inputs(vocabulary=tuple(map(chr, range(SHAKESPEARE_CHARACTERS))))
        return super().preview(recipe, initial)

    def describe_data(self) -> list[str]:
        data = self.data
        return [
            f"{data.name}: text with {len(data.characters):,} different characters",
            f"{data.train_size:,} to train on, in windows of {self.settings.window:,}; "
            f"the last {len(data.text) - data.train_size:,} held out",
        ]

    @cached_property
    def _tokens(self) -> NDArray[np.int32]:
        return encode_characters(self.data.text, self.inputs.vocabulary, self.data.source)

    def phases(self) -> list[Phase]:
        recipe, window, rows = self.recipe, self.settings.window, self.division.rows
        state = self.model.initial_state(len(rows(recipe.batch_size)))
        self.carried = {f"state{number}": part for number, part in enumerate(state)}
        tokens = self._tokens[: self.data.train_size]
        update = self.update()
        phase = Phase(
            "",
            Streams(tokens, recipe.batch_size, window, recipe.seed, rows, self.runtime.device),
            partial(self._step, update),
            recipe.epochs,
            {"optimizer": update},
            on_epoch=lambda _: [part.zero_() for part in state],
            samples_a_row=window,
        )
        return [phase]

    def _step(self, update: Update, inputs: Tensor, targets: Tensor) -> Metrics:
        ends: list[State] = []

        def predict(inputs: Tensor, targets: Tensor, *state: Tensor) -> Metrics:
            logits, end = self.model(inputs, state)
            ends.append(end)
            return {"loss": _cross_entropy(logits, targets, "mean")}

        metrics = update(predict, inputs, targets, *self.carried.values())
        # Only now: the backward pass reads the state that the window started from.
        for carried, *parts in zip(self.carried.values(), *ends, strict=True):
            carried.copy_(engine.cat([part.detach() for part in parts]))
        return metrics

    def validate(self, phase: Phase | None) -> dict[str, float]:
        tokens = self._tokens[self.data.train_size :]
        streams = max(1, min(HELD_OUT_STREAMS, len(tokens) // SHORTEST_STREAM))
        state = self.model.initial_state(len(held_out_rows(streams)))
        losses = []
        device = self.runtime.device
        batches = held_out_streams(tokens, streams, HELD_OUT_WINDOW, held_out_rows, device)
        for inputs, targets in batches:
            loss, state = self._judge(inputs, targets, state)
            losses.append(loss)
        [total] = distributed.sum_numbers([math.fsum(loss.item() for loss in losses)])
        return {"loss": total / (len(tokens) - 1)}

    @cached_property
    def _judge(self) -> Callable[[Tensor, Tensor, State], tuple[Tensor, State]]:
        def judge(inputs: Tensor, targets: Tensor, state: State) -> tuple[Tensor, State]:
            with self.runtime.autocast():
                logits, end = self.model(inputs, state)
                return _cross_entropy(logits, targets, "sum"), tuple(p.float() for p in end)

        return self.runtime.compile(judge)

    def report(self, picture: Path | None) -> dict[str, Any]:
        loss = self.validate(None)["loss"]
        samples = len(self.data.text) - self.data.train_size
        return {"loss": loss, "bits_per_character": loss / math.log(2), "samples": samples}

    def report_lines(self, report: Mapping[str, Any]) -> list[tuple[str, str]]:
        nats, bits = report["loss"], report["bits_per_character"]
        return [("Loss", f"{nats:.4f} nats a character ({bits:.4f} bits)")]


def _cross_entropy(logits: Tensor, targets: Tensor, reduction: str) -> Tensor:
    return nn.functional.cross_entropy(logits.flatten(0, 1), targets.flatten(), reduction=reduction)


def _check_length(data: TextDataset, batch_size: int, window: int) -> None:
    if len(data.text) >= FEWEST_CHARACTERS and data.train_size >= batch_size * window:
        return
    remedy = "Give a longer text"
    if len(data.text) >= FEWEST_CHARACTERS:
        shorter = min(window, data.train_size)
        remedy += f", or add --batch-size {data.train_size // shorter}"
        remedy += f" task.window={shorter}" if shorter < window else ""
    raise ZooError(
        f"{data.source} is too short: it has {len(data.text):,} characters, a tenth is held out, "
        f"and one batch of {batch_size:,} windows of {window:,} takes {batch_size * window:,}. "
        f"{remedy}."
    )
