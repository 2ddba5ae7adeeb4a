"""Users' own models, which a recipe names as `file.py:Class`."""

from zoo.engine import nn
from zoo.errors import ZooError, did_you_mean
from zoo.own_code import OwnCode


def load_class(code: OwnCode, name: str) -> type[nn.Module]:
    """Run the file, and return its model class `name`."""
    defined = code.run("zoo_own_model")
    models = {
        key: value
        for key, value in defined.items()
        if isinstance(value, type) and issubclass(value, nn.Module)
    }
    if name in models:
        return models[name]
    if name in defined or not models:
        remedy = "A model is a subclass of zoo.engine.nn.Module; `zoo new NAME` writes one."
    else:
        remedy = did_you_mean(name, models)
    raise ZooError(f"{code.path} has no model class '{name}'. {remedy}")
