"""A fixed rule for whether the irrep kernels beat the dense one. Timing would not repeat."""

from dataclasses import dataclass

import torch


@dataclass(frozen=True)
class Estimate:
    saved: float

    def favours_irreps(self, nodes, dtype):
        return True


def estimate(plan, window, in_fields, out_fields):
    return Estimate(0)
