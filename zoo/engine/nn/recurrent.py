"""Recurrent layers, and cells that take one step."""

from collections.abc import Sequence
from typing import Any, ClassVar

from zoo.engine import ops
from zoo.engine.nn import functional, init
from zoo.engine.nn.functional.activations import check_probability
from zoo.engine.nn.layers import check_counts
from zoo.engine.nn.module import Module
from zoo.engine.nn.parameter import Parameter
from zoo.engine.nn.utils.rnn import Lengths, PackedSequence, lengths_tensor
from zoo.engine.ops.formula import tensor_argument
from zoo.engine.ops.sequences import GATES
from zoo.engine.tensors import Tensor

State = Tensor | Sequence[Tensor]
_WEIGHTS = ("weight_ih", "weight_hh", "bias_ih", "bias_hh")


class _Recurrent(Module):
    _cell: str

    def __init__(self, input_size: int, hidden_size: int, bias: bool) -> None:
        super().__init__()
        check_counts(self, input_size=input_size, hidden_size=hidden_size)
        self.input_size = input_size
        self.hidden_size = hidden_size
        self.bias = bias

    def _choose(self, nonlinearity: str) -> str:
        if nonlinearity not in ("tanh", "relu"):
            name = type(self).__name__
            raise ValueError(f'{name}: nonlinearity must be "tanh" or "relu", not {nonlinearity!r}')
        return nonlinearity

    def _add_weights(self, suffix: str, inputs: int) -> None:
        rows = GATES[self._cell] * self.hidden_size
        shapes = [(rows, inputs), (rows, self.hidden_size), *[(rows,)] * (2 if self.bias else 0)]
        for name, shape in zip(_WEIGHTS, shapes, strict=False):
            self.register_parameter(name + suffix, Parameter(ops.empty(shape)))

    def _weights(self, suffix: str) -> list[Any]:
        return [getattr(self, name + suffix) for name in _WEIGHTS[: 4 if self.bias else 2]]

    def reset_parameters(self) -> None:
        for param in self.parameters():
            init.uniform_(param, -(self.hidden_size**-0.5), self.hidden_size**-0.5)

    def _check_input(self, input: Tensor, ranks: tuple[int, int], form: str) -> None:
        name = type(self).__name__
        if tensor_argument(name, input).ndim not in ranks or input.shape[-1] != self.input_size:
            raise ValueError(f"{name}: needs shape ({form}, {self.input_size}), not {input.shape}")

    def _initial(self, hx: State | None, like: Tensor, *shape: int) -> list[Tensor]:
        """The parts of the state, each of `shape` and then the hidden size."""
        shape, count = (*shape, self.hidden_size), 2 if self._cell == "lstm" else 1
        if hx is None:
            return [like.new_zeros(shape)] * count
        name = type(self).__name__
        parts = [tensor_argument(name, x) for x in (hx if isinstance(hx, Sequence) else [hx])]
        if (found := [part.shape for part in parts]) != [shape] * count:
            what = "a pair (h, c) of tensors" if count == 2 else "one tensor"
            raise ValueError(f"{name}: the state must be {what} of shape {shape}, not {found}")
        return parts


def _as_state(parts: Sequence[Tensor]) -> Any:
    return parts[0] if len(parts) == 1 else tuple(parts)


