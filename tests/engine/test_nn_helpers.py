"""Muon, padding modes, and the ways of making a model ready for stored weights."""

import numpy as np
import pytest

from zoo import engine
from zoo.engine import nn


@pytest.mark.parametrize("wrap", [lambda step: step, engine.compile])
def test_muon_steps_along_the_gradient_with_its_singular_values_mapped(wrap):
    conv = nn.Conv2d(2, 4, 3, bias=False)
    before, gradient = conv.weight.numpy().copy(), engine.randn(4, 2, 3, 3)
    optimizer = engine.optim.Muon(conv.parameters(), 0.1, 0.5, ns_steps=3, normalise=True)
    conv.weight.grad = gradient
    wrap(lambda: optimizer.step())()
    left, values, right = np.linalg.svd(gradient.numpy().reshape(4, -1).astype(float), False)
    values /= np.linalg.norm(values)
    for _ in range(3):
        values = 3.4445 * values - 4.775 * values**3 + 2.0315 * values**5
    step = ((left * values) @ right).reshape(before.shape)
    expected = before * 2 / np.linalg.norm(before) * 0.95 - 0.1 * step
    np.testing.assert_allclose(conv.weight.numpy(), expected, atol=1e-5)


def test_muon_refuses_a_bias():
    with pytest.raises(ValueError, match=r"shape \(3,\) is no matrix"):
        engine.optim.Muon(nn.Linear(2, 3).parameters())


@pytest.mark.parametrize(
    ("mode", "expected"),
    [
        ("reflect", [3, 2, 1, 2, 3, 2]),
        ("replicate", [1, 1, 1, 2, 3, 3]),
        ("circular", [2, 3, 1, 2, 3, 1]),
    ],
)
def test_padding_modes(mode, expected):
    assert nn.functional.pad(engine.tensor([[1, 2, 3]]), (2, 1), mode).tolist() == [expected]


def test_dirac_weights_pass_their_input_on():
    conv, x = nn.Conv2d(4, 4, 3, padding=1, groups=2, bias=False), engine.randn(1, 4, 3, 3)
    nn.init.dirac_(conv.weight, groups=2)
    assert conv(x).allclose(x)


def test_skipped_initialisers_draw_nothing():
    state = engine.get_rng_state()
    with nn.init.skipped():
        nn.init.orthogonal_(nn.LSTM(2, 2).weight_hh_l0)
        nn.init.trunc_normal_(nn.Embedding(2, 2).weight)
    assert engine.get_rng_state().equal(state)
    nn.Linear(2, 2)
    assert not engine.get_rng_state().equal(state)


def test_assigned_weights_are_shared_where_the_layout_allows_and_plans_follow():
    conv, x = nn.Conv2d(2, 2, 2), engine.ones(1, 2, 2, 2)
    run = engine.compile(conv.requires_grad_(False))
    run(x)
    state = {"weight": engine.ones(2, 2, 2, 2), "bias": engine.ones(2)}
    conv.load_state_dict(state, assign=True)
    for value in state.values():
        value.add_(1)
    assert run(x).flatten().tolist() == [10, 10]


def test_samples_draw_what_they_would_in_the_whole_batch():
    x = engine.ones(6, 5, 4).transpose(0, 1)
    engine.manual_seed(3)
    whole = nn.functional.dropout(x)
    engine.manual_seed(3)
    with engine.ops.random.batch_rows(2, 3):
        assert nn.functional.dropout(x[2:]).equal(whole[2:])


@pytest.mark.parametrize("namespace", [engine.ops, nn.functional])
def test_no_function_takes_an_array_for_a_tensor(namespace):
    refused = 0
    for name in namespace.__all__:
        function = getattr(namespace, name)
        if "Tensor" in str(function.__annotations__.get("input")):
            with pytest.raises(TypeError, match=f"{name}: expected a tensor, but got ndarray"):
                function(np.zeros(2))
            refused += 1
    assert refused > len(namespace.__all__) / 2
