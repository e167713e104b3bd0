"""Small finite groups of exact matrices."""

from collections.abc import Iterable, Sequence

from .exact import Matrix, frozen, identity


class FiniteGroup:
    """The group that some matrices generate.

    The order of `elements` fixes the components of the regular representation. The identity
    comes first. Each generator in turn extends the subgroup H listed so far by whole cosets Hg.
    So a rotation r and a mirror m give 1, r, r^2, ..., m, rm, r^2 m, ...
    """

    def __init__(self, generators: Sequence[Matrix], dimension: int) -> None:
        self.generators = tuple(generators)
        self.dimension = dimension
        self.elements = [identity(dimension)]
        self._index = {frozen(self.elements[0]): 0}
        for count in range(1, len(generators) + 1):
            self._add_cosets(self.generators[:count])

    def _add_cosets(self, generators: Sequence[Matrix]) -> None:
        subgroup = list(self.elements)
        representatives = [subgroup[0]]
        for representative in representatives:
            for generator in generators:
                candidate = representative * generator
                if candidate not in self:
                    representatives.append(candidate)
                    for element in (member * candidate for member in subgroup):
                        self._index[frozen(element)] = len(self.elements)
                        self.elements.append(element)

    def __len__(self) -> int:
        return len(self.elements)

    def __contains__(self, element: Matrix) -> bool:
        return frozen(element) in self._index

    def index(self, element: Matrix) -> int:
        """Return the element's place in `elements`."""
        return self._index[frozen(element)]

    def subgroup(self, members: Iterable[Matrix]) -> "FiniteGroup":
        """Return the subgroup that these elements generate, without redundant generators."""
        group = FiniteGroup((), self.dimension)
        for member in members:
            if member not in group:
                group = FiniteGroup((*group.generators, member), self.dimension)
        return group
