"""A grid's stencil, and a group with no space."""

from collections.abc import Sequence
from itertools import product
from math import sqrt

import numpy as np

from ...algebra.exact import Matrix, to_array
from ...algebra.groupoids import EdgeClass
from ...algebra.groups import FiniteGroup
from ...naming import Floats, element_name
from ...solver import Solution
from ...solver.obstructions import written
from .geometry import Geometry, Stencil

_AXIAL = np.array([[sqrt(3) / 2, 0], [0.5, 1]])
"""From a hexagonal offset (row, column) to its place, down and to the right."""


def grid(solution: Solution) -> Stencil:
    """The last axis runs to the right, and the one before it down."""
    return Stencil(solution, [offset[::-1] for offset in _offsets(solution)])


def _offsets(solution: Solution) -> list[tuple[float, ...]]:
    layer = solution.layer
    box = [*product(*([step - (size - 1) / 2 for step in range(size)] for size in layer.stencil))]
    return [box[cell] for cell in layer.cells] or box


class Hexagonal(Stencil):
    """Each row lies half a step to the right of the one above it."""

    def __init__(self, solution: Solution) -> None:
        super().__init__(solution, [tuple(_AXIAL @ at)[::-1] for at in _offsets(solution)])

    def motion(self, element: Matrix) -> Floats:
        """Act on perpendicular axes."""
        motion: Floats = _AXIAL @ to_array(element) @ np.linalg.inv(_AXIAL)
        return motion

    def name(self, element: Matrix) -> str:
        """Say whether it turns or mirrors."""
        return f"{element_name(self.motion(element))} {written(element)}"

    def tiles(self) -> Sequence[tuple[float, float]]:
        """Give each row of taps a whole row of the picture."""
        return [(column + row / 2, row) for row, column in _offsets(self.solution)]


class NoSpace(Geometry):
    """Elements go by their generators' names. Matrices up to 3x3 are taken for motions."""

    def motion(self, element: Matrix) -> Floats | None:
        """Return a small orthogonal matrix that is no mere permutation of several components."""
        matrices = self.layer.groupoid.star.group.floats
        is_orthogonal = np.allclose(matrices @ matrices.swapaxes(1, 2), matrices[0])
        is_spatial = len(matrices[0]) <= 3 and is_orthogonal and (matrices < 0).any()
        return to_array(element) if is_spatial else None

    def name(self, element: Matrix) -> str:
        """Write it as a product of the generators, and as a matrix."""
        group = self.layer.groupoid.star.group
        return f"symmetry {group.spelled(group.word(group.index(element)))} = {written(element)}"

    def whole_group(self, edge_class: EdgeClass) -> FiniteGroup:
        """The one class has the layer's group."""
        return self.layer.groupoid.star.group
