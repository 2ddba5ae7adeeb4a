"""The tasks that the loop can train. A new one is a file here and a line in `TASKS`."""

from importlib import import_module

from zoo.errors import ZooError, did_you_mean
from zoo.recipes import Recipe
from zoo.training.tasks.task import Task

__all__ = ["TASKS", "Task", "find_task"]

TASKS = {
    "classify": "classify:ImageClassification",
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
    module, class_name = TASKS[name].split(":")
    task: type[Task] = getattr(import_module(f"{__name__}.{module}"), class_name)
    task.check(recipe)
    return task
