"""Muon (Jordan et al., 2024): momentum, with each weight's step made nearly orthogonal."""

import math
from collections.abc import Callable, Mapping
from typing import Any

from zoo.engine import ops
from zoo.engine.optim.group import ParamGroup
from zoo.engine.optim.optimizer import Optimizer, Params, State
from zoo.engine.tensors import Tensor

# The factor on the learning rate, from the matrix's rows and columns.
_ADJUSTMENTS: dict[str | None, Callable[[int, int], float]] = {
    "original": lambda rows, columns: math.sqrt(max(1, rows / columns)),
    "match_rms_adamw": lambda rows, columns: 0.2 * math.sqrt(max(rows, columns)),
    "none": lambda rows, columns: 1,
}


class Muon(Optimizer):
    """For weights of two or more dimensions, each seen as a matrix with a row for each output.

    With `normalise`, a weight is scaled to a norm of the square root of its rows before each step.
    """

    def __init__(
        self,
        params: Params,
        lr: float = 1e-3,
        weight_decay: float = 0.1,
        momentum: float = 0.95,
        nesterov: bool = True,
        ns_coefficients: tuple[float, float, float] = (3.4445, -4.775, 2.0315),
        eps: float = 1e-7,
        ns_steps: int = 5,
        adjust_lr_fn: str | None = None,
        *,
        normalise: bool = False,
    ) -> None:
        defaults = {
            "lr": lr,
            "weight_decay": weight_decay,
            "momentum": momentum,
            "nesterov": nesterov,
            "ns_coefficients": ns_coefficients,
            "eps": eps,
            "ns_steps": ns_steps,
            "adjust_lr_fn": adjust_lr_fn,
            "normalise": normalise,
        }
        super().__init__(params, defaults)

    def check_settings(self, settings: Mapping[str, Any]) -> None:
        super().check_settings(settings)
        limits = {"weight_decay": math.inf, "momentum": 1, "eps": math.inf, "ns_steps": 100}
        for name, limit in limits.items():
            if not 0 <= settings[name] < limit:
                raise ValueError(f"Muon: {name} must be in [0, {limit}), not {settings[name]}")
        if (settings["adjust_lr_fn"] or "original") not in _ADJUSTMENTS:
            raise ValueError(f"Muon: adjust_lr_fn must be None or one of {list(_ADJUSTMENTS)}")
        if len(settings["ns_coefficients"]) != 3:
            raise ValueError("Muon: ns_coefficients must be three numbers")
        for param in settings["params"]:
            if isinstance(param, Tensor) and (param.ndim < 2 or not param.numel()):
                raise ValueError(
                    f"Muon: a parameter of shape {param.shape} is no matrix. "
                    "Give biases and scales to another optimizer."
                )

    def initial_state(self, group: Mapping[str, Any], state: State) -> dict[str, float]:
        return {"momentum_buffer": 0.0}

    def update(
        self, param: Tensor, grad: Tensor, state: State, group: ParamGroup
    ) -> tuple[Tensor, State]:
        buffer = grad.lerp(state["momentum_buffer"], group["momentum"])
        direction = grad.lerp(buffer, group["momentum"]) if group["nesterov"] else buffer
        # The columns' order does not matter, so they stay as they are in memory.
        order = sorted(range(1, param.ndim), key=lambda dim: -param.stride(dim))
        stored = direction.float().permute(0, *order)
        matrix = _orthogonalised(stored.flatten(1), group)
        back = [1 + order.index(dim) for dim in range(1, param.ndim)]
        step = matrix.reshape(stored.shape).permute(0, *back)
        if group["normalise"]:
            param = param * (math.sqrt(len(param)) / param.norm().clamp(min=group["eps"]))
        if group["weight_decay"]:
            param = param * (1 + group.descent * group["weight_decay"])
        factor = _ADJUSTMENTS[group["adjust_lr_fn"] or "original"](*matrix.shape)
        return ops.addcmul(param, step, group.descent * factor), {"momentum_buffer": buffer}


def _orthogonalised(matrix: Tensor, group: ParamGroup) -> Tensor:
    """Newton and Schulz's iteration, which moves every singular value towards 1."""
    if len(matrix) > matrix.shape[1]:
        return _orthogonalised(matrix.T, group).T
    a, b, c = group["ns_coefficients"]
    matrix = matrix / matrix.norm().clamp(min=group["eps"])
    for _ in range(group["ns_steps"]):
        gram = matrix @ matrix.T
        matrix = ((gram * b).add(gram @ gram, alpha=c) @ matrix).add(matrix, alpha=a)
    return matrix
