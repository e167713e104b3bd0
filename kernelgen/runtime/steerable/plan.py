"""Plans of steerable layers. `elements` and `matrices` list only the symmetries that are exact."""

from collections.abc import Sequence
from dataclasses import dataclass, field, replace
from itertools import combinations
from typing import Any

import numpy as np
from numpy.typing import NDArray

from ..matrices import are_permutations, mean_square
from ..plan import Feature, LayerPlan, Matrix, Restriction, Sparse, Summand

Floats = NDArray[np.float64]

_TOLERANCE = 1e-5
_SAMPLES = 24


@dataclass(frozen=True)
class FiniteSummand(Summand):
    """`whole` has a matrix for each of its feature's `members`."""

    whole: Sequence[Any]

    @property
    def is_permutation(self) -> bool:
        """Whether the whole group only reorders the components."""
        return are_permutations(self.whole)

    def metric(self) -> Floats | None:
        """Return G such that no member changes `x^T G x`, or None if the identity serves."""
        return mean_square(self.whole)


@dataclass(frozen=True)
class SmoothSummand(Summand):
    """`derivatives` belong to the turns from axis i towards axis j, for each i < j."""

    derivatives: tuple[Sparse, ...]

    @property
    def is_permutation(self) -> bool:
        """Whether no rotation acts, and mirrors only reorder the components."""
        return not any(x.values for x in self.derivatives) and are_permutations(self.matrices)

    def turned(self, angles: Sequence[float]) -> Floats:
        """Return the matrix of the rotation whose logarithm has these coordinates."""
        logarithm = np.zeros((self.dimension, self.dimension))
        for angle, x in zip(angles, self.derivatives, strict=True):
            logarithm[x.rows, x.columns] += angle * np.array(x.values)
        values, vectors = np.linalg.eigh(1j * logarithm)
        matrix: Floats = (vectors * np.exp(-1j * values) @ vectors.conj().T).real
        return matrix


