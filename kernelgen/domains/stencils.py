"""Layers whose edges are offsets that one finite group moves: those of grids, and linear ones."""

from collections.abc import Callable, Iterator, Mapping, Sequence
from fractions import Fraction
from itertools import product
from math import prod

import numpy as np

from ..algebra.groupoids import Feature, Groupoid, orbit_groupoid
from ..algebra.representations import Representation
from ..spec import Spec, Value
from .features import Features
from .model import Layer
from .symmetries import Symmetry

MAX_KERNEL_ENTRIES = 2**19

Offset = tuple[int, ...]
"""A source's position less its target's, in half pixels, so that even stencils are whole too."""

Shape = Callable[[Mapping[str, Value], Symmetry], tuple[int, ...]]
"""Reads the box of a layer's stencil from its keys."""


def stencil_layers(
    spec: Spec, features: Features, keys: Mapping[str, str], shape: Shape, is_hexagonal: bool
) -> Iterator[Layer]:
    """Read every layer. `keys` are those that it needs besides its features, with examples."""
    entries = 0
    subgroups: dict[str, Features] = {}
    for layer in spec.layers:
        settings = layer.settings.keys({"in": "regular", "out": "regular", **keys}, ["group"])
        own = features
        if subgroup := settings.get("group"):
            if subgroup.text("a subgroup") not in subgroups:
                subgroups[subgroup.text()] = features.restricted(subgroup)
            own = subgroups[subgroup.text()]
        source, target = own.read(settings["in"]), own.read(settings["out"])
        stencil, node = shape(settings, own.symmetry), own.symmetry.node
        entries = counted_entries(entries, layer.key, stencil, [source.at(node)], [target.at(node)])
        yield stencil_layer(
            layer.name, layer.key, own.symmetry, source, target, stencil, is_hexagonal
        )


def counted_entries(
    entries: int, key: Value, stencil: tuple[int, ...], *ends: Sequence[Representation]
) -> int:
    """Add a layer's entries to those of a spec's kernels, or refuse it."""
    entries += prod(stencil) * prod(sum(part.dimension for part in end) for end in ends)
    if entries > MAX_KERNEL_ENTRIES:
        key.fail(
            f"with {key.text()}, the kernels have {entries:,} entries (taps x in x out "
            f"components), over the limit of {MAX_KERNEL_ENTRIES:,} for a spec. "
            "Use smaller stencils or shorter sums, or split the spec."
        )
    return entries


def stencil_layer(
    name: str,
    place: Value,
    symmetry: Symmetry,
    source: Feature,
    target: Feature,
    stencil: tuple[int, ...],
    is_hexagonal: bool,
) -> Layer:
    """Describe one layer."""
    offsets = _offsets(stencil, is_hexagonal)
    groupoid = stencil_groupoid(list(offsets.values()), symmetry, is_hexagonal)
    cells = tuple(offsets) if len(offsets) < prod(stencil) else ()
    return Layer(name, place, groupoid, source, target, stencil, cells=cells)


def _offsets(stencil: tuple[int, ...], is_hexagonal: bool) -> dict[int, Offset]:
    """Return the offset of each cell of the box that has a tap."""
    box = enumerate(product(*(range(1 - size, size, 2) for size in stencil)))
    return {cell: at for cell, at in box if not is_hexagonal or abs(sum(at)) < stencil[0]}


def stencil_groupoid(offsets: list[Offset], symmetry: Symmetry, is_hexagonal: bool) -> Groupoid:
    """Classify a stencil's offsets.

    The order of the classes and their representatives are part of the checkpoint format:
    nearest first, then the greatest offset first, which also represents its class.
    """

    def precedence(offset: Offset) -> tuple[int, list[int]]:
        square = sum(x * x for x in offset) + (prod(offset) if is_hexagonal else 0)
        return square, [-x for x in offset]

    group, taps = symmetry.group, {offset: tap for tap, offset in enumerate(offsets)}
    images = [[0]] * len(group)
    if len(offsets) > 1:
        matrices = np.array([[[*map(int, row)] for row in g.to_list()] for g in group.elements])
        images = [
            [taps[*at] for at in moved] for moved in (offsets @ matrices.swapaxes(1, 2)).tolist()
        ]
    names = {
        taps[offset]: "(" + ", ".join(str(Fraction(x, 2)) for x in offset) + ")"
        if offset
        else "self"
        for offset in sorted(offsets, key=precedence)
    }
    centre = taps.get((0,) * len(offsets[0]))
    return orbit_groupoid(symmetry.node, group, symmetry.irreps, images, names, centre)
