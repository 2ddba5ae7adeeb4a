"""Restricted Boltzmann machines with binary or Gaussian units.

The joint probability of visible and hidden values is proportional to

    exp(h W v + b v + c h + log_base(v) + log_base(h))

so a kind of unit is an exponential family, and the machine never asks which kind it has.
"""

import math
from typing import Literal, Protocol

from pydantic import PositiveFloat

from zoo import engine
from zoo.engine import Tensor, nn
from zoo.models.sizes import Width

Kind = Literal["binary", "gaussian"]


class Units(Protocol):
    """A layer's distribution, given the `drive` (weighted sum plus bias) that each unit gets."""

    def mean(self, drive: Tensor) -> Tensor: ...

    def draw(self, drive: Tensor) -> Tensor: ...

    def drive_for(self, mean: Tensor) -> Tensor:
        """The inverse of `mean`."""

    def log_base(self, values: Tensor) -> Tensor: ...

    def log_normaliser(self, drive: Tensor) -> Tensor:
        """The log of exp(drive * value + log_base(value)), summed over a unit's values."""


class Binary:
    def mean(self, drive: Tensor) -> Tensor:
        return drive.sigmoid()

    def draw(self, drive: Tensor) -> Tensor:
        return engine.bernoulli(drive.sigmoid())

    def drive_for(self, mean: Tensor) -> Tensor:
        mean = mean.clamp(1e-3, 1 - 1e-3)  # A pixel that is never on would get minus infinity.
        return (mean / (1 - mean)).log()

    def log_base(self, values: Tensor) -> Tensor:
        return engine.zeros_like(values)

    def log_normaliser(self, drive: Tensor) -> Tensor:
        return nn.functional.softplus(drive)


class Gaussian:
    """Of variance 1."""

    def mean(self, drive: Tensor) -> Tensor:
        return drive

    def draw(self, drive: Tensor) -> Tensor:
        return drive + engine.randn_like(drive)

    def drive_for(self, mean: Tensor) -> Tensor:
        return mean

    def log_base(self, values: Tensor) -> Tensor:
        return -(values * values + math.log(math.tau)) / 2

    def log_normaliser(self, drive: Tensor) -> Tensor:
        return drive * drive / 2


UNITS: dict[str, Units] = {"binary": Binary(), "gaussian": Gaussian()}


class RBM(nn.Module):
    """One visible unit for each value of an image, whose pixels run from 0 to 1.

    Binary visible units are on with the pixel's probability. Gaussian ones have the fixed
    standard `deviation`, and measure pixels in units of it.
    """

    def __init__(
        self,
        channels: int = 1,
        image_size: tuple[int, int] = (28, 28),
        hidden: Width = 500,
        visible_units: Kind = "binary",
        hidden_units: Kind = "binary",
        deviation: PositiveFloat = 0.3,
    ) -> None:
        super().__init__()
        if visible_units == hidden_units == "gaussian":
            raise ValueError(
                "visible_units and hidden_units cannot both be gaussian: "
                "nothing would keep the distribution finite"
            )
        self.image_shape = (channels, *image_size)
        self.visible, self.hidden = UNITS[visible_units], UNITS[hidden_units]
        self.pixel_unit = deviation if visible_units == "gaussian" else 1.0
        inputs = math.prod(self.image_shape)
        self.weight = nn.Parameter(engine.randn(hidden, inputs) * 0.01)
        self.visible_bias = nn.Parameter(engine.zeros(inputs))
        self.hidden_bias = nn.Parameter(engine.zeros(hidden))

    def initialise_from(self, images: Tensor) -> None:
        """Start as the model of independent pixels, so that no hidden unit has to learn that."""
        with engine.no_grad():
            self.visible_bias.copy_(self.independent_bias(images))

    def independent_bias(self, images: Tensor) -> Tensor:
        """The visible biases that fit these images best without any weights."""
        return self.visible.drive_for(images.flatten(1).mean(0) / self.pixel_unit)

    def observe(self, images: Tensor) -> Tensor:
        """The visible values for these images: a random draw, if the units are binary."""
        values = images.flatten(1) / self.pixel_unit
        return engine.bernoulli(values) if isinstance(self.visible, Binary) else values

    def as_images(self, visible: Tensor) -> Tensor:
        return (visible * self.pixel_unit).reshape(-1, *self.image_shape)

    def hidden_drive(self, visible: Tensor) -> Tensor:
        return nn.functional.linear(visible, self.weight, self.hidden_bias).float()

    def visible_drive(self, hidden: Tensor) -> Tensor:
        return nn.functional.linear(hidden, self.weight.T, self.visible_bias).float()

    def free_energy(self, visible: Tensor, drive: Tensor | None = None) -> Tensor:
        """Minus the log of each row's unnormalised probability. `drive` saves computing it."""
        drive = self.hidden_drive(visible) if drive is None else drive
        own = visible * self.visible_bias + self.visible.log_base(visible)
        return -own.sum(1) - self.hidden.log_normaliser(drive).sum(1)

    def forward(self, visible: Tensor) -> Tensor:
        """The reconstruction: the visible units' means, given the hidden units' means."""
        hidden = self.hidden.mean(self.hidden_drive(visible.flatten(1)))
        return self.visible.mean(self.visible_drive(hidden)).reshape(visible.shape)
