"""Plan a steerable layer as a wider one of a subgroup that the grid has, with tied weights."""

import hashlib
from collections.abc import Iterable, Sequence
from itertools import product
from typing import cast

import numpy as np

from ..algebra import exact
from ..algebra.continuous import Floats, Rotations, Smooth, harmonic, orthonormal, scales
from ..algebra.couplings import couplings
from ..algebra.representations import Representation, generated
from ..domains.grid.steerable import Steering
from ..runtime.plan import Matrix, Sparse, Summand
from ..runtime.steerable.plan import FiniteSummand, SmoothSummand, SteerableFeature, SteerablePlan
from ..solver import Entry, Solution
from ..solver.aliasing import deviations
from ..solver.steerable import SteerableSolution, orthogonalised, ring_harmonics, taps
from .layers import plan_restriction, summand_matrices
from .numbers import dense, spelled


def plan_steerable(solution: SteerableSolution) -> SteerablePlan:
    """Plan a solved layer. Its programs are the subgroup's, so their coefficients stay sparse."""
    layer, points = solution.layer, taps(solution.layer)
    source, target = (_feature(parts, layer.steering) for parts in (layer.sources, layer.targets))
    entries = product(range(target.dimension), range(source.dimension), range(len(points)))
    untied = {Entry(tap, row, column): {n: 1} for n, (row, column, tap) in enumerate(entries)}
    carrier = plan_restriction(Solution(layer, {}, untied), len(untied))

    samples: list[Floats] = []
    firsts = {}
    for ring, frequency in dict.fromkeys(weight[:2] for weight in solution.weights):
        firsts[ring, frequency] = len(samples)
        samples += [*ring_harmonics(layer, layer.rings[ring], frequency, points).T]
    mixing = []
    for number, weight in enumerate(solution.weights):
        top, left, maps = solution.block(weight)
        for row, component, column in np.argwhere(maps).tolist():
            pair = (top + row) * source.dimension + left + column
            place = pair * len(samples) + firsts[weight[:2]] + component
            mixing.append((place, number, _short(maps[row, component, column])))
    shape = target.dimension * source.dimension * len(samples), solution.dimension
    return SteerablePlan(
        name=layer.name,
        stencil=layer.stencil,
        source=source,
        target=target,
        fingerprint=_fingerprint(solution),
        # Their last digits depend on the processor, and they only scale random numbers.
        deviations=tuple(float(f"{x:.5e}") for x in deviations(solution)),
        forward=carrier.plan.forward,
        adjoint=carrier.plan.adjoint,
        samples=_rows(samples),
        mixing=Sparse.of(mixing, shape),
        carrier=carrier,
    )


def _short(value: float) -> float:
    """Keep 15 digits, so that what rounding made of 0, 1 or 1/2 is that again."""
    number = float(f"{value:.14e}") if abs(value) > 1e-15 else 0.0
    return int(number) if number.is_integer() else number


def _rows(rows: Iterable[Floats]) -> Matrix:
    return tuple(tuple(map(_short, row)) for row in rows)


def _feature(parts: Sequence[Representation], steering: Steering) -> SteerableFeature:
    whole, summands = steering.whole, {p: _summand(p, steering) for p in dict.fromkeys(parts)}
    return SteerableFeature(
        tuple(map(dense, steering.exact.group.elements)),
        tuple(summands[part] for part in parts),
        steering.name,
        () if isinstance(whole, Rotations) else tuple(map(dense, whole.group.elements)),
    )


def _summand(part: Representation, steering: Steering) -> Summand:
    whole, group = steering.whole, steering.exact.group
    one = harmonic(group.dimension, 0)
    fixed = exact.to_array(couplings(one, one, part, steering.group)) * scales(part)
    invariants = _rows(orthogonalised(fixed))
    if not isinstance(whole, Rotations):
        matrices = summand_matrices(part, group), invariants, summand_matrices(part, whole.group)
        return FiniteSummand(part.name, *matrices)
    listed = generated("", part.dimension, group, [*map(part.matrix, group.generators)])
    derivatives = [orthonormal(part, cast(Smooth, part).derivative(x)) for x in whole.infinitesimal]
    return SmoothSummand(
        part.name,
        tuple(_rows(orthonormal(part, listed.matrix(g))) for g in group.elements),
        invariants,
        tuple(
            Sparse.of(((i, j, _short(x[i, j])) for i, j in np.argwhere(x).tolist()), x.shape)
            for x in derivatives
        ),
    )


def _fingerprint(solution: SteerableSolution) -> str:
    """Hash the exact numbers that define the weights, and so no rounded sample."""
    layer = solution.layer
    lines = [f"rings {layer.stencil}", *(f"{ring.radius} {ring.width}" for ring in layer.rings)]
    for end in (layer.targets, layer.sources):
        squares = (getattr(part, "squares", [1] * part.dimension) for part in end)
        lines.append("; ".join(" ".join(map(spelled, part)) for part in squares))
    rows = {key: angular.exact.to_dod() for key, angular in solution.angular.items()}
    for weight in solution.weights:
        found = sorted(rows[weight[1:4]][weight.number].items())
        lines.append(" ".join([*map(str, weight), *(f"{at}:{spelled(x)}" for at, x in found)]))
    return hashlib.sha256("\n".join(lines).encode()).hexdigest()[:16]
