"""Canonical forms and automorphisms. This is the only module that uses igraph."""

from math import factorial, prod
from typing import Any

import igraph
import numpy as np

from .arrays import Array
from .shapes import Shape
from .topology import reverse


class Labelling:
    """A shape as a graph with coloured vertices.

    Twins, which are interchangeable in every order, become one vertex: a search among them takes
    time that grows with the cube of their number.
    """

    def __init__(self, shape: Shape) -> None:
        matrix = shape.matrix()
        kinds = list(zip(shape.marks.tolist(), shape.labels.tolist(), strict=True))
        even = sorted(link for link in set(shape.links[:, 2].tolist()) if link == reverse(link))
        self._size = len(kinds)
        self._twins = _twins(matrix, kinds, [0, *even])
        colours: list[tuple[int, ...]] = [
            (*kinds[twins[0]], len(twins), int(matrix[twins[0], twins[-1]]))
            for twins in self._twins
        ]
        firsts = [twins[0] for twins in self._twins]
        links = np.triu(matrix[firsts][:, firsts])
        edges = []
        for i, j, link in np.c_[np.argwhere(links), links[links > 0]].tolist():
            if link in even[:1]:
                edges.append((i, j))
            else:  # igraph colours no edges, so a path through two more vertices stands in
                edges += [
                    (i, len(colours)),
                    (len(colours), len(colours) + 1),
                    (len(colours) + 1, j),
                ]
                colours += [(-1, link), (-1, reverse(link))]
        numbers = {colour: number for number, colour in enumerate(sorted(set(colours)))}
        self._colours = [numbers[colour] for colour in colours]
        self._graph: Any = igraph.Graph(len(colours), edges)

    def canonical_order(self) -> Array:
        """Return the order of the members in which isomorphic shapes are equal."""
        # Versions of igraph differ on the permutation's direction, but each follows its own.
        self._graph.vs["twins"] = self._twins + [[]] * (len(self._colours) - len(self._twins))
        canonical = self._graph.permute_vertices(
            self._graph.canonical_permutation(color=self._colours)
        )
        return np.array([member for twins in canonical.vs["twins"] for member in twins])

    def generators(self) -> list[Array]:
        """Return permutations of the members that generate the automorphisms."""
        moves = [
            (np.concatenate(self._twins), np.concatenate([self._twins[to] for to in images]))
            for found in self._graph.automorphism_group(color=self._colours)
            for images in [found[: len(self._twins)]]
        ]
        for twins in map(np.array, self._twins):
            moves += [(twins[:2], twins[1::-1])] * (len(twins) > 1)
            moves += [(twins, np.roll(twins, -1))] * (len(twins) > 2)
        generators = [np.arange(self._size) for _ in moves]
        for generator, (members, images) in zip(generators, moves, strict=True):
            generator[members] = images
        return generators

    def automorphisms(self) -> int:
        """Return the order of the group."""
        among_twins = prod(factorial(len(twins)) for twins in self._twins)
        return int(self._graph.count_automorphisms(color=self._colours)) * among_twins


def canonical(shape: Shape) -> tuple[bytes, Array]:
    """Return what isomorphic shapes, and only they, have in common, and the order that shows it."""
    order = Labelling(shape).canonical_order()
    return shape.reordered(order).certificate(), order


def _twins(matrix: Array, kinds: list[tuple[int, int]], links: list[int]) -> list[list[int]]:
    """Group members whose rows are equal, given that one of `links` joins them to each other."""
    groups: list[list[int]] = []
    alone = list(range(len(kinds)))
    for link in links:
        np.fill_diagonal(matrix, link)
        alike: dict[object, list[int]] = {}
        for member in alone:
            alike.setdefault((kinds[member], matrix[member].tobytes()), []).append(member)
        groups += [members for members in alike.values() if len(members) > 1]
        alone = [members[0] for members in alike.values() if len(members) == 1]
    np.fill_diagonal(matrix, 0)
    return groups + [[member] for member in alone]


def layout(shape: Shape, start: Array | None = None) -> Array:
    """Return a place [members, 2] for each member in a drawing, moved from `start`."""
    graph = igraph.Graph(len(shape.roles), shape.links[:, :2].tolist())
    return np.array(
        graph.layout_kamada_kawai(seed=None if start is None else start.tolist()).coords
    )
