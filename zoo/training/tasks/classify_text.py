"""Classification of texts."""

from collections.abc import Iterable
from functools import cached_property
from typing import Annotated, Any

import numpy as np
from numpy.typing import NDArray
from pydantic import Field

from zoo import engine
from zoo.datasets import catalogue
from zoo.datasets.labelled_text import Columns, LabelledTexts, open_labelled_texts
from zoo.datasets.text_loaders import TextLoader
from zoo.datasets.words import MAX_WORDS, WordEncoder, choose_vocabulary
from zoo.recipes import Recipe, schema
from zoo.training.division import held_out_rows
from zoo.training.phase import Batch
from zoo.training.tasks.classify import Classification
from zoo.training.tasks.task import is_own_data
from zoo.weights import Header, Inputs

Column = schema.Text | schema.Count | None


class TextClassification(Classification):
    """The model takes (tokens, lengths)."""

    class Settings(schema.Section):
        vocabulary: Annotated[schema.Count, Field(ge=2)] = 20_000
        """Keeps this many of the commonest words. Others, and those seen once, share a symbol."""
        max_words: Annotated[schema.Count, Field(le=100_000)] = MAX_WORDS
        """A longer text keeps half of this from each end."""
        text_column: Column = None
        """The heading of the texts' column, or its number from 1."""
        label_column: Column = None
        """Likewise for the labels."""

    unit = "texts"
    data: LabelledTexts

    @classmethod
    def open_data(cls, recipe: Recipe, saved: Header | None, *, trusted: bool) -> LabelledTexts:
        return cls._open(recipe).divided()

    @classmethod
    def open_to_score(cls, recipe: Recipe, saved: Header, *, trusted: bool) -> LabelledTexts:
        """All of it, if it has no held-out part, unless it is what the weights were trained on."""
        data = cls._open(recipe)
        held_out = data.divided() if is_own_data(data, saved) else data.for_scoring()
        return held_out.matched(saved.classes)

    @classmethod
    def _open(cls, recipe: Recipe) -> LabelledTexts:
        settings: Any = cls.read_settings(recipe)
        columns = Columns(settings.text_column, settings.label_column)
        return open_labelled_texts(recipe.data, columns)

    @classmethod
    def describe(cls, recipe: Recipe, data: LabelledTexts, initial: Header | None) -> Inputs:
        settings: Any = cls.read_settings(recipe)
        known = initial and initial.vocabulary
        vocabulary = known or choose_vocabulary(data.train.texts, settings.vocabulary)
        return Inputs(classes=data.classes, vocabulary=vocabulary)

    @classmethod
    def preview(cls, recipe: Recipe, initial: Header | None) -> Inputs:
        if (entry := catalogue.find(recipe.data)) is not catalogue.lookup("imdb") or initial:
            return super().preview(recipe, initial)
        settings: Any = cls.read_settings(recipe)
        assert entry is not None
        return Inputs(classes=entry.info.classes, vocabulary=("",) * settings.vocabulary)

    @classmethod
    def example(cls, inputs: Inputs, rows: int) -> Batch:
        words = 8
        return engine.zeros((rows, words), dtype=engine.int64), engine.tensor([words] * rows)

    @property
    def class_counts(self) -> NDArray[np.int64]:
        return np.bincount(self.data.train.labels, minlength=len(self.data.classes))

    def describe_data(self) -> list[str]:
        data = self.data
        return [
            f"{data.name}: texts in {len(data.classes):,} classes, "
            f"with a vocabulary of {len(self.inputs.vocabulary):,} words",
            f"{len(data.train):,} to train on, {len(data.test):,} held out",
            *self.describe_classes(),
        ]

    def training_batches(self) -> TextLoader:
        return TextLoader(
            self.data.train,
            self._encoder,
            self.recipe.batch_size,
            self.division.rows,
            self.runtime.device,
            self.recipe.seed,
            balance=self.recipe.balance == "resample",
        )

    def held_out_batches(self) -> Iterable[Batch]:
        return self._held_out.epoch(0)

    @cached_property
    def _held_out(self) -> TextLoader:
        size, device = self.held_out_batch_size, self.runtime.device
        return TextLoader(self.data.test, self._encoder, size, held_out_rows, device)

    @cached_property
    def _encoder(self) -> WordEncoder:
        return WordEncoder(self.inputs.vocabulary, self.settings.max_words)
