"""Layers that move elements about without changing them."""

import math
from itertools import pairwise

import numpy as np

from zoo.convert.caffe.problems import require, show
from zoo.convert.caffe.schema import Message
from zoo.convert.caffe.step import MANY, Blob, Step, rule
from zoo.convert.graph import Shape, Size, free_axes
from zoo.convert.graph.sizes import Axis

MAX_SHUFFLED = 2**20


@rule("Split", tops=(1, MANY), shares_memory=True)
def split(step: Step) -> list[Blob]:
    return [step.x] * len(step.layer.tops)


@rule("Silence", bottoms=(1, MANY), tops=0)
def silence(step: Step) -> list[Blob]:
    return []


@rule("Flatten", shares_memory=True)
def flatten(step: Step) -> Blob:
    settings, x = step.settings("flatten"), step.x
    first, end = step.axis(settings.axis), step.axis(settings.end_axis) + 1
    require(first <= end, "has an end_axis before its axis")
    shape = (*x.shape[:first], math.prod(x.shape[first:end]), *x.shape[end:])
    if (first, end) == (1, x.rank):
        return Blob(step.graph.op("Flatten", x.value), shape)
    return step.reshaped(x, shape)


@rule("Reshape", shares_memory=True)
def reshape(step: Step) -> Blob:
    settings, x = step.settings("reshape"), step.x
    first = settings.axis + (x.rank + 1 if settings.axis < 0 else 0)
    end = x.rank if settings.num_axes == -1 else first + settings.num_axes
    require(0 <= first <= end <= x.rank, f"names axes that a bottom of {show(x.shape)} lacks")
    entries = list(settings.shape.dim)
    fault = f"cannot give a bottom of {show(x.shape)} the shape {entries[:32]}"
    require(len(entries) <= 32 and min(entries, default=0) >= -1, fault)
    require(entries.count(-1) <= 1 and 0 not in entries[x.rank - first :], fault)
    sizes = [entry or x.shape[first + index] for index, entry in enumerate(entries)]
    known, total = math.prod(int(size) for size in sizes if size > 0), math.prod(x.shape[first:end])
    require(total % known == 0 if -1 in sizes else total == known, fault)
    batch = x.shape[0] if first == 0 < end and sizes else None
    if isinstance(batch, Size) and batch.label and entries[0]:
        # Converters from other frameworks write the batch size out, or leave it as the -1.
        if entries[0] == batch:
            step.notes.append(f"has {batch} as its first size, which is taken to be the batch")
            sizes[0] = batch
        elif entries[0] == -1 and total // known == batch:
            sizes[0] = batch
    replaced, added = _cancelled(x.shape[first:end], [size for size in sizes if size > 0])
    if -1 in sizes:
        sizes[sizes.index(-1)] = math.prod(replaced) // math.prod(added)
    else:
        step.graph.fix(*replaced, *added)
    return step.reshaped(x, (*x.shape[:first], *sizes, *x.shape[end:]))


def _cancelled(old: Shape, new: list[int]) -> tuple[list[int], list[int]]:
    """The two lists, without the sizes that are carried over from one to the other."""
    replaced, added = list(old), []
    for size in new:
        twin = next((index for index, other in enumerate(replaced) if other is size), None)
        if twin is None:
            added.append(size)
        else:
            del replaced[twin]
    return replaced, added


@rule("Concat", bottoms=(1, MANY), shares_memory=True)
def concat(step: Step) -> Blob:
    axis, shape = _axis_of_either_name(step, step.settings("concat"), "concat_dim"), step.x.shape
    if len(step.bottoms) == 1:
        return step.x
    rest = shape[:axis] + shape[axis + 1 :]
    for other in step.bottoms[1:]:
        fault = f"cannot join {show(shape)} and {show(other.shape)} along axis {axis}"
        require(other.rank == len(shape), fault)
        rest = step.common(rest, other.shape[:axis] + other.shape[axis + 1 :], fault)
    lengths = [blob.shape[axis] for blob in step.bottoms]
    value = step.graph.op("Concat", *(blob.value for blob in step.bottoms), axis=axis)
    return Blob(value, (*rest[:axis], sum(lengths), *rest[axis:]))


