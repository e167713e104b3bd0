"""What there is to see of a spec, in terms that no domain owns.

Text here is plain and may be the user's. Each output escapes it in its own way.
"""

from collections.abc import Callable, Iterable, Mapping, Sequence
from dataclasses import dataclass
from functools import cache
from typing import Any, NamedTuple, TypeAlias

import numpy as np
from numpy.typing import NDArray

Combination: TypeAlias = tuple[tuple[int, Any], ...]
"""Pairs of a place in `layer.weight` and its coefficient: an int, or a sympy expression."""

MOST_FEATURED = 12

_OBLIQUE = np.array([[1, 0], [0, 1], [0.38, -0.27]])


class Point(NamedTuple):
    """A position has up to three axes: to the right, down, and away from the reader."""

    position: tuple[float, ...]
    name: str = ""
    label: str = ""


class Link(NamedTuple):
    """A line between two points, by their numbers."""

    start: int
    end: int
    directed: bool = False
    label: str = ""


class Drawing(NamedTuple):
    """A neighbourhood. `peers` are the sources of the class's other edges to this target."""

    points: Sequence[Point]
    links: Sequence[Link]
    source: int
    target: int
    peers: Sequence[int] = ()
    caption: str = ""

    def layout(self) -> tuple[NDArray[np.float64], float]:
        """Return the points' places on paper, within 1 of the middle, and a radius for them."""
        positions = np.array([point.position for point in self.points], float)
        places = positions @ _OBLIQUE[: positions.shape[1]]
        places -= (places.max(0) + places.min(0)) / 2
        places /= abs(places).max() or 1
        gaps = np.linalg.norm(places[:64, None] - places, axis=2)
        return places, float(np.clip(0.33 * gaps[gaps > 1e-9].min(initial=1), 0.012, 0.16))


class Generator(NamedTuple):
    """What moves, by its number: a point to a point, and a row or a column to a text."""

    name: str
    points: Mapping[int, int]
    rows: Mapping[int, str]
    columns: Mapping[int, str]


class Group(NamedTuple):
    """A class's automorphisms. `order` is a word for a group that is not finite."""

    name: str
    order: int | str
    generators: Sequence[Generator] = ()


class Axis(NamedTuple):
    """The rows or the columns of a kernel: the summands' names and sizes, and a label for each."""

    parts: Sequence[tuple[str, int]]
    labels: Sequence[str]


@dataclass(frozen=True, eq=False)
class Kernel:
    """K[out, in]. A cell holds the number of a combination, and number 0 is the empty one."""

    rows: Axis
    columns: Axis
    cells: NDArray[np.int64]
    combinations: Sequence[Combination]

    @staticmethod
    def of(rows: Axis, columns: Axis, entries: Mapping[tuple[int, int], Combination]) -> "Kernel":
        """Take the nonzero entries by (row, column)."""
        cells = np.zeros((len(rows.labels), len(columns.labels)), np.int64)
        numbers: dict[Combination, int] = {(): 0}
        for at, combination in entries.items():
            cells[at] = numbers.setdefault(combination, len(numbers))
        return Kernel(rows, columns, cells, list(numbers))

    @property
    def weights(self) -> list[int]:
        """The weights that occur, in order."""
        return sorted({weight for terms in self.combinations for weight, _ in terms})

    def __add__(self, other: "Kernel") -> "Kernel":
        """Add a kernel that has other weights."""
        size = len(other.combinations)
        pairs, cells = np.unique(
            np.r_[0, (self.cells * size + other.cells).flat], return_inverse=True
        )
        sums = [self.combinations[p // size] + other.combinations[p % size] for p in pairs.tolist()]
        return Kernel(self.rows, self.columns, cells[1:].reshape(self.cells.shape), sums)

    def corner(self, height: int, width: int) -> tuple["Kernel", str]:
        """Cut a large kernel down to its first rows and columns, and say if that lost any."""
        cells = self.cells[:height, :width]
        if cells.shape == self.cells.shape:
            return self, ""
        used, numbers = np.unique(np.r_[0, cells.flat], return_inverse=True)
        rows, columns = (
            axis._replace(labels=axis.labels[:size])
            for axis, size in ((self.rows, height), (self.columns, width))
        )
        kept = [self.combinations[number] for number in used]
        note = "The first {} x {} of {} x {} entries".format(*cells.shape, *self.cells.shape)
        return Kernel(rows, columns, numbers[1:].reshape(cells.shape), kept), note


@dataclass(frozen=True, eq=False)
class ClassView:
    """A class of one layer. `shared` lies under its own kernel, and `notes` explain its zeros."""

    name: str
    kind: str
    group: Group
    kernel: Kernel
    drawing: Drawing | None = None
    shared: Kernel | None = None
    notes: Sequence[str] = ()

    @property
    def applied(self) -> Kernel:
        """The kernel that the layer applies."""
        return self.kernel + self.shared if self.shared else self.kernel


class OnDemand(Sequence[ClassView]):
    """Classes that are made when they are first looked at, since there may be thousands."""

    def __init__(self, count: int, make: Callable[[int], ClassView]) -> None:
        self._numbers, self._make = range(count), cache(make)

    def __len__(self) -> int:
        return len(self._numbers)

    def __getitem__(self, at: Any) -> Any:
        chosen = self._numbers[at]
        return [*map(self._make, chosen)] if isinstance(at, slice) else self._make(chosen)


class Tap(NamedTuple):
    """One edge's kernel in a picture of the whole stencil. x and y count in kernels."""

    x: float
    y: float
    class_number: int
    kernel: Kernel


class Table(NamedTuple):
    """Columns of labels, then columns of numbers. Row i is about `weights[i]`, if any are given."""

    title: str
    labels: Sequence[str]
    numbers: Sequence[str]
    rows: Sequence[Sequence[object]]
    weights: Sequence[int] = ()


class Saving(NamedTuple):
    """A count, beside what it would be without the symmetry."""

    what: str
    actual: int
    dense: int


class Curve(NamedTuple):
    """The share of something that its first 1, 2, ... classes cover. `kept` have kernels."""

    name: str
    shares: Iterable[float]
    kept: int


@dataclass(frozen=True, eq=False)
class LayerView:
    """`index` has a row for each class, which starts with its name.

    `featured` are the classes to draw where there is no room for all.
    """

    name: str
    summary: str
    classes: Sequence[ClassView]
    index: Table
    featured: Sequence[int]
    savings: Sequence[Saving] = ()
    stencil: Sequence[Tap] = ()
    tables: Sequence[Table] = ()


@dataclass(frozen=True, eq=False)
class View:
    """A whole report."""

    name: str
    summary: str
    notes: Sequence[str]
    layers: Sequence[LayerView]
    tables: Sequence[Table] = ()
    curves: Sequence[Curve] = ()
