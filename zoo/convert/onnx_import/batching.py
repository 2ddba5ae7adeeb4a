"""Running a graph whose batch size is fixed on a larger batch.

Such a graph has the size in its constants, as in a Reshape to [1, -1], so it cannot simply be
given more rows. Each value instead gets one more leading dimension, which the nodes do not see,
and a rule for each operator applies it to all samples at once. An operator without a rule runs
once for each sample: slower, and as right.
"""

from collections.abc import Callable
from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from zoo import engine
from zoo.convert.onnx_import.registry import Context, Operator
from zoo.convert.onnx_import.values import axis_of, blank, to_array, to_tensor
from zoo.engine import Tensor

Named = dict[str, Any]
Results = tuple[Any, ...]


@dataclass(frozen=True)
class Samples:
    """A value of the graph for each sample, stacked."""

    stacked: Tensor

    @property
    def shape(self) -> tuple[int, ...]:
        return self.stacked.shape[1:]

    @property
    def ndim(self) -> int:
        return self.stacked.ndim - 1


def _mapped(function: Callable[[Samples], Any], value: Any) -> Any:
    if isinstance(value, dict):
        return {key: _mapped(function, item) for key, item in value.items()}
    if isinstance(value, list):
        return [_mapped(function, item) for item in value]
    return function(value) if isinstance(value, Samples) else value


def _samples_in(value: Any) -> list[Samples]:
    found: list[Samples] = []
    _mapped(found.append, value)
    return found


def stacked(value: Any, context: Context) -> Tensor:
    """A value for each sample, also if they all share one."""
    if isinstance(value, Samples):
        return value.stacked
    return to_tensor(value, context.device).expand(context.samples, *value.shape)


def one_by_one(function: Callable[..., Results], context: Context, *arguments: Any) -> Results:
    """Call `function(*arguments, context)` for each sample."""
    single = replace(context, samples=0)
    if not context.samples or not _samples_in(list(arguments)):
        return function(*arguments, single)

    def joined(*parts: Any) -> Any:
        if isinstance(parts[0], list):
            return [joined(*items) for items in zip(*parts, strict=True)]
        return Samples(engine.stack([to_tensor(part, context.device) for part in parts]))

    rounds = [
        function(*_mapped(lambda value, i=i: value.stacked[i], list(arguments)), single)  # type: ignore[misc]
        for i in range(context.samples)
    ]
    return tuple(joined(*parts) for parts in zip(*rounds, strict=True))


@dataclass(frozen=True)
class _Call:
    """A rule gives a call's results for all samples, or None if it does not apply."""

    operator: Operator
    inputs: Named
    attributes: Named
    context: Context

    @property
    def first(self) -> Any:
        value = next(iter(self.inputs.values()))
        return value[0] if isinstance(value, list) else value

    @property
    def only_first(self) -> bool:
        return isinstance(self.first, Samples) and len(_samples_in(self.inputs)) == 1

    def setting(self, name: str) -> Any:
        default = self.operator.parameters[name].default
        value = self.inputs.get(name, self.attributes.get(name, default))
        return to_array(value).tolist() if isinstance(value, np.ndarray | Tensor) else value

    def run(self, prepare: Callable[[Samples], Any], **settings: Any) -> Results:
        inputs = {k: v for k, v in self.inputs.items() if k not in settings}
        return self.operator(_mapped(prepare, inputs), self.attributes | settings, self.context)

    def run_stacked(self, **settings: Any) -> Results:
        results = self.run(lambda value: value.stacked, **settings)
        return tuple(Samples(to_tensor(result, self.context.device)) for result in results)

    def on_blanks(self) -> Results:
        """The results for one sample that has the right shape and type, and no values."""
        return self.run(lambda x: blank(x.shape, x.stacked.dtype.numpy))


def _broadcasting(call: _Call) -> Results:
    given = [x for v in call.inputs.values() for x in (v if isinstance(v, list) else [v])]
    rank = max(value.ndim for value in given)

    def aligned(x: Samples) -> Samples:
        return Samples(x.stacked.reshape(len(x.stacked), *[1] * (rank - x.ndim), *x.shape))

    return replace(call, inputs=_mapped(aligned, call.inputs)).run_stacked()


def _product(call: _Call) -> Results | None:
    return _broadcasting(call) if all(x.ndim > 1 for x in call.inputs.values()) else None


def _gemm(call: _Call) -> Results | None:
    return call.run_stacked() if call.only_first and call.first.ndim > 1 else None


def _by_rows(call: _Call, **settings: Any) -> Results | None:
    """For operators that take a batch as their first dimension."""
    if not call.only_first or not call.first.ndim:
        return None
    rows = call.context.samples, call.first.shape[0]
    results = call.run(lambda x: x.stacked.flatten(0, 1), **settings)
    return Samples(results[0].reshape(*rows, *results[0].shape[1:])), *results[1:]


