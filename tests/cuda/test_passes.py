"""Sequels, recomputed activations and steps that run side by side change no result."""

import numpy as np
import pytest
from ops.arrays import relative_error
from small_net import floats

from zoo import engine
from zoo.engine.plan import replay
from zoo.models.resnet import CifarResNet

pytestmark = pytest.mark.cuda


@pytest.fixture
def plans(monkeypatch):
    """Each GPU plan that is made."""
    made, kind = [], replay.CudaGraph
    monkeypatch.setattr(
        replay, "CudaGraph", lambda *given: (made.append(kind(*given)), made[-1])[1]
    )
    return made


def gradients(device, depth=14, size=8):
    engine.manual_seed(0)
    model = CifarResNet(depth=depth).to(device)

    @engine.compile
    def step(images):
        model.zero_grad()
        model(images).square().sum().backward()

    found = []
    for _ in range(2):  # The first call runs in order, and the second is the graph.
        step(engine.tensor(floats(4, 3, size, size), device=device))
        found.append([parameter.grad.clone().cpu() for parameter in model.parameters()])
    return found


def test_a_residual_network_has_the_cpu_s_gradients(plans):
    (expected, _), (in_order, side_by_side) = gradients("cpu"), gradients("cuda")
    assert sum(node.sequel is not None for node in plans[0].nodes) >= 20
    for wanted, first, second in zip(expected, in_order, side_by_side, strict=True):
        assert relative_error(first, wanted.numpy()) < 1e-3
        assert first.tolist() == second.tolist()


def test_weight_gradients_read_activations_that_were_made_again(plans):
    gradients("cuda", depth=8)
    nodes = plans[0].nodes
    made_in = {view.buffer: node.phase for node in nodes for view in node.outputs()}
    inputs = [made_in[n.reads[0].buffer] for n in nodes if n.kernel == "conv2d_weight_grad"]
    assert inputs.count("backward") > len(inputs) / 2


@pytest.mark.parametrize("offset", [0, 1])
def test_a_sum_does_not_depend_on_its_tensor_s_alignment(offset):
    values = floats(3000, 16)
    padded = engine.zeros(offset + values.size, device="cuda")
    padded[offset:] = engine.tensor(values.ravel(), device="cuda")
    moved, aligned = padded[offset:].reshape(values.shape), engine.tensor(values, device="cuda")
    assert moved.sum(0).tolist() == aligned.sum(0).tolist()
    assert relative_error(moved.sum(0).cpu(), values.astype(float).sum(0)) < 1e-6


def test_many_picks_add_up_in_a_small_table():
    rows, values = np.random.default_rng(0).integers(0, 7, 900), floats(900, 5)
    expected = np.ones((7, 5))
    np.add.at(expected, rows, values)
    index = engine.tensor(rows, device="cuda")[:, None].expand(900, 5)
    found = engine.ones(7, 5, device="cuda").scatter_add(0, index, engine.tensor(values).cuda())
    assert relative_error(found.cpu(), expected) < 1e-6


@pytest.mark.parametrize("window", [16, 17])
def test_winners_on_either_side_of_one_byte(window):
    def gradient(device):
        images = engine.tensor(floats(2, 8, 40, 37), device=device).requires_grad_()
        engine.max_pool2d(images, window, 5).square().sum().backward()
        return images.grad.cpu()

    assert relative_error(gradient("cuda"), gradient("cpu").numpy()) < 1e-6
