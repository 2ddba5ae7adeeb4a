"""Losses against float64 formulas, finite differences and, where it is installed, PyTorch."""

import itertools
import math

import numpy as np
import pytest
from small_net import array, assert_close, assert_matches_reference, floats, leaf

from zoo import engine
from zoo.engine import nn
from zoo.engine.nn import functional

REDUCE = {"mean": np.mean, "sum": np.sum, "none": lambda losses: losses}
CLASSES = 4
WEIGHT = np.float32([0.5, 2, 1, 0.1])


def log_softmax(scores):
    return scores - np.log(np.exp(scores).sum(-1, keepdims=True))


def class_loss(scores, target, reduction, weight=None, ignore_index=-100, label_smoothing=0):
    """Cross-entropy as one sum over classes, with labels written out as one-hot rows."""
    weight = np.ones(CLASSES) if weight is None else weight.astype(np.float64)
    axis = min(1, scores.ndim - 1)
    log_probs = log_softmax(np.moveaxis(scores, axis, -1))
    if target.dtype.kind == "f":
        rows, kept, total = np.moveaxis(target, axis, -1), 1, scores.size / CLASSES
    else:
        rows, kept = target[..., None] == np.arange(CLASSES), target != ignore_index
        total = ((rows * weight).sum(-1) * kept).sum()
    rows = rows * (1 - label_smoothing) + label_smoothing / CLASSES
    losses = -(rows * weight * log_probs).sum(-1) * kept
    return losses.sum() / total if reduction == "mean" else REDUCE[reduction](losses)


def class_cases():
    random = np.random.default_rng(0)
    options = itertools.product((None, WEIGHT), (0, 0.2), ("labels", "ignored", "soft"), REDUCE)
    shapes = itertools.cycle([(5, CLASSES), (2, CLASSES, 3, 2), (3, CLASSES, 2), (1, CLASSES)])
    for (weight, smoothing, kind, reduction), shape in zip(options, shapes, strict=False):
        settings = {"weight": weight, "label_smoothing": smoothing, "reduction": reduction}
        target = random.integers(0, CLASSES, (shape[0], *shape[2:]))
        if kind == "soft":
            target = random.random(shape, np.float32)
        if kind == "ignored" and target.size > 1:
            settings["ignore_index"] = int(random.choice([-100, 1, 255]))
            target.flat[:2] = settings["ignore_index"], 0
        yield "CrossEntropyLoss", 2 * floats(*shape), target, settings, class_loss
    yield "CrossEntropyLoss", floats(CLASSES), np.array(2), {"reduction": "mean"}, class_loss


def nll(log_probs, target, reduction, weight, ignore_index):
    shares = weight[target] * (target != ignore_index)
    losses = -log_probs[np.arange(len(target)), target] * shares
    return losses.sum() / shares.sum() if reduction == "mean" else REDUCE[reduction](losses)


def binary(p, target, reduction, weight=1, pos_weight=1):
    losses = pos_weight * target * np.log(p) + (1 - target) * np.log(1 - p)
    return REDUCE[reduction](-weight * losses)


def binary_of_logits(x, target, **settings):
    return binary(1 / (1 + np.exp(-x)), target, **settings)


def distance(power):
    return lambda x, target, reduction: REDUCE[reduction](abs(x - target) ** power)


def other_cases():
    x = floats(3, CLASSES)
    x[0, 0] = 0  # Where the usual stable form of the logistic loss has a false kink.
    p, target = np.random.default_rng(1).uniform(0.05, 0.95, (2, *x.shape)).astype(np.float32)
    for reduction in REDUCE:
        plain = {"reduction": reduction}
        weighted = plain | {"weight": WEIGHT}
        yield "NLLLoss", x, np.array([3, 1, 0]), weighted | {"ignore_index": 1}, nll
        yield "MSELoss", x, target, plain, distance(2)
        yield "L1Loss", x, target, plain, distance(1)
        for settings in (plain, weighted):
            yield "BCELoss", p, target, settings, binary
        for settings in (plain, weighted | {"pos_weight": WEIGHT[::-1].copy()}):
            yield "BCEWithLogitsLoss", x, target, settings, binary_of_logits


every_case = pytest.mark.parametrize(
    "case", [*class_cases(), *other_cases()], ids=lambda case: f"{case[0]}-{case[3]['reduction']}"
)


def bind(framework, name, target, settings):
    def convert(value):
        return framework.from_numpy(value) if isinstance(value, np.ndarray) else value

    loss = getattr(framework.nn, name)(**{key: convert(value) for key, value in settings.items()})
    target = convert(target)
    return lambda x: loss(x, target)


@every_case
def test_loss_follows_its_formula(case):
    name, values, target, settings, reference = case
    loss = bind(engine, name, target, settings)
    assert_matches_reference(loss, lambda x: reference(x, target, **settings), values)


