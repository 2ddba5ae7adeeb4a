"""A compiled function follows the Python variables that it reads."""

import functools
from dataclasses import dataclass
from types import SimpleNamespace

import pytest
from small_net import like_eager

from zoo import engine
from zoo.engine import nn

SCALE = 1


def scaled(x):
    return x * SCALE


class Scaler(nn.Module):
    def forward(self, x):
        return scaled(x)


@pytest.mark.parametrize(
    "function",
    [
        scaled,
        lambda x: scaled(x),
        lambda x: sum(x * SCALE for _ in range(1)),
        functools.partial(scaled),
        engine.no_grad()(scaled),
        nn.Sequential(Scaler()),
    ],
)
def test_a_global(function, monkeypatch):
    compiled = engine.compile(function)
    for scale in (1, 2, 2.5, 1):
        monkeypatch.setitem(globals(), "SCALE", scale)
        assert compiled(engine.ones(())).item() == scale


@like_eager
def test_enclosing_variables_attributes_and_items(wrap):
    @dataclass(slots=True)
    class Limits:
        top: float

    shift, tensors = 0, [engine.ones(2)]
    settings = SimpleNamespace(loss={"weight": 1}, limits=Limits(50))
    f = wrap(lambda: (tensors[-1] * settings.loss["weight"] + shift).clamp(max=settings.limits.top))
    yield f()
    shift = 1
    yield f()
    settings.loss["weight"] = 3
    yield f()
    tensors.append(engine.arange(2))
    yield f()
    settings.limits.top = 2
    yield f()


@pytest.mark.parametrize("bind", [True, False], ids=["bound", "decorated"])
def test_a_method_follows_the_attributes_that_it_reads_and_no_others(bind):
    traces = []

    class Trainer:
        temperature = 1

        def __init__(self):
            self.step, self.inner = 0, SimpleNamespace(step=1)

        def soften(self, x):
            return x / self.temperature

        def run(self, x):
            traces.append(None)
            return self.soften(x) * self.inner.step

        decorated = engine.compile(run)

    trainer = Trainer()
    run = engine.compile(trainer.run) if bind else trainer.decorated
    for temperature in (1, 1, 4, 4):
        trainer.step += 1
        trainer.temperature = temperature
        assert run(engine.ones(())).item() == 1 / temperature
    assert len(traces) == 2


def test_a_counter_of_its_own_does_not_retire_plans():
    traces = 0

    @engine.compile
    def f(x):
        nonlocal traces
        traces += 1
        return x + 1

    for size in (1, 2, 1, 2):
        f(engine.ones(size))
    assert traces == 2


def test_state_carried_by_assignment_is_an_error_and_not_a_stale_value():
    total = engine.zeros(())

    def by_variable(x):
        nonlocal total
        total = total + x

    class ByAttribute(nn.Module):
        def __init__(self):
            super().__init__()
            self.register_buffer("total", engine.zeros(()))

        def forward(self, x):
            self.total = self.total + x

    for f in map(engine.compile, (by_variable, ByAttribute())):
        f(engine.ones(()))
        with pytest.raises(RuntimeError, match="copy_ it into a tensor made outside"):
            f(engine.ones(()))
