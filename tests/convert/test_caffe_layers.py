"""Rules that the reference cases do not reach, against NumPy written from Caffe's definitions."""

import math

import numpy as np
import pytest
from caffe_files import assert_close, convert, declared, in_engine, in_onnxruntime, layer, source

RANDOM = np.random.default_rng(0)
both = pytest.mark.parametrize("run", [in_onnxruntime, in_engine])


def normal(*shape):
    return RANDOM.standard_normal(shape).astype(np.float32)


def sigmoid(x):
    return 1 / (1 + np.exp(-x))


def pooled(x, method, k, s, p):
    counts = [math.ceil((n + 2 * p - k) / s) + 1 for n in x.shape[2:]]
    counts = [o - (p and (o - 1) * s >= n + p) for o, n in zip(counts, x.shape[2:], strict=True)]
    result = np.empty((*x.shape[:2], *counts))
    for i, j in np.ndindex(*counts):
        top, left = i * s - p, j * s - p
        window = x[:, :, max(top, 0) : top + k, max(left, 0) : left + k]
        area = (min(top + k, x.shape[2] + p) - top) * (min(left + k, x.shape[3] + p) - left)
        largest = window.max((2, 3), initial=np.finfo(np.float32).min)
        result[:, :, i, j] = largest if method == "MAX" else window.sum((2, 3)) / area
    return result


@both
@pytest.mark.parametrize("method", ["MAX", "AVE"])
@pytest.mark.parametrize(("k", "s", "p"), [(3, 2, 0), (3, 2, 1), (2, 2, 1), (4, 3, 3), (2, 4, 1)])
def test_pooling_is_right_at_every_size(tmp_path, run, method, k, s, p):
    settings = f"pooling_param {{ pool: {method} kernel_size: {k} stride: {s} pad: {p} }}"
    model = convert(
        tmp_path, source("x", 1, 2, 8, 8) + layer("Pooling", settings=settings)
    ).to_proto()
    for size in [(2, 5), (6, 7), (9, 12)]:
        x = normal(2, 2, *size)
        assert_close(run(model, {"x": x})["y"], pooled(x, method, k, s, p))


@both
def test_lstm_restarts_where_it_is_told_to(tmp_path, run):
    weights = [normal(8, 3), normal(8), normal(8, 2)]
    text = source("x", 4, 1, 3) + source("go", 4, 1)
    text += layer("LSTM", "x go", "y", "recurrent_param { num_output: 2 }")
    x, go = normal(4, 2, 3), np.array([[0, 0], [1, 1], [0, 1], [1, 1]], np.float32)
    h = c = np.zeros((2, 2))
    wanted = []
    for row, mark in zip(x, go[..., None], strict=True):
        i, f, o, g = np.split(row @ weights[0].T + weights[1] + (h * mark) @ weights[2].T, 4, 1)
        c = sigmoid(f) * mark * c + sigmoid(i) * np.tanh(g)
        wanted.append(h := sigmoid(o) * np.tanh(c))
    model = convert(tmp_path, text, {"y": weights}).to_proto()
    assert_close(run(model, {"x": x, "go": go})["y"], wanted)


