"""What the icosahedral grid adds to a plan: the corners."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from itertools import compress
from typing import Self

from ..plan import Feature, LayerPlan, Matrix, Sparse


@dataclass(frozen=True)
class CorneredFeature(Feature):
    """`corner` has a matrix for each r^k m^b of a corner, with zeros for components that it lacks.

    `to_corner` and `from_corner` carry a field along an edge on which each end is the other's
    neighbour 0.
    """

    corner: tuple[Matrix, ...]
    to_corner: Matrix
    from_corner: Matrix

    def trivial(self) -> "CorneredFeature":
        """Return the trivial feature, which is zero at a corner if all of this one is."""
        flat, one = super().trivial(), ((int(any(map(any, self.corner[0]))),),)
        return CorneredFeature(flat.elements, flat.summands, (one,) * len(self.corner), one, one)

    def selected(self, kept: Sequence[bool]) -> Self:
        """Return the sum of some of the summands."""
        pairs = zip(kept, self.summands, strict=True)
        rows = [keep for keep, part in pairs for _ in range(part.dimension)]
        to, back, *corner = (
            tuple(tuple(compress(row, rows)) for row in compress(matrix, rows))
            for matrix in (self.to_corner, self.from_corner, *self.corner)
        )
        return replace(super().selected(kept), corner=tuple(corner), to_corner=to, from_corner=back)


@dataclass(frozen=True, eq=False)
class IcosahedralPlan(LayerPlan):
    """The programs serve the flat nodes.

    `corner_basis` maps a field pair's weights to the kernels [class, out, in] of a corner's self
    term and, unless the layer is pointwise, of the edges to and from it.
    """

    source: CorneredFeature
    target: CorneredFeature
    corner_basis: Sparse
