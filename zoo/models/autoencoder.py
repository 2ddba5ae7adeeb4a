"""The deep auto-encoder of Hinton and Salakhutdinov (2006)."""

import math
from itertools import pairwise
from typing import Annotated

from pydantic import Field

from zoo import engine
from zoo.engine import Tensor, nn
from zoo.models.rbm import RBM
from zoo.models.sizes import Widths


class Autoencoder(nn.Module):
    """Logistic layers of the given `widths`, down to a linear code and back up.

    Pixels run from 0 to 1. `decoder[i]` undoes `encoder[i]`, so the decoder runs backwards.
    """

    def __init__(
        self,
        channels: int = 1,
        image_size: tuple[int, int] = (28, 28),
        widths: Annotated[Widths, Field(min_length=1)] = (1000, 500, 250, 30),
    ) -> None:
        super().__init__()
        self.image_shape = (channels, *image_size)
        sizes = list(pairwise((math.prod(self.image_shape), *widths)))
        self.encoder = nn.ModuleList(nn.Linear(wide, narrow) for wide, narrow in sizes)
        self.decoder = nn.ModuleList(nn.Linear(narrow, wide) for wide, narrow in sizes)

    def activities(self, images: Tensor, depth: int) -> Tensor:
        """What the first `depth` layers, all of them logistic, make of the images."""
        x = images.flatten(1)
        for index in range(depth):
            x = self.encoder[index](x).sigmoid()
        return x

    def encode(self, images: Tensor) -> Tensor:
        code: Tensor = self.encoder[-1](self.activities(images, len(self.encoder) - 1))
        return code

    def decode(self, code: Tensor) -> Tensor:
        """The logit of each pixel."""
        for index in range(len(self.decoder) - 1, 0, -1):
            code = self.decoder[index](code).sigmoid()
        logits: Tensor = self.decoder[0](code)
        return logits.float().reshape(-1, *self.image_shape)

    def forward(self, images: Tensor) -> Tensor:
        return self.decode(self.encode(images)).sigmoid()

    def machine(self, index: int) -> RBM:
        """The RBM that shares its weights and both its biases with this pair of layers."""
        down, up = self.encoder[index], self.decoder[index]
        is_code = index == len(self.encoder) - 1
        machine = RBM(1, (1, 1), 1, hidden_units="gaussian" if is_code else "binary")
        machine.image_shape = (1, 1, down.in_features)
        machine.weight, machine.hidden_bias, machine.visible_bias = down.weight, down.bias, up.bias
        return machine

    def reconstruct_by_machines(self, images: Tensor, depth: int) -> Tensor:
        """What the first `depth` layers would give back if they were unrolled now."""
        x = self.encode(images) if depth == len(self.encoder) else self.activities(images, depth)
        for index in reversed(range(depth)):
            weight, bias = self.encoder[index].weight, self.decoder[index].bias
            x = nn.functional.linear(x, weight.T, bias).sigmoid()
        return x.float().reshape(images.shape)

    def unroll(self) -> None:
        """Give each decoder layer the transpose of its encoder layer's weights."""
        with engine.no_grad():
            for down, up in zip(self.encoder, self.decoder, strict=True):
                up.weight.copy_(down.weight.T)
