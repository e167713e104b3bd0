"""A whole group, and its features' components under the subgroups that a grid has."""

from collections.abc import Sequence
from dataclasses import dataclass, field
from functools import cached_property
from itertools import chain

from sympy import S, sqrt

from ....algebra.continuous import Rotations, Smooth
from ....algebra.exact import Matrix, entries, expression, from_entries
from ....algebra.groups import FiniteGroup
from ....algebra.representations import Representation, generated
from ....spec import Value
from ....spec.values import quoted
from ...features import Features
from ...numbers import Numbers, Rows
from ...own_features import Defined, OwnFeatures
from ...symmetries import Symmetry
from .features import FiniteFeatures, SmoothFeatures
from .groups import Whole, exact_part, has, polar_part, read_finite, read_rotations


@dataclass(frozen=True, eq=False)
class Steering:
    """A group, the part of it that is `exact` on the grid, and its features."""

    whole: Whole
    exact: Symmetry
    features: Features
    _under: dict[tuple[Symmetry, Representation], Representation] = field(default_factory=dict)

    @property
    def group(self) -> FiniteGroup | Rotations:
        """The whole group."""
        return self.whole if isinstance(self.whole, Rotations) else self.whole.group

    @property
    def name(self) -> str:
        """The whole group's name."""
        return self.group.name

    @property
    def is_exact(self) -> bool:
        """Whether the grid has the whole group."""
        return isinstance(self.whole, Symmetry) and len(self.whole.group) == len(self.exact.group)

    @cached_property
    def carrier(self) -> Symmetry:
        """The subgroup whose irreps the generated kernels may use."""
        return polar_part(self.exact)

    def under(self, symmetry: Symmetry, part: Representation, place: Value) -> Representation:
        """Return a summand under a subgroup, in the basis that users see."""
        if (symmetry, part) not in self._under:
            self._under[symmetry, part] = _restricted([part], symmetry, place)[0]
        return self._under[symmetry, part]

    def restricted(self, value: Value) -> "Steering":
        """Return a subgroup's. The spec's own features keep their components."""
        axes, own = self.exact.group.dimension, self.features.own()
        parent, refusal = self.whole, f"{quoted(value.text())} is no subgroup of {self.name}."
        if rotations := read_rotations(value, axes):
            if isinstance(parent, Symmetry) or rotations.has_mirrors > parent.has_mirrors:
                value.fail(refusal)
            return _steering(rotations, axes, value, own)
        if isinstance(parent, Symmetry):
            return _steering(parent.restricted(value), axes, value, own)
        declaration = read_finite(value, axes)
        if not all(has(parent, rows) for rows in declaration.generators.values()):
            value.fail(refusal)
        finite = declaration.symmetry(Numbers(declaration.matrices()))
        parts = _restricted([*own.values()], finite, value)
        return _steering(finite, axes, value, dict(zip(own, parts, strict=True)))


def _restricted(
    parts: Sequence[Representation], symmetry: Symmetry, place: Value
) -> list[Representation]:
    """Only a rescaled basis needs new numbers, and all the parts must share their field."""
    group = symmetry.group
    rescaled = {
        part: [_orthonormal_rows(part, g) for g in group.generators]
        for part in parts
        if isinstance(part, Smooth) and len(set(part.squares)) > 1
    }
    numbers = Numbers((place, rows) for tables in rescaled.values() for rows in tables)

    def matrices(part: Representation) -> list[Matrix]:
        if isinstance(part, Smooth) and part in rescaled:
            return [*map(numbers.matrix, rescaled[part])]
        return [from_entries(entries(m), *m.shape) for m in map(part.matrix, group.generators)]

    return [generated(part.name, part.dimension, group, matrices(part)) for part in parts]


def _orthonormal_rows(part: Smooth, g: Matrix) -> Rows:
    rows = [[S.Zero] * part.dimension for _ in part.squares]
    for (i, j), x in entries(part.matrix(g)).items():
        rows[i][j] = expression(x) * sqrt(expression(part.squares[i] / part.squares[j]))
    return rows


def _steering(whole: Whole, axes: int, place: Value, own: Defined) -> Steering:
    exact = exact_part(whole, axes, place)
    if isinstance(whole, Rotations):
        return Steering(whole, exact, SmoothFeatures(whole, exact, own))
    return Steering(whole, exact, FiniteFeatures(whole, own))


def read_steering(value: Value, axes: int, features: Value | None) -> Steering:
    """Read a spec's group and its own features."""
    if rotations := read_rotations(value, axes):
        own = OwnFeatures(features, None)
        return _steering(rotations, axes, value, own.defined(exact_part(rotations, axes, value)))
    declaration = read_finite(value, axes)
    own = OwnFeatures(features, list(declaration.generators))
    symmetry = declaration.symmetry(Numbers(chain(declaration.matrices(), own.matrices())))
    return _steering(symmetry, axes, value, own.defined(symmetry))
