"""A recipe made real: the model, optimizer and data of one run, and how far it has come."""

import math
from collections import defaultdict
from collections.abc import Iterator
from dataclasses import asdict, replace
from pathlib import Path

from zoo import engine
from zoo.datasets import ImageDataset, Loader
from zoo.errors import ZooError
from zoo.models.own import ModelCode
from zoo.recipes import Recipe
from zoo.recipes.build import build_optimizer, build_schedule
from zoo.training.classify import Batch, ClassifyScorer, ClassifyStep
from zoo.training.precision import resolve_precision
from zoo.weights import Header, TrainingState, Weights, load_into, to_arrays

RANDOM_STATE = "random"
OPTIMIZER_PREFIX = "optimizer/"


class Trainer:
    def __init__(
        self,
        recipe: Recipe,
        dataset: ImageDataset,
        model: engine.nn.Module,
        code: ModelCode | None,
        *,
        eager: bool = False,
    ) -> None:
        augmentation = replace(
            dataset.augmentation, **recipe.augmentation.model_dump(exclude_none=True)
        )
        if augmentation.shift >= min(dataset.image_shape[1:]):
            raise ZooError(
                f"augmentation.shift is {augmentation.shift}, which would move {dataset.name}'s "
                f"images out of sight. Keep it under {min(dataset.image_shape[1:])}."
            )
        # Whatever was left to the data or the machine is settled now, so a resume cannot differ.
        self.recipe = recipe = recipe.model_copy(
            update={
                "data": dataset.source,
                "augmentation": recipe.augmentation.model_copy(update=asdict(augmentation)),
                "precision": resolve_precision(recipe.precision),
            }
        )
        self.dataset, self.model, self.code, self.eager = dataset, model, code, eager
        self.optimizer = build_optimizer(recipe.optimizer, model)

        batching = (recipe.batch_size, dataset.mean, dataset.std)
        self._train_batches = Loader(
            dataset.train, *batching, augmentation=augmentation, shuffle=True, seed=recipe.seed
        )
        self._test_batches = Loader(dataset.test, *batching)
        self.steps_per_epoch = len(self._train_batches)
        self.total_steps = recipe.epochs * self.steps_per_epoch
        self.total_steps = min(self.total_steps, recipe.max_steps or self.total_steps)

        self._schedule = build_schedule(recipe.schedule, self.total_steps)
        self._score = ClassifyScorer(model, recipe.precision, eager=eager)
        self._task = ClassifyStep(
            model,
            self.optimizer,
            recipe.precision,
            label_smoothing=recipe.label_smoothing,
            clip_norm=recipe.clip_norm,
            eager=eager,
        )
        self.step = 0
        self.best_accuracy: float | None = None
        self._loss_sum, self._loss_samples = 0.0, 0

    def epoch_of(self, step: int) -> int:
        """The epoch, counted from 1, that the `step`th step belongs to."""
        return max(1, math.ceil(step / self.steps_per_epoch))

    @property
    def environment(self) -> dict[str, str]:
        """What the rounding of results depends on, besides the recipe and the data."""
        return {
            "threads": str(engine.get_num_threads()),
            "instruction set": engine.cpu.isa(),
            "mode": "eager" if self.eager else "compiled",
        }

    def remaining_batches(self) -> Iterator[Batch]:
        """The batch for each step that is left. The caller takes one step with each."""
        while self.step < self.total_steps:
            for batch in self._train_batches.epoch(*divmod(self.step, self.steps_per_epoch)):
                yield batch
                if self.step == self.total_steps:
                    return

    def take_step(self, batch: Batch) -> float:
        images, labels = batch
        for group in self.optimizer.param_groups:
            group["lr"] = self.recipe.optimizer.lr * self._schedule(self.step)
        loss = float(self._task(engine.from_numpy(images), engine.from_numpy(labels)).item())
        self.step += 1
        self._loss_sum += loss * len(labels)
        self._loss_samples += len(labels)
        return loss

    def validate(self) -> dict[str, float]:
        """The held-out scores, and the mean training loss since the last call."""
        train_loss = self._loss_sum / self._loss_samples
        self._loss_sum, self._loss_samples = 0.0, 0
        scores = self._score(self._test_batches.epoch(0))
        return {"train_loss": train_loss} | {f"val_{name}": scores[name] for name in scores}

    def weights(self) -> Weights:
        header = Header(
            recipe=self.recipe.as_dict(),
            code_sha256=self.code.sha256 if self.code else None,
            classes=self.dataset.classes,
            image_shape=self.dataset.image_shape,
            mean=self.dataset.mean,
            std=self.dataset.std,
            step=self.step,
        )
        return Weights(header, to_arrays(self.model.state_dict()), {})

    def checkpoint(self) -> Weights:
        """The weights, and everything else that the next step depends on."""
        weights = self.weights()
        weights.header.training = TrainingState(
            data_fingerprint=self.dataset.fingerprint,
            environment=self.environment,
            loss_scaler=self._task.scaler.state_dict(),
            loss_sum=self._loss_sum,
            loss_samples=self._loss_samples,
            best_accuracy=self.best_accuracy,
        )
        tensors = {RANDOM_STATE: engine.get_rng_state()}
        for name, parameter in self.model.named_parameters():
            for key, tensor in self.optimizer.state.get(parameter, {}).items():
                tensors[f"{OPTIMIZER_PREFIX}{name}/{key}"] = tensor
        return replace(weights, training=to_arrays(tensors))

    def restore(self, checkpoint: Weights, state: TrainingState, path: Path) -> None:
        load_into(self.model, checkpoint.model, path)
        tensors = {name: engine.from_numpy(array) for name, array in checkpoint.training.items()}
        position = {parameter: index for index, parameter in enumerate(self.optimizer.parameters())}
        parameters = dict(self.model.named_parameters())
        moments: defaultdict[int, dict[str, engine.Tensor]] = defaultdict(dict)
        try:
            engine.set_rng_state(tensors.pop(RANDOM_STATE))
            for name, tensor in tensors.items():
                parameter, _, key = name.removeprefix(OPTIMIZER_PREFIX).rpartition("/")
                moments[position[parameters[parameter]]][key] = tensor
            self.optimizer.load_state_dict(self.optimizer.state_dict() | {"state": moments})
            self._task.scaler.load_state_dict(state.loss_scaler)
        except (KeyError, TypeError, ValueError, RuntimeError) as error:
            raise ZooError(
                f"{path} has damaged training state ({error}). "
                "To start a new run from its weights, use --init."
            ) from error
        self.step = checkpoint.header.step
        self.best_accuracy = state.best_accuracy
        self._loss_sum, self._loss_samples = state.loss_sum, state.loss_samples
