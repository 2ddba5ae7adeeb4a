"""Whatever a user does to a model or an optimizer, a compiled step follows."""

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
    like_eager,
    network,
    seeded,
    snapshot,
    training_step,
)

from zoo import engine
from zoo.engine import nn, optim


def trainable(framework=engine):
    model = network(framework)
    return model, framework.optim.SGD(model.parameters(), lr=0.1, momentum=0.9, weight_decay=5e-4)


def test_a_compiled_step_gives_pytorchs_losses():
    torch = pytest.importorskip("torch")
    (model, optimizer), (reference, its_optimizer) = trainable(), trainable(torch)
    weights = snapshot(reference)
    model.load_state_dict({name: engine.from_numpy(value) for name, value in weights.items()})
    step = engine.compile(training_step(model, optimizer))
    its_step = training_step(reference, its_optimizer, torch)
    for seed in range(10):
        assert_close(step(*batch(seed)), array(its_step(*batch(seed, framework=torch))), 1e-4)
    assert_same_state(model, snapshot(reference), 1e-4)


def swap_head(model, optimizer):
    model[5] = seeded(nn.Linear(72, 5))
    optimizer.add_param_group({"params": model[5].parameters(), "lr": 0.01})


def swap_momentum(model, optimizer):
    optimizer.state[model[5].bias]["momentum_buffer"] = engine.ones(5)


CHANGES = {
    "evaluate": lambda model, _: model.eval(),
    "freeze statistics": lambda model, _: model[1].eval(),
    "freeze a layer": lambda model, _: model[0].requires_grad_(False),
    "freeze by attribute": lambda model, _: setattr(model[5].bias, "requires_grad", False),
    "replace a layer": lambda model, _: model.__setitem__(2, nn.Tanh()),
    "delete a layer": lambda model, _: model.__delitem__(2),
    "append a layer": lambda model, _: model.append(nn.Tanh()),
    "replace the head": swap_head,
    "replace a weight": lambda model, _: setattr(
        model[5], "bias", nn.Parameter(engine.arange(5.0))
    ),
    "remove a bias": lambda model, _: setattr(model[5], "bias", None),
    "replace a buffer": lambda model, _: setattr(model[1], "running_mean", engine.ones(8)),
    "replace data": lambda model, _: setattr(model[0].weight, "data", model[0].weight.data * -2),
    "write through data": lambda model, _: model[0].weight.data.mul_(-1),
    "write through NumPy": lambda model, _: model[0].weight.detach().numpy()[0].fill(0.5),
    "initialise again": lambda model, _: nn.init.constant_(model[5].weight, 0.1),
    "change a setting": lambda model, _: setattr(model[1], "eps", 0.5),
    "replace forward": lambda model, _: setattr(model[2], "forward", engine.tanh),
    "add a hook": lambda model, _: model[2].register_forward_hook(lambda m, x, y: y * 0.5),
    "change momentum": lambda _, optimizer: optimizer.param_groups[0].update(momentum=0.2),
    "stop decay": lambda _, optimizer: optimizer.param_groups[0].update(weight_decay=0),
    "drop a parameter": lambda _, optimizer: optimizer.param_groups[0]["params"].pop(),
    "drop a group": lambda _, optimizer: optimizer.param_groups.pop(),
    "clear the state": lambda _, optimizer: optimizer.state.clear(),
    "replace state": swap_momentum,
    "set a gradient": lambda model, _: setattr(model[5].bias, "grad", engine.ones(5)),
}


@pytest.mark.parametrize("change", CHANGES)
def test_a_change_between_steps_takes_effect(change):
    def scenario(wrap):
        model, optimizer = trainable()
        step = wrap(training_step(model, optimizer))
        yield from (step(*batch(seed)) for seed in (0, 1))
        CHANGES[change](model, optimizer)
        yield from (step(*batch(seed)) for seed in (2, 3, 4))
        yield from model.state_dict().values()
        yield from (param.grad for param in model.parameters() if param.grad is not None)

    assert_compiled_equals_eager(scenario, tolerance=1e-4)


