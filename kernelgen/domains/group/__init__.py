"""A finite group with no space: one node, whose message to itself is an equivariant linear map."""

from itertools import chain

from ...spec import Spec
from ..features import Features
from ..model import Model
from ..numbers import Numbers
from ..own_features import OwnFeatures
from ..stencils import stencil_layers
from ..symmetries import ANY_GROUP, declared


def describe(spec: Spec) -> Model:
    """Read a group spec."""
    keys = spec.domain.keys({"type": "group"}, ["group", "generators"])
    declaration = declared(spec.domain, keys, ANY_GROUP, "D4")
    own = OwnFeatures(spec.features, list(declaration.generators))
    symmetry = declaration.symmetry(Numbers(chain(declaration.matrices(), own.matrices())))
    features = Features(symmetry, own.defined(symmetry))
    layers = stencil_layers(spec, features, {}, lambda *_: (), is_hexagonal=False)
    return Model(spec.name, "group", symmetry.group.name, tuple(layers))
