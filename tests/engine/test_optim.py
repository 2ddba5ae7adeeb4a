"""Optimizers and clipping against float64 formulas, eager against compiled, and PyTorch."""

import copy
import math
from collections import defaultdict

import numpy as np
import pytest
from small_net import (
    array,
    assert_close,
    assert_compiled_equals_eager,
    assert_same_state,
    batch,
    counted,
    floats,
    leaf,
    network,
    snapshot,
    training_step,
)

from zoo import engine
from zoo.engine import nn, optim


# Each reference gives the direction of step `t`, from the gradient `g` and its memory `m`.
def sgd(g, m, t, momentum=0, dampening=0, nesterov=False):
    m["v"] = g if t == 1 else momentum * m["v"] + (1 - dampening) * g
    return g + momentum * m["v"] if nesterov else m["v"]


def adagrad(g, m, t, lr_decay=0, initial_accumulator_value=0, eps=1e-10):
    m["squares"] += g**2
    return g / (np.sqrt(initial_accumulator_value + m["squares"]) + eps) / (1 + (t - 1) * lr_decay)


def rmsprop(g, m, t, alpha=0.99, eps=1e-8, momentum=0, centered=False):
    m["square"] = alpha * m["square"] + (1 - alpha) * g**2
    m["mean"] = alpha * m["mean"] + (1 - alpha) * g
    m["v"] = momentum * m["v"] + g / (np.sqrt(m["square"] - centered * m["mean"] ** 2) + eps)
    return m["v"]


def adam(g, m, t, betas=(0.9, 0.999), eps=1e-8, amsgrad=False):
    m["mean"] = betas[0] * m["mean"] + (1 - betas[0]) * g
    m["square"] = betas[1] * m["square"] + (1 - betas[1]) * g**2
    m["used"] = np.maximum(m["used"], m["square"]) if amsgrad else m["square"]
    return m["mean"] / (1 - betas[0] ** t) / (np.sqrt(m["used"] / (1 - betas[1] ** t)) + eps)


REFERENCES = {"SGD": sgd, "Adagrad": adagrad, "RMSprop": rmsprop, "Adam": adam, "AdamW": adam}
# A larger eps keeps rounding in a gradient near zero from deciding a whole step.
RICH = [
    ("SGD", {"momentum": 0.9, "nesterov": True, "weight_decay": 0.1}),
    ("SGD", {"momentum": 0.8, "dampening": 0.3}),
    ("Adagrad", {"lr_decay": 0.2, "initial_accumulator_value": 0.5, "weight_decay": 0.1}),
    ("RMSprop", {"alpha": 0.8, "momentum": 0.5, "centered": True, "eps": 1e-2}),
    ("Adam", {"betas": (0.8, 0.5), "amsgrad": True, "weight_decay": 0.1, "eps": 1e-2}),
    ("AdamW", {"weight_decay": 0.3, "eps": 1e-2}),
]
CASES = [
    *RICH,
    *((name, {}) for name in REFERENCES),
    *((name, {"maximize": True, "weight_decay": 0.2}) for name in REFERENCES),
    ("SGD", {"momentum": 0.9}),
    ("Adam", {"betas": (0.0, 0.0)}),
]


def cases(table):
    ids = ["-".join([name, *settings]) for name, settings in table]
    return pytest.mark.parametrize(("name", "settings"), table, ids=ids)


def descend(optimizer, param, steps, framework=engine):
    for t in steps:
        param.grad = framework.from_numpy(floats(*param.shape, seed=t))
        optimizer.step()


@cases(CASES)
def test_updates_follow_the_formula(name, settings):
    expected, memory = floats(3, 7).astype(np.float64), defaultdict(float)
    param = leaf(expected)
    optimizer = getattr(optim, name)([param], lr=0.05, **settings)
    rest = dict(settings)
    decay = rest.pop("weight_decay", 0.01 if name == "AdamW" else 0)
    sign = -1 if rest.pop("maximize", False) else 1
    for t in range(1, 9):
        rate = optimizer.param_groups[0]["lr"] = 0.05 / t
        descend(optimizer, param, [t])
        gradient = sign * floats(3, 7, seed=t).astype(np.float64)
        if name == "AdamW":
            expected *= 1 - rate * decay
        else:
            gradient += decay * expected
        expected -= rate * REFERENCES[name](gradient, memory, t, **rest)
        assert_close(param, expected, 2e-6)
        assert_close(param.grad, floats(3, 7, seed=t), 0)