X = normal(2, 4, 4, 6)
SMALL = X.reshape(2, 4, 2, 2, 3, 2)
GAIN, SHIFT, MEAN, VARIANCE = np.abs(normal(4, 1, 4, 1, 1))
TABLE = normal(3, 5)
POOL = "pooling_param { kernel_size: 2 stride: 2 }"
CASES = {
    "swish": (layer("Swish", settings="swish_param { beta: 2 }"), {}, X * sigmoid(2 * X)),
    "clip": (layer("Clip", settings="clip_param { min: -1 max: .5 }"), {}, X.clip(-1, 0.5)),
    "crop centre": (
        layer("CropCenter", settings="crop_center_param { crop_size: [0, 1, 0, 2] }"),
        {},
        X[:, 1:-1, :, 2:-2],
    ),
    "nearest": (
        layer("Upsample", settings="upsample_param { scale: 3 }"),
        {},
        X.repeat(3, 2).repeat(3, 3),
    ),
    "unpooling": (
        layer("Pooling", "x", "p mask", POOL) + layer("Upsample", "p mask"),
        {},
        (SMALL * (SMALL.max((3, 5), keepdims=True) == SMALL)).reshape(X.shape),
    ),
    "stochastic": (
        layer("AbsVal", "x", "a") + layer("Pooling", "a", "y", POOL[:-1] + "pool: STOCHASTIC }"),
        {},
        (SMALL**2).sum((3, 5)) / np.abs(SMALL).sum((3, 5)),
    ),
    "interp shrinks a crop": (
        layer("Interp", settings="interp_param { shrink_factor: 2 pad_end: -1 }"),
        {},
        X[:, :, :-1:2, :-1:2],
    ),
    "PSPNet's BN": (
        layer("BN", settings="bn_param { frozen: true eps: 0.1 }"),
        {"y": [GAIN, SHIFT, MEAN, VARIANCE]},
        (X - MEAN) / np.sqrt(VARIANCE + 0.1) * GAIN + SHIFT,
    ),
    "SegNet's BN": (
        layer("BN", settings="bn_param { bn_mode: INFERENCE }"),
        {"y": [GAIN, SHIFT]},
        X * GAIN + SHIFT,
    ),
    "embed": (
        layer("Threshold", "x", "t")
        + layer("Embed", "t", "y", "embed_param { num_output: 5 input_dim: 3 }"),
        {"y": [TABLE, TABLE[2]]},
        TABLE[(X > 0).astype(int)] + TABLE[2],
    ),
    "im2col": (
        layer("Im2col", settings="convolution_param { kernel_size: 2 stride: 2 }"),
        {},
        SMALL.transpose(0, 1, 3, 5, 2, 4).reshape(2, 16, 2, 3),
    ),
    "ties go to the higher index": (
        layer("Power", "x", "z", "power_param { scale: 0 }")
        + layer("ArgMax", "z", "y", "argmax_param { axis: 1 top_k: 2 }"),
        {},
        X[:, :2] * 0 + [[[3]], [[2]]],
    ),
    "working in place on a view changes its source": (
        layer("Flatten", "x", "f")
        + layer("ReLU", "f", "f", name="relu")
        + layer("Silence", "f", "")
        + layer("TanH"),
        {},
        np.tanh(X.clip(min=0)),
    ),
    "constant DummyData": (
        layer(
            "DummyData", "", "d", "dummy_data_param { shape { dim: 4 } data_filler { value: 3 } }"
        )
        + layer("Bias", "x d"),
        {},
        X + 3,
    ),
    "weights in the prototxt": (
        layer("PReLU", settings="blobs { shape { dim: 4 } data: [2, 2, 2, 2] }"),
        {},
        np.where(X > 0, X, 2 * X),
    ),
    "a frozen constant needs no stored weights": (
        layer("Scale", settings="param { lr_mult: 0 } scale_param { filler { value: 0.5 } }"),
        {},
        X / 2,
    ),
}


@both
@pytest.mark.parametrize("name", CASES)
def test_layer(tmp_path, run, name):
    text, weights, wanted = CASES[name]
    model = convert(tmp_path, source("x", 1, 4, 8, 8) + text, weights).to_proto()
    assert_close(run(model, {"x": X})["y"], wanted)


def overlap(a, b):
    area = lambda box: np.prod((box[2:] - box[:2]).clip(min=0))  # noqa: E731
    shared = area(np.concatenate([np.maximum(a[:2], b[:2]), np.minimum(a[2:], b[2:])]))
    return shared and shared / (area(a) + area(b) - shared)


