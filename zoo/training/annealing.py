"""An RBM's partition function, by annealed importance sampling.

The method is Neal's (2001), as Salakhutdinov and Murray (2008) applied it. Chains start as exact
samples of independent pixels, whose partition function is known, and the weights are turned up a
little before each Gibbs step. Each chain's importance weight estimates the ratio of the two
partition functions without bias.
"""

import math
from collections.abc import Callable
from dataclasses import dataclass

import numpy as np
from numpy.typing import NDArray

from zoo import engine
from zoo.engine import Tensor
from zoo.models.rbm import RBM

RESAMPLES = 1000


@dataclass(frozen=True)
class Estimate:
    """The log of the partition function, and its standard error over the chains.

    `effective_chains` is how many equally weighted chains would be as good. Near 1, one chain
    outweighs the rest, and the error is itself unreliable.
    """

    log_partition: float
    error: float
    effective_chains: float


def estimate_log_partition(
    rbm: RBM,
    base_bias: Tensor,
    chains: int,
    temperatures: int,
    compile: Callable[[Callable[[], None]], Callable[[], None]] = engine.compile,
) -> Estimate:
    """`base_bias` defines the starting model: the closer to the data, the smaller the error."""
    with engine.no_grad():
        visible = rbm.visible.draw(base_bias.expand(chains, -1).contiguous())
        log_weights = engine.zeros(chains, device=visible.device)
        done = engine.zeros((), dtype=engine.int64, device=visible.device)

        def anneal() -> None:
            before, after = done.float() / temperatures, (done + 1).float() / temperatures
            drive, normaliser = rbm.hidden_drive(visible), rbm.hidden.log_normaliser
            # Subtracting before summing keeps float32's rounding far below the differences.
            gain = (normaliser(after * drive) - normaliser(before * drive)).sum(1)
            gain += (after - before) * (visible * (rbm.visible_bias - base_bias)).sum(1)
            log_weights.add_(gain)
            downward = rbm.visible_drive(rbm.hidden.draw(after * drive))
            visible.copy_(rbm.visible.draw(engine.lerp(base_bias, downward, after)))
            done.add_(1)

        step = compile(anneal)
        for _ in range(temperatures):
            step()
        base = rbm.visible.log_normaliser(base_bias).sum()
        base += rbm.hidden.log_normaliser(engine.zeros_like(rbm.hidden_bias)).sum()
    return _summarise(log_weights.cpu().numpy().astype(np.float64) + base.item())


def _summarise(log_weights: NDArray[np.float64]) -> Estimate:
    # The weights have a heavy tail, so the error comes from a bootstrap and not from a formula.
    random, count = np.random.default_rng(0), len(log_weights)
    means = [np.logaddexp.reduce(random.choice(log_weights, count)) for _ in range(RESAMPLES)]
    total = float(np.logaddexp.reduce(log_weights))
    effective = math.exp(2 * total - np.logaddexp.reduce(2 * log_weights))
    return Estimate(total - math.log(count), float(np.std(means)), effective)
