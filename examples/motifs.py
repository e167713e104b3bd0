"""Find a motif in random DNA. It trains on one strand only, and is tested on the other."""

from typing import Any, cast

import torch
import torch.nn.functional as F
from torch import Tensor, nn

from .training import accuracy, package, placed, read_options, report_symmetry, train, weights

dna = package("motifs")
BASES, MOTIF, LENGTH = "ACGT", "TTGACAGCT", 60


def detector(motifs: int = 8) -> nn.Sequential:
    """Score each motif on both strands, and keep its best match anywhere."""
    scan = dna.Scan(1, motifs)
    strands = dna.GroupPool(scan.out_type)
    places = dna.GlobalPool(strands.out_type, "max")
    return nn.Sequential(
        scan, strands, places, nn.Flatten(), nn.BatchNorm1d(motifs), nn.Linear(motifs, 2)
    )


def sequences(count: int) -> tuple[Tensor, Tensor]:
    """Return one-hot sequences and their labels. Half hold the motif, with some mutations."""
    bases, labels = torch.randint(4, (count, LENGTH)), torch.randint(2, (count,))
    places = torch.randint(LENGTH - len(MOTIF) + 1, (count, 1)) + torch.arange(len(MOTIF))
    is_planted = (labels[:, None] == 1) & (torch.rand(places.shape) > 0.03)
    motif = torch.tensor([BASES.index(base) for base in MOTIF])
    bases.scatter_(1, places, torch.where(is_planted, motif, bases.gather(1, places)))
    return F.one_hot(bases, 4).mT.float(), labels


def main() -> None:
    """Train, test on the other strand of new sequences, and read the strongest filter."""
    options = read_options(__doc__, samples=4000, epochs=15)
    network = detector()
    x, labels = (data.to(options.device) for data in sequences(options.samples))
    train(placed(network, options), x, labels, options.epochs, "motif detector")
    x, labels = (data.to(options.device) for data in sequences(1000))
    score = accuracy(network, x.flip(1, 2), labels)  # A, C, G, T reversed are their complements
    print(f"{weights(network):,} weights, accuracy on the other strand {score:.1%}")

    scan, *_, norm, linear = cast(Any, network)
    strongest = ((linear.weight[1] - linear.weight[0]) * norm.weight).argmax()
    filters = scan.dense_weight().unflatten(0, (-1, 2))[strongest]
    strands = ("".join(BASES[base] for base in strand) for strand in filters.argmax(1))
    print(f"Planted {MOTIF}. The strongest filter reads {' or '.join(strands)}")
    report_symmetry(dna, network, x)


if __name__ == "__main__":
    main()
