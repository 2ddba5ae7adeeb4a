"""LSTM, GRU and RNN. The usual forms run as the engine's one op, and the others step by step."""

import functools
import inspect
from collections.abc import Callable
from typing import Any, Literal, NamedTuple

from zoo import engine
from zoo.convert.onnx_import.operators import arithmetic
from zoo.convert.onnx_import.operators.indexing import reversed_within
from zoo.convert.onnx_import.registry import operator
from zoo.engine import Tensor
from zoo.engine.nn import functional

Activation = Callable[[Tensor], Tensor]
State = tuple[Tensor, ...]


def _affine(x: Tensor, alpha: float = 1.0, beta: float = 0.0) -> Tensor:
    return x * alpha + beta


def _scaled_tanh(x: Tensor, alpha: float = 1.0, beta: float = 1.0) -> Tensor:
    return (x * beta).tanh() * alpha


_USUAL = {"LSTM": ["sigmoid", "tanh", "tanh"], "GRU": ["sigmoid", "tanh"], "RNN": ["tanh"]}
# Where each of the engine's gates lies in ONNX's weights.
_GATE_ORDER = {"LSTM": [0, 2, 3, 1], "GRU": [1, 0, 2], "RNN": [0]}
_ACTIVATIONS: dict[str, Callable[..., Tensor]] = {
    "affine": _affine,
    "elu": arithmetic.elu,
    "hardsigmoid": arithmetic.hard_sigmoid,
    "leakyrelu": arithmetic.leaky_relu,
    "relu": lambda x: x.relu(),
    "scaledtanh": _scaled_tanh,
    "sigmoid": lambda x: x.sigmoid(),
    "softplus": lambda x: functional.softplus(x),
    "softsign": lambda x: functional.softsign(x),
    "tanh": lambda x: x.tanh(),
    "thresholdedrelu": arithmetic.thresholded_relu,
}


class _Cell(NamedTuple):
    """One direction's weights and settings."""

    kind: str
    input_weight: Tensor
    state_weight: Tensor
    input_bias: Tensor | None
    state_bias: Tensor | None
    peepholes: Tensor | None
    activations: list[Activation]
    clip: float | None
    couples_gates: bool
    resets_late: bool

    def step(self, projected: Tensor, state: State) -> State:
        def gate(place: int, total: Tensor) -> Tensor:
            clipped = total if self.clip is None else total.clamp(-self.clip, self.clip)
            return self.activations[place](clipped)

        h = state[0]
        recurrent = functional.linear(h, self.state_weight, self.state_bias)
        if self.kind == "RNN":
            return (gate(0, projected + recurrent),)
        if self.kind == "GRU":
            (xz, xr, xn), (hz, hr, hn) = projected.chunk(3, 1), recurrent.chunk(3, 1)
            update, reset = gate(0, xz + hz), gate(0, xr + hr)
            if self.resets_late:
                hn = reset * hn
            else:
                bias = None if self.state_bias is None else self.state_bias.chunk(3)[2]
                hn = functional.linear(reset * h, self.state_weight.chunk(3)[2], bias)
            return (gate(1, xn + hn).lerp(h, update),)
        (i, o, f, g), c = (projected + recurrent).chunk(4, 1), state[1]
        peep_i, peep_o, peep_f = (0, 0, 0) if self.peepholes is None else self.peepholes.chunk(3)
        i = gate(0, i + c * peep_i)
        c = (1 - i if self.couples_gates else gate(0, f + c * peep_f)) * c + i * gate(1, g)
        return gate(0, o + c * peep_o) * self.activations[2](c), c

    def unrolled(
        self, x: Tensor, state: State, lengths: Tensor | None, reverse: bool
    ) -> tuple[Tensor, State]:
        def turned(steps: Tensor) -> Tensor:
            if not reverse:
                return steps
            return steps.flip(0) if lengths is None else reversed_within(steps, lengths)

        rows = []
        projected = functional.linear(turned(x), self.input_weight, self.input_bias)
        for time, row in enumerate(projected):
            new = self.step(row, state)
            if lengths is None:
                state = new
                rows.append(new[0])
            else:
                is_live = (lengths > time)[:, None]
                state = tuple(engine.where(is_live, *pair) for pair in zip(new, state, strict=True))
                rows.append(engine.where(is_live, new[0], 0))
        return turned(engine.stack(rows)), state

    def fused(
        self, name: Any, x: Tensor, state: State, lengths: Tensor | None, reverse: bool
    ) -> tuple[Tensor, State]:
        order = _GATE_ORDER[self.kind]
        weights: list[Any] = [self.input_weight, self.state_weight]
        weights += [self.input_bias, self.state_bias]
        for place, weight in enumerate(weights):
            if weight is not None and len(order) > 1:
                gates = weight.chunk(len(order))
                weights[place] = engine.cat([gates[gate] for gate in order])
        return engine.recurrent(x, state, *weights, cell=name, lengths=lengths, reverse=reverse)


