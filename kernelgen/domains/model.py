"""What a domain hands to the rest of the pipeline."""

from dataclasses import dataclass
from typing import TYPE_CHECKING, NamedTuple

from ..algebra.groupoids import Feature, Groupoid
from ..spec import Value

if TYPE_CHECKING:  # these import numba and igraph, which only graphs need
    from ..runtime.graph.inputs import EdgeList
    from ..runtime.graph.settings import Settings
    from .graph.census import Census


@dataclass(frozen=True, eq=False)
class Layer:
    """One layer to solve. Its star's edges fill an array of shape `stencil`, row by row."""

    name: str
    place: Value
    groupoid: Groupoid
    source: Feature
    target: Feature
    stencil: tuple[int, ...]

    @property
    def extent(self) -> str:
        """The stencil, as messages name it."""
        return "x".join(map(str, self.stencil))


@dataclass(frozen=True, eq=False)
class Model:
    """A spec, understood."""

    name: str
    domain: str
    group: str
    layers: tuple[Layer, ...]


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
