"""The forks' layers that enlarge or shrink an image."""

import numpy as np

from zoo.convert.caffe.layers.shaping import cut
from zoo.convert.caffe.problems import require
from zoo.convert.caffe.step import Blob, Step, rule


@rule("Interp", bottoms=(1, 2))
def interp(step: Step) -> Blob:
    settings = step.settings("interp")
    batch, channels, *sizes = step.image()
    begin, end = settings.pad_beg, settings.pad_end
    require(begin <= 0 and end <= 0, "has a positive pad_beg or pad_end; they can only crop")
    sizes = [size + (begin + end) for size in sizes]
    x = cut(step, [0, 0, -begin, -begin], (batch, channels, *sizes))
    ways = [
        settings.HasField("zoom_factor") or settings.HasField("shrink_factor"),
        settings.HasField("height") or settings.HasField("width"),
        len(step.bottoms) == 2,
    ]
    require(sum(ways) == 1, "needs one of: factors, a height and width, or a second bottom")
    if ways[0]:
        zoom, shrink = settings.zoom_factor, settings.shrink_factor
        require(min(zoom, shrink) > 0, "needs factors of at least 1")
        sizes = [(size - 1) // shrink * zoom + 1 for size in sizes]
    elif ways[1]:
        sizes = [settings.height, settings.width]
        require(min(sizes) > 0, "needs a height and a width of at least 1")
    else:
        sizes = list(step.image(step.bottoms[1])[2:])
    shape = (batch, channels, *sizes)
    corners = {"mode": "linear", "coordinate_transformation_mode": "align_corners"}
    return Blob(step.graph.op("Resize", x.value, None, None, shape, **corners), shape)


@rule("Upsample", bottoms=(1, 2))
def upsample(step: Step) -> Blob:
    settings, graph = step.settings("upsample"), step.graph
    batch, channels, height, width = step.image()
    require(settings.scale >= 1 and settings.scale.is_integer(), "needs a whole scale")
    scales = [int(settings.scale)] * 2
    if settings.HasField("scale_h") or settings.HasField("scale_w"):
        scales = [settings.scale_h, settings.scale_w]
    sizes = [height * scales[0] - settings.pad_out_h, width * scales[1] - settings.pad_out_w]
    is_explicit = settings.HasField("upsample_h") or settings.HasField("upsample_w")
    if is_explicit:
        sizes = [settings.upsample_h, settings.upsample_w]
    require(min(sizes) > 0, "needs a scale or a size for both axes")
    shape = (batch, channels, *sizes)
    if len(step.bottoms) == 2:
        return _unpooled(step, shape)
    is_plain = not (is_explicit or settings.pad_out_h or settings.pad_out_w)
    require(is_plain, "has one bottom, so it takes only a scale")
    step.notes.append("has one bottom, and is taken to repeat each pixel, as in YOLO ports")
    value = graph.op(
        "Resize",
        step.x.value,
        None,
        np.array([1, 1, *scales], np.float32),
        mode="nearest",
        coordinate_transformation_mode="asymmetric",
        nearest_mode="floor",
    )
    return Blob(value, shape)


def _unpooled(step: Step, shape: tuple[int, ...]) -> Blob:
    """SegNet's: each value goes back to where the pooling's mask says that it came from."""
    graph, (x, mask) = step.graph, step.bottoms
    step.common(x.shape, mask.shape, "needs a mask of the same shape as its values")
    values, positions = (graph.op("Reshape", blob.value, [0, 0, -1]) for blob in (x, mask))
    flat = (*shape[:2], shape[2] * shape[3])
    indices = graph.cast(positions, np.int64)
    planes = graph.op("ScatterElements", graph.full(flat, 0), indices, values, axis=2)
    return step.reshaped(Blob(planes, flat), shape)
