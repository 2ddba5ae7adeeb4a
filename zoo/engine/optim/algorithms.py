"""The update formulas, with PyTorch's settings, defaults and names of state."""

import math
from collections.abc import Mapping
from typing import Any

from zoo.engine import ops
from zoo.engine.optim.group import ParamGroup
from zoo.engine.optim.optimizer import Optimizer, Params, State
from zoo.engine.tensors import Tensor


class _Descent(Optimizer):
    """The settings that all the built-in optimizers treat alike."""

    def __init__(self, params: Params, **defaults: Any) -> None:
        super().__init__(params, defaults)

    def check_settings(self, settings: Mapping[str, Any]) -> None:
        super().check_settings(settings)
        for name in self.defaults:
            if name != "betas" and not 0 <= settings[name] < math.inf:
                raise ValueError(f"{self._name}: {name} must be at least 0, not {settings[name]}")

    def _gradient(self, param: Tensor, grad: Tensor, group: ParamGroup) -> Tensor:
        """The gradient of what is minimised, the L2 penalty included."""
        grad = -grad if group["maximize"] else grad
        return grad.add(param, alpha=group["weight_decay"]) if group["weight_decay"] else grad


def _average(mean: Tensor, value: Tensor, decay: float) -> Tensor:
    return (mean * decay).add(value, alpha=1 - decay)


def _bias_correction(beta: float, step: Tensor) -> Tensor:
    """1 - beta ** step. Written so, float32 would keep only four digits at beta = 0.999."""
    return -(step * (math.log(beta) if beta else -math.inf)).expm1()


class SGD(_Descent):
    """Stochastic gradient descent, with classical or Nesterov momentum (Sutskever et al., 2013)."""

    scalar_state = _optional_state = ("started",)

    def __init__(
        self,
        params: Params,
        lr: float = 1e-3,
        momentum: float = 0.0,
        dampening: float = 0.0,
        weight_decay: float = 0.0,
        nesterov: bool = False,
        *,
        maximize: bool = False,
    ) -> None:
        super().__init__(
            params,
            lr=lr,
            momentum=momentum,
            dampening=dampening,
            weight_decay=weight_decay,
            nesterov=nesterov,
            maximize=maximize,
        )

    def check_settings(self, settings: Mapping[str, Any]) -> None:
        super().check_settings(settings)
        if settings["nesterov"] and (not settings["momentum"] or settings["dampening"]):
            raise ValueError("SGD: nesterov needs a momentum above 0 and no dampening")

    def initial_state(self, group: Mapping[str, Any], state: State) -> dict[str, float]:
        if not group["momentum"]:
            return {}
        if not group["dampening"]:
            return {"momentum_buffer": 0.0}
        # The first gradient enters the buffer undampened.
        return {"momentum_buffer": 0.0, "started": float("momentum_buffer" in state)}

    def update(
        self, param: Tensor, grad: Tensor, state: State, group: ParamGroup
    ) -> tuple[Tensor, State]:
        direction = grad = self._gradient(param, grad, group)
        new: State = {}
        if momentum := group["momentum"]:
            inflow = grad
            if "started" in state:
                inflow = grad * (1 - group["dampening"] * state["started"])
                new["started"] = ops.ones_like(state["started"])
            buffer = new["momentum_buffer"] = inflow.add(state["momentum_buffer"], alpha=momentum)
            direction = grad.add(buffer, alpha=momentum) if group["nesterov"] else buffer
        return ops.addcmul(param, direction, group.descent), new


class Adagrad(_Descent):
    """Duchi, Hazan and Singer, 2011."""

    def __init__(
        self,
        params: Params,
        lr: float = 1e-2,
        lr_decay: float = 0.0,
        weight_decay: float = 0.0,
        initial_accumulator_value: float = 0.0,
        eps: float = 1e-10,
        *,
        maximize: bool = False,
    ) -> None:
        super().__init__(
            params,
            lr=lr,
            lr_decay=lr_decay,
            weight_decay=weight_decay,
            initial_accumulator_value=initial_accumulator_value,
            eps=eps,
            maximize=maximize,
        )

    def initial_state(self, group: Mapping[str, Any], state: State) -> dict[str, float]:
        return {"step": 0.0, "sum": group["initial_accumulator_value"]}

    def update(
        self, param: Tensor, grad: Tensor, state: State, group: ParamGroup
    ) -> tuple[Tensor, State]:
        grad = self._gradient(param, grad, group)
        descent = group.descent
        if group["lr_decay"]:
            descent = descent / (1 + state["step"] * group["lr_decay"])
        total = ops.addcmul(state["sum"], grad, grad)
        value = ops.addcmul(param, grad / (total.sqrt() + group["eps"]), descent)
        return value, {"step": state["step"] + 1, "sum": total}


