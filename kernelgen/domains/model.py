"""What a domain hands to the rest of the pipeline."""

from dataclasses import dataclass, field
from typing import TYPE_CHECKING, NamedTuple

from ..algebra.groupoids import Feature, Groupoid
from ..spec import Value

if TYPE_CHECKING:  # these import numba and igraph, which only graphs need
    from ..runtime.graph.inputs import EdgeList
    from ..runtime.graph.settings import Settings
    from .graph.census import Census


@dataclass(frozen=True, eq=False)
class Layer:
    """One layer to solve. Its star's edges fill an array of shape `stencil`, row by row.

    If they leave some of its cells empty, `cells` lists the others.
    """

    name: str
    place: Value
    groupoid: Groupoid
    source: Feature
    target: Feature
    stencil: tuple[int, ...]
    cells: tuple[int, ...] = field(default=(), kw_only=True)

    @property
    def group(self) -> str:
        """The name of its symmetry, which may be a subgroup of the model's."""
        return self.groupoid.star.group.name

    @property
    def extent(self) -> str:
        """The stencil, as messages name it."""
        if self.cells or len(self.stencil) == 1:
            return f"{len(self.groupoid.star.edges)}-tap"
        return "x".join(map(str, self.stencil)) or "pointwise"


@dataclass(frozen=True, eq=False)
class Model:
    """A spec, understood. A grid has a `lattice`: line, square, hexagonal or cubic."""

    name: str
    domain: str
    group: str
    layers: tuple[Layer, ...]
    lattice: str | None = None

    @property
    def kind(self) -> str:
        """The lattice of a grid, and otherwise the domain."""
        return self.lattice or self.domain


class GraphLayer(NamedTuple):
    """A layer between two sums of graph features."""

    name: str
    place: Value
    source: tuple[str, ...]
    target: tuple[str, ...]


@dataclass(frozen=True, eq=False)
class GraphModel:
    """A graph spec, understood. All its layers have one groupoid, whose classes `census` lists."""

    name: str
    place: Value
    settings: "Settings"
    max_weights: int | None
    graphs: "EdgeList"
    census: "Census"
    layers: tuple[GraphLayer, ...]
    domain = "graph"
