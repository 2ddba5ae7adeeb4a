"""Learning-rate schedules against values worked out from their definitions."""

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from small_net import assert_close, leaf

from zoo import engine
from zoo.engine.optim import lr_scheduler


@pytest.mark.parametrize(
    ("kind", "options", "after_warmup"),
    [
        ("constant", {}, [1, 1, 1, 1, 1, 1]),
        ("step", {}, [1, 0.1, 0.1, 0.01, 0.01, 0.01]),
        ("step", {"milestones": [4], "gamma": 0.5}, [1, 1, 0.5, 0.5, 0.5, 0.5]),
        ("step", {"step_size": 3, "gamma": 0.5}, [1, 0.5, 0.5, 0.5, 0.25, 0.25]),
        ("exponential", {"gamma": 0.5}, [1, 1 / 2, 1 / 4, 1 / 8, 1 / 16, 1 / 32]),
        ("exponential", {"end_factor": 1 / 81}, [1, 1 / 3, 1 / 9, 1 / 27, 1 / 81, 1 / 243]),
        ("linear", {}, [1, 0.75, 0.5, 0.25, 0, 0]),
        ("linear", {"end_factor": 0.2}, [1, 0.8, 0.6, 0.4, 0.2, 0.2]),
        ("cosine", {}, [1, 0.5 + 2**-1.5, 0.5, 0.5 - 2**-1.5, 0, 0]),
    ],
)
def test_factors(kind, options, after_warmup):
    factor = lr_scheduler.schedule(kind, 6, 2, **options)
    assert_close([factor(step) for step in range(8)], [0.5, 1, *after_warmup], 1e-12)


@settings(max_examples=60, derandomize=True, deadline=None, database=None)
@given(
    st.sampled_from(["constant", "step", "exponential", "linear", "cosine"]),
    st.integers(1, 40),
    st.integers(0, 50),
)
def test_no_step_is_wasted_and_the_rate_never_rises_after_warmup(kind, total, warmup):
    factors = list(map(lr_scheduler.schedule(kind, total, warmup), range(total)))
    assert all(0 < factor <= 1 for factor in factors)
    assert factors[:warmup] == sorted(factors[:warmup])
    assert factors[warmup:] == sorted(factors[warmup:], reverse=True)


@pytest.mark.parametrize(
    ("kind", "total", "options", "message"),
    [
        ("cos", 5, {}, "choose from"),
        ("cosine", 5, {"gamma": 1}, "no setting 'gamma'"),
        ("cosine", 0, {}, "total_steps must be"),
        ("step", 5, {"step_size": 0}, "step_size must be"),
        ("step", 5, {"step_size": 1, "milestones": [2]}, "not both"),
        ("exponential", 5, {"gamma": -1}, "gamma must be"),
    ],
)
def test_bad_settings_are_refused(kind, total, options, message):
    with pytest.raises((ValueError, TypeError), match=message):
        lr_scheduler.schedule(kind, total, **options)


SCHEDULERS = [
    ({"LambdaLR": (lambda epoch: 1 / (1 + epoch),)}, [1, 1 / 2, 1 / 3, 1 / 4, 1 / 5, 1 / 6]),
    ({"StepLR": (2, 0.5)}, [1, 1, 0.5, 0.5, 0.25, 0.25]),
    ({"MultiStepLR": ([1, 4, 4], 0.5)}, [1, 0.5, 0.5, 0.5, 0.125, 0.125]),
    ({"ExponentialLR": (0.5,)}, [1, 1 / 2, 1 / 4, 1 / 8, 1 / 16, 1 / 32]),
    ({"LinearLR": (0.25, 1, 3)}, [0.25, 0.5, 0.75, 1, 1, 1]),
    ({"CosineAnnealingLR": (3, 0.2)}, [1, 0.8, 0.4, 0.2, 0.4, 0.8]),
    ({"LinearLR": (0.5, 1, 1), "StepLR": (3, 0.1)}, [0.5, 1, 1, 0.1, 0.1, 0.1]),
]


def build(framework, arguments):
    optimizer = framework.optim.SGD([leaf([0], framework)], lr=1)
    classes = framework.optim.lr_scheduler
    return [optimizer, *(getattr(classes, name)(optimizer, *a) for name, a in arguments.items())]


def rates(parts, steps):
    for _ in range(steps):
        yield parts[-1].get_last_lr()[0]
        for part in parts:
            part.step()


@pytest.mark.parametrize(("arguments", "expected"), SCHEDULERS)
def test_scheduler_classes_across_a_resume(arguments, expected):
    parts, resumed = build(engine, arguments), build(engine, arguments)
    first = list(rates(parts, 2))
    for old, new in zip(parts, resumed, strict=True):
        new.load_state_dict(old.state_dict())
    assert_close([*first, *rates(resumed, 4)], expected, 1e-12)


@pytest.mark.parametrize(("arguments", "expected"), SCHEDULERS)
def test_pytorch_gives_the_same_rates(arguments, expected):
    torch = pytest.importorskip("torch")
    assert_close(list(rates(build(torch, arguments), 6)), expected, 1e-12)
