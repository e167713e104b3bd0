"""What a domain hands to the rest of the pipeline."""

from dataclasses import dataclass

from ..algebra.groupoids import Feature, Groupoid
from ..spec import Value


@dataclass(frozen=True, eq=False)
class Layer:
    """One layer to solve. Its star's edges fill an array of shape `stencil`, row by row."""

    name: str
    place: Value
    groupoid: Groupoid
    source: Feature
    target: Feature
    stencil: tuple[int, ...]


@dataclass(frozen=True, eq=False)
class Model:
    """A spec, understood."""

    name: str
    domain: str
    group: str
    layers: tuple[Layer, ...]
