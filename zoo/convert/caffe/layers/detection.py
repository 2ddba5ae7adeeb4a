"""SSD's PriorBox and DetectionOutput."""

import math

import numpy as np

from zoo.convert.caffe import schema
from zoo.convert.caffe.layers.shaping import true_positions
from zoo.convert.caffe.problems import require, show
from zoo.convert.caffe.schema import Message
from zoo.convert.caffe.step import Blob, Step, rule
from zoo.convert.graph import Graph, Size
from zoo.convert.graph.sizes import Axis

MAX_BOX_SETTINGS = 256


@rule("PriorBox", bottoms=2)
def prior_box(step: Step) -> Blob:
    """Computed in the graph from the bottoms' sizes, so that those can stay free."""
    settings, graph = step.settings("prior_box"), step.graph
    cells = step.image()[2:]
    image = _size_setting(settings, "img_size", "img") or step.image(step.bottoms[1])[2:]
    strides = _size_setting(settings, "step", "step")
    halves = np.array(_box_sizes(settings), np.float32) / 2
    corners = []
    for axis in (1, 0):  # x, then y
        pixels = graph.scalar(image[axis], np.float32)
        stride = strides[axis] if strides else graph.op("Div", pixels, cells[axis])
        cell = graph.op("Add", graph.count_to(cells[axis], np.float32), settings.offset)
        centre = graph.op("Reshape", graph.op("Mul", cell, stride), [-1, 1, 1, 1][: 4 - axis])
        for side in ("Sub", "Add"):
            edge = graph.op("Div", graph.op(side, centre, halves[:, [1 - axis]]), pixels)
            corners.append(graph.op("Expand", edge, [*cells, len(halves), 1]))
    left, right, top, bottom = corners
    boxes = graph.op("Concat", left, top, right, bottom, axis=3)
    boxes = graph.op("Clip", boxes, 0, 1) if settings.clip else boxes
    variance = np.array(settings.variance or [0.1], np.float32)
    require(len(variance) in (1, 4), f"needs one variance or four, not {len(variance)}")
    variances = graph.op("Expand", variance, [*cells, len(halves), 4])
    value = graph.op("Reshape", graph.op("Concat", boxes, variances, axis=0), [1, 2, -1])
    return Blob(value, (1, 2, math.prod(cells) * len(halves) * 4))


def _size_setting(settings: Message, name: str, stem: str) -> tuple[float, float] | None:
    """A setting given for both axes at once, or for the height and the width."""
    pair = (f"{stem}_h", f"{stem}_w")
    if any(map(settings.HasField, pair)):
        require(not settings.HasField(name), f"sets both {name} and {pair[0]} or {pair[1]}")
    elif settings.HasField(name):
        pair = (name, name)
    else:
        return None
    height, width = (getattr(settings, field) for field in pair)
    require(height > 0 and width > 0, f"needs a positive {' and '.join(dict.fromkeys(pair))}")
    return height, width


def _box_sizes(settings: Message) -> list[tuple[float, float]]:
    """The width and height of each of a cell's boxes."""
    small, large = settings.min_size, settings.max_size
    numbers = [*small, *large, *settings.aspect_ratio]
    require(small and len(large) in (0, len(small)), "needs min_size, and a max_size each or none")
    require(len(numbers) <= MAX_BOX_SETTINGS, f"has over {MAX_BOX_SETTINGS} sizes and ratios")
    require(all(1e-9 < number < 1e9 for number in numbers), "needs positive sizes and ratios")
    ratios = [1.0]
    for ratio in settings.aspect_ratio:
        if all(abs(ratio - known) >= 1e-6 for known in ratios):
            ratios += [ratio, 1 / ratio] if settings.flip else [ratio]
    boxes: list[tuple[float, float]] = []
    for index, side in enumerate(map(int, small)):
        squares = [side, math.sqrt(side * int(large[index]))] if large else [side]
        boxes += [(square, square) for square in squares]
        boxes += [(side * math.sqrt(ratio), side / math.sqrt(ratio)) for ratio in ratios[1:]]
    return boxes