class _Layers(_Recurrent):
    _shown: ClassVar[tuple[str, ...]] = (
        "input_size",
        "hidden_size",
        "num_layers",
        "bias",
        "batch_first",
        "dropout",
        "bidirectional",
    )

    def __init__(
        self,
        input_size: int,
        hidden_size: int,
        num_layers: int = 1,
        bias: bool = True,
        batch_first: bool = False,
        dropout: float = 0.0,
        bidirectional: bool = False,
    ) -> None:
        super().__init__(input_size, hidden_size, bias)
        check_counts(self, num_layers=num_layers)
        self.num_layers = num_layers
        self.batch_first = batch_first
        self.dropout = check_probability(f"{type(self).__name__}: dropout", dropout)
        self.bidirectional = bidirectional
        for layer in range(num_layers):
            for suffix in (suffixes := self._suffixes(layer)):
                self._add_weights(suffix, len(suffixes) * hidden_size if layer else input_size)
        self.reset_parameters()

    def _suffixes(self, layer: int) -> list[str]:
        return [f"_l{layer}", f"_l{layer}_reverse"][: 2 if self.bidirectional else 1]

    def flatten_parameters(self) -> None:
        """Nothing: the kernels arrange the weights themselves."""

    def forward(
        self,
        input: Tensor | PackedSequence,
        hx: State | None = None,
        lengths: Lengths | None = None,
    ) -> tuple[Any, Any]:
        """The last layer's outputs, and every layer's state after each sequence's last step."""
        if isinstance(input, PackedSequence):
            output, state = self._run_layers(input.padded, hx, input.lengths)
            return input._replace(padded=output), state
        is_turned = self.batch_first and tensor_argument(type(self).__name__, input).ndim == 3
        output, state = self._run_layers(input.transpose(0, 1) if is_turned else input, hx, lengths)
        return output.transpose(0, 1) if is_turned else output, state

    def _run_layers(
        self, x: Tensor, hx: State | None, lengths: Lengths | None
    ) -> tuple[Tensor, Any]:
        self._check_input(x, (2, 3), "batch, steps" if self.batch_first else "steps, batch")
        initial = self._initial(hx, x, self.num_layers * len(self._suffixes(0)), *x.shape[1:-1])
        if x.ndim == 2:
            output, state = self._run_layers(x[:, None], [h[:, None] for h in initial], lengths)
            parts = state if isinstance(state, tuple) else [state]
            return output.squeeze(1), _as_state([part.squeeze(1) for part in parts])
        ends = None if lengths is None else lengths_tensor(lengths, x)
        finals: list[tuple[Tensor, ...]] = []
        for layer in range(self.num_layers):
            if layer and self.dropout:
                x = functional.dropout(x.transpose(0, 1), self.dropout, self.training).transpose(
                    0, 1
                )
            outputs = []
            for place, suffix in enumerate(self._suffixes(layer)):
                output, final = ops.recurrent(
                    x,
                    [part[len(finals)] for part in initial],
                    *self._weights(suffix),
                    cell=self._cell,
                    lengths=ends,
                    reverse=place == 1,
                )
                outputs.append(output)
                finals.append(final)
            x = ops.cat(outputs, 2) if self.bidirectional else outputs[0]
        return x, _as_state([ops.stack(parts) for parts in zip(*finals, strict=True)])


class RNN(_Layers):
    _shown = (*_Layers._shown, "nonlinearity")

    def __init__(
        self,
        input_size: int,
        hidden_size: int,
        num_layers: int = 1,
        nonlinearity: str = "tanh",
        *args: Any,
        **kwargs: Any,
    ) -> None:
        self._cell = self.nonlinearity = self._choose(nonlinearity)
        super().__init__(input_size, hidden_size, num_layers, *args, **kwargs)


class LSTM(_Layers):
    _cell = "lstm"


class GRU(_Layers):
    _cell = "gru"


class _Cell(_Recurrent):
    _shown = ("input_size", "hidden_size", "bias")

    def __init__(self, input_size: int, hidden_size: int, bias: bool = True) -> None:
        super().__init__(input_size, hidden_size, bias)
        self._add_weights("", input_size)
        self.reset_parameters()

    def forward(self, input: Tensor, hx: State | None = None) -> Any:
        self._check_input(input, (1, 2), "batch")
        initial = self._initial(hx, input, *input.shape[:-1])
        rows = [part.reshape(-1, self.hidden_size) for part in initial]
        step = input.reshape(1, -1, self.input_size)
        _, final = ops.recurrent(step, rows, *self._weights(""), cell=self._cell)
        return _as_state([part.reshape(initial[0].shape) for part in final])


class RNNCell(_Cell):
    def __init__(
        self, input_size: int, hidden_size: int, bias: bool = True, nonlinearity: str = "tanh"
    ) -> None:
        self._cell = self.nonlinearity = self._choose(nonlinearity)
        super().__init__(input_size, hidden_size, bias)


class LSTMCell(_Cell):
    _cell = "lstm"


class GRUCell(_Cell):
    _cell = "gru"
