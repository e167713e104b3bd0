"""Recognise the eight shapes of four cubes in noisy volumes, with an octahedral network.

It trains on one orientation of each, and is tested on all 24. Two are each other's mirror images.
"""

import torch
from torch import Tensor, nn

from .training import accuracy, package, placed, read_options, report_symmetry, train, weights

octahedral = package("polycubes")
SIDE = 5
SHAPES = {  # each cube's depth, row and column
    "line": "000 001 002 003",
    "square": "000 001 010 011",
    "L": "000 001 002 010",
    "T": "000 001 002 011",
    "S": "000 001 011 012",
    "tripod": "000 001 010 100",
    "left screw": "000 001 010 110",
    "right screw": "000 001 010 101",
}


def classifier(fields: int = 3) -> nn.Sequential:
    """Build a network whose scores do not change when the volume is turned."""
    lift = octahedral.Lift(1, fields, bias=False)
    conv = octahedral.Conv(fields, 3 * fields, stride=2, bias=False)
    pool = octahedral.GroupPool(conv.out_type)
    return nn.Sequential(
        *(lift, octahedral.BatchNorm(lift.out_type), nn.ReLU()),
        *(conv, octahedral.BatchNorm(conv.out_type), nn.ReLU()),
        *(pool, octahedral.GlobalPool(pool.out_type, "max"), nn.Flatten()),
        *(nn.BatchNorm1d(3 * fields), nn.Linear(3 * fields, len(SHAPES))),
    )


def volumes(count: int) -> tuple[Tensor, Tensor]:
    """Return shapes at random places, all in their one orientation, and their labels."""
    shapes = torch.tensor([[[*map(int, c)] for c in s.split()] for s in SHAPES.values()])
    labels = torch.randint(len(shapes), (count,))
    room = SIDE - shapes[labels].amax(1, keepdim=True)
    cubes = shapes[labels] + (room * torch.rand(count, 1, 3)).long()
    x = 0.1 * torch.randn(count, SIDE, SIDE, SIDE)
    x[torch.arange(count)[:, None], *cubes.unbind(2)] += 1
    return x[:, None], labels


def main() -> None:
    """Train on one orientation, and test on new volumes in each of the 24."""
    options = read_options(__doc__, samples=1000, epochs=8)
    network = placed(classifier(), options)
    x, labels = (data.to(options.device) for data in volumes(options.samples))
    train(network, x, labels, options.epochs, "octahedral network")
    x, labels = (data.to(options.device) for data in volumes(24 * 10))
    kind = octahedral.Lift(1, 1).in_type
    turned = torch.cat([*map(kind.transform, x.chunk(24), kind.elements)])
    score = accuracy(network, turned, labels)
    print(f"{weights(network):,} weights, accuracy in all 24 orientations {score:.1%}")
    report_symmetry(octahedral, network, x)


if __name__ == "__main__":
    main()
