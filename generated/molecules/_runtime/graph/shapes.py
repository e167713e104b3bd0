"""One neighbourhood, apart from the graph that it was found in."""

from typing import NamedTuple

import numpy as np
from numpy.typing import ArrayLike

from .arrays import Array
from .settings import CENTRE, FIRST_INNER, Settings
from .topology import reverse


class Shape(NamedTuple):
    """A role and a label for each member, and rows (i, j, link from i to j) with i < j."""

    roles: Array
    labels: Array
    links: Array

    @staticmethod
    def of(roles: ArrayLike, labels: ArrayLike, links: ArrayLike) -> "Shape":
        """Take any lists of whole numbers."""
        return Shape(np.array(roles), np.array(labels), np.array(links, np.int32).reshape(-1, 3))

    @property
    def kind(self) -> str:
        """Whose neighbourhood it is: "node" or "edge"."""
        return "node" if CENTRE in self.roles else "edge"

    @property
    def marks(self) -> Array:
        """The roles of the ends, and one for all the rest, whose own follow from the links."""
        marks: Array = np.minimum(self.roles, FIRST_INNER)
        return marks

    def matrix(self) -> Array:
        """Return the link from each member to each."""
        matrix = np.zeros((len(self.roles),) * 2, np.int32)
        first, second, links = self.links.T
        matrix[first, second], matrix[second, first] = links, reverse(links)
        return matrix

    def reordered(self, order: Array) -> "Shape":
        """Return the shape whose member i is this one's `order[i]`."""
        matrix = self.matrix()[order][:, order]
        first, second = np.triu(matrix).nonzero()
        links = np.stack([first, second, matrix[first, second]], 1)
        return Shape(self.roles[order], self.labels[order], links)

    def certificate(self) -> bytes:
        """Return bytes that are equal for equal shapes, member by member."""
        parts = [len(self.roles)], self.marks, self.labels, self.links.ravel()
        return np.concatenate(parts).astype(">i4").tobytes()

    def sides(self, settings: Settings) -> tuple[Array, Array]:
        """Return the members of the source, and those of the target."""
        of_source, of_target = settings.sides[:, self.roles]
        return of_source.nonzero()[0], of_target.nonzero()[0]

    def restricted(self, order: Array, settings: Settings) -> tuple[Array, Array]:
        """Restrict a reordering of the members to those of the source and those of the target."""
        of_source, of_target = (
            (side.cumsum() - 1)[order[side[order]]] for side in settings.sides[:, self.roles]
        )
        return of_source, of_target
