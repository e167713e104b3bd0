"""Grids in one to three dimensions: every pixel is one class of node, and edges are offsets."""

from collections.abc import Mapping
from functools import partial

from ...algebra.exact import entries, from_images, identity
from ...algebra.representations import Representation
from ...spec import Spec, Value
from ..features import Features
from ..model import Model
from ..numbers import Numbers
from ..own_features import OwnFeatures
from ..stencils import stencil_layers
from ..symmetries import Symmetry, declared
from .lattices import Lattice, check_generators, read_lattice, whole_matrices
from .steerable import describe_steerable

MAX_SIZE = {1: 1023, 2: 63, 3: 15}

_DNA = Representation("dna", 4, lambda g: identity(4) if g.det() > 0 else from_images([3, 2, 1, 0]))


def describe(spec: Spec) -> Model:
    """Read a grid spec."""
    keys = spec.domain.keys({"type": "grid"}, ["group", "generators", "dims", "lattice"])
    if "generators" in keys:
        keys["generators"] = whole_matrices(keys["generators"])
    lattice = read_lattice(keys)
    shape = partial(_read_stencil, lattice)
    if "generators" not in keys and "group" in keys and lattice.steers(keys["group"].text()):
        return describe_steerable(spec, keys["group"], lattice.axes, lattice.name, shape)
    declaration = declared(spec.domain, keys, lattice.groups, lattice.example)
    check_generators(declaration, lattice)
    own = OwnFeatures(spec.features, list(declaration.generators))
    symmetry = declaration.symmetry(Numbers(own.matrices()))
    extra = {"dna": _DNA} if lattice.axes == 1 else {}
    features = Features(symmetry, extra | own.defined(symmetry))
    layers = stencil_layers(spec, features, {"size": "3"}, shape, lattice.is_hexagonal)
    return Model(spec.name, "grid", symmetry.group.name, tuple(layers), lattice.name)


def _read_stencil(
    lattice: Lattice, settings: Mapping[str, Value], symmetry: Symmetry
) -> tuple[int, ...]:
    value, axes, group = settings["size"], lattice.axes, symmetry.group
    sizes = tuple(item.integer(1, MAX_SIZE[axes]) for item in value.items())
    if not value.is_list():
        sizes *= axes
    if len(sizes) != axes:
        sides = ", ".join(("depth", "height", "width")[-axes:] if axes > 1 else ["length"])
        value.fail(f"found a list of {len(sizes)}, expected one size or [{sides}].")
    if lattice.is_hexagonal and (sizes[0] != sizes[1] or sizes[0] % 2 == 0):
        value.fail(
            "a hexagonal stencil has one odd size: 3 for 7 taps, 5 for 19, and so on. "
            f"Try 'size: {max(sizes) | 1}'."
        )
    if any(sizes[i] != sizes[j] for g in group.generators for i, j in entries(g)):
        value.fail(
            f"found {list(sizes)}, but {group.name} swaps the axes, so the stencil must be "
            f"square. Try 'size: {max(sizes)}'."
        )
    return sizes
