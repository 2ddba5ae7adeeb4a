"""Contrastive divergence: a loss whose gradient approximates that of an RBM's likelihood."""

from zoo import engine
from zoo.engine import Tensor
from zoo.models.rbm import RBM


def contrastive_divergence(
    rbm: RBM, data: Tensor, k: int = 1, chains: Tensor | None = None, *, mean_field: bool = False
) -> tuple[Tensor, Tensor]:
    """The data's free energy less that of the model's samples, and the reconstruction error.

    The samples come from `k` Gibbs steps, which start at the data or else continue `chains`,
    which are hidden values, in place. With `mean_field`, visible units take their means.
    """
    drive = rbm.hidden_drive(data)
    with engine.no_grad():
        downward = rbm.visible_drive(rbm.hidden.draw(drive))
        error = (rbm.visible.mean(downward) - data).square().sum(1).mean()
        if chains is not None:
            downward = rbm.visible_drive(chains)
        settle = rbm.visible.mean if mean_field else rbm.visible.draw
        samples = settle(downward)
        for _ in range(k - 1):
            samples = settle(rbm.visible_drive(rbm.hidden.draw(rbm.hidden_drive(samples))))
    sample_drive = rbm.hidden_drive(samples)
    if chains is not None:
        chains.copy_(rbm.hidden.draw(sample_drive.detach()))
    return (rbm.free_energy(data, drive) - rbm.free_energy(samples, sample_drive)).mean(), error
