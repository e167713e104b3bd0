"""The lattices of pixels, and which matrices are their symmetries."""

from collections.abc import Mapping
from typing import NamedTuple

from sympy import ImmutableMatrix

from ...algebra.named_groups import CUBIC, HEXAGONAL, LINE, SQUARE
from ...spec import Value
from ...spec.values import quoted
from ..numbers import Rows
from ..symmetries import Declaration, Groups, read_matrices
from .steerable import is_steerable


class Lattice(NamedTuple):
    """`keys` choose it in a spec, and `example` is its largest group."""

    name: str
    axes: int
    groups: Groups
    keys: str
    example: str

    @property
    def is_hexagonal(self) -> bool:
        """Whether the axes meet at 60 degrees."""
        return self.name == "hexagonal"

    def steers(self, group: str) -> bool:
        """Tell whether a group that the grid has only in part gets steerable kernels."""
        return not self.is_hexagonal and is_steerable(group, self.axes)

    def has_symmetry(self, rows: Rows) -> bool:
        """Tell whether a matrix is whole and keeps distances."""
        matrix = ImmutableMatrix(rows)
        if len(rows) != self.axes or not all(entry.is_Integer for entry in matrix):
            return False
        metric = ImmutableMatrix([[2, 1], [1, 2]]) if self.is_hexagonal else matrix**0
        return bool(matrix.T * metric * matrix == metric)


_LATTICES = (
    Lattice("line", 1, Groups(LINE), "dims: 1", "D1"),
    Lattice("square", 2, Groups(SQUARE), "dims: 2", "D4"),
    Lattice("cubic", 3, Groups(CUBIC), "dims: 3", "Oh"),
    Lattice("hexagonal", 2, Groups(HEXAGONAL), "lattice: hexagonal", "D6"),
)


def read_lattice(keys: Mapping[str, Value]) -> Lattice:
    """Read `dims` and `lattice`. Without `dims`, generators give it by their size."""
    axes = 2
    if "dims" in keys:
        axes = keys["dims"].integer(1, 3)
    elif "generators" in keys:
        axes = len(next(iter(read_matrices(keys["generators"], "").values())))
        if axes > 3:
            keys["generators"].fail(f"found {axes}x{axes} matrices, but a grid has 1 to 3 axes.")
    lattice = _LATTICES[axes - 1]
    options = "square", "hexagonal", *[lattice.name] * (axes != 2)
    if "lattice" in keys and keys["lattice"].choice("lattice", options) == "hexagonal":
        if axes != 2:
            keys["lattice"].fail(f"a hexagonal grid has 2 axes, and this one has {axes}.")
        lattice = _LATTICES[-1]
    expected = f"a group such as {lattice.example}"
    word = keys["group"].text(expected) if "group" in keys else ""
    if word and not lattice.groups.find(word) and not lattice.steers(word):
        for other in _LATTICES:
            if other.groups.find(word):
                keys["group"].fail(
                    f"{quoted(word)} is no symmetry of the {lattice.name} grid. "
                    f"It needs '{other.keys}'."
                )
    return lattice


def whole_matrices(value: Value) -> Value:
    """A grid's generators are never permutations, so a lone matrix needs no list round it."""
    is_lone = not value.is_mapping() and not value.items()[0].items()[0].is_list()
    return value.as_list() if is_lone and value.items()[0].is_list() else value


def check_generators(declaration: Declaration, lattice: Lattice) -> None:
    """Refuse a generator that does not map the grid, or the box of an image, to itself."""
    for letter, rows in declaration.generators.items():
        if not lattice.has_symmetry(rows):
            fitting = [other.keys for other in _LATTICES if other.has_symmetry(rows)]
            declaration.place.fail(
                f"the generator {letter} is no symmetry of the {lattice.name} grid: it must be a "
                f"{lattice.axes}x{lattice.axes} matrix of whole numbers that keeps distances. "
                + (
                    f"It needs '{fitting[0]}'."
                    if fitting
                    else "Any other generates an infinite group, or moves pixels off the image."
                )
            )