@cases(CASES)
def test_pytorch_agrees_and_its_state_resumes_here(name, settings):
    torch = pytest.importorskip("torch")
    ours, theirs = leaf(floats(5)), leaf(floats(5), torch)
    reference = getattr(torch.optim, name)([theirs], **settings)
    descend(reference, theirs, [1, 2, 3], torch)
    descend(getattr(optim, name)([ours], **settings), ours, [1, 2, 3])
    assert_close(ours, array(theirs), 1e-6)

    saved = reference.state_dict()
    saved["state"] = {
        index: {key: engine.from_numpy(array(value)) for key, value in state.items()}
        for index, state in saved["state"].items()
    }
    resumed = getattr(optim, name)([ours], lr=9)
    resumed.load_state_dict(saved)
    descend(reference, theirs, [4, 5], torch)
    descend(resumed, ours, [4, 5])
    assert_close(ours, array(theirs), 1e-6)


@cases([("SGD", {}), *RICH])
def test_compiled_steps_equal_eager_ones(name, settings):
    def scenario(wrap):
        model = network()
        groups = [{"params": model[:2].parameters(), "lr": 0.02}, {"params": model[5].parameters()}]
        optimizer = getattr(optim, name)(groups, lr=0.01, **settings)
        step, evaluate = wrap(training_step(model, optimizer)), wrap(engine.no_grad()(model))
        untrained = copy.deepcopy(optimizer.state_dict())
        yield from (step(*batch(seed)) for seed in (0, 1))
        saved = copy.deepcopy((model.state_dict(), optimizer.state_dict()))
        optimizer.param_groups[0]["lr"] = 0.005
        optimizer.param_groups[1].update(lr=0.03)
        for seed in (2, 3):
            yield step(*batch(seed))
            model.eval()
            yield evaluate(batch(9)[0])
            model.train()
        model.load_state_dict(saved[0])
        optimizer.load_state_dict(saved[1])
        yield from (step(*batch(seed)) for seed in (4, 5))
        optimizer.load_state_dict(untrained)
        yield from (step(*batch(seed)) for seed in (6, 7))
        yield from model.state_dict().values()
        for state in optimizer.state_dict()["state"].values():
            yield from state.values()

    assert_compiled_equals_eager(scenario, tolerance=1e-4)


@cases(RICH)
def test_resuming_in_new_objects_repeats_the_same_bits(name, settings):
    def start():
        model = network()
        optimizer = getattr(optim, name)(model.parameters(), lr=0.01, **settings)
        return model, optimizer, engine.compile(training_step(model, optimizer))

    (model, optimizer, step), (resumed, its_optimizer, its_step) = start(), start()
    step(*batch(0))
    optimizer.param_groups[0]["lr"] = 0.02
    resumed.load_state_dict(model.state_dict())
    its_optimizer.load_state_dict(optimizer.state_dict())
    for seed in (1, 2):
        assert step(*batch(seed)).item() == its_step(*batch(seed)).item()
    assert_same_state(resumed, snapshot(model), tolerance=0)


def test_a_new_rate_or_loaded_state_needs_no_new_trace():
    model = network()
    optimizer = optim.Adam(model.parameters())
    step, traces = counted(training_step(model, optimizer))
    for seed in range(3):
        step(*batch(seed))
        optimizer.param_groups[0]["lr"] *= 0.5
        optimizer.load_state_dict(copy.deepcopy(optimizer.state_dict()))
        model.load_state_dict(copy.deepcopy(model.state_dict()))
    assert len(traces) == 1
    assert optimizer.state[model[0].weight]["step"].item() == 3