@rule("DetectionOutput", bottoms=(3, 4))
def detection_output(step: Step) -> Blob:
    """Each image and class is one row of candidates, best first; a mask says which survive."""
    settings, graph = step.settings("detection_output"), step.graph
    suppression, classes = settings.nms_param, settings.num_classes
    offsets, scores, priors = step.bottoms[:3]  # A fourth is the image, for drawing on.
    sets = 1 if settings.share_location else classes
    labels = np.setdiff1d(np.arange(min(classes, 2**16)), [settings.background_label_id])
    require(len(labels) and classes <= 2**16, "needs a num_classes with a class to detect")
    require(
        len(step.bottoms) == 3 or step.bottoms[3].rank == 4, "has a fourth bottom that is no image"
    )
    require(0 <= suppression.nms_threshold <= 1, "needs an nms_threshold from 0 to 1")
    require(
        suppression.eta == 1 or suppression.nms_threshold <= 0.5,  # It never adapts below that.
        "has an eta, and ONNX has no adaptive suppression",
    )
    require(suppression.top_k and settings.keep_top_k, "has a top_k or keep_top_k of 0")
    require(priors.rank >= 3 and priors.shape[1] == 2, "needs PriorBox's output as third bottom")
    count = math.prod(priors.shape[2:]) // 4
    for blob, width in ((offsets, sets * 4), (scores, classes), (priors, 8)):
        require(
            blob.rank and math.prod(blob.shape[1:]) == count * width,
            f"needs {width} numbers for each of {count} priors, not {show(blob.shape)}",
        )
    (batch,) = step.common(offsets.shape[:1], scores.shape[:1], "needs bottoms of one batch size")

    boxes = _decoded(graph, settings, graph.op("Reshape", offsets.value, [0, -1, sets, 4]), priors)
    boxes = graph.op("Transpose", boxes, perm=[0, 2, 1, 3])
    boxes = graph.op("Gather", boxes, labels * (sets > 1), axis=1)
    ranked = graph.op("Reshape", scores.value, [0, -1, classes])
    ranked = graph.op("Gather", graph.op("Transpose", ranked, perm=[0, 2, 1]), labels, axis=1)
    ranked, order = _best(graph, ranked, suppression.top_k)
    grid = graph.op("Shape", ranked)  # Images, classes, candidates.
    order = graph.op("Expand", graph.unsqueeze(order, [3]), [1, 1, 1, 4])
    boxes = graph.op("GatherElements", boxes, order, axis=2)

    kept = _survivors(graph, settings, boxes, ranked)
    if settings.keep_top_k > 0:
        is_kept = graph.op("Greater", kept, 0)
        rivals = graph.op("Flatten", graph.op("Where", is_kept, ranked, -math.inf))
        kept = graph.op("Flatten", kept)
        _, winners = _best(graph, rivals, settings.keep_top_k)
        flags = graph.op("GatherElements", kept, winners, axis=1)
        kept = graph.op("ScatterElements", graph.op("Mul", kept, 0), winners, flags, axis=1)

    images = graph.unsqueeze(graph.count_to(batch, np.float32), [1])
    names = (graph.unsqueeze(images, [2]), labels.astype(np.float32)[:, None])
    columns = [*(graph.op("Expand", column, grid) for column in names), ranked]
    table = graph.op("Concat", *(graph.unsqueeze(c, [3]) for c in columns), boxes, axis=3)
    # With no detection at all, Caffe gives one row for each image: its index, then -1s.
    blanks = graph.op("Concat", images, graph.full((batch, 6), -1), axis=1)
    kept = graph.op("Reshape", kept, [-1])
    is_empty = graph.op("Sub", 1, graph.reduce("ReduceMax", kept, [0], keep=True))
    wanted = graph.op("Concat", kept, graph.op("Expand", is_empty, [batch]), axis=0)
    table = graph.op("Concat", graph.op("Reshape", table, [-1, 7]), blanks, axis=0)
    rows = true_positions(step, wanted)
    value = graph.unsqueeze(graph.op("Gather", table, rows), [0, 1])
    return Blob(value, (1, 1, Size.of_axis(1, Axis(rows, 0), "detections"), 7))


def _decoded(graph: Graph, settings: Message, offsets: str, priors: Blob) -> str:
    """Corners, from offsets of (images, priors, sets, 4)."""
    first = graph.op("Gather", priors.value, np.int64(0))
    prior, variance = graph.op_with_outputs(2, "Split", graph.op("Reshape", first, [2, -1, 1, 4]))
    if not settings.variance_encoded_in_target:
        offsets = graph.op("Mul", offsets, variance)
    code = schema.choice(settings, "code_type")
    low, high = graph.op_with_outputs(2, "Split", prior, axis=3)
    size = graph.op("Sub", high, low)
    if code == "CORNER_SIZE":
        offsets = graph.op("Mul", offsets, graph.op("Concat", size, size, axis=3))
    if code != "CENTER_SIZE":
        return graph.op("Add", prior, offsets)
    shift, stretch = graph.op_with_outputs(2, "Split", offsets, axis=3)
    middle = graph.op("Mul", graph.op("Add", low, high), 0.5)
    centre = graph.op("Add", graph.op("Mul", shift, size), middle)
    half = graph.op("Mul", graph.op("Exp", stretch), graph.op("Mul", size, 0.5))
    return graph.op("Concat", graph.op("Sub", centre, half), graph.op("Add", centre, half), axis=3)


def _best(graph: Graph, scores: str, limit: int) -> list[str]:
    """The largest scores along the last axis, and their indices. A negative limit means all."""
    count = graph.op("Shape", scores, start=-1)
    count = graph.op("Min", count, [limit]) if limit > 0 else count
    return graph.op_with_outputs(2, "TopK", scores, count)


def _survivors(graph: Graph, settings: Message, boxes: str, scores: str) -> str:
    """1 for each candidate that passes the threshold and suppression, and 0 for the others."""
    rows = graph.unsqueeze(graph.op("Flatten", scores, axis=2), [1])
    low, high = graph.op_with_outputs(2, "Split", boxes, axis=3)
    # An inverted box overlaps nothing in Caffe, where ONNX would swap its corners.
    upright = graph.op("Concat", low, graph.op("Max", low, high), axis=3)
    shape = graph.op("Concat", [-1], graph.op("Shape", boxes, start=2), axis=0)
    chosen = graph.op(
        "NonMaxSuppression",
        graph.op("Reshape", upright, shape),
        rows,
        graph.op("Shape", scores, start=-1),
        np.array([settings.nms_param.nms_threshold], np.float32),
        np.array([settings.confidence_threshold], np.float32),
    )
    ones = graph.op("Expand", 1, graph.op("Shape", chosen, end=1))
    zeros = graph.op("Expand", 0, graph.op("Shape", rows))
    return graph.op(
        "Reshape", graph.op("ScatterND", zeros, chosen, ones), graph.op("Shape", scores)
    )
