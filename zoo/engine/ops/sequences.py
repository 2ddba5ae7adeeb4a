"""A recurrent layer as one op.

The kernels run forwards over sequences of one length. That is all that cuDNN can do inside a CUDA
graph, since it takes lengths from the host. Reversal and lengths are therefore ordinary ops around
them, the same on every device.
"""

from __future__ import annotations

from collections.abc import Sequence
from typing import TYPE_CHECKING, Any

from zoo.engine import amp, autograd, dispatch, dtypes, modes
from zoo.engine.dtypes import DType
from zoo.engine.ops import copying, creation, formula, joining
from zoo.engine.ops.elementwise import where

if TYPE_CHECKING:
    from zoo.engine.tensors import Tensor

GATES = {"relu": 1, "tanh": 1, "lstm": 4, "gru": 3}  # In the kernels' order.
# Padding sets one more input to 1, whose weights swamp all else. They make an LSTM keep its cell
# state, and stop a ReLU's state from growing without bound.
_HUGE = 2.0**60
_PADDING_WEIGHTS = {"lstm": (-_HUGE, _HUGE, 0, 0), "relu": (-_HUGE,)}


def recurrent(
    input: Tensor,
    state: Sequence[Tensor],
    weight_ih: Tensor,
    weight_hh: Tensor,
    bias_ih: Tensor | None = None,
    bias_hh: Tensor | None = None,
    *,
    cell: str,
    lengths: Tensor | None = None,
    reverse: bool = False,
) -> tuple[Tensor, tuple[Tensor, ...]]:
    """One layer in one direction over (steps, batch, features): its outputs and its last state.

    The state is (h,) or, for an LSTM, (h, c). Outputs past a sequence's length are zero.
    """
    given = [input, weight_ih, weight_hh, *state, *(b for b in (bias_ih, bias_hh) if b is not None)]
    precision = amp.product_type(cell, *(formula.tensor_argument(cell, x).dtype for x in given))
    _check_shapes(cell, input, state, weight_ih, weight_hh, (bias_ih, bias_hh))
    steps, batch, hidden = len(input), *state[0].shape
    if lengths is not None:
        lengths = checked_lengths(cell, lengths, steps, batch).to(device=input.device)
    if steps == 0 or batch == 0:
        return input.new_zeros(steps, batch, hidden), tuple(part.clone() for part in state)

    x, weight = input.float(), weight_ih.float()
    times = creation.arange(steps, device=input.device)[:, None]
    ends = steps if lengths is None else lengths
    is_padding = (times >= ends)[..., None]
    mirrored = where(times >= ends, times, ends - 1 - times) if reverse else None
    if mirrored is not None:
        x = _reversed(x, mirrored)
    if lengths is not None:
        x = x.masked_fill(is_padding, 0)
        if cell in _PADDING_WEIGHTS:
            column = x.new_tensor(_PADDING_WEIGHTS[cell]).repeat_interleave(hidden)[:, None]
            x, weight = joining.cat([x, is_padding.float()], 2), joining.cat([weight, column], 1)
    biases = [x.new_zeros(len(weight)) if bias is None else bias for bias in (bias_ih, bias_hh)]
    operands = [x, joining.stack(state), weight, weight_hh, joining.stack(biases)]
    output, final = _run(cell, operands, precision)
    last = list(final.unbind())
    if lengths is not None:
        picked = _at(output, (lengths - 1).clamp(min=0)[None])[0]
        last[0] = where((lengths == 0)[:, None], state[0], picked)
        output = output.masked_fill(is_padding, 0)
    if mirrored is not None:
        output = _reversed(output, mirrored)
    return output.to(input.dtype), tuple(part.to(input.dtype) for part in last)


def _check_shapes(
    cell: str,
    input: Tensor,
    state: Sequence[Tensor],
    weight_ih: Tensor,
    weight_hh: Tensor,
    biases: Sequence[Tensor | None],
) -> None:
    if cell not in GATES:
        raise ValueError(f"recurrent: cell must be one of {', '.join(GATES)}, not {cell!r}")
    if input.ndim != 3 or weight_hh.ndim != 2 or 0 in (input.shape[2], weight_hh.shape[1]):
        raise ValueError(
            f"{cell}: expected an input of (steps, batch, features) and a matrix of hidden "
            f"weights, but got shapes {input.shape} and {weight_hh.shape}"
        )
    hidden = weight_hh.shape[1]
    rows = GATES[cell] * hidden
    expected = {
        "weight_ih": ([weight_ih], [(rows, input.shape[2])]),
        "weight_hh": ([weight_hh], [(rows, hidden)]),
        "state": (state, [(input.shape[1], hidden)] * (2 if cell == "lstm" else 1)),
        "biases": (
            [b for b in biases if b is not None],
            [(rows,) for b in biases if b is not None],
        ),
    }
    for name, (tensors, shapes) in expected.items():
        if (found := [tensor.shape for tensor in tensors]) != shapes:
            raise ValueError(
                f"{cell}: for an input of shape {input.shape} and {hidden} hidden units, "
                f"{name} must have shapes {shapes}, not {found}"
            )