@rule("Slice", tops=(1, MANY), shares_memory=True)
def slice_(step: Step) -> list[Blob]:
    settings, x, count = step.settings("slice"), step.x, len(step.layer.tops)
    axis = _axis_of_either_name(step, settings, "slice_dim")
    size = x.shape[axis]
    if points := settings.slice_point:
        require(len(points) == count - 1, f"has {len(points)} slice points for {count} tops")
        lengths = [end - start for start, end in pairwise([0, *points, size])]
        require(min(lengths) > 0, f"needs slice points that rise, and stay below {size}")
    else:
        require(size % count == 0, f"cannot cut an axis of {size} into {count} equal parts")
        lengths = [size // count] * count
    if count == 1:
        return [x]
    values = step.graph.op_with_outputs(count, "Split", x.value, lengths, axis=axis)
    return [
        Blob(value, (*x.shape[:axis], length, *x.shape[axis + 1 :]))
        for value, length in zip(values, lengths, strict=True)
    ]


def _axis_of_either_name(step: Step, settings: Message, old_name: str) -> int:
    is_old = settings.HasField(old_name)
    require(not (is_old and settings.HasField("axis")), f"sets both axis and {old_name}")
    return step.axis(getattr(settings, old_name) if is_old else settings.axis)


@rule("Crop", bottoms=2)
def crop(step: Step) -> Blob:
    settings, (x, reference) = step.settings("crop"), step.bottoms
    axis, offsets = step.axis(settings.axis), list(settings.offset) or [0]
    require(x.rank == reference.rank, "needs bottoms with the same number of axes")
    require(len(offsets) in (1, x.rank - axis), f"needs one offset, or {x.rank - axis}")
    offsets *= (x.rank - axis) // len(offsets)
    return cut(step, [0] * axis + offsets, x.shape[:axis] + reference.shape[axis:])


@rule("CropCenter")
def crop_center(step: Step) -> Blob:
    margins = list(step.settings("crop_center").crop_size)
    require(len(margins) == step.x.rank, f"needs a crop_size for each of {step.x.rank} axes")
    shape = [size - 2 * margin for size, margin in zip(step.x.shape, margins, strict=True)]
    return cut(step, margins, tuple(shape))


def cut(step: Step, starts: list[int], shape: Shape) -> Blob:
    """The part of the first bottom that begins at `starts` and has this shape."""
    x = step.x
    require(
        all(0 < n <= size - start for start, n, size in zip(starts, shape, x.shape, strict=True)),
        f"cannot cut {show(shape)} at {starts} from a bottom of {show(x.shape)}",
    )
    axes = [
        axis
        for axis, (new, old) in enumerate(zip(shape, x.shape, strict=True))
        if new is not old and (new != old or free_axes(new, old))
    ]
    if not axes:
        return step.like(x.value)
    ends = [shape[axis] + starts[axis] for axis in axes]
    return Blob(step.graph.op("Slice", x.value, [starts[axis] for axis in axes], ends, axes), shape)


@rule("Tile")
def tile(step: Step) -> Blob:
    settings, x = step.settings("tile"), step.x
    axis = step.axis(settings.axis)
    require(settings.tiles > 0, "needs a positive number of tiles")
    repeats = [settings.tiles if number == axis else 1 for number in range(x.rank)]
    shape = tuple(size * times for size, times in zip(x.shape, repeats, strict=True))
    return Blob(step.graph.op("Tile", x.value, repeats), shape)


@rule("Permute")
def permute(step: Step) -> Blob:
    order, x = list(step.settings("permute").order), step.x
    is_valid = len(set(order)) == len(order) and max(order, default=0) < x.rank
    require(is_valid, f"has an order that repeats an axis, or names one that {show(x.shape)} lacks")
    order += [axis for axis in range(x.rank) if axis not in order]
    value = step.graph.op("Transpose", x.value, perm=order)
    return Blob(value, tuple(x.shape[axis] for axis in order))


@rule("ShuffleChannel")
def shuffle_channel(step: Step) -> Blob:
    group, channels = step.settings("shuffle_channel").group, step.channels()
    require(group and channels % group == 0, f"cannot make {group} groups of {channels} channels")
    require(channels <= MAX_SHUFFLED, f"has over {MAX_SHUFFLED:,} channels")
    order = np.arange(channels).reshape(group, -1).T.ravel()
    return step.like(step.graph.op("Gather", step.x.value, order, axis=1))


@rule("BatchReindex", bottoms=2)
def batch_reindex(step: Step) -> Blob:
    x, indices = step.bottoms
    require(x.rank and indices.rank == 1, "needs a second bottom with one axis")
    value = step.graph.op("Gather", x.value, step.graph.cast(indices.value, np.int64))
    return Blob(value, indices.shape + x.shape[1:])


@rule("Filter", bottoms=(2, MANY), tops=(1, MANY))
def filter_(step: Step) -> list[Blob]:
    graph, (*blobs, selector) = step.graph, step.bottoms
    require(len(step.layer.tops) == len(blobs), "needs one top for each bottom but the last")
    fault = "needs a last bottom with one number for each sample"
    for blob in blobs:
        require(blob.rank, fault)
        step.common(selector.shape, blob.shape[:1] + (1,) * (selector.rank - 1), fault)
    rows = true_positions(step, graph.op("Reshape", selector.value, [-1]))
    count = Size.of_axis(int(selector.shape[0]), Axis(rows, 0))
    return [Blob(graph.op("Gather", blob.value, rows), (count, *blob.shape[1:])) for blob in blobs]


def true_positions(step: Step, vector: str) -> str:
    return step.graph.op("Squeeze", step.graph.op("NonZero", vector), [0])