@dataclass(frozen=True)
class SteerableFeature(Feature):
    """A feature of `group`. If that is finite, `members` lists it."""

    group: str
    members: tuple[Matrix, ...]

    def trivial(self) -> "SteerableFeature":
        """Return the trivial feature of the same group."""
        (plain,), axes = super().trivial().summands, len(self.elements[0])
        start = plain.name, plain.matrices, plain.invariants
        if self.members:
            return replace(self, summands=(FiniteSummand(*start, (((1,),),) * len(self.members)),))
        still = (Sparse.of((), (1, 1)),) * (axes * (axes - 1) // 2)
        return replace(self, summands=(SmoothSummand(*start, still),))

    def listed(self) -> tuple[Matrix, ...]:
        """Return a finite group whole, and of a continuous one what is exact."""
        return self.members or self.elements

    def whole(self) -> Feature:
        """Return a plain feature of all the group, or of enough elements to generate it densely."""
        if self.members:
            return _under(self, self.members)
        exact = np.array(self.elements, float)
        turns = np.linalg.qr(np.random.default_rng(0).normal(size=(_SAMPLES, *exact.shape[1:]))).Q
        turns[:, 0] *= np.linalg.det(turns)[:, None]
        mixed = turns @ exact[np.arange(_SAMPLES) * len(exact) // _SAMPLES]
        return _under(self, (*exact, *mixed, *mixed.swapaxes(1, 2)))

    def beside(self, source: Any) -> tuple[Feature, Feature]:
        """Return a larger group's feature and this one under all of `group`, for `Restrict`."""
        if not hasattr(source, "action") or (source.members and not self.members):
            raise ValueError(f"Restrict expects a subgroup, and the input's lacks {self.group}.")
        if self.members:
            return _under(source, self.members), _under(self, self.members)
        # With the exact elements, a turn by one radian generates a dense subgroup.
        turn = np.eye(len(self.elements[0]))
        turn[:2, :2] = [[np.cos(1), -np.sin(1)], [np.sin(1), np.cos(1)]]
        copies, rest = divmod(source.dimension, self.dimension)
        if rest or not all(
            np.allclose(source.action(g), np.kron(np.eye(copies), self.action(g)), 0, 1e-10)
            for g in (turn, *np.array(self.elements, float))
        ):
            raise ValueError(
                f"Restrict to {self.group} keeps the components as they are, and those of "
                f"{source.name!r} do not move as {self.name!r}. List the same irreps in order."
            )
        return source, self

    def action(self, g: Floats) -> Floats:
        """Return the matrix of any element of the group on a whole field."""
        listed = np.array(self.listed(), float)
        if g.shape != listed.shape[1:] or not abs(g @ g.T - listed[0]).max() < _TOLERANCE:
            raise ValueError(f"expected an orthogonal {list(listed.shape[1:])} matrix, got {g}")
        alike = np.linalg.det(listed) * np.linalg.det(g) > 0
        nearest = int(np.where(alike, (listed * g).sum((1, 2)), -np.inf).argmax())
        rest = g @ listed[nearest].T
        if not alike.any() or (self.members and abs(rest - listed[0]).max() > _TOLERANCE):
            raise ValueError(f"{self.group} has no element {g.tolist()}")
        summands: Sequence[Any] = self.summands
        if self.members:
            return self._diagonal([part.whole[nearest] for part in summands])
        # What is left turns by under 63 degrees, where the logarithm is well conditioned.
        sines = np.array([rest[j, i] - rest[i, j] for i, j in combinations(range(len(g)), 2)]) / 2
        angle = np.arctan2(np.linalg.norm(sines), (rest.trace() - len(g) + 2) / 2)
        angles = sines / np.sinc(angle / np.pi)
        return self._diagonal([part.turned(angles) @ part.matrices[nearest] for part in summands])


def _under(feature: SteerableFeature, members: tuple[Matrix, ...]) -> Feature:
    def plain(part: Summand) -> Summand:
        alone = replace(feature, summands=(part,))
        found = np.array([alone.action(g) for g in np.array(members, float)])
        # Rounding must not decide what counts as a permutation, since checkpoints depend on that.
        matrices = np.where(abs(found - found.round()) < 1e-13, found.round(), found).tolist()
        return Summand(part.name, tuple(tuple(map(tuple, m)) for m in matrices), part.invariants)

    return Feature(members, tuple(map(plain, feature.summands)))


@dataclass(frozen=True, eq=False)
class SteerablePlan(LayerPlan):
    """A layer whose filter is a sum of products, from which `basis` and `restriction` follow.

    `samples[f]` is a ring's profile times one harmonic, at each tap. `mixing` maps the weights to
    [out, in, f]. `carrier` runs any filter with the exact symmetry, from its entries as weights.
    """

    basis: Sparse = field(init=False)
    restriction: Restriction | None = field(init=False)
    samples: Matrix = field(kw_only=True)
    mixing: Sparse = field(kw_only=True)
    carrier: Restriction = field(kw_only=True)

    def __post_init__(self) -> None:
        super().__post_init__()
        samples, mixing, weights = np.array(self.samples, float), self.mixing, self.mixing.shape[1]
        pairs, functions = np.divmod(mixing.rows, len(samples))
        entries = pairs[:, None] * self.taps + np.arange(self.taps)
        places, sums = np.unique(
            (entries * weights + np.array(mixing.columns)[:, None]).ravel(), return_inverse=True
        )
        values = np.bincount(sums, (np.array(mixing.values)[:, None] * samples[functions]).ravel())
        rows, columns = np.divmod(places[values != 0], weights)
        values = values[values != 0]
        size = mixing.shape[0] // len(samples) * self.taps
        object.__setattr__(self, "basis", _sparse((size, weights), rows, columns, values))

        chosen = self.carrier.weights  # which picks one entry for each of the subgroup's weights
        numbers = np.full(size, -1)
        numbers[list(chosen.columns)] = chosen.rows
        order = np.argsort(numbers[rows], kind="stable")[(numbers[rows] < 0).sum() :]
        shape = chosen.shape[0], weights
        picked = _sparse(shape, numbers[rows][order], columns[order], values[order])
        object.__setattr__(self, "restriction", self.carrier._replace(weights=picked))


def _sparse(shape: tuple[int, int], *arrays: NDArray[Any]) -> Sparse:
    rows, columns, values = (tuple(array.tolist()) for array in arrays)
    return Sparse(shape, rows, columns, values)
