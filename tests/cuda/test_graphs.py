"""A plan is one CUDA graph, whose addresses are fixed."""

import pytest
from small_net import assert_close, batch, floats, network, training_step

from zoo import engine
from zoo.engine.cuda import runtime

pytestmark = pytest.mark.cuda


def numbers(*values):
    return engine.tensor(values, dtype=engine.float32, device="cuda")


@pytest.fixture
def calls(monkeypatch):
    """The names of the CUDA module's functions as they are called."""
    module, made = runtime.module(), []

    def spy(name, function):
        return lambda *arguments: (made.append(name), function(*arguments))[1]

    for name in ("Graph", "download", "prepare", "synchronize", "upload"):
        monkeypatch.setattr(module, name, spy(name, getattr(module, name)))
    return made


def test_a_replay_neither_waits_nor_captures(calls):
    model = network().cuda()
    step = engine.compile(training_step(model, engine.optim.AdamW(model.parameters())))
    batches = [[tensor.cuda() for tensor in batch(seed)] for seed in range(4)]
    step(*batches[0])
    assert calls.count("Graph") == 1 and "download" not in calls
    calls.clear()
    losses = [step(*tensors) for tensors in batches[1:]]
    assert calls == []
    assert len({loss.item() for loss in losses}) == 3


@pytest.mark.parametrize("dtype", [engine.float32, engine.bfloat16, engine.float16], ids=str)
@pytest.mark.parametrize("cell", ["RNN", "LSTM", "GRU"])
def test_a_graph_of_library_calls_repeats_the_first_call_exactly(cell, dtype):
    """The first call is not a replay, so the op table never launches a graph."""
    layers = engine.nn.Conv2d(8, 16, 3), getattr(engine.nn, cell)(16, 32), engine.nn.Linear(32, 8)
    model = engine.nn.ModuleList(layers).cuda()

    @engine.compile
    def gradients(images):
        model.zero_grad()
        with engine.autocast("cuda", dtype=dtype, enabled=dtype is not engine.float32):
            sequences = layers[0](images).flatten(2).permute(2, 0, 1)
            layers[2](layers[1](sequences)[0]).float().square().sum().backward()

    def found(seed):
        gradients(engine.tensor(floats(4, 8, 5, 5, seed=seed), device="cuda"))
        return [parameter.grad.tolist() for parameter in model.parameters()]

    first = found(0)
    assert found(1) != first
    assert found(0) == first


def test_results_outlive_later_replays():
    double = engine.compile(lambda x: (x * 2, x[1:]))
    first, second = double(numbers(1, 2)), double(numbers(3, 4))
    assert [t.tolist() for t in (*first, *second)] == [[2, 4], [2], [6, 8], [4]]


def test_a_changed_argument_keeps_its_gaps():
    @engine.compile
    def change(overwritten, updated):
        overwritten.fill_(9)
        updated.add_(1)

    for _ in range(2):
        first, second = numbers(0, 1, 2, 3, 4), numbers(0, 1, 2, 3)
        change(first[1::2], second[1:3])
        assert (first.tolist(), second.tolist()) == ([0, 9, 2, 9, 4], [0, 2, 3, 3])


def test_a_graph_is_captured_again_when_the_arena_moves():
    product = engine.compile(lambda x: (x @ x.T).relu() @ x)
    for rows in (3, 700, 3):
        x = floats(rows, 4)
        found = product(engine.tensor(x, device="cuda"))
        assert_close(found.cpu(), (x.astype(float) @ x.T).clip(0) @ x, 1e-4)


def test_gradients_add_up_across_replays():
    weight = numbers(1, 2).requires_grad_()
    backward = engine.compile(lambda x: (weight * x).sum().backward())
    for _ in range(3):
        backward(numbers(3, 4))
    assert weight.grad.tolist() == [9, 12]


def test_a_failed_capture_leaves_the_gpu_usable():
    turns = iter(["the first call", "the capture"])

    def refuse(view):
        if next(turns) == "the capture":
            raise OSError("no")

    with pytest.raises(OSError, match="no"):
        engine.compile(lambda x: engine.dispatch.call(refuse, reads=((x + 1)._view,)))(numbers(1))
    assert engine.compile(lambda x: x + 1)(numbers(1)).item() == 2


def test_the_profile_times_each_kernel_of_real_steps():
    model = network().cuda()
    step = engine.compile(training_step(model, engine.optim.SGD(model.parameters(), lr=0.1)))
    kernels = step.profile(*(tensor.cuda() for tensor in batch(0)), repeats=2)
    assert model[1].num_batches_tracked.item() == 3
    assert {"conv2d", "matmul", "max_pool2d_grad", "map"} <= {k.kernel.split()[0] for k in kernels}
    assert sum(kernel.seconds for kernel in kernels) > 0
