"""Random draws: their distributions, and what they do and do not depend on."""

import numpy as np
import pytest
from ops import reference

from zoo import engine

COUNT = 40_003
# Kolmogorov's statistic passes this once in a thousand samples.
LARGEST_GAP = 1.95 / COUNT**0.5


@pytest.fixture(autouse=True)
def seeded():
    engine.manual_seed(1)


def normal_share(x):
    return (1 + reference.erf(x / 2**0.5)) / 2


@pytest.mark.parametrize(
    ("draw", "share_below"),
    [
        (lambda: engine.rand(COUNT), lambda x: x),
        (lambda: engine.rand_like(engine.empty(COUNT)), lambda x: x),
        (lambda: engine.empty(COUNT).uniform_(-3, 1), lambda x: (x + 3) / 4),
        (lambda: engine.randn(COUNT), normal_share),
        (lambda: engine.randn_like(engine.empty(COUNT)), normal_share),
        (lambda: engine.empty(COUNT).normal_(5, 2), lambda x: normal_share((x - 5) / 2)),
        (lambda: engine.randint(2**40, (COUNT,)), lambda x: x / 2**40),
    ],
)
def test_draws_follow_their_distribution_and_are_independent(mode, draw, share_below):
    draw = mode(draw)
    first, second = (draw().numpy().astype(float) for _ in range(2))
    assert np.abs(share_below(np.sort(first)) - np.arange(COUNT) / COUNT).max() < LARGEST_GAP
    for other in (second, np.roll(second, 1), np.roll(first, 1), np.roll(first, 2)):
        assert abs(np.corrcoef(first, other)[0, 1]) < 4 / COUNT**0.5


def test_discrete_draws():
    values, counts = np.unique(engine.randint(-2, 3, (COUNT,)).numpy(), return_counts=True)
    assert values.tolist() == [-2, -1, 0, 1, 2]
    assert counts / COUNT == pytest.approx([0.2] * 5, abs=0.01)
    chances = engine.tensor([0, 0.3, 1]).expand(COUNT, 3)
    assert engine.bernoulli(chances).mean(0).tolist() == [0, pytest.approx(0.3, abs=0.01), 1]
    assert engine.empty(COUNT).bernoulli_(0.9).mean().item() == pytest.approx(0.9, abs=0.01)
    order = engine.randperm(100).tolist()
    assert order != sorted(order) == list(range(100))


@pytest.mark.parametrize("dtype", [engine.bfloat16, engine.float16], ids=str)
def test_16_bit_uniform_draws_stay_below_one(dtype):
    values = engine.rand(COUNT, dtype=dtype)
    assert values.dtype is dtype
    assert 0.99 < values.max().item() < 1


def test_draws_depend_on_neither_threads_nor_instruction_set_nor_mode(mode):
    def draw():
        return engine.rand(5 * COUNT), engine.randint(1000, (7, COUNT))

    engine.set_num_threads(3)
    drawn = mode(draw)()
    engine.manual_seed(1)
    engine.set_num_threads(1)
    engine.cpu.set_isa(engine.cpu.available_isas()[0])
    assert all(map(engine.equal, drawn, draw()))


def test_the_state_can_be_restored_and_the_seed_matters(mode):
    draw = mode(lambda: engine.randn(9))
    first = draw()
    state = engine.get_rng_state()
    second = draw()
    engine.set_rng_state(state)
    assert engine.equal(draw(), second)
    engine.manual_seed(2)
    assert not engine.equal(draw(), first)
