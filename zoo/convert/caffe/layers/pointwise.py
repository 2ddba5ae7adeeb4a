"""Layers that treat each element alone."""

import math

import numpy as np

from zoo.convert.caffe.problems import require
from zoo.convert.caffe.schema import Message
from zoo.convert.caffe.step import Blob, Step, rule
from zoo.convert.caffe.weights import Wanted

_PLAIN = {"AbsVal": "Abs", "BNLL": "Softplus", "Sigmoid": "Sigmoid", "TanH": "Tanh"}


@rule(*_PLAIN)
def plain(step: Step) -> Blob:
    return step.like(step.graph.op(_PLAIN[step.layer.type], step.x.value))


@rule("ReLU")
def relu(step: Step) -> Blob:
    if slope := step.settings("relu").negative_slope:
        return step.like(step.graph.op("LeakyRelu", step.x.value, alpha=slope))
    return step.like(step.graph.op("Relu", step.x.value))


@rule("ReLU6")
def relu6(step: Step) -> Blob:
    has_slope = step.settings("relu").negative_slope
    require(not has_slope, "has a negative_slope, on whose meaning the forks differ")
    return step.like(step.graph.op("Clip", step.x.value, 0, 6))


@rule("PReLU")
def prelu(step: Step) -> Blob:
    settings, channels = step.settings("prelu"), step.channels()
    count = 1 if settings.channel_shared else channels
    (slope,) = step.weights(Wanted("weight", (count,), settings.filler, value=0.25))
    aligned = step.graph.unsqueeze(slope, range(1, step.x.rank - 1))
    return step.like(step.graph.op("PRelu", step.x.value, aligned))


@rule("ELU")
def elu(step: Step) -> Blob:
    return step.like(step.graph.op("Elu", step.x.value, alpha=step.settings("elu").alpha))


@rule("Clip")
def clip(step: Step) -> Blob:
    settings = step.settings("clip")
    is_bounded = settings.HasField("min") and settings.HasField("max")
    require(is_bounded and settings.min <= settings.max, "needs a min, and a max that is no less")
    return step.like(step.graph.op("Clip", step.x.value, settings.min, settings.max))


@rule("Swish")
def swish(step: Step) -> Blob:
    gate = step.graph.op("Sigmoid", times(step, step.x.value, step.settings("swish").beta))
    return step.like(step.graph.op("Mul", step.x.value, gate))


@rule("Threshold")
def threshold(step: Step) -> Blob:
    above = step.graph.op("Greater", step.x.value, step.settings("threshold").threshold)
    return step.like(step.graph.cast(above, np.float32))


@rule("Dropout")
def dropout(step: Step) -> Blob:
    ratio = step.settings("dropout").dropout_ratio
    require(0 <= ratio < 1, f"needs a dropout_ratio of at least 0 and below 1, not {ratio:g}")
    if step.is_training:
        step.notes.append("has `phase: TRAIN`, so it drops values at inference too")
        return step.like(step.graph.op("Dropout", step.x.value, ratio, np.True_))
    return step.like(step.graph.op("Dropout", step.x.value, ratio))


@rule("Power")
def power(step: Step) -> Blob:
    settings = step.settings("power")
    inner = _affine(step, settings)
    return step.like(inner if settings.power == 1 else step.graph.op("Pow", inner, settings.power))


@rule("Exp")
def exp(step: Step) -> Blob:
    settings = step.settings("exp")
    exponent = times(step, _affine(step, settings), _log_of_base(settings))
    return step.like(step.graph.op("Exp", exponent))


@rule("Log")
def log(step: Step) -> Blob:
    settings = step.settings("log")
    require(settings.base != 1, "needs a base other than 1")
    natural = step.graph.op("Log", _affine(step, settings))
    return step.like(times(step, natural, 1 / _log_of_base(settings)))


def times(step: Step, value: str, factor: float) -> str:
    return value if factor == 1 else step.graph.op("Mul", value, factor)


def _affine(step: Step, settings: Message) -> str:
    scaled = times(step, step.x.value, settings.scale)
    return step.graph.op("Add", scaled, settings.shift) if settings.shift else scaled


def _log_of_base(settings: Message) -> float:
    require(settings.base == -1 or settings.base > 0, "needs a positive base, or -1 for e")
    return 1 if settings.base == -1 else math.log(settings.base)
