"""Tell discs from bars, pixel by pixel in noise, with a p4m U-Net whose skips use `torch.cat`."""

import math

import torch
from torch import Tensor, nn

from .training import package, placed, predict, read_options, report_symmetry, train, weights

p4m = package("unet")
SIDE = 22  # which halves to 11 and then to 6: any size keeps the symmetry


def normed(conv: nn.Module) -> nn.Sequential:
    """Follow a convolution with its norm and a ReLU."""
    return nn.Sequential(conv, p4m.BatchNorm(conv.out_type), nn.ReLU())


class Level(nn.Module):
    """Halve the image, run the levels below, enlarge it again, and merge it with the skip."""

    def __init__(self, fields: int, depth: int) -> None:
        super().__init__()
        down = p4m.Conv(fields, 2 * fields, stride=2, bias=False)
        self.down = normed(down)
        self.below = Level(2 * fields, depth - 1) if depth > 1 else nn.Identity()
        self.up = p4m.Upsample(down.out_type, mode="linear")
        self.merge = normed(p4m.Conv(3 * fields, fields, bias=False))

    def forward(self, x: Tensor) -> Tensor:
        """Channels go field by field, so the concatenation is again of regular fields."""
        coarse = self.up(self.below(self.down(x)), x.shape)
        merged: Tensor = self.merge(torch.cat([x, coarse], 1))
        return merged


def unet(fields: int = 3, depth: int = 2, classes: int = 3) -> nn.Sequential:
    """Build a network whose scores turn and flip with the image."""
    lift = normed(p4m.Lift(1, fields, bias=False))
    return nn.Sequential(lift, Level(fields, depth), p4m.Head(fields, classes))


def scenes(count: int) -> tuple[Tensor, Tensor]:
    """Return noisy images of a disc and an equally bright bar, and each pixel's class."""
    axis = torch.arange(float(SIDE))
    pixels = torch.complex(*torch.meshgrid(axis, axis, indexing="ij"))
    disc, bar = pixels - torch.complex(*(3 + (SIDE - 7) * torch.rand(2, 2, count, 1, 1)))
    bar = bar * torch.exp(1j * math.pi * torch.rand(count, 1, 1))
    in_bar = (bar.real.abs() < 7) & (bar.imag.abs() < 1.5)
    labels = torch.where(disc.abs() < 4, 1, 2 * in_bar)
    return (labels > 0)[:, None] + 0.4 * torch.randn(count, 1, SIDE, SIDE), labels


def main() -> None:
    """Train on some scenes, and test on new ones."""
    options = read_options(__doc__, samples=1000, epochs=10)
    network = placed(unet(), options)
    images, labels = (data.to(options.device) for data in scenes(options.samples))
    train(network, images, labels, options.epochs, "U-Net")
    images, labels = (data.to(options.device) for data in scenes(100))
    found = predict(network, images)
    discs, bars = (
        ((found == c) & (labels == c)).sum() / ((found == c) | (labels == c)).sum() for c in (1, 2)
    )
    print(
        f"{weights(network):,} weights, intersection over union: discs {discs:.1%}, bars {bars:.1%}"
    )
    report_symmetry(p4m, network, images)


if __name__ == "__main__":
    main()
