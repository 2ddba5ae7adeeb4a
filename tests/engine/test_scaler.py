"""Dynamic loss scaling, eagerly and with any part of the iteration compiled."""

import math

import pytest
from small_net import array, assert_close, batch, leaf, network, training_step

from zoo import engine
from zoo.engine import GradScaler, nn, optim


def iteration(scaler, optimizer, param, compiled):
    """A step on a loss whose gradient is the argument, with the `compiled` parts compiled."""

    def part(name, function):
        return engine.compile(function) if name in compiled else function

    def backward(gradient):
        optimizer.zero_grad()
        scaler.scale((param * gradient).sum()).backward()
        scaler.unscale_(optimizer)
        nn.utils.clip_grad_value_(param, 10)  # It hides an infinity, which must still count.

    first = part("backward", backward)
    second = part("step", lambda: scaler.step(optimizer))
    third = part("update", scaler.update)

    def whole(gradient):
        first(gradient)
        second()
        third()

    run = part("whole", whole)
    return lambda gradient: run(engine.tensor([1.0, gradient]))


@pytest.mark.parametrize(
    "compiled", [(), ("whole",), ("backward",), ("step",), ("backward", "update")], ids=str
)
def test_overflow_skips_the_step_and_the_scale_adapts(compiled):
    param, twin = leaf([1, 2]), leaf([1, 2])
    optimizer, reference = optim.Adam([param], lr=0.1, eps=1), optim.Adam([twin], lr=0.1, eps=1)
    scaler = GradScaler(init_scale=8, growth_interval=2)
    step, scales = iteration(scaler, optimizer, param, compiled), []
    for gradient in (math.inf, 1.0, 2.0, 3.0, math.nan, 3e38, 4.0, 5.0):
        step(gradient)
        scales.append(scaler.get_scale())
        if gradient < 10:
            twin.grad = engine.tensor([1.0, gradient])
            reference.step()
        assert_close(param, array(twin))
    assert scales == [4, 4, 8, 8, 4, 2, 2, 4]
    assert optimizer.state[param]["step"].item() == 5


def test_only_the_optimizer_that_overflowed_is_skipped():
    good, bad, scaler = leaf([1]), leaf([1]), GradScaler(init_scale=4)
    scaler.scale((good + bad * math.inf).sum()).backward()
    for param in (good, bad):
        scaler.step(optim.SGD([param], lr=0.5))
    scaler.update()
    assert (good.item(), bad.item(), scaler.get_scale()) == (0.5, 1, 2)


def test_the_scale_never_grows_to_infinity():
    scaler = GradScaler(init_scale=2.0**127, growth_interval=1)
    scaler.update()
    assert scaler.get_scale() == 2.0**127


def test_loaded_state_reaches_a_compiled_step():
    param, scaler = leaf([0, 0]), GradScaler()
    step = iteration(scaler, optim.SGD([param]), param, ("whole",))
    step(1.0)
    saved = {"scale": 2, "growth_factor": 3, "backoff_factor": 0.5, "growth_interval": 9}
    scaler.load_state_dict(saved | {"_growth_tracker": 8})
    step(1.0)
    assert scaler.state_dict() == saved | {"scale": 6, "_growth_tracker": 0}
    with pytest.raises(ValueError, match="missing scale"):
        scaler.load_state_dict({})


def test_a_disabled_scaler_just_steps():
    param, scaler = leaf([0, 0]), GradScaler(enabled=False)
    iteration(scaler, optim.SGD([param], lr=1), param, ())(2.0)
    assert_close(param, [-1, -2])
    assert (scaler.get_scale(), scaler.state_dict()) == (1, {})


def test_bad_settings_are_refused():
    with pytest.raises(ValueError, match="backoff_factor between 0 and 1"):
        GradScaler(backoff_factor=2)


@pytest.mark.parametrize("wrap", [lambda step: step, engine.compile], ids=["eager", "compiled"])
def test_float16_training_finds_a_scale_and_follows_float32(wrap):
    model, twin = network(), network()
    optimizer, scaler = optim.SGD(model.parameters(), lr=0.01), GradScaler(init_scale=2.0**22)
    reference = training_step(twin, optim.SGD(twin.parameters(), lr=0.01))

    @wrap
    def step(images, labels):
        with engine.autocast("cpu", dtype=engine.float16):
            loss = nn.functional.cross_entropy(model(images), labels)
        scaler.scale(loss).backward()
        scaler.step(optimizer)
        scaler.update()
        optimizer.zero_grad()
        return loss

    taken = 0
    for _ in range(12):
        before = scaler.get_scale()
        loss = step(*batch(0)).item()
        if scaler.get_scale() == before:
            taken += 1
            assert loss == pytest.approx(reference(*batch(0)).item(), rel=0.02)
    assert 2 < taken < 12