@every_case
def test_loss_equals_pytorchs(case):
    torch = pytest.importorskip("torch")
    name, values, target, settings, _ = case
    ours, theirs = (
        bind(framework, name, target, settings)(framework.from_numpy(values))
        for framework in (engine, torch)
    )
    assert_close(ours, array(theirs))


@pytest.mark.parametrize("label", [CLASSES, -1, -CLASSES, -99, 2**40, -(2**63)])
@pytest.mark.parametrize("loss", [functional.cross_entropy, functional.nll_loss])
def test_a_label_that_is_no_class_is_an_error(loss, label):
    scores, compiled = engine.zeros(2, CLASSES), engine.compile(loss)
    good = compiled(scores, engine.tensor([0, 1])).item()
    for run in (loss, compiled):
        with pytest.raises(IndexError):
            run(scores, engine.tensor([0, label]))
    assert compiled(scores, engine.tensor([0, 1])).item() == good


@pytest.mark.parametrize("dtype", [engine.uint8, engine.int32])
def test_labels_of_any_integer_type(dtype):
    # As uint8, the default ignore_index of -100 would be the label 156.
    loss = functional.cross_entropy(engine.zeros(1, 200), engine.tensor([156], dtype=dtype))
    assert loss.item() == pytest.approx(math.log(200))


def test_ignored_rows_and_impossible_classes_add_nothing():
    scores = leaf([[0, 0, -math.inf], [-math.inf, 5, 1]])
    loss = functional.cross_entropy(scores, engine.tensor([1, -100]))
    loss.backward()
    assert loss.item() == pytest.approx(math.log(2))
    assert_close(scores.grad, [[0.5, -0.5, 0], [0, 0, 0]])


def test_extreme_inputs_give_finite_losses_and_gradients():
    target = engine.tensor([0.0, 1.0, 1.0, 0.0])
    logits, p = leaf([1e4, -1e4, 1e4, -1e4]), leaf([1, 0, 1, 0])
    of_logits = functional.binary_cross_entropy_with_logits(logits, target, reduction="none")
    of_p = functional.binary_cross_entropy(p, target, reduction="none")
    (of_logits + of_p).sum().backward()
    assert_close(of_logits, [1e4, 1e4, 0, 0])
    assert_close(logits.grad, [1, -1, 0, 0])
    assert_close(of_p, [100, 100, 0, 0])
    assert_close(p.grad, [1e12, -1e12, 0, 0])


@pytest.mark.parametrize("p", [-0.1, 1.1])
def test_a_probability_out_of_range_never_gives_a_plausible_loss(p):
    losses = nn.BCELoss(reduction="none")(engine.full((2,), p), engine.tensor([0.0, 1.0]))
    assert np.isnan(array(losses)).all()


def test_sixteen_bit_scores_are_scored_in_float32():
    scores = engine.from_numpy(floats(64, CLASSES)).to(engine.bfloat16)
    labels = np.arange(64) % CLASSES
    loss = functional.cross_entropy(scores, engine.from_numpy(labels))
    assert loss.dtype == engine.float32
    assert_close(loss, class_loss(array(scores.float()).astype(np.float64), labels, "mean"))


@pytest.mark.parametrize(
    ("loss", "target", "message"),
    [
        (nn.CrossEntropyLoss(), engine.tensor([[0], [1]]), r"shape \(2,\), not \(2, 1\)"),
        (nn.CrossEntropyLoss(), engine.tensor([0.0, 1.0]), "labels must be integers"),
        (nn.CrossEntropyLoss(), np.array([0, 1]), "expected a tensor"),
        (nn.CrossEntropyLoss(engine.ones(2)), engine.tensor([0, 1]), "each of the 3 classes"),
        (nn.CrossEntropyLoss(label_smoothing=2), engine.tensor([0, 1]), "between 0 and 1"),
        (nn.CrossEntropyLoss(ignore_index=0), engine.ones(2, 3), "not to probabilities"),
        (nn.NLLLoss(), engine.tensor([True, False]), "must be integers"),
        (nn.MSELoss(), engine.ones(3), r"mse_loss: input \(2, 3\) and target \(3,\)"),
        (nn.L1Loss(reduction="average"), engine.ones(2, 3), "reduction must be"),
        (nn.BCELoss(engine.ones(2, 1, 1)), engine.ones(2, 3), "do not broadcast"),
    ],
)
def test_bad_arguments_are_refused(loss, target, message):
    with pytest.raises((ValueError, TypeError), match=message):
        loss(engine.ones(2, 3), target)


def test_one_hot():
    assert functional.one_hot(engine.tensor([[2], [0]]), 3).tolist() == [[[0, 0, 1]], [[1, 0, 0]]]
    with pytest.raises(IndexError):
        functional.one_hot(engine.tensor([-1]), 3)