class RMSprop(_Descent):
    """Tieleman and Hinton, 2012; the centred form is from Graves, 2013."""

    def __init__(
        self,
        params: Params,
        lr: float = 1e-2,
        alpha: float = 0.99,
        eps: float = 1e-8,
        weight_decay: float = 0.0,
        momentum: float = 0.0,
        centered: bool = False,
        *,
        maximize: bool = False,
    ) -> None:
        super().__init__(
            params,
            lr=lr,
            alpha=alpha,
            eps=eps,
            weight_decay=weight_decay,
            momentum=momentum,
            centered=centered,
            maximize=maximize,
        )

    def initial_state(self, group: Mapping[str, Any], state: State) -> dict[str, float]:
        names = ["step", "square_avg"]
        names += ["momentum_buffer"] if group["momentum"] else []
        names += ["grad_avg"] if group["centered"] else []
        return dict.fromkeys(names, 0.0)

    def update(
        self, param: Tensor, grad: Tensor, state: State, group: ParamGroup
    ) -> tuple[Tensor, State]:
        grad = self._gradient(param, grad, group)
        variance = _average(state["square_avg"], grad * grad, group["alpha"])
        new = {"step": state["step"] + 1, "square_avg": variance}
        if group["centered"]:
            mean = new["grad_avg"] = _average(state["grad_avg"], grad, group["alpha"])
            # Under a steady gradient, rounding can take the difference below zero.
            variance = (variance - mean * mean).relu()
        direction = grad / (variance.sqrt() + group["eps"])
        if momentum := group["momentum"]:
            direction = direction.add(state["momentum_buffer"], alpha=momentum)
            new["momentum_buffer"] = direction
        return ops.addcmul(param, direction, group.descent), new


class Adam(_Descent):
    """Kingma and Ba, 2015; `amsgrad` is from Reddi, Kale and Kumar, 2018."""

    def __init__(
        self,
        params: Params,
        lr: float = 1e-3,
        betas: tuple[float, float] = (0.9, 0.999),
        eps: float = 1e-8,
        weight_decay: float = 0.0,
        amsgrad: bool = False,
        *,
        maximize: bool = False,
        decoupled_weight_decay: bool = False,
    ) -> None:
        super().__init__(
            params,
            lr=lr,
            betas=betas,
            eps=eps,
            weight_decay=weight_decay,
            amsgrad=amsgrad,
            maximize=maximize,
            decoupled_weight_decay=decoupled_weight_decay,
        )

    def check_settings(self, settings: Mapping[str, Any]) -> None:
        super().check_settings(settings)
        betas = settings["betas"]
        if len(betas) != 2 or not all(0 <= beta < 1 for beta in betas):
            raise ValueError(f"{self._name}: betas must be two numbers in [0, 1), not {betas}")

    def initial_state(self, group: Mapping[str, Any], state: State) -> dict[str, float]:
        names = ["step", "exp_avg", "exp_avg_sq"]
        names += ["max_exp_avg_sq"] if group["amsgrad"] else []
        return dict.fromkeys(names, 0.0)

    def update(
        self, param: Tensor, grad: Tensor, state: State, group: ParamGroup
    ) -> tuple[Tensor, State]:
        if group["decoupled_weight_decay"] and group["weight_decay"]:
            grad = -grad if group["maximize"] else grad
            param = param * (1 + group.descent * group["weight_decay"])
        else:
            grad = self._gradient(param, grad, group)
        beta1, beta2 = group["betas"]
        step = state["step"] + 1
        mean = _average(state["exp_avg"], grad, beta1)
        square = _average(state["exp_avg_sq"], grad * grad, beta2)
        new = {"step": step, "exp_avg": mean, "exp_avg_sq": square}
        if group["amsgrad"]:
            square = new["max_exp_avg_sq"] = ops.maximum(state["max_exp_avg_sq"], square)
        spread = square.sqrt() * _bias_correction(beta2, step).rsqrt() + group["eps"]
        return ops.addcmul(param, mean / spread, group.descent / _bias_correction(beta1, step)), new


class AdamW(Adam):
    """Adam with weight decay kept out of the moments (Loshchilov and Hutter, 2019)."""

    def __init__(
        self,
        params: Params,
        lr: float = 1e-3,
        betas: tuple[float, float] = (0.9, 0.999),
        eps: float = 1e-8,
        weight_decay: float = 1e-2,
        amsgrad: bool = False,
        *,
        maximize: bool = False,
    ) -> None:
        super().__init__(
            params,
            lr,
            betas,
            eps,
            weight_decay,
            amsgrad,
            maximize=maximize,
            decoupled_weight_decay=True,
        )
