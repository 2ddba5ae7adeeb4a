"""Starting a run, and resuming one. With several workers, each of them makes these calls."""

import os
from collections.abc import Sequence
from contextlib import AbstractContextManager, nullcontext
from pathlib import Path
from shlex import quote
from typing import Any

from zoo.datasets import is_code, resolve_source
from zoo.engine import distributed
from zoo.errors import ZooError
from zoo.inference import SavedModel, open_model
from zoo.recipes import Recipe, override_recipe, validate_recipe
from zoo.recipes.build import read_code
from zoo.recipes.load import Override, flatten
from zoo.recipes.schema import MODEL_OF_INIT
from zoo.training.announce import announce, note_differences
from zoo.training.assemble import new_trainer, saved_task
from zoo.training.board import check_tensorboard
from zoo.training.checkpoint import make_checkpoint, restore
from zoo.training.interrupts import Interrupts
from zoo.training.loop import Loop, Outcome
from zoo.training.progress import say
from zoo.training.run_folder import RunFolder, recent_runs
from zoo.training.tasks import find_task
from zoo.training.trainer import Trainer
from zoo.weights import read_header

# How a run is computed, not what it computes.
KEYS_FOR_RESUMING = ("accumulate", "distributed")


def start_run(
    recipe: Recipe,
    name: str,
    out: Path | None,
    *,
    device: str = "cpu",
    eager: bool = False,
    trust_code: bool = False,
) -> Outcome:
    """Train in `out`, or in a new `runs/NAME-N`. All is checked before a download or a write."""
    if out is not None and _leads():
        RunFolder(out).check_unused()
    check_tensorboard(recipe)
    trainer = new_trainer(recipe, device, eager=eager, trusted=trust_code)
    with Interrupts() as interrupts:
        checkpoint = make_checkpoint(trainer)
        path = RunFolder.create(out, name, checkpoint).path if _leads() else None
        del checkpoint
        folder = RunFolder(Path(distributed.broadcast_object(str(path))))
        with _locked(folder):
            announce(trainer, folder)
            return _loop(trainer, folder).run(interrupts)


def resume_run(
    path: Path,
    overrides: Sequence[Override] = (),
    *,
    data: str | None = None,
    device: str = "cpu",
    eager: bool = False,
    trust_code: bool = False,
) -> Outcome:
    """Continue the run in `path`. `data` says where its data is now, if that has moved."""
    folder = find_run(path)
    with _locked(folder):
        saved = open_model(folder.last)
        state = saved.weights.header.training
        if state is None:
            raise ZooError(
                f"{folder.last} holds weights but no training state. "
                "To start a new run from them, use --init."
            )
        recipe = recipe_to_resume(folder, overrides)
        check_tensorboard(recipe)
        code = saved.find_code(trusted=trust_code)
        opened = _open_data(saved, data, trust_code)
        if opened.fingerprint != state.data_fingerprint:
            raise ZooError(
                f"{opened.source} is not the data that {path} was trained on. Point --data at "
                "the original, or start a new run from these weights with --init."
            )
        recipe = recipe.model_copy(update={"data": opened.source})
        task = saved_task(saved, recipe, opened, code, device, eager)
        trainer = Trainer(task, code, saved.weights.graph)
        restore(trainer, saved.weights, state, folder.last)
        del saved
        if trainer.finished:
            say(f"{path} has already finished. To train it further, start a run with --init.")
        else:
            announce(trainer, folder)
            say(f"Resuming after step {trainer.step:,}.")
            note_differences(state.environment, trainer.environment)
        with Interrupts() as interrupts:
            return _loop(trainer, folder).run(interrupts)


def start_or_resume(
    recipe: Recipe, name: str, out: Path | None, *, device: str, eager: bool, trust_code: bool
) -> Outcome:
    """Continue this very run if it has begun: in `out`, or else the newest `runs/NAME-N` of it."""
    found = distributed.broadcast_object(_begun(recipe, name, out) if _leads() else None)
    if found is None:
        return start_run(recipe, name, out, device=device, eager=eager, trust_code=trust_code)
    # The recipe's own files may run without --trust-code, as when it started.
    code, header = read_code(recipe.model), read_header(RunFolder(Path(found)).last)
    names_data = bool(recipe.data)  # Or else the checkpoint's data would be trusted too.
    trust_code |= names_data and code is not None and code.sha256 == header.code_sha256
    changes = [(key, recipe.model_dump()[key]) for key in KEYS_FOR_RESUMING]
    return resume_run(
        Path(found), changes, data=recipe.data, device=device, eager=eager, trust_code=trust_code
    )


