"""The icosahedral grid: flat nodes with six neighbours, and twelve corners with five."""

from dataclasses import dataclass

from ...spec import Spec
from ..features import bounded_sum
from ..model import Layer, Model
from .features import CorneredFeature, Features
from .groupoid import Nodes, groupoid

MAX_COMPONENTS = 128


@dataclass(frozen=True, eq=False)
class IcosahedralLayer(Layer):
    """Its star is a flat node's. The corners' classes, if they are solved, follow the star's."""

    source: CorneredFeature
    target: CorneredFeature
    nodes: Nodes

    @property
    def extent(self) -> str:
        """The stencil, as messages name it."""
        return "one-ring" if self.stencil[0] > 1 else "pointwise"


def describe(spec: Spec) -> Model:
    """Read an icosahedral spec."""
    spec.refuse_features()
    keys = spec.domain.keys({"type": "icosahedral"}, ["group", "corners"])
    group = keys["group"].choice("group", ["C6", "D6"]) if "group" in keys else "C6"
    corners = keys["corners"].choice("value", ["solved", "zero"]) if "corners" in keys else "solved"
    nodes = Nodes.of(mirrors=group == "D6")
    features = Features(nodes, live_corners=corners == "solved")
    layers = []
    for layer in spec.layers:
        settings = layer.settings.keys({"in": "regular", "out": "regular"}, ["size"])
        source, target = (
            features.sum(bounded_sum(value, features.names, features.dimension, MAX_COMPONENTS))
            for value in (settings["in"], settings["out"])
        )
        has_ring = "size" not in settings or settings["size"].choice("size", ["3", "1"]) == "3"
        structure = groupoid(nodes, has_ring, corners == "solved")
        stencil = (len(structure.star.edges),)
        layers.append(
            IcosahedralLayer(layer.name, layer.key, structure, source, target, stencil, nodes)
        )
    return Model(spec.name, "icosahedral", group, tuple(layers))
