"""How far sampling takes a steerable layer from the symmetries that the grid lacks.

The input is white noise blurred by a Gaussian of `BLUR` pixels, and the weights are drawn as at
initialisation. The expected squared errors then have a closed form, with no interpolation.
"""

from collections import defaultdict
from functools import cache
from math import sqrt

import numpy as np

from ..algebra.continuous import Floats, Rotations
from ..domains.grid.steerable import SteerableLayer
from .steerable import SteerableSolution, ring_harmonics, taps

BLUR = 2


def inexact_elements(layer: SteerableLayer) -> dict[str, Floats]:
    """Name one element of each coset that the grid lacks, or some samples of a continuous group."""
    whole, exact = layer.steering.whole, layer.steering.exact.group
    if not isinstance(whole, Rotations):
        group = whole.group
        members = [group.index(g) for g in exact.elements]
        firsts = sorted(set(group.table[members].min(0).tolist()))[1:]
        return {_described(group.floats[g]): group.floats[g] for g in firsts}
    if whole.dimension == 2:
        turns = [_turn(degrees) for degrees in (15, 30, 45)]
        return {_described(g): g for g in turns}
    return {
        f"turn by {degrees} degrees about {axis}": _turn(degrees, axis)
        for degrees, axis in ((45, (1, 0, 0)), (90, (0, 1, 1)), (60, (1, 1, 1)), (50, (1, 2, 3)))
    }


def _turn(degrees: float, axis: tuple[int, ...] = ()) -> Floats:
    unit = np.array(axis) / np.linalg.norm(axis) if axis else None
    cross = np.array([[0, -1], [1, 0]]) if unit is None else np.cross(np.eye(3), unit)
    angle = np.radians(degrees)
    turn: Floats = np.eye(len(cross)) + np.sin(angle) * cross + (1 - np.cos(angle)) * cross @ cross
    return turn


def _described(g: Floats) -> str:
    degrees = np.degrees(np.arctan2(g[1, 0], g[0, 0])) % 360
    is_turn = np.linalg.det(g) > 0
    return f"turn by {degrees:.4g} degrees" if is_turn else f"mirror at {degrees / 2:.4g} degrees"


def _moments(solution: SteerableSolution) -> list[Floats]:
    """Return, for each weight, the products of T's slices for each pair of harmonics."""
    return [np.einsum("omi,oni->mn", t, t) for *_, t in map(solution.block, solution.weights)]


def deviations(solution: SteerableSolution) -> list[float]:
    """Give an output summand unit variance. Its weights are alike, so no direction leads."""
    layer = solution.layer
    sampled = cache(lambda ring, k: ring_harmonics(layer, layer.rings[ring], k, taps(layer)))
    totals: dict[int, float] = defaultdict(float)
    for weight, moments in zip(solution.weights, _moments(solution), strict=True):
        values = sampled(*weight[:2])
        totals[weight.target] += (values.T @ values * moments).sum()
    return [sqrt(layer.targets[w.target].dimension / totals[w.target]) for w in solution.weights]


def expected_errors(solution: SteerableSolution) -> dict[str, float]:
    """Return the output's relative error under each of the `inexact_elements`."""
    layer, points = solution.layer, taps(solution.layer)
    moments: dict[tuple[int, int], Floats] = {}
    for weight, own, deviation in zip(
        solution.weights, _moments(solution), deviations(solution), strict=True
    ):
        moments[weight[:2]] = moments.get(weight[:2], 0) + own * deviation**2

    def covariance(g: Floats, h: Floats) -> float:
        """Between the outputs of the continuous kernel on the taps as g and as h move them."""
        first, second = points @ g.T, points @ h.T
        inputs = np.exp(-((first[:, None] - second) ** 2).sum(2) / (4 * BLUR**2))
        total = 0.0
        for (ring, frequency), products in moments.items():
            a, b = (ring_harmonics(layer, layer.rings[ring], frequency, x) for x in (first, second))
            total += (a.T @ inputs @ b * products).sum()
        return total

    one = np.eye(len(layer.stencil))
    variance = covariance(one, one)
    return {
        name: sqrt(max(variance + covariance(g, g) - 2 * covariance(one, g), 0) / variance)
        for name, g in inexact_elements(layer).items()
    }
