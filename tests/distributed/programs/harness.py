"""What the checks share."""

import numpy as np

from zoo import engine
from zoo.engine import distributed as dist
from zoo.engine import nn


def only(*sizes):
    def mark(check):
        check.sizes = sizes
        return check

    return mark


def alone():
    """Rank 0 as a job of its own; the others are alone too meanwhile."""
    return dist.subset([0])


def arrays(tensors):
    return {name: tensor.detach().cpu().numpy().copy() for name, tensor in tensors.items()}


def assert_same_everywhere(tensors):
    gathered = dist.gather_state(tensors)
    for name, tensor in gathered.items():
        first = gathered[f"rank0/{name.split('/', 1)[1]}"]
        np.testing.assert_array_equal(tensor.numpy(), first.numpy(), name)


def from_first(tensors):
    """Rank 0's tensors, as a file would give them to every rank."""
    listing = {n: [t.dtype.name, t.tolist()] for n, t in tensors.items()}
    return {
        name: engine.tensor(values, dtype=getattr(engine, dtype))
        for name, (dtype, values) in dist.broadcast_object(listing).items()
    }


def small_net(batch_norm):
    return nn.Sequential(
        nn.Conv2d(2, 8, 3, padding=1),
        nn.BatchNorm2d(8) if batch_norm else nn.Identity(),
        nn.Tanh(),
        nn.Flatten(),
        nn.Dropout(0.25),
        nn.Linear(128, 3),
    )


class Run:
    """A small network, trained as a user's script would train it."""

    def __init__(
        self, name, *, batch_norm=None, eager=False, clip=None, scale=None, device="cpu", **settings
    ):
        engine.manual_seed(0)
        self.model, self.device = small_net(batch_norm).to(device), device
        if batch_norm == "synchronised":
            dist.convert_sync_batchnorm(self.model)
        self.optimizer = engine.optim.SGD(self.model.parameters(), 0.05, 0.9, weight_decay=0.01)
        settings = {"bucket_mb": 0.0005, **settings}
        self.strategy = dist.make_strategy(name, self.model, self.optimizer, **settings)
        self.scaler = engine.GradScaler(device, init_scale=scale or 1, enabled=bool(scale))
        self.clip = clip
        self.step = self._step if eager else engine.compile(self._step)

    def _step(self, images, labels, share):
        with share:
            loss = nn.functional.cross_entropy(self.model(images), labels)
            self.scaler.scale(loss * share.weight).backward()
        self.strategy.step(scaler=self.scaler, clip_norm=self.clip)
        return loss.detach()

    def train(self, totals, first=0, spoiled=None):
        """Take a step for each batch size, and return the whole batches' losses."""
        losses = []
        for number, total in enumerate(totals, first):
            random = np.random.default_rng(number)
            images = random.standard_normal((total, 2, 4, 4), np.float32) + 1
            labels = images[:, 0, 0, :3].argmax(1)
            if number == spoiled:
                images[-1] = np.nan
            share = dist.Share.of(total)
            batch = [
                engine.from_numpy(array[share.rows]).to(self.device) for array in (images, labels)
            ]
            loss = self.step(*batch, share).item()
            losses.append(dist.sum_numbers([loss * share.count / total])[0])
        return losses

    def save(self):
        extra = self.strategy.state_dict()
        with self.strategy.consensus():
            model = from_first(self.model.state_dict())
        state = self.optimizer.state_dict()["state"]
        moments = from_first({i: each["momentum_buffer"] for i, each in state.items()})
        return model, moments, from_first(extra), engine.get_rng_state()

    def load(self, saved):
        model, moments, extra, random = saved
        self.model.load_state_dict(model)
        state = {int(index): {"momentum_buffer": tensor} for index, tensor in moments.items()}
        self.optimizer.load_state_dict(self.optimizer.state_dict() | {"state": state})
        self.strategy.load_state_dict(extra)
        engine.set_rng_state(random)
        return self