def test_a_deep_copy_has_a_rate_and_state_of_its_own():
    param = leaf([1])
    optimizer = optim.SGD([param], lr=1, momentum=0.5)
    twin, its_optimizer = copy.deepcopy((param, optimizer))
    its_optimizer.param_groups[0]["lr"] = 0.25
    for tensor, stepper in ((param, optimizer), (twin, its_optimizer)):
        tensor.grad = engine.ones(1)
        stepper.step()
    assert (param.item(), twin.item()) == (0, 0.75)


def test_a_parameter_without_a_gradient_is_left_alone():
    used, unused = leaf([3]), leaf([3])
    optimizer = optim.AdamW([used, unused], lr=0.5, weight_decay=0)

    def closure():
        loss = (used * used).sum()
        loss.backward()
        return loss

    assert optimizer.step(closure).item() == 9
    assert_close([used.item(), unused.item()], [2.5, 3])
    assert list(optimizer.state_dict()["state"]) == [0]


@pytest.mark.parametrize(
    ("damage", "message"),
    [
        (lambda saved: saved["param_groups"][0]["params"].append(1), r"\[2\] tensors, not \[1\]"),
        (lambda saved: saved["param_groups"][0].pop("betas"), "another kind of optimizer"),
        (lambda saved: saved["param_groups"][0].update(lr=-1), "lr must be"),
        (lambda saved: saved["state"][0].update(exp_avg=engine.ones(3)), r"\(2,\), not \(3,\)"),
        (lambda saved: saved["state"][0].pop("step"), "lacks step"),
        (lambda saved: saved["state"].update({"0": {}}), "no group lists"),
    ],
)
def test_a_failed_load_changes_nothing(damage, message):
    param = leaf([1, 2])
    optimizer = optim.Adam([param], lr=0.1)
    descend(optimizer, param, [1])
    saved = copy.deepcopy(optimizer.state_dict())
    optimizer.param_groups[0]["lr"] = 0.2
    descend(optimizer, param, [2])
    damage(saved)
    with pytest.raises(ValueError, match=message):
        optimizer.load_state_dict(saved)
    assert optimizer.param_groups[0]["lr"] == 0.2
    assert optimizer.state[param]["step"].item() == 2


@pytest.mark.parametrize(
    ("build", "message"),
    [
        (lambda p: optim.SGD([]), "empty"),
        (lambda p: optim.SGD(p), "not a Tensor"),
        (lambda p: optim.SGD([p * 2]), "computed from others"),
        (lambda p: optim.SGD([{"params": p}, {"params": [p]}]), "given twice"),
        (lambda p: optim.SGD([p], lr=math.nan), "lr must be"),
        (lambda p: optim.SGD([p], nesterov=True), "needs a momentum"),
        (lambda p: optim.RMSprop([{"params": p, "weight_decay": -1}]), "weight_decay must be"),
        (lambda p: optim.Adam([p], betas=(0.9, 1)), "betas must be"),
        (lambda p: nn.utils.clip_grad_norm_(p, -1), "max_norm must be"),
        (lambda p: nn.utils.clip_grad_value_(p, -1), "clip_value must be"),
    ],
)
def test_bad_settings_are_refused(build, message):
    with pytest.raises((ValueError, TypeError), match=message):
        build(leaf([1]))


@pytest.mark.parametrize("order", [1, 2, 3, math.inf])
@pytest.mark.parametrize("limit", [0.5, 100])
def test_clipping_by_norm(order, limit):
    params, grads = [leaf(floats(2, 3)), leaf(floats(4)), leaf([1])], [floats(2, 3), floats(4)]
    for param, grad in zip(params, grads, strict=False):
        param.grad = engine.from_numpy(grad.copy())
    norm = np.linalg.norm(np.concatenate([grad.ravel() for grad in grads], dtype=float), order)
    assert_close(nn.utils.clip_grad_norm_(iter(params), limit, order), norm)
    for param, grad in zip(params, grads, strict=False):
        assert_close(param.grad, grad * min(1, limit / norm))


def test_clipping_by_value():
    param = leaf([0, 0, 0])
    param.grad = engine.tensor([-3.0, 0.5, 2.0])
    nn.utils.clip_grad_value_(param, 1)
    assert_close(param.grad, [-1, 0.5, 1])