@like_eager
def test_unfreezing_a_layer_and_a_last_short_batch(wrap):
    model, optimizer = trainable()
    step = wrap(training_step(model, optimizer))
    for seed, (frozen, size) in enumerate([(1, 6), (1, 1), (0, 6), (0, 1), (1, 6), (0, 6)]):
        model[:2].requires_grad_(not frozen)
        yield step(*batch(seed, size))
    yield from model.state_dict().values()


@like_eager
def test_modules_that_are_looked_into_but_never_called(wrap):
    class Branches(nn.Module):
        def __init__(self):
            super().__init__()
            self.branches = nn.ModuleList([nn.Tanh()])
            self.head = seeded(nn.Linear(2, 2))

        def predict(self, x):
            return sum(branch(x) for branch in self.branches) @ self.head.weight

    model, x = Branches(), engine.from_numpy(floats(3, 2))
    predict = wrap(model.predict)
    yield predict(x)
    model.branches.append(nn.Sigmoid())
    yield predict(x)
    model.head.weight = nn.Parameter(engine.ones(2, 2))
    yield predict(x)
    model.head = seeded(nn.Linear(4, 2))
    yield predict(x)

    model.head.gain = model.branches[1].gain = 1
    amplified = wrap(lambda: x * model.head.gain * model.branches[1].gain)
    for layer in (model.head, model.branches[1], model.head):
        layer.gain += 1
        yield amplified()


def test_both_modes_stay_cached():
    model = nn.Sequential(nn.BatchNorm2d(3), nn.Dropout(0.5))
    run, traces = counted(model)
    for training in (True, False) * 3:
        model.train(training)
        model[1].p = float("0.5")  # The same value is no change.
        run(batch(0)[0])
    assert len(traces) == 2
    assert model[0].num_batches_tracked.item() == 3


@like_eager
def test_a_function_that_sets_the_mode_itself(wrap):
    model, optimizer = trainable()
    train = training_step(model, optimizer)

    @wrap
    def step(images, labels):
        model.train()
        return train(images, labels)

    @wrap
    def evaluate(images):
        return model.eval()(images)

    for seed in range(3):
        yield from (step(*batch(seed)), model(batch(7)[0]), step(*batch(seed)))
        yield from (evaluate(batch(8)[0]), model(batch(7)[0]), evaluate(batch(9)[0]))


def test_modes_and_freezing_set_inside_are_repeated_without_a_new_trace():
    class Halved(nn.Module):
        def forward(self, x):
            return x if self.training else x / 2

    layers, weight = nn.ModuleList([nn.Identity(), Halved()]), leaf([1])

    def evaluate(x):
        layers.eval()
        output = layers[1:][0](x)
        layers.train()
        weight.requires_grad = False
        return output

    run, traces = counted(evaluate)
    for training in (True, False) * 2:
        layers.train(training)
        weight.requires_grad = True
        assert run(engine.ones(())).item() == 0.5
        assert layers[1].training
        assert not weight.requires_grad
    assert len(traces) == 2


@like_eager
def test_a_parameter_as_an_argument(wrap):
    first, second = leaf([1, 2]), leaf([3, 4])
    optimizer = optim.SGD([first, second], lr=0.1)

    @wrap
    def step(weight):
        (weight * weight).sum().backward()
        optimizer.step()
        optimizer.zero_grad()

    for weight in (first, second, leaf([5, 6]), first, second):
        step(weight)
        yield from (first, second)


def test_dropout_draws_a_new_mask_each_call_and_follows_its_rate():
    engine.manual_seed(0)
    layer, x = nn.Dropout(0.5), engine.ones(4000).requires_grad_()

    @engine.compile
    def both_passes():
        x.grad = None
        output = layer(x)
        output.sum().backward()
        return output

    masks = []
    for layer.p in (0.5, 0.5, 0.1):
        output = array(both_passes())
        assert_close(x.grad, output)
        assert (output == 0).mean() == pytest.approx(layer.p, abs=0.03)
        masks.append(output == 0)
    assert (masks[0] == masks[1]).mean() == pytest.approx(0.5, abs=0.03)


