"""What a run says of itself before its first step."""

from zoo import engine
from zoo.training.layers import count_parameters
from zoo.training.progress import say
from zoo.training.run_folder import RunFolder
from zoo.training.trainer import Trainer


def announce(trainer: Trainer, folder: RunFolder) -> None:
    recipe, task, machine = trainer.recipe, trainer.task, trainer.environment
    options = ", ".join(f"{key} {value}" for key, value in recipe.model.options.items())
    model = type(task.model).__name__ + (f" ({options})" if options else "")
    model += f", {count_parameters(task.model):,} parameters"
    frozen = sum(p.numel() for p in task.model.parameters() if not p.requires_grad)
    model += f" ({frozen:,} frozen)" if frozen else ""
    model += f", from {recipe.init}" if recipe.init else ""
    phase = trainer.stages[-1].phase
    samples = min(recipe.batch_size, phase.batches.size(0)) * phase.samples_a_row
    place = f"{machine['instruction set']}, threads: {machine['threads']}"
    place = engine.cuda.get_device_name() if task.runtime.device == "cuda" else place
    if machine["workers"] != "1":
        place += f", workers: {machine['workers']} ({recipe.distributed.strategy})"
    data = "\n         ".join(task.describe_data())
    say(
        f"Model    {model}\n"
        f"Data     {data}\n"
        f"Steps    {trainer.total_steps:,}, of {samples:,} {task.unit} each; "
        f"{recipe.optimizer.name} at a rate of {recipe.optimizer.lr:g}, "
        f"{recipe.schedule.name} schedule\n"
        f"Engine   {task.runtime.precision}, {machine['mode']}, {place}\n"
        f"Folder   {folder.path}\n"
    )


def note_differences(then: dict[str, str], now: dict[str, str]) -> None:
    then = {"device": "cpu", "workers": "1"} | then  # All that version 1 could be.
    changes = [
        f"{key} was {then.get(key)}, now {now[key]}" for key in now if then.get(key) != now[key]
    ]
    if changes:
        say(f"Note: {'; '.join(changes)}. Rounding may differ from an uninterrupted run's.")
