"""Names for groups and their elements, found from matrices or permutations.

Only words depend on the floats here. Nothing that a layer computes does.
"""

from collections import Counter
from collections.abc import Iterator, Mapping, Sequence
from functools import lru_cache
from itertools import islice
from math import acos, degrees, factorial, prod
from typing import TypeAlias

import numpy as np
from numpy.typing import NDArray

Floats: TypeAlias = NDArray[np.float64]
Moves: TypeAlias = tuple[tuple[int, int], ...]
"""A permutation, as the pairs (point, image) that differ."""

MOST_LISTED = 240
AXES_OF_SPACE = 3
UNNAMED = "unnamed"

_MOST_POINTS_LISTED = 64
_BY_ELEMENT_ORDERS = {  # how many elements have order 1, 2, 3, ...
    (1, 3): "C2 x C2",
    (1, 7): "C2 x C2 x C2",
    (1, 1, 0, 6): "Q8",
    (1, 3, 0, 4): "C4 x C2",
    (1, 11, 0, 4): "D4 x C2",
    (1, 3, 2): "S3",
    (1, 3, 8): "A4",
    (1, 9, 8, 6): "S4",
    (1, 15, 20, 0, 24): "A5",
    (1, 25, 20, 30, 24, 20): "S5",
    (1, 7, 8, 0, 0, 8): "A4 x C2",
    (1, 19, 8, 12, 0, 8): "S4 x C2",
    (1, 31, 20, 0, 24, 20, 0, 0, 0, 24): "A5 x C2",
}


def products(generators: Sequence[Floats]) -> Iterator[tuple[tuple[int, ...], Floats]]:
    """Yield each element of a group with a shortest word for it, the identity first."""

    def key(element: Floats) -> bytes:
        return bytes((element.round(6) + 0.0).data)

    found: list[tuple[tuple[int, ...], Floats]] = [
        ((), np.eye(max(map(len, generators), default=1)))
    ]
    seen = {key(found[0][1])}
    for word, element in found:
        yield word, element
        for number, generator in enumerate(generators):
            if key(product := element @ generator) not in seen:
                seen.add(key(product))
                found.append(((*word, number), product))


def group_name(generators: Sequence[Floats], order: int, *, spatial: bool) -> str:
    """Name a group. One that moves space gets Cn or Dn in the plane, and Schoenflies' in 3-D."""
    if order > MOST_LISTED:
        return UNNAMED
    elements = _listed(generators)
    if not spatial:
        return _abstract_name(elements)
    rotations = [g for g in elements if np.linalg.det(g) > 0]
    if len(elements[0]) < AXES_OF_SPACE:
        return f"{'C' if len(rotations) == len(elements) else 'D'}{len(rotations)}"
    fold = max(map(_order, rotations))
    family = {1: "C", 2: "D"}.get(len(rotations) // fold) or {3: "T", 4: "O", 5: "I"}[fold]
    name = f"{family}{fold}" if family in "CD" else family
    improper = Counter(element_name(g) for g in elements if np.linalg.det(g) < 0)
    if not improper:
        return name
    if family == "D":
        return name + ("h" if improper["mirror"] > fold else "d")
    if family != "C":
        return name + ("h" if improper["inversion"] else "d")
    if fold == 1:
        return "Cs" if improper["mirror"] else "Ci"
    return {0: f"S{2 * fold}", 1: f"{name}h", fold: f"{name}v"}[improper["mirror"]]


def element_name(element: Floats) -> str:
    """Say what a matrix does to space. Its axes need not be orthogonal."""
    axes, sign = len(element), 1 if np.linalg.det(element) > 0 else -1
    if axes > AXES_OF_SPACE:
        return "symmetry"
    cosine = (np.trace(element) + AXES_OF_SPACE - axes - sign) / 2
    angle = round(degrees(acos(np.clip(cosine, -1, 1))), 2)
    if sign > 0:
        return f"rotation by {angle:g} degrees" if angle else "identity"
    return {0: "mirror", 180: "inversion"}.get(round(angle), f"rotoreflection by {angle:g} degrees")


def permutation_group_name(generators: Sequence[Moves], order: int) -> str:
    """Name a group of any order from its parts. "A : B" is a semidirect product."""
    name, size = _product(generators)
    return name if size == order else UNNAMED


def cycles(images: Mapping[int, int]) -> str:
    """Write a permutation in cycle notation."""
    text, left = "", {i: j for i, j in sorted(images.items()) if i != j}
    while left:
        cycle = [next(iter(left))]
        while (image := left.pop(cycle[-1])) != cycle[0]:
            cycle.append(image)
        text += f"({' '.join(map(str, cycle))})"
    return text


def _product(generators: Sequence[Moves]) -> tuple[str, int]:
    """Return the name and order of a product of parts that move different points."""
    parts: list[tuple[set[int], list[Moves]]] = []
    for generator in generators:
        points, members = {point for point, _ in generator}, [generator]
        for other in [part for part in parts if part[0] & points]:
            parts.remove(other)
            points, members = points | other[0], other[1] + members
        parts.append((points, members))
    factors = []
    for points, members in parts:
        place = {point: number for number, point in enumerate(sorted(points))}
        factors.append(_factor(tuple(tuple((place[i], place[j]) for i, j in g) for g in members)))
    names = [name for name, _ in sorted(factors, key=lambda factor: (-factor[1], factor))]
    names = [_bracketed(name, ":") if len(names) > 1 else name for name in names]
    return " x ".join(names) or "C1", prod(size for _, size in factors)


@lru_cache(4096)
def _factor(generators: tuple[Moves, ...]) -> tuple[str, int]:
    """Return a name and the order, or 0 for a group that has no name here."""
    size = 1 + max(point for g in generators for point, _ in g)
    swaps = [g[0] for g in generators if len(g) == 2]
    # A swap, with a cycle in which its two points are adjacent, gives all orders of that cycle.
    shuffles = [
        g
        for g in generators
        if any((a, b) in g or (b, a) in g for a, b in swaps) and cycles(dict(g)).count("(") == 1
    ]
    if size > 2 and size in map(len, shuffles):
        return f"S{size}", factorial(size)
    if size <= _MOST_POINTS_LISTED:
        matrices = [np.eye(size)[[dict(g).get(i, i) for i in range(size)]] for g in generators]
        elements = _listed(matrices)
        if len(elements) <= MOST_LISTED and (name := _abstract_name(elements)) != UNNAMED:
            return name, len(elements)
    if not 0 < len(shuffles) < len(generators):
        return UNNAMED, 0
    inner, outer = _product(shuffles), _product([g for g in generators if g not in shuffles])
    return f"{_bracketed(inner[0])} : {_bracketed(outer[0])}", inner[1] * outer[1]


def _bracketed(name: str, sign: str = " ") -> str:
    return f"({name})" if sign in name else name


def _listed(generators: Sequence[Floats]) -> list[Floats]:
    return [element for _, element in islice(products(generators), MOST_LISTED + 1)]


def _order(element: Floats) -> int:
    power, order = element, 1
    while abs(power - np.eye(len(element))).max() > 1e-6:
        power, order = power @ element, order + 1
    return order


def _abstract_name(elements: Sequence[Floats]) -> str:
    orders, size = Counter(map(_order, elements)), len(elements)
    if size in orders:
        return f"C{size}"
    half = size / 2
    is_dihedral = half in orders and orders[2] == half + (half % 2 == 0)
    counts = tuple(orders[order] for order in range(1, max(orders) + 1))
    return _BY_ELEMENT_ORDERS.get(counts, f"D{size // 2}" if is_dihedral else UNNAMED)