def _max_pool(call: _Call) -> Results | None:
    return _by_rows(call) if call.attributes["outputs"] == 1 else None


def _resize(call: _Call) -> Results | None:
    if not call.only_first or "axes" in call.attributes or np.size(call.inputs.get("roi", ())):
        return None
    rows = call.first.shape[0]
    if "sizes" in call.inputs and (sizes := call.setting("sizes")):
        is_kept = sizes[0] == rows and call.setting("keep_aspect_ratio_policy") == "stretch"
        return _by_rows(call, sizes=[rows * call.context.samples, *sizes[1:]]) if is_kept else None
    return _by_rows(call) if call.setting("scales")[0] == 1 else None


def _reshaping(call: _Call) -> Results | None:
    if not call.only_first:
        return None
    return (Samples(call.first.stacked.reshape(call.context.samples, *call.on_blanks()[0].shape)),)


def _transpose(call: _Call) -> Results:
    order = call.setting("perm") or range(call.first.ndim)[::-1]
    return call.run_stacked(perm=[0, *(axis + 1 for axis in order)])


def _along_axis(call: _Call) -> Results | None:
    if not call.only_first:
        return None
    return call.run_stacked(axis=axis_of(call.setting("axis"), call.first.ndim) + 1)


def _along_axes(call: _Call) -> Results | None:
    if not call.only_first:
        return None
    axes, rank = call.setting("axes"), call.first.ndim
    if not axes:
        if "starts" in call.operator.parameters:
            axes = range(len(call.setting("starts")))
        elif not call.attributes.get("noop_with_empty_axes"):
            axes = range(rank)
    return call.run_stacked(axes=[axis_of(axis, rank) + 1 for axis in axes]) if axes else None


def _concat(call: _Call) -> Results:
    pieces = [stacked(piece, call.context) for piece in call.inputs["inputs"]]
    return (Samples(engine.cat(pieces, axis_of(call.setting("axis"), call.first.ndim) + 1)),)


def _gather(call: _Call) -> Results | None:
    if isinstance(call.first, Samples):
        return _along_axis(call)
    return call.run_stacked() if call.setting("axis") == 0 else None


def _recurrent(call: _Call) -> Results | None:
    if call.setting("layout") or _samples_in(
        [call.inputs.get(k) for k in ("w", "r", "b", "peepholes")]
    ):
        return None
    inputs = dict(call.inputs)
    for name in inputs.keys() & {"x", "initial_h", "initial_c"}:
        inputs[name] = stacked(inputs[name], call.context).transpose(0, 1).flatten(1, 2)
    if "lengths" in inputs:
        inputs["lengths"] = stacked(inputs["lengths"], call.context).flatten()

    def restacked(result: Tensor) -> Samples:
        *before, _, width = result.shape
        parts = result.reshape(*before, call.context.samples, -1, width)
        return Samples(parts.permute(len(before), *range(len(before)), -2, -1))

    return tuple(map(restacked, call.operator(inputs, call.attributes, call.context)))


_RULES: dict[str, Callable[[_Call], Results | None]] = {
    op: rule
    for rule, ops in [
        (_along_axes, "Pad ReduceL1 ReduceL2 ReduceMax ReduceMean ReduceMin ReduceSum Slice"),
        (_along_axis, "ArgMax ArgMin LayerNormalization LogSoftmax LpNormalization"),
        (_along_axis, "RMSNormalization Softmax Split"),
        (_by_rows, "AveragePool BatchNormalization Conv ConvTranspose DepthToSpace LRN"),
        (_by_rows, "GlobalAveragePool GlobalMaxPool GroupNormalization InstanceNormalization"),
        (_by_rows, "SpaceToDepth"),
        (_Call.on_blanks, "Shape Size"),
        (_concat, "Concat"),
        (_gather, "Gather"),
        (_gemm, "Gemm"),
        (_max_pool, "MaxPool"),
        (_product, "MatMul"),
        (_recurrent, "GRU LSTM RNN"),
        (_reshaping, "Flatten Reshape Squeeze Unsqueeze"),
        (_resize, "Resize Upsample"),
        (_transpose, "Transpose"),
    ]
    for op in ops.split()
}


def apply(
    op: str, operator: Operator, inputs: Named, attributes: Named, context: Context
) -> Results:
    if op == "Identity":  # Which may also take a sequence.
        return tuple(inputs.values())
    if _samples_in(inputs):
        rule = _broadcasting if "elementwise" in operator.traits else _RULES.get(op)
        if rule and (results := rule(_Call(operator, inputs, attributes, context))):
            return results
    return one_by_one(operator, context, inputs, attributes)
