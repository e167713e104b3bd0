"""Solve a steerable layer exactly for each angular frequency, and sample it ring by ring.

A kernel is `K(x) = profile(|x|) T(Y(x / |x|))`. Y are the harmonics of one frequency, and T is an
equivariant map from harmonics x input to output. Then `K(g x) rho_in(g) = rho_out(g) K(x)`.

These floats go into packages, which must be the same on every machine. So no BLAS or libm makes
them: their last digits depend on the processor.
"""

from collections.abc import Sequence
from dataclasses import dataclass
from decimal import Context, Decimal
from functools import cache, cached_property
from itertools import accumulate, product
from math import fsum, sqrt
from typing import NamedTuple

import numpy as np

from ..algebra.continuous import Floats, harmonic, harmonics_at, scales
from ..algebra.couplings import couplings
from ..algebra.exact import Matrix, to_array
from ..algebra.representations import Representation
from ..domains.grid.steerable import Ring, SteerableLayer
from .layers import Solution

MAX_UNKNOWNS = 5000
"""Entries of one T."""

MAX_SAMPLES = 2**25
"""Entries of the filter between two summands, times its weights."""

_LEAST_NEW = 1e-3
"""A sampled kernel is kept if this much of its nominal norm is outside the span of earlier ones."""


class Angular(NamedTuple):
    """Every T of one frequency: as solved, and orthogonalised as [T, out, harmonic, in]."""

    exact: Matrix
    maps: Floats


class Weight(NamedTuple):
    """What a weight multiplies. These are also the keys by which the weights are sorted."""

    ring: int
    frequency: int
    target: int
    source: int
    number: int


@dataclass(frozen=True, eq=False, kw_only=True)
class SteerableSolution(Solution):
    """It has rings in place of classes. `angular` is by frequency, target and source summand."""

    layer: SteerableLayer
    weights: tuple[Weight, ...]
    angular: dict[tuple[int, int, int], Angular]

    @property
    def dimension(self) -> int:
        """The number of free weights for each pair of fields."""
        return len(self.weights)

    @property
    def rings(self) -> dict[Ring, list[int]]:
        """Each ring's weights."""
        return {
            ring: [place for place, weight in enumerate(self.weights) if weight.ring == number]
            for number, ring in enumerate(self.layer.rings)
        }

    @cached_property
    def _starts(self) -> list[list[int]]:
        ends = self.layer.targets, self.layer.sources
        return [[*accumulate((part.dimension for part in end), initial=0)] for end in ends]

    def block(self, weight: Weight) -> tuple[int, int, Floats]:
        """Return a weight's first row and column in the kernel, and its T[out, harmonic, in]."""
        top, left = self._starts[0][weight.target], self._starts[1][weight.source]
        return top, left, self.angular[weight[1:4]].maps[weight.number]

    def at(self, points: Floats, weights: Sequence[int]) -> Floats:
        """Return the continuous kernels of some weights, as [weight, out, in, point]."""
        layer = self.layer
        shape = (starts[-1] for starts in self._starts)
        kernels = np.zeros((len(weights), *shape, len(points)))
        for kernel, weight in zip(kernels, (self.weights[w] for w in weights), strict=True):
            top, left, maps = self.block(weight)
            values = ring_harmonics(layer, layer.rings[weight.ring], weight.frequency, points)
            kernel[top : top + len(maps), left : left + maps.shape[2]] = (
                maps.swapaxes(1, 2) @ values.T
            )
        return kernels


def taps(layer: SteerableLayer) -> Floats:
    """Return the stencil's offsets [tap, axis], row by row."""
    return np.array([*product(*(np.arange(size) - (size - 1) / 2 for size in layer.stencil))])


def ring_harmonics(layer: SteerableLayer, ring: Ring, frequency: int, points: Floats) -> Floats:
    """Return `profile(|x|) Y(x / |x|)` as [point, harmonic]. The profile has norm 1 on the taps."""

    def profile(at: Floats) -> Floats:
        gaps: Floats = np.linalg.norm(at, axis=1) - float(ring.radius)
        if not ring.width:
            return np.where(gaps, 0.0, 1.0)
        powers, places = np.unique(-np.square(gaps / float(ring.width)) / 2, return_inverse=True)
        return np.array([float(Context(20).exp(Decimal(x))) for x in powers.tolist()])[places]

    lengths = np.linalg.norm(points, axis=1, keepdims=True)
    values = harmonics_at(points / np.where(lengths, lengths, 1), frequency)
    scaled: Floats = profile(points) / (sqrt(fsum(np.square(profile(taps(layer))))) or 1)
    return scaled[:, None] * values


