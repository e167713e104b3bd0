"""The groupoid of a stencil: an edge class for each orbit of offsets."""

from fractions import Fraction
from itertools import product

from ...algebra.exact import Matrix, entries
from ...algebra.groupoids import Edge, EdgeClass, Groupoid, Isomorphism, Move, NodeClass, Star
from ...algebra.groups import FiniteGroup
from ...algebra.representations import Representation

Offset = tuple[int, ...]
"""A source's position less its target's, in half pixels, so that even stencils are whole too."""


def preserves(group: FiniteGroup, stencil: tuple[int, ...]) -> bool:
    """Tell whether the group maps a box of this shape to itself."""
    return all(stencil[i] == stencil[j] for g in group.generators for i, j in entries(g))


def stencil_groupoid(
    stencil: tuple[int, ...],
    pixel: NodeClass,
    group: FiniteGroup,
    irreps: tuple[Representation, ...],
) -> Groupoid:
    """Classify a stencil's offsets.

    The order of the classes and their representatives are part of the checkpoint format:
    nearest first, then the greatest offset first, which also represents its class.
    """
    offsets = list(product(*(range(1 - size, size, 2) for size in stencil)))
    taps = {offset: tap for tap, offset in enumerate(offsets)}
    moves = tuple(
        tuple(Move(taps[image], g) for image in _images(g, offsets)) for g in group.elements
    )

    classes = []
    edges: dict[int, Edge] = {}
    for offset in sorted(offsets, key=lambda o: (sum(x * x for x in o), [-x for x in o])):
        tap = taps[offset]
        if tap in edges:
            continue
        orbit = [row[tap] for row in moves]
        stabiliser = group.subgroup(g for image, g in orbit if image == tap)
        edge_class = EdgeClass(
            name="(" + ", ".join(str(Fraction(x, 2)) for x in offset) + ")",
            kind="edge" if any(offset) else "node",
            source=pixel,
            target=pixel,
            automorphisms=tuple(Isomorphism(g, g) for g in stabiliser.generators),
            order=len(stabiliser),
        )
        classes.append(edge_class)
        for image, g in orbit:
            edges.setdefault(image, Edge(edge_class, Isomorphism(g, g)))
    star = Star(pixel, tuple(edges[tap] for tap in range(len(offsets))), group, irreps, moves)
    return Groupoid(tuple(classes), star)


def _images(element: Matrix, offsets: list[Offset]) -> list[Offset]:
    rows = [[int(value) for value in row] for row in element.to_list()]
    return [
        tuple(sum(a * x for a, x in zip(row, offset, strict=True)) for row in rows)
        for offset in offsets
    ]