def find_run(path: Path | None) -> RunFolder:
    """The run in `path`, or else the newest one in `runs`."""
    if path is None:
        if runs := recent_runs():
            return runs[0]
        raise ZooError("There is no run to resume in runs/. Name the recipe, to start one.")
    folder = RunFolder(path)
    if not os.path.isfile(folder.last):  # noqa: PTH113  # pathlib's raises for some bad paths.
        raise ZooError(
            f"There is no run to resume in {path}: it has no {folder.last.name}. Give --resume a "
            "run folder. If the run was killed before it made one, start it again."
        )
    return folder


def recipe_to_resume(folder: RunFolder, overrides: Sequence[Override]) -> Recipe:
    saved = validate_recipe(read_header(folder.last).recipe, str(folder.last))
    recipe = override_recipe(saved, overrides, str(folder.last))
    if any(getattr(recipe, key) != value for key, value in saved if key not in KEYS_FOR_RESUMING):
        raise refuse_settings(folder.path)
    return recipe


def refuse_settings(path: Path | str) -> ZooError:
    return ZooError(
        "--resume continues a run with its own recipe and settings, so it takes no others but "
        f"accumulate and distributed.*. Use `zoo train --resume {quote(str(path))}` alone, or "
        f"start a new run from its weights with `--init {quote(str(path))}`."
    )


def _open_data(saved: SavedModel, source: str | None, trusted: bool) -> Any:
    recipe = saved.recipe.model_copy(update={"data": source or saved.recipe.data})
    task, header = find_task(recipe), saved.weights.header
    with distributed.first_on_machine():
        return task.open_data(recipe, header, trusted=trusted or bool(source))


def _begun(recipe: Recipe, name: str, out: Path | None) -> str | None:
    for folder in [RunFolder(out)] if out else recent_runs(name):
        if os.path.isfile(folder.last):  # noqa: PTH113
            changes = _changes(read_header(folder.last).recipe, recipe, any_data=out is not None)
            if not changes:
                return str(folder.path)
            if out:
                raise ZooError(
                    f"{out} holds a run with other settings ({'; '.join(changes)}). Choose "
                    f"another --out, or continue that one: zoo train --resume {quote(str(out))}"
                )
    return None


def _changes(saved: dict[str, object], recipe: Recipe, *, any_data: bool) -> list[str]:
    """Where `recipe` differs from a run's, but for what it leaves to be settled."""
    then = flatten(Recipe.model_validate(saved).as_dict())
    now = flatten(recipe.as_dict())
    ignored = {"description", *KEYS_FOR_RESUMING}
    ignored |= {"data"} if any_data or _same_data(then.get("data"), recipe.data) else set()
    ignored |= {"precision"} if recipe.precision in ("auto", "tf32") else set()
    ignored |= {"model"} if recipe.model.name == MODEL_OF_INIT else set()
    ignored |= {"groups"} if any(group.relative for group in recipe.groups or ()) else set()
    settled = ("augmentation", "image_size")
    return [
        f"{key} is {then.get(key, 'not set')}, not {now.get(key, 'unset')}"
        for key in then | now
        if key.partition(".")[0] not in ignored
        and then.get(key) != now.get(key)
        and (key in now or not key.startswith(settled))
    ]


def _same_data(source: object, given: str) -> bool:
    return source in (given, resolve_source(given))


def _leads() -> bool:
    return distributed.get_rank() == 0


def _locked(folder: RunFolder) -> AbstractContextManager[None]:
    return folder.locked() if _leads() else nullcontext()


def _loop(trainer: Trainer, folder: RunFolder) -> Loop:
    runs_code = trainer.code or is_code(trainer.recipe.data)
    return Loop(trainer, folder, " --trust-code" if runs_code else "")
