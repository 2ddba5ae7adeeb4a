"""From a recipe, or from saved weights, to a task with its data and its model on the device."""

from typing import Any

from zoo import engine
from zoo.engine import distributed, nn
from zoo.errors import ZooError
from zoo.inference import SavedModel, open_model
from zoo.models import pretrained
from zoo.own_code import OwnCode
from zoo.recipes import Recipe, validate_recipe
from zoo.recipes.build import build_model, build_optimizer, read_code
from zoo.recipes.groups import freeze, freeze_statistics, select, settle_rates
from zoo.recipes.load import needs_download
from zoo.recipes.schema import MODEL_OF_INIT
from zoo.training.imported import IMPORTED, build_classifier, completed
from zoo.training.layers import trace_layers
from zoo.training.precision import resolve_precision
from zoo.training.runtime import Runtime
from zoo.training.tasks import Task, find_task
from zoo.training.trainer import Trainer
from zoo.weights import Inputs, load_into, to_arrays

# Enlarging tiny images to a pretrained model's full size triples the work and adds no detail.
TINY_IMAGES = 96
SIZE_FOR_TINY_IMAGES = 128


class Blueprint:
    """A recipe with its `init` opened, which is all that building its model needs."""

    def __init__(self, recipe: Recipe, *, trusted: bool = False) -> None:
        self.task = find_task(recipe)
        takes_model = recipe.model.name.lower() in (MODEL_OF_INIT, IMPORTED)
        if takes_model and not recipe.init:
            raise ZooError("This recipe trains the model of its init. Name one with --init MODEL.")
        with distributed.first_on_machine():
            self.initial = initial = completed(open_model(recipe.init)) if recipe.init else None
        self.header = initial.weights.header if initial else None
        if initial and takes_model:
            self.code = initial.find_code(trusted=trusted)
            model = initial.recipe.model.model_dump() | recipe.model.options
            recipe = _changed(recipe, model=model)
        else:
            self.code = read_code(recipe.model)
        self.recipe = recipe

    def preview(self) -> Inputs:
        """What the model will take, found without a download where that is possible."""
        if self.header and not self.recipe.data:
            return self.header.inputs
        require_data(self.recipe)
        return self.task.preview(self.recipe, self.header)

    def build(self, inputs: Inputs) -> nn.Module:
        """With the weights of `init`, but for a head that was made for other classes."""
        recipe, initial = self.recipe, self.initial
        new_head = bool(inputs.classes and self.header and self.header.classes != inputs.classes)
        engine.manual_seed(recipe.seed)
        if initial and recipe.model.name == IMPORTED:
            model = build_classifier(initial, len(inputs.classes) if new_head else None)
        else:
            facts = (inputs.image_shape, len(inputs.classes), len(inputs.vocabulary))
            model = build_model(recipe.model, self.code, *facts)
            if initial:
                state, head = model.state_dict(), select(model, ["head"] * new_head, "init")
                fresh = to_arrays({name: state[name] for name in head})
                load_into(model, initial.weights.model | fresh, initial.path)
        if not isinstance(model, kind := self.task.model_kind):
            raise ZooError(
                f"The task {recipe.task.name} trains a {kind.__name__} or a subclass of it, not a "
                f"{type(model).__name__}. Change model.name or task.name."
            )
        return model


def new_trainer(recipe: Recipe, device: str, *, eager: bool, trusted: bool) -> Trainer:
    require_data(recipe)
    plan = Blueprint(recipe, trusted=trusted)
    if needs_download(recipe.data):  # Mistakes are found first.
        trial = _prepare(plan.build(plan.preview()), plan.recipe)
        build_optimizer(recipe.optimizer, trial, recipe.groups or ())
        del trial
    with distributed.first_on_machine():
        data = plan.task.open_data(plan.recipe, plan.header, trusted=True)
    # Whatever was left to the data or the machine is settled now, so a resume cannot differ.
    recipe = plan.recipe = _changed(
        plan.recipe,
        data=data.source,
        precision=resolve_precision(recipe.precision, device),
        **plan.task.settle(plan.recipe, data) | _size_for_pretrained(recipe, data),
    )
    inputs = plan.task.describe(recipe, data, plan.header)
    model = plan.build(inputs)
    if recipe.groups:
        recipe = _changed(recipe, groups=settle_rates(recipe.groups, model))
    runtime = _runtime(recipe, model, device, eager)
    imported = recipe.model.name == IMPORTED
    if plan.code or imported:
        trace_layers(plan.task, model, plan.code, inputs, eager=runtime.eager)
    task = plan.task(recipe, data, inputs, _prepare(model, recipe).to(device), runtime)
    if not plan.initial:
        task.begin()
    return Trainer(task, plan.code, model.graph_bytes() if imported else None)


def saved_task(
    saved: SavedModel, recipe: Recipe, data: Any, code: OwnCode | None, device: str, eager: bool
) -> Task:
    """`recipe` is the saved one, or that with changes."""
    engine.manual_seed(recipe.seed)  # A model may draw values that it does not save.
    model = saved.build(code) if saved.weights.graph is None else build_classifier(saved)
    runtime = _runtime(recipe, model, device, eager)
    model = _prepare(model, recipe).to(device)
    return find_task(recipe)(recipe, data, saved.weights.header.inputs, model, runtime)


def require_data(recipe: Recipe) -> None:
    if not recipe.data:
        raise ZooError("No data is named. Add --data, with a path or a name from `zoo data list`.")


def _changed(recipe: Recipe, **values: Any) -> Recipe:
    return validate_recipe(recipe.as_dict() | values, "The recipe")


def _size_for_pretrained(recipe: Recipe, data: Any) -> dict[str, int]:
    is_open = recipe.image_size is None and recipe.init and pretrained.find(recipe.init)
    is_tiny = max(getattr(data, "image_shape", (0, TINY_IMAGES))[1:]) < TINY_IMAGES
    return {"image_size": SIZE_FOR_TINY_IMAGES} if is_open and is_tiny else {}


def _prepare(model: nn.Module, recipe: Recipe) -> nn.Module:
    if recipe.freeze:
        freeze(model, recipe.freeze)
    if recipe.freeze_statistics:
        freeze_statistics(model)
    if recipe.distributed.sync_batch_norm:
        distributed.convert_sync_batchnorm(model)
    return model


def _runtime(recipe: Recipe, model: nn.Module, device: str, eager: bool) -> Runtime:
    eager = eager or bool(getattr(model, "eager_only", ()))
    return Runtime(device, resolve_precision(recipe.precision, device), eager)
