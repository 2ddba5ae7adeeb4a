"""Initial weights, as a layer's fillers describe them."""

import math

import numpy as np

from zoo.convert.caffe import schema
from zoo.convert.caffe.caffemodel import Floats
from zoo.convert.caffe.problems import Refusal, require
from zoo.convert.caffe.schema import Message
from zoo.convert.graph import Shape


def is_named(filler: Message | None) -> bool:
    return filler is not None and (filler.HasField("type") or filler.HasField("value"))


def he(shape: Shape, fan_in: int, random: np.random.Generator) -> Floats:
    return _normal(shape, 0, math.sqrt(2 / fan_in), random)


def fill(filler: Message, shape: Shape, random: np.random.Generator) -> Floats:
    with np.errstate(all="ignore"):
        values = np.asarray(_filled(filler, shape, random), np.float32)
    require(np.isfinite(values).all(), "has a filler that gives an infinity or a NaN")
    return values


def _filled(filler: Message, shape: Shape, random: np.random.Generator) -> Floats:
    rows = shape[0] if shape else 1
    match filler.type:
        case "constant":
            return np.full(shape, filler.value, np.float32)
        case "uniform":
            return _uniform(shape, filler.min, filler.max, random)
        case "gaussian":
            values = _normal(shape, filler.mean, filler.std, random)
            if filler.sparse >= 0:
                values *= random.random(shape, np.float32) < filler.sparse / rows
            return values
        case "positive_unitball":
            values = _uniform(shape, 0, 1, random).reshape(rows, -1)
            values /= values.sum(axis=1, keepdims=True)
            return values.reshape(shape)
        case "xavier":
            bound = math.sqrt(3 / _fan(filler, shape))
            return _uniform(shape, -bound, bound, random)
        case "msra":
            return _normal(shape, 0, math.sqrt(2 / _fan(filler, shape)), random)
        case "bilinear":
            is_square = len(shape) == 4 and shape[2] == shape[3]
            require(is_square, "has a bilinear filler, which needs a square 2-D kernel")
            size = shape[3]
            ramp = 1 - np.abs(np.arange(size) - (size - 1) / 2) / math.ceil(size / 2)
            return np.broadcast_to(np.outer(ramp, ramp), shape).astype(np.float32)
    raise Refusal(f"has the unknown filler type '{filler.type}'")


def _fan(filler: Message, shape: Shape) -> float:
    fan_in, fan_out = (math.prod(shape) / size for size in (*shape, 1, 1)[:2])
    fans = {"FAN_IN": fan_in, "FAN_OUT": fan_out, "AVERAGE": (fan_in + fan_out) / 2}
    return fans[schema.choice(filler, "variance_norm")]


def _normal(shape: Shape, mean: float, deviation: float, random: np.random.Generator) -> Floats:
    values = random.standard_normal(shape, np.float32)
    values *= deviation
    values += mean
    return values


def _uniform(shape: Shape, low: float, high: float, random: np.random.Generator) -> Floats:
    values = random.random(shape, np.float32)
    values *= high - low
    values += low
    return values