@pytest.mark.parametrize("set_to_none", [True, False])
def test_accumulating_in_one_function_and_updating_in_another(set_to_none):
    def scenario(wrap):
        model, optimizer = trainable()
        accumulate = wrap(lambda x, y: nn.functional.cross_entropy(model(x), y).backward())

        @wrap
        def update():
            norm = nn.utils.clip_grad_norm_(model.parameters(), 1.0)
            optimizer.step()
            optimizer.zero_grad(set_to_none)
            return norm

        for count in (2, 1, 3, 2):
            for seed in range(count):
                accumulate(*batch(seed))
            yield update()
        update()
        yield from model.state_dict().values()

    assert_compiled_equals_eager(scenario)


@like_eager
def test_eager_and_compiled_steps_take_turns(wrap):
    model, optimizer = trainable()
    eager = training_step(model, optimizer)
    step = wrap(eager)
    yield from (run(*batch(seed)) for seed, run in enumerate([step, eager, step, step, eager]))


@like_eager
def test_a_shared_layer_a_residual_and_averaged_weights(wrap):
    conv, norm = seeded(nn.Conv2d(3, 3, 3, padding="same")), nn.BatchNorm2d(3)
    block, relu = nn.Sequential(conv, norm), nn.ReLU(inplace=True)
    optimizer = optim.SGD(block.parameters(), lr=0.1, momentum=0.5)
    average = conv.weight.detach().clone()

    @wrap
    def step(x):
        for _ in range(2):
            output = block(x)
            output += x
            x = relu(output)
        loss = (x * x).mean()
        loss.backward()
        optimizer.step()
        optimizer.zero_grad()
        average.lerp_(conv.weight.detach(), 0.5)
        return loss

    yield from (step(batch(seed)[0]) for seed in range(3))
    yield from (average, *block.state_dict().values())


@like_eager
def test_two_updates_in_one_call(wrap):
    step = training_step(*trainable())
    twice = wrap(lambda first, second: engine.stack([step(*first), step(*second)]))
    yield from (twice(batch(seed), batch(seed + 5)) for seed in range(3))


@like_eager
def test_a_rate_that_the_step_reads_is_current(wrap):
    _, optimizer = trainable()
    scaled = wrap(lambda x: x * optimizer.param_groups[0]["lr"])
    for optimizer.param_groups[0]["lr"] in (0.1, 0.2):
        yield scaled(engine.ones(1))


def test_an_optimizer_that_makes_its_state_in_the_trace_is_refused():
    class Summing(optim.Optimizer):
        @engine.no_grad()
        def step(self):
            for param in self.parameters():
                total = self.state[param].setdefault("total", engine.zeros_like(param))
                param.sub_(total.add_(param.grad))

    model = network()
    step = engine.compile(training_step(model, Summing(model.parameters(), {"lr": 1})))
    step(*batch(0))
    with pytest.raises(RuntimeError, match="made while tracing"):
        step(*batch(1))


def test_a_scheduler_belongs_outside_the_step():
    _, optimizer = trainable()
    scheduler = optim.lr_scheduler.ExponentialLR(optimizer, 0.5)
    with pytest.raises(RuntimeError, match="outside the compiled step"):
        engine.compile(scheduler.step)()
    assert (scheduler.last_epoch, scheduler.get_last_lr()) == (0, [0.1])


@pytest.mark.parametrize("returns_loss", [True, False])
def test_a_bad_label_stops_a_replay_before_it_touches_the_weights(returns_loss):
    model, optimizer = trainable()
    train = training_step(model, optimizer)
    step = engine.compile(lambda *args: [train(*args)][:returns_loss])
    images, labels = batch(0)
    step(images, labels)
    before = [array(param) for param in model.parameters()]
    with pytest.raises(IndexError):
        step(images, engine.full_like(labels, 5))
    for param, values in zip(model.parameters(), before, strict=True):
        np.testing.assert_array_equal(array(param), values)


def test_the_profile_names_layers_and_phases():
    model, optimizer = trainable()
    kernels = engine.compile(training_step(model, optimizer)).profile(*batch(0), repeats=1)
    labels = {(kernel.layer, kernel.phase) for kernel in kernels}
    assert {(model[0], "forward"), (model[0], "backward"), (model[5], "forward")} <= labels
