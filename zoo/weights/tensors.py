"""Between a file's arrays and the engine's tensors."""

from collections.abc import Mapping
from pathlib import Path
from typing import Any

import numpy as np
from numpy.typing import NDArray

from zoo import engine
from zoo.errors import ZooError

Arrays = dict[str, NDArray[Any]]


def to_arrays(tensors: Mapping[str, engine.Tensor]) -> Arrays:
    """Copies, which further training does not change."""
    return {name: _copy(tensor.detach()) for name, tensor in tensors.items()}


def _copy(tensor: engine.Tensor) -> NDArray[Any]:
    if tensor.device == "cpu":
        return np.array(tensor.numpy(), order="C")
    return tensor.contiguous().cpu().numpy()  # The GPU reorders far faster than the host.


def load_into(model: engine.nn.Module, arrays: Arrays, path: Path) -> None:
    """Give `model` the arrays that came from `path`, which must be exactly the ones it has."""
    check_fit(model.state_dict(), arrays, path)
    model.load_state_dict({name: engine.from_numpy(array) for name, array in arrays.items()})


def check_fit(tensors: Mapping[str, engine.Tensor], arrays: Arrays, path: Path) -> None:
    faults = [f"it lacks {name}" for name in tensors if name not in arrays]
    for name, array in arrays.items():
        if name not in tensors:
            faults.append(f"the model has no {name}")
            continue
        wanted = np.broadcast_to(np.zeros((), tensors[name].dtype.numpy), tensors[name].shape)
        if (array.shape, array.dtype) != (wanted.shape, wanted.dtype):
            faults.append(f"its {name} is {_describe(array)}, not {_describe(wanted)}")
    if faults:
        more = f" (and {len(faults) - 1} more differences)" if len(faults) > 1 else ""
        raise ZooError(
            f"{path} does not fit the model: {faults[0]}{more}. "
            "Use weights of the same model, made for the same channels and classes."
        )


def _describe(array: NDArray[Any]) -> str:
    return f"{array.dtype} {list(array.shape)}"