def detections(offsets, scores, priors, code, threshold, top_k, keep):
    (prior, variance), rows = priors.reshape(2, -1, 1, 4), []
    size, moves = prior[..., 2:] - prior[..., :2], offsets * variance
    centre = (prior[..., :2] + prior[..., 2:]) / 2 + moves[..., :2] * size
    half = size * np.exp(moves[..., 2:]) / 2
    boxes = {
        "CORNER": prior + moves,
        "CORNER_SIZE": prior + moves * np.tile(size, 2),
        "CENTER_SIZE": np.concatenate([centre - half, centre + half], -1),
    }[code]
    for image, table in enumerate(scores):
        found = []
        for label in range(1, table.shape[1]):
            own, kept = boxes[image, :, min(label, boxes.shape[2] - 1)], []
            for index in np.argsort(-table[:, label])[: top_k if top_k > 0 else None]:
                is_clear = all(overlap(own[index], own[other]) <= 0.3 for other in kept)
                kept += [index] if table[index, label] > threshold and is_clear else []
            found += [[image, label, table[index, label], *own[index]] for index in kept]
        best = sorted(found, key=lambda row: -row[2])[: keep if keep > 0 else None]
        rows += [row for row in found if row in best]
    return np.array([[rows or [[image] + [-1] * 6 for image in range(len(scores))]]])


@both
@pytest.mark.parametrize(
    ("code", "sets", "threshold", "top_k", "keep"),
    [
        ("CENTER_SIZE", 1, 0.3, 12, 7),
        ("CENTER_SIZE", 3, 0.1, -1, 500),
        ("CORNER", 1, 0.5, 500, -1),
        ("CORNER_SIZE", 1, 0.2, 5, 9),
        ("CENTER_SIZE", 1, 2, 5, 5),
    ],
)
def test_detection_output(tmp_path, run, code, sets, threshold, top_k, keep):
    text = source("t", 1, 30 * sets * 4) + source("s", 1, 90) + source("p", 1, 2, 120)
    settings = f"""detection_output_param {{ num_classes: 3 share_location: {int(sets == 1)}
        code_type: {code} confidence_threshold: {threshold} keep_top_k: {keep}
        nms_param {{ top_k: {top_k} }} visualize: true }}"""
    model = convert(tmp_path, text + layer("DetectionOutput", "t s p", "y", settings)).to_proto()
    low = RANDOM.random((30, 2)) / 2
    priors = np.stack([np.hstack([low, low + 0.4]), np.full((30, 4), 0.15)]).astype(np.float32)
    offsets, scores = normal(3, 30, sets, 4), RANDOM.random((3, 30, 3), np.float32)
    scores[1] = 0  # An image with nothing in it, between two others.
    feeds = {"t": offsets.reshape(3, -1), "s": scores.reshape(3, -1), "p": priors.reshape(1, 2, -1)}
    wanted = detections(offsets, scores, priors, code, threshold, top_k, keep)
    assert_close(run(model, feeds)["y"], wanted, 1e-5)


def test_prior_boxes_follow_the_images_size(tmp_path):
    boxes = "prior_box_param { min_size: 4 aspect_ratio: 2 clip: true }"
    text = layer("Pooling", "x", "map", POOL) + layer("PriorBox", "map x", "y", boxes)
    free, exact = (convert(tmp_path, source("x", 1, 4, *s) + text) for s in [(9, 9), (4, 6)])
    got, wanted = (in_onnxruntime(net.to_proto(), {"x": X})["y"] for net in (free, exact))
    assert_close(got, wanted)
    assert_close(got[0, 0, :4], [0, 0, 3 / 6, 3 / 4])


def test_a_layer_that_needs_a_size_fixes_it_in_every_input_that_must_match(tmp_path):
    text = source("a", 2, 1, 4, 4) + source("b", 2, 1, 4, 4) + layer("Eltwise", "a b", "x")
    text += layer("InnerProduct", settings="inner_product_param { num_output: 2 }")
    inputs = declared(convert(tmp_path, text).file.outline.graph.input)
    assert inputs == {"a": ["batch", 1, 4, 4], "b": ["b_batch", 1, 4, 4]}


def test_batch_norm_and_scale_stay_one_trainable_operator(tmp_path):
    text = source("x", 1, 4, 2, 2) + layer("BatchNorm")
    text += layer("Scale", "y", "y", "scale_param { bias_term: true }", name="s")
    graph = convert(tmp_path, text).to_proto().graph
    assert [(node.op_type, node.input[1:]) for node in graph.node] == [
        ("BatchNormalization", ["s.weight", "s.bias", "y.running_mean", "y.running_var"])
    ]