def _activations(names: list[str], alphas: list[float], betas: list[float]) -> list[Activation]:
    """Each function takes the next alpha and beta if it has a use for them."""
    unused = {"alpha": list(alphas), "beta": list(betas)}
    functions: list[Activation] = []
    for name in names:
        if name not in _ACTIVATIONS:
            raise ValueError(f"the activation {name!r} is not supported")
        wanted = inspect.signature(_ACTIVATIONS[name]).parameters
        settings = {key: left.pop(0) for key, left in unused.items() if key in wanted and left}
        functions.append(functools.partial(_ACTIVATIONS[name], **settings))
    return functions


def _register(kind: str) -> None:
    @operator(kind)
    def run(
        x: Tensor,
        w: Tensor,
        r: Tensor,
        b: Tensor | None = None,
        lengths: Tensor | None = None,
        initial_h: Tensor | None = None,
        initial_c: Tensor | None = None,
        peepholes: Tensor | None = None,
        *,
        activations: list[str] | None = None,
        activation_alpha: list[float] | None = None,
        activation_beta: list[float] | None = None,
        clip: float | None = None,
        direction: Literal["forward", "reverse", "bidirectional"] = "forward",
        hidden_size: int | None = None,
        input_forget: int = 0,
        layout: Literal[0, 1] = 0,
        linear_before_reset: int = 0,
    ) -> tuple[Tensor, ...]:
        backwards = {"forward": [False], "reverse": [True]}.get(direction, [False, True])
        if len(w) != len(backwards) or hidden_size not in (None, r.shape[-1]):
            raise ValueError(f"weights of shapes {w.shape} and {r.shape} do not suit its settings")
        x = x.transpose(0, layout)
        blank = x.new_zeros(len(w), x.shape[1], r.shape[-1])
        given = [initial_h, initial_c] if kind == "LSTM" else [initial_h]
        initial = [blank if state is None else state.transpose(0, layout) for state in given]
        usual = _USUAL[kind]
        names = [name.lower() for name in activations or usual * len(w)]
        functions = _activations(names, activation_alpha or [], activation_beta or [])
        is_plain = peepholes is None and clip is None and not input_forget
        is_plain = is_plain and (kind != "GRU" or bool(linear_before_reset))

        results = []
        for side, reverse in enumerate(backwards):
            own = slice(side * len(usual), (side + 1) * len(usual))
            biases = (None, None) if b is None else b[side].chunk(2)
            cell = _Cell(
                kind,
                w[side],
                r[side],
                biases[0],
                biases[1],
                None if peepholes is None else peepholes[side],
                functions[own],
                clip,
                bool(input_forget),
                bool(linear_before_reset),
            )
            state = tuple(part[side] for part in initial)
            if is_plain and names[own] in (usual, ["relu"]):
                name = names[side] if kind == "RNN" else kind.lower()
                steps, state = cell.fused(name, x, state, lengths, reverse)
            else:
                steps, state = cell.unrolled(x, state, lengths, reverse)
            results.append((steps, *state))
        ys, *finals = zip(*results, strict=True)
        # Laid out as (time, batch, direction, hidden), which exporters reshape it to.
        y = ys[0].unsqueeze(2) if len(ys) == 1 else engine.stack(ys, 2)
        states = (engine.stack(parts, layout) for parts in finals)
        return y.transpose(0, 1) if layout else y.transpose(1, 2), *states


for _kind in _USUAL:
    _register(_kind)