def orthogonalised(rows: Floats) -> Floats:
    """Apply Gram-Schmidt without normalising. What rounding makes of a zero is zero again."""
    found = rows.copy()
    for number, row in enumerate(found):
        row[abs(row) < 1e-14 * abs(row).max()] = 0
        later, used = found[number + 1 :], np.flatnonzero(row)
        shares = (later[:, used] * row[used]).sum(1) / np.square(row).sum()
        meeting = np.flatnonzero(abs(shares) > 1e-15)
        later[np.ix_(meeting, used)] -= shares[meeting, None] * row[used]
    return found


def _angular(
    layer: SteerableLayer, frequency: int, target: Representation, source: Representation
) -> Angular:
    harmonics = harmonic(len(layer.stencil), frequency)
    shape = target.dimension, harmonics.dimension, source.dimension
    exact = couplings(harmonics, source, target, layer.steering.group)
    factors = scales(target)[:, None, None] / scales(harmonics)[:, None] / scales(source)
    maps = orthogonalised(to_array(exact) * factors.ravel())
    # Averaged over directions, each row of the kernel has a squared norm of 1.
    maps *= np.sqrt(shape[0] * shape[1]) / np.linalg.norm(maps, axis=1, keepdims=True)
    return Angular(exact, maps.reshape(-1, *shape))


def _independent(kernels: Floats) -> list[int]:
    """Choose in order, by Cholesky's elimination. The kernels' nominal norm is 1."""
    gram = kernels @ kernels.T
    kept: list[int] = []
    factor = np.zeros_like(gram)
    for number, products in enumerate(gram):
        known = factor[: len(kept)]
        rest = products - known[:, number] @ known
        if rest[number] > _LEAST_NEW**2:
            factor[len(kept)] = rest / np.sqrt(rest[number])
            kept.append(number)
    return kept


def _check_unknowns(layer: SteerableLayer) -> None:
    target, source = (max(e, key=lambda p: p.dimension) for e in (layer.targets, layer.sources))
    band = max(ring.band for ring in layer.rings)
    unknowns = target.dimension * harmonic(len(layer.stencil), band).dimension * source.dimension
    if unknowns > MAX_UNKNOWNS:
        layer.place.fail(
            f"from {source.name} to {target.name}, frequency {band} has {unknowns:,} unknowns, "
            f"over the limit of {MAX_UNKNOWNS:,}. Write the features as sums of irreps."
        )


def solve_steerable(layer: SteerableLayer) -> SteerableSolution:
    """Solve a layer, or refuse it if its rings leave no weights."""
    _check_unknowns(layer)
    solved = cache(lambda *key: _angular(layer, *key))
    sampled = {
        (number, frequency): ring_harmonics(layer, ring, frequency, taps(layer))
        for number, ring in enumerate(layer.rings)
        for frequency in range(ring.band + 1)
    }

    @cache
    def kept(target: Representation, source: Representation) -> list[tuple[int, int, int]]:
        keys, kernels = [], []
        for (ring, frequency), values in sampled.items():
            maps = solved(frequency, target, source).maps
            keys += [(ring, frequency, number) for number in range(len(maps))]
            size = len(values) * target.dimension * source.dimension
            if len(keys) * size > MAX_SAMPLES:
                layer.place.fail(
                    f"from {source.name} to {target.name}, the filter's entries times its weights "
                    f"are over the limit of {MAX_SAMPLES:,}. Use a smaller size or fewer rings."
                )
            kernels.append((maps.swapaxes(2, 3) @ values.T).reshape(len(maps), size))
        return [keys[n] for n in _independent(np.concatenate(kernels) / np.sqrt(target.dimension))]

    weights = sorted(
        Weight(ring, frequency, i, j, number)
        for (i, target), (j, source) in product(enumerate(layer.targets), enumerate(layer.sources))
        for ring, frequency, number in kept(target, source)
    )
    if not weights:
        layer.place.fail(
            f"{layer.name} has no possible weights: on a {layer.extent} stencil with frequencies "
            f"up to {max(ring.band for ring in layer.rings)}, the only kernel of {layer.group} "
            f"from {layer.source.name} to {layer.target.name} is zero. "
            "Use a larger size, higher 'frequencies', or other features."
        )
    angular = {
        w[1:4]: solved(w.frequency, layer.targets[w.target], layer.sources[w.source])
        for w in weights
    }
    return SteerableSolution(
        layer=layer, bases={}, kernel={}, weights=tuple(weights), angular=angular
    )
