"""The square grid: every pixel is one class of node, and edges are stencil offsets."""

from dataclasses import replace
from math import prod

from ...algebra import representations
from ...algebra.groupoids import NodeClass
from ...algebra.groups import FiniteGroup
from ...algebra.irreps import irreps
from ...spec import Spec, Value
from ..features import read_feature
from ..model import Layer, Model
from .point_groups import GENERATORS, irrep_name
from .stencils import preserves, stencil_groupoid

AXES = 2
MAX_SIZE = 63
MAX_KERNEL_ENTRIES = 2**19


def describe(spec: Spec) -> Model:
    """Read a grid spec."""
    keys = spec.domain.keys({"type": "grid", "group": "D4"}, ["dims", "lattice"])
    if "dims" in keys:
        keys["dims"].integer(AXES, AXES)
    if "lattice" in keys:
        keys["lattice"].choice("lattice", ["square"])
    group_name = keys["group"].choice("group", GENERATORS)
    group = FiniteGroup(GENERATORS[group_name], AXES)
    pixel = NodeClass("pixel", group.generators)

    named_irreps = sorted(
        (replace(irrep, name=irrep_name(irrep, group)) for irrep in irreps(group)),
        key=lambda irrep: irrep.name,
    )
    standard = (
        representations.trivial(),
        representations.regular(group),
        representations.vector(AXES),
        representations.pseudoscalar(),
    )
    features = {feature.name: feature for feature in (*standard, *named_irreps)}

    layers = []
    entries = 0
    for layer in spec.layers:
        settings = layer.settings.keys({"in": "regular", "out": "regular", "size": "3"})
        source, target = (read_feature(settings[end], features, pixel) for end in ("in", "out"))
        stencil = _read_stencil(settings["size"], group, group_name)
        entries += prod(stencil) * source.at(pixel).dimension * target.at(pixel).dimension
        if entries > MAX_KERNEL_ENTRIES:
            layer.key.fail(
                f"with {layer.name}, the kernels have {entries:,} entries (taps x in x out "
                f"components), over the limit of {MAX_KERNEL_ENTRIES:,} for a spec. "
                "Use smaller stencils or shorter sums, or split the spec."
            )
        groupoid = stencil_groupoid(stencil, pixel, group, tuple(named_irreps))
        layers.append(Layer(layer.name, layer.key, groupoid, source, target, stencil))
    return Model(spec.name, "grid", group_name, tuple(layers))


def _read_stencil(value: Value, group: FiniteGroup, group_name: str) -> tuple[int, ...]:
    sizes = tuple(item.integer(1, MAX_SIZE) for item in value.items())
    if not value.is_list():
        return sizes * AXES
    if len(sizes) != AXES:
        value.fail(f"found a list of {len(sizes)}, expected one size or [height, width].")
    if not preserves(group, sizes):
        value.fail(
            f"found {list(sizes)}, but {group_name} swaps the axes, so the stencil must be "
            f"square. Try 'size: {max(sizes)}'."
        )
    return sizes
