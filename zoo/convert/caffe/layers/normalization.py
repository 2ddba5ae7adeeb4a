"""Layers that normalise."""

from collections.abc import Sequence

import numpy as np

from zoo.convert.caffe import schema
from zoo.convert.caffe.problems import require
from zoo.convert.caffe.step import Blob, Step, rule
from zoo.convert.caffe.weights import Wanted
from zoo.convert.graph import Operand, Shape, Weight

SEGNET_EPS = 1e-9


@rule("BatchNorm")
def batch_norm(step: Step) -> Blob:
    settings, graph = step.settings("batch_norm"), step.graph
    x = step.reshaped(step.x, (*step.x.shape, 1)) if step.x.rank == 1 else step.x
    channels = 1 if step.x.rank == 1 else step.channels()
    *sums, count = step.stored(
        Wanted("running_mean", (channels,)),
        Wanted("running_var", (channels,), value=1),
        Wanted("factor", (1,), value=1),
    )
    is_set = settings.HasField("use_global_stats")
    if not (settings.use_global_stats if is_set else not step.is_training):
        return step.like(_by_the_batch(step, settings.eps))
    with np.errstate(all="ignore"):
        factor = 1 / count.array.ravel() if count.array.item() else np.float32(0)
        mean, variance = (Weight(sum_.name, sum_.array.ravel() * factor) for sum_ in sums)

    def scaled(gain: Operand, offset: Operand) -> str:
        offset = np.zeros(channels, np.float32) if offset is None else offset
        operands = (x.value, gain, offset, mean, variance)
        return graph.op("BatchNormalization", *operands, epsilon=settings.eps)

    plain = Blob(scaled(np.ones(channels, np.float32), None), x.shape, scaled)
    return plain if x is step.x else step.reshaped(plain, step.x.shape)


@rule("BN")
def fork_batch_norm(step: Step) -> Blob:
    """PSPNet's layer has four blobs, and SegNet's two. Their settings have different names."""
    settings, graph = step.settings("bn"), step.graph
    shape: Shape = (1, step.image()[1], 1, 1)
    stored = (step.store.stored or {}).get(step.layer.name)
    if any(map(settings.HasField, ("scale_filler", "shift_filler", "bn_mode"))):
        gain, offset = step.weights(
            Wanted("weight", shape, settings.scale_filler, value=1),
            Wanted("bias", shape, settings.shift_filler),
        )
        is_folded = schema.choice(settings, "bn_mode") == "INFERENCE"
        x = step.x.value if is_folded else _by_the_batch(step, SEGNET_EPS)
        return step.like(graph.op("Add", graph.op("Mul", x, gain), offset))
    if stored and len(stored[0].shape) == 1:  # Revisions of the fork store either shape.
        shape = shape[1:2]
    weights = step.stored(
        Wanted("weight", shape, settings.slope_filler, value=1),
        Wanted("bias", shape, settings.bias_filler),
        Wanted("running_mean", shape),
        Wanted("running_var", shape, value=1),
    )
    require(settings.frozen or not step.is_training, "has `phase: TRAIN`, and is not frozen")
    flat = [Weight(weight.name, weight.array.ravel()) for weight in weights]
    return step.like(graph.op("BatchNormalization", step.x.value, *flat, epsilon=settings.eps))


@rule("MVN")
def mean_variance(step: Step) -> Blob:
    settings, graph = step.settings("mvn"), step.graph
    axes = range(1 if settings.across_channels else 2, step.x.rank)
    require(step.x.rank <= 4, "needs a bottom with at most 4 axes")
    value, variance = _moments(step, axes)
    if settings.normalize_variance:
        value = graph.op("Div", value, graph.op("Add", graph.op("Sqrt", variance), settings.eps))
    return step.reshaped(step.like(value), (*step.x.shape, 1, 1, 1, 1)[:4])  # Always 4 axes.


@rule("LRN")
def local_response(step: Step) -> Blob:
    settings, graph, x = step.settings("lrn"), step.graph, step.x.value
    step.image()
    size, alpha, beta = settings.local_size, settings.alpha, settings.beta
    require(size % 2 and size < 2**16, f"needs an odd local_size below 65536, not {size}")
    is_across = schema.choice(settings, "norm_region") == "ACROSS_CHANNELS"
    if is_across and alpha > 0 and beta > 0:  # ONNX Runtime's operator takes no others.
        return step.like(graph.op("LRN", x, size=size, alpha=alpha, beta=beta, bias=settings.k))
    kernel = [size, 1, 1] if is_across else [size, size]
    window = {"kernel_shape": kernel, "pads": [k // 2 for k in kernel] * 2, "count_include_pad": 1}
    squares = graph.unsqueeze(graph.op("Mul", x, x), [1] if is_across else [])
    mean = graph.op("AveragePool", squares, **window)
    mean = graph.op("Squeeze", mean, [1]) if is_across else mean
    base = graph.op("Add", graph.op("Mul", mean, alpha), settings.k if is_across else 1)
    return step.like(graph.op("Mul", x, graph.op("Pow", base, -beta)))


@rule("Normalize")
def normalize(step: Step) -> Blob:
    settings, graph, x = step.settings("norm"), step.graph, step.x
    channels = step.channels()
    shape = (1 if settings.channel_shared else channels,)
    (gain,) = step.weights(Wanted("weight", shape, settings.scale_filler, value=1))
    axes = range(1, x.rank if settings.across_spatial else 2)
    squares = graph.reduce("ReduceSumSquare", x.value, axes, keep=True)
    unit = graph.op("Div", x.value, graph.op("Sqrt", graph.op("Add", squares, settings.eps)))
    return step.like(graph.op("Mul", unit, graph.unsqueeze(gain, range(1, x.rank - 1))))


@rule("Softmax")
def softmax(step: Step) -> Blob:
    axis = step.axis(step.settings("softmax").axis)
    return step.like(step.graph.op("Softmax", step.x.value, axis=axis))


def _by_the_batch(step: Step, eps: float) -> str:
    step.notes.append("uses each batch's own statistics, so a result depends on its batch")
    graph = step.graph
    centred, variance = _moments(step, [0, *range(2, step.x.rank)])
    return graph.op("Div", centred, graph.op("Sqrt", graph.op("Add", variance, eps)))


def _moments(step: Step, axes: Sequence[int]) -> tuple[str, str]:
    """The bottom less its mean over `axes`, and its variance."""
    graph = step.graph

    def mean(value: str) -> str:
        return graph.reduce("ReduceMean", value, axes, keep=True) if axes else value

    centred = graph.op("Sub", step.x.value, mean(step.x.value))
    return centred, mean(graph.op("Mul", centred, centred))
