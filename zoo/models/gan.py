"""A small convolutional GAN, after Radford, Metz and Chintala's DCGAN (2016)."""

import math

from zoo import engine
from zoo.engine import Tensor, nn
from zoo.models.sizes import Width


class Generator(nn.Module):
    """Noise becomes a map a quarter of the image's size, which is doubled twice."""

    def __init__(self, channels: int, image_size: tuple[int, int], noise: int, width: int) -> None:
        super().__init__()
        self.image_size = image_size
        self.map_size = tuple(math.ceil(side / 4) for side in image_size)
        self.project = nn.Linear(noise, math.prod(self.map_size) * 2 * width, bias=False)
        self.upsample = nn.Sequential(
            nn.BatchNorm2d(2 * width),
            nn.ReLU(),
            nn.ConvTranspose2d(2 * width, width, 4, stride=2, padding=1, bias=False),
            nn.BatchNorm2d(width),
            nn.ReLU(),
            nn.ConvTranspose2d(width, channels, 4, stride=2, padding=1),
        )

    def forward(self, noise: Tensor) -> Tensor:
        maps = self.project(noise).reshape(len(noise), *self.map_size, -1).permute(0, 3, 1, 2)
        rows, columns = self.image_size
        logits: Tensor = self.upsample(maps)
        return logits[:, :, :rows, :columns].float().sigmoid()


class GAN(nn.Module):
    """A generator and a discriminator of images whose pixels run from 0 to 1."""

    def __init__(
        self,
        channels: int = 1,
        image_size: tuple[int, int] = (28, 28),
        noise: Width = 64,
        width: Width = 32,
    ) -> None:
        super().__init__()
        if min(image_size) < 4:
            raise ValueError(f"the images must be at least 4x4, not {image_size}")
        self.noise = noise
        self.generator = Generator(channels, image_size, noise, width)
        self.discriminator = nn.Sequential(
            nn.Conv2d(channels, width, 4, stride=2, padding=1),
            nn.LeakyReLU(0.2),
            nn.Conv2d(width, 2 * width, 4, stride=2, padding=1),
            nn.LeakyReLU(0.2),
            nn.Conv2d(2 * width, 1, tuple(side // 4 for side in image_size)),
        )
        for parameter in self.parameters():
            if parameter.ndim > 1:
                nn.init.normal_(parameter, std=0.02)

    def generate(self, count: int) -> Tensor:
        noise = engine.randn(count, self.noise, device=self.generator.project.weight.device)
        images: Tensor = self.generator(noise)
        return images

    def forward(self, images: Tensor) -> Tensor:
        """The discriminator's score for each image: high if it takes it for real."""
        scores: Tensor = self.discriminator(2 * images - 1)
        return scores.float().flatten()