def checked_lengths(op: str, lengths: Tensor, steps: int, batch: int) -> Tensor:
    """The lengths as int64. One out of range raises IndexError, in a compiled step too."""
    if formula.tensor_argument(op, lengths).dtype.kind is not dtypes.Kind.INTEGER:
        raise TypeError(f"{op}: lengths must be integers, not {lengths.dtype}")
    if lengths.shape != (batch,):
        raise ValueError(f"{op}: lengths of shape {lengths.shape} for {batch} sequences")
    lengths = lengths.long()
    if not modes.current.trace and lengths.device == "cpu":
        if wrong := [n for n in lengths.tolist() if not 0 <= n <= steps]:
            raise IndexError(f"{op}: a length of {wrong[0]} does not fit {steps} steps")
        return lengths
    allowed = creation.arange(steps + 1, device=lengths.device)
    return allowed.index_select(0, where(lengths < 0, lengths - steps - 1, lengths))


def _at(sequences: Tensor, times: Tensor) -> Tensor:
    """The steps that `times`, of shape (count, batch or 1), picks from each sequence."""
    batch, features = sequences.shape[1:]
    rows = times * batch + creation.arange(batch, device=times.device)
    return sequences.flatten(0, 1).index_select(0, rows.flatten()).reshape(-1, batch, features)


def _reversed(sequences: Tensor, mirrored: Tensor) -> Tensor:
    """A reversal undoes itself, so its gradient needs no scatter."""
    result = _at(sequences.detach(), mirrored).detach()
    return autograd.record("reverse", result, [sequences], lambda grad, _: [_at(grad, mirrored)])


def _run(cell: str, operands: list[Tensor], precision: DType) -> list[Tensor]:
    """Launch the kernels, whose arguments csrc/core/recurrent.h describes."""
    given = [copying.dense(operand.detach(), dtypes.float32) for operand in operands]
    x, state, input_weight, hidden_weight, _ = given
    sizes = (*x.shape, state.shape[2])
    settings: dict[str, Any] = {
        "cell": list(GATES).index(cell),
        "sizes": sizes,
        "training": autograd.is_recording(*operands),
    }
    flops = 2 * sizes[0] * sizes[1] * (input_weight.numel() + hidden_weight.numel())

    def launch(kernel: str, reads: Sequence[Tensor], writes: Sequence[Tensor]) -> None:
        read, written = (tuple(tensor._view for tensor in part) for part in (reads, writes))
        dispatch.launch(
            kernel, reads=read, writes=written, precision=precision, flops=flops, **settings
        )

    def forward() -> tuple[Tensor, Tensor, Tensor]:
        nbytes = dispatch.kept_bytes("recurrent", x.device, precision=precision.code, **settings)
        kept = x.new_empty(max(nbytes, 1), dtype=dtypes.uint8)
        results = x.new_empty(*sizes[:2], sizes[3]), state.empty_like(), kept
        launch("recurrent", given, results)
        return results

    output, final, *unused = forward()
    outputs = output.detach()

    def rule(grads: Sequence[Tensor | None]) -> list[Tensor]:
        # A backward pass uses up what was kept, so under retain_graph the next makes it again.
        kept = unused.pop() if unused else forward()[2]
        incoming = [
            like.zeros_like() if grad is None else copying.dense(grad, dtypes.float32)
            for grad, like in zip(grads, (outputs, state), strict=True)
        ]
        results = [tensor.new_empty(tensor.shape) for tensor in given]
        reads = [state, input_weight, hidden_weight, outputs, *incoming]
        launch("recurrent_input_grad", reads, [*results[:2], kept])
        if wants_weights:
            launch("recurrent_weight_grad", [x, state, outputs], [*results[2:], kept])
        return results

    wants_weights = autograd.is_recording(*operands[2:])
    return autograd.record_several(cell, [output, final], operands, rule, [*given, outputs])
