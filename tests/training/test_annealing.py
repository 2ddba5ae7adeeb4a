"""The RBM's likelihood, its gradient and annealed importance sampling, against exact sums."""

import numpy as np
import pytest

from zoo import engine
from zoo.datasets import open_dataset
from zoo.models.rbm import RBM
from zoo.training.annealing import estimate_log_partition
from zoo.training.contrastive import contrastive_divergence


def states(bits):
    return (np.arange(2**bits)[:, None] >> np.arange(bits) & 1).astype(np.float64)


def arrays(rbm):
    return (p.detach().numpy().astype(np.float64) for p in rbm.parameters())


def exact_log_partition(weight, other_bias, binary_bias, other_is_gaussian=False):
    """A sum over every state of one binary layer, whose units are the rows of `weight`."""
    low = min(12, len(weight))
    low_drive, low_own = states(low) @ weight[:low], states(low) @ binary_bias[:low]
    totals = []
    for high in states(len(weight) - low):
        drive = low_drive + (high @ weight[low:] + other_bias)
        other = (drive**2 / 2 if other_is_gaussian else np.log1p(np.exp(drive))).sum(1)
        totals.append(np.logaddexp.reduce(other + low_own + high @ binary_bias[low:]))
    return np.logaddexp.reduce(totals)


def random_rbm(visible, hidden, scale, **units):
    engine.manual_seed(1)
    rbm = RBM(1, (1, visible), hidden, **units)
    for parameter in rbm.parameters():
        engine.nn.init.normal_(parameter, std=scale)
    return rbm


def test_the_estimate_matches_the_exact_sum_on_a_trained_20_unit_rbm():
    pixels = open_dataset("digits").train.images[:, 1:7, 1:7] / np.float32(255)
    images = engine.from_numpy(pixels.transpose(0, 3, 1, 2).copy())
    engine.manual_seed(0)
    rbm = RBM(1, (6, 6), hidden=20)
    rbm.initialise_from(images)
    optimizer = engine.optim.Adam(rbm.parameters(), lr=0.05)

    @engine.compile
    def step():
        contrastive_divergence(rbm, rbm.observe(images[:300]), k=2)[0].backward()
        optimizer.step()
        optimizer.zero_grad()

    for _ in range(200):
        step()
    base = rbm.independent_bias(images)
    exact = exact_log_partition(*arrays(rbm))
    estimate = estimate_log_partition(rbm, base, chains=100, temperatures=2000)
    assert abs(estimate.log_partition - exact) < 4 * estimate.error < 0.15
    assert estimate.effective_chains > 50

    hasty = estimate_log_partition(rbm, base, chains=100, temperatures=3)
    assert hasty.error > 5 * estimate.error
    assert hasty.effective_chains < 30


@pytest.mark.parametrize("gaussian", ["visible_units", "hidden_units"])
def test_the_estimate_matches_the_exact_sum_with_gaussian_units(gaussian):
    rbm = random_rbm(9, 8, 0.4, **{gaussian: "gaussian"})
    weight, visible_bias, hidden_bias = arrays(rbm)
    if gaussian == "visible_units":
        exact = exact_log_partition(weight, visible_bias, hidden_bias, True)
    else:
        exact = exact_log_partition(weight.T, hidden_bias, visible_bias, True)
    estimate = estimate_log_partition(rbm, engine.zeros(9), chains=200, temperatures=1000)
    assert abs(estimate.log_partition - exact) < 4 * estimate.error < 0.1


def test_free_energies_make_a_distribution():
    rbm = random_rbm(7, 5, 1.0)
    energies = rbm.free_energy(engine.from_numpy(states(7).astype(np.float32))).detach().numpy()
    assert np.exp(-energies - exact_log_partition(*arrays(rbm))).sum() == pytest.approx(1, 1e-5)


def test_gaussian_free_energies_make_a_density():
    rbm = random_rbm(1, 3, 1.0, visible_units="gaussian")
    energies = rbm.free_energy(engine.linspace(-15, 15, 3001)[:, None]).detach().numpy()
    density = np.exp(-energies - exact_log_partition(*arrays(rbm), True))
    assert density.sum() * 0.01 == pytest.approx(1, 1e-4)


@pytest.mark.parametrize("persistent", [False, True])
def test_long_chains_give_the_gradient_of_the_likelihood(persistent):
    rbm = random_rbm(5, 3, 1.0)
    weight, visible_bias, hidden_bias = arrays(rbm)
    every = states(5)
    hidden = 1 / (1 + np.exp(-(every @ weight.T + hidden_bias)))
    chance = np.exp(every @ visible_bias) / (1 - hidden).prod(1)
    expected = (hidden.T * chance / chance.sum()) @ every - np.outer(hidden[6], every[6])

    data = engine.from_numpy(np.tile(every[6], (8000, 1)).astype(np.float32))
    chains = engine.zeros(8000, 3) if persistent else None
    for _ in range(20 if persistent else 1):
        loss, _ = contrastive_divergence(rbm, data, 1 if persistent else 20, chains)
    loss.backward()
    np.testing.assert_allclose(rbm.weight.grad.numpy(), expected, atol=0.02)
