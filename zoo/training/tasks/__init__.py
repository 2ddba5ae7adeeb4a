"""The tasks that the loop can train. A new one is a file here and a line in `TASKS`."""

from pkgutil import resolve_name

from zoo.errors import ZooError, did_you_mean
from zoo.recipes import Recipe
from zoo.training.tasks.task import Task

__all__ = ["TASKS", "Task", "find_task"]

TASKS = {
    "classify": "classify_images:ImageClassification",
    "classify-text": "classify_text:TextClassification",
    "language": "language:LanguageTask",
    "rbm": "rbm:RBMTask",
    "autoencoder": "autoencoder:AutoencoderTask",
    "gan": "gan:GANTask",
}


def find_task(recipe: Recipe) -> type[Task]:
    """The recipe's task, once it has checked the recipe."""
    name = recipe.task.name
    if name not in TASKS:
        raise ZooError(f"There is no task called '{name}'. {did_you_mean(name, TASKS)}")
    task: type[Task] = resolve_name(f"{__name__}.{TASKS[name]}")
    task.check(recipe)
    return task
