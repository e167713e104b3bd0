"""Small finite groups of exact matrices."""

from collections.abc import Iterable, Sequence
from functools import cached_property
from itertools import groupby
from math import inf
from string import ascii_lowercase
from typing import Any

import numpy as np
from numpy.typing import NDArray

from .exact import Matrix, frozen, identity, to_array


class FiniteGroup:
    """The group that some matrices generate. `letters` name the generators: a, b, ... by default.

    The order of `elements` fixes the components of the regular representation. The identity
    comes first. Each generator in turn extends the subgroup H listed so far by whole cosets Hg.
    So a rotation r and a mirror m give 1, r, r^2, ..., m, rm, r^2 m, ...
    """

    def __init__(
        self,
        generators: Sequence[Matrix],
        dimension: int,
        name: str = "",
        letters: Sequence[str] = ascii_lowercase,
        most: float = inf,
    ) -> None:
        self.generators = tuple(generators)
        self.dimension = dimension
        self.letters = tuple(letters[: len(generators)])
        self.elements = [identity(dimension)]
        self._index = {frozen(self.elements[0]): 0}
        for count in range(1, len(generators) + 1):
            self._add_cosets(self.generators[:count], most)
        self._by_identity = {id(element): index for index, element in enumerate(self.elements)}
        self.name = name or f"a group of order {len(self)}"

    def _add_cosets(self, generators: Sequence[Matrix], most: float) -> None:
        subgroup = list(self.elements)
        representatives = [subgroup[0]]
        for representative in representatives:
            for generator in generators:
                candidate = representative * generator
                if candidate not in self:
                    if len(self) >= most:
                        raise OverflowError(f"the group has over {most} elements")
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
        known = self._by_identity.get(id(element))
        return self._index[frozen(element)] if known is None else known

    @cached_property
    def steps(self) -> list[list[int]]:
        """`steps[k][h]` is the place of generator k times element h."""
        return [[self.index(g * h) for h in self.elements] for g in self.generators]

    @cached_property
    def tree(self) -> dict[int, tuple[int, int]]:
        """Each element but the identity as (generator, earlier element), shortest words first."""
        tree: dict[int, tuple[int, int]] = {}
        reached = [0]
        for earlier in reached:
            for generator, products in enumerate(self.steps):
                if products[earlier] and products[earlier] not in tree:
                    tree[products[earlier]] = generator, earlier
                    reached.append(products[earlier])
        return tree

    @cached_property
    def table(self) -> NDArray[np.int64]:
        """`table[g, h]` is the place of gh."""
        table, steps = np.tile(np.arange(len(self)), (len(self), 1)), np.array(self.steps)
        for element, (generator, earlier) in self.tree.items():
            table[element] = steps[generator, table[earlier]]
        return table

    def nearest(self, rows: Sequence[Sequence[Any]]) -> Matrix | None:
        """Return the element that a matrix of any real numbers is, to twelve digits, if any."""
        matrix = np.array(rows, float)
        if matrix.shape != self.floats.shape[1:]:
            return None
        errors = abs(self.floats - matrix).max((1, 2))
        return self.elements[errors.argmin()] if errors.min() < 1e-12 else None

    @cached_property
    def floats(self) -> NDArray[np.float64]:
        """The elements, rounded."""
        return np.array([to_array(element) for element in self.elements])

    def word(self, element: int) -> list[int]:
        """Return generators whose product, from left to right, is an element."""
        word = []
        while element:
            generator, element = self.tree[element]
            word.append(generator)
        return word

    def spelled(self, word: Sequence[int]) -> str:
        """Write a product of generators."""
        powers = ((self.letters[k], len(list(run))) for k, run in groupby(word))
        return " ".join(letter + f"^{n}" * (n > 1) for letter, n in powers) or "1"

    def subgroup(self, members: Iterable[Matrix]) -> "FiniteGroup":
        """Return the subgroup that these elements generate, without redundant generators."""
        group = FiniteGroup((), self.dimension)
        for member in members:
            if member not in group:
                group = FiniteGroup((*group.generators, member), self.dimension)
        return group


def apparent_order(generators: Sequence[Matrix], most: int) -> int:
    """Count a group's elements quickly, in floats. Stop as soon as there are over `most`."""
    floats = np.array([to_array(generator) for generator in generators])

    def key(element: NDArray[np.float64]) -> bytes:
        return np.floor(element * 2**24 + 0.318).tobytes()  # no simple number lies on a border

    found = [np.eye(len(floats[0]))]
    seen = {key(found[0])}
    for element in found:
        if len(found) > most or abs(element).max() > 2**24:
            return most + 1
        for product in floats @ element:
            if key(product) not in seen:
                seen.add(key(product))
                found.append(product)
    return len(found)
