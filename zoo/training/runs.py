"""Starting a run, and resuming one."""

import os
from pathlib import Path

from zoo import engine
from zoo.datasets import describe, open_dataset
from zoo.errors import ZooError
from zoo.inference import open_model
from zoo.recipes import Recipe
from zoo.recipes.build import build_model, read_code
from zoo.recipes.load import is_catalogued
from zoo.training.interrupts import Interrupts
from zoo.training.layers import count_parameters, trace_layers
from zoo.training.loop import Loop, Outcome
from zoo.training.progress import say
from zoo.training.run_folder import RunFolder
from zoo.training.trainer import Trainer
from zoo.weights import load_into


def start_run(recipe: Recipe, name: str, out: Path | None, *, eager: bool = False) -> Outcome:
    """Train in `out`, or in a new `runs/NAME-N`. All is checked before a download or a write."""
    if out is not None:
        RunFolder(out).check_unused()
    dataset = None if is_catalogued(recipe.data) else open_dataset(recipe.data)
    info = dataset.info if dataset else describe(recipe.data)
    code = read_code(recipe.model)
    engine.manual_seed(recipe.seed)
    model = build_model(recipe.model, code, info.image_shape, len(info.classes))
    if code:
        trace_layers(model, code, info, eager=eager)
    if recipe.init:
        initial = open_model(recipe.init)
        load_into(model, initial.weights.model, initial.path)
    trainer = Trainer(recipe, dataset or open_dataset(recipe.data), model, code, eager=eager)
    with Interrupts() as interrupts:
        folder = RunFolder.create(out, name, trainer.checkpoint())
        with folder.locked():
            _announce(trainer, folder)
            return Loop(trainer, folder).run(interrupts)


def resume_run(
    path: Path, *, data: str | None = None, eager: bool = False, trust_code: bool = False
) -> Outcome:
    """Continue the run in `path`. `data` says where its data is now, if that has moved."""
    folder = RunFolder(path)
    if not os.path.isfile(folder.last):  # noqa: PTH113  # pathlib's raises for some bad paths.
        raise ZooError(
            f"There is no run to resume in {path}: it has no {folder.last.name}. Give --resume a "
            "run folder. If the run was killed before it made one, start it again."
        )
    with folder.locked():
        saved = open_model(folder.last)
        header, state = saved.weights.header, saved.weights.header.training
        if state is None:
            raise ZooError(
                f"{folder.last} holds weights but no training state. "
                "To start a new run from them, use --init."
            )
        code = saved.find_code(trusted=trust_code)
        dataset = open_dataset(data or saved.recipe.data)
        if dataset.fingerprint != state.data_fingerprint:
            raise ZooError(
                f"{dataset.source} is not the data that {path} was trained on. Point --data at "
                "the original, or start a new run from these weights with --init."
            )
        engine.manual_seed(saved.recipe.seed)  # A model may draw values that it does not save.
        model = build_model(saved.recipe.model, code, header.image_shape, len(header.classes))
        trainer = Trainer(saved.recipe, dataset, model, code, eager=eager)
        trainer.restore(saved.weights, state, folder.last)
        if trainer.step < trainer.total_steps:
            _announce(trainer, folder)
            say(f"Resuming after step {trainer.step:,}.")
            _note_differences(state.environment, trainer.environment)
        else:
            say(f"{path} has already finished. To train it further, start a run with --init.")
        with Interrupts() as interrupts:
            return Loop(trainer, folder).run(interrupts)


def _announce(trainer: Trainer, folder: RunFolder) -> None:
    recipe, data, machine = trainer.recipe, trainer.dataset, trainer.environment
    options = ", ".join(f"{key} {value}" for key, value in recipe.model.options.items())
    model = type(trainer.model).__name__ + (f" ({options})" if options else "")
    shape = "x".join(map(str, data.image_shape))
    say(
        f"Model    {model}, {count_parameters(trainer.model):,} parameters\n"
        f"Data     {data.name}: {shape} images in {len(data.classes)} classes\n"
        f"         {len(data.train):,} to train on, {len(data.test):,} held out\n"
        f"Steps    {trainer.total_steps:,} of {recipe.batch_size:,} images, "
        f"{recipe.optimizer.name} at a rate of {recipe.optimizer.lr:g}, "
        f"{recipe.schedule.name} schedule\n"
        f"Engine   {recipe.precision}, {machine['mode']}, {machine['instruction set']}, "
        f"threads: {machine['threads']}\n"
        f"Folder   {folder.path}\n"
    )


def _note_differences(then: dict[str, str], now: dict[str, str]) -> None:
    changes = [
        f"{key} was {then.get(key)}, now {now[key]}" for key in now if then.get(key) != now[key]
    ]
    if changes:
        say(f"Note: {'; '.join(changes)}. Rounding may differ from an uninterrupted run's.")
