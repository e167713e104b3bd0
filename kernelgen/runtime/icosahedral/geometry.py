"""The grid of one level: vertices, their rings of neighbours, their frames, and its symmetries.

Five charts of n x 2n vertices, n = 2^level, come first and the two poles last. A vertex's frame is
its ring, numbered anticlockwise. Everything is derived from the positions and the triangles.
"""

from functools import cache, cached_property
from itertools import product
from typing import Any, TypeAlias

import numpy as np
from numpy.typing import NDArray

from .lattice import DIRECTIONS

Array: TypeAlias = NDArray[Any]

CHARTS = 5
MAX_LEVEL = 10
COUNTS = tuple(10 * 4**level + 2 for level in range(MAX_LEVEL + 1))
"""The number of vertices at each level."""

_INWARD = DIRECTIONS.index((-1, 1))
"""The neighbour that lies in a vertex's own closed chart, wherever the vertex does."""


def level_of(count: int, user: str, least: int = 0, why: str = "") -> int:
    """Return the level that has this many vertices, or name the valid ones."""
    for level in range(least, MAX_LEVEL + 1):
        if count == COUNTS[level]:
            return level
    valid = ", ".join(map(str, COUNTS[least:]))
    levels = f"a level from {least} to {MAX_LEVEL}{why if least else ''}"
    raise ValueError(f"{user} expects the vertices of {levels}: {valid}. Got {count}.")


def _unit(vectors: Array) -> Array:
    unit: Array = vectors / np.sqrt((vectors**2).sum(-1, keepdims=True))
    return unit


def _closed_charts(level: int) -> Array:
    """Return the positions [chart, n + 1, 2n + 1, 3]. Each level halves the last one's edges."""
    angles = np.arange(2 * CHARTS) * np.pi / CHARTS
    belt = _unit(np.stack([2 * np.cos(angles), 2 * np.sin(angles), (-1.0) ** np.arange(10)], 1))
    upper, lower, pole = belt[::2], belt[1::2], np.tile([0.0, 0, 1], (CHARTS, 1))
    rows = [pole, np.roll(upper, -1, 0), np.roll(lower, -1, 0)], [upper, lower, -pole]
    points: Array = np.transpose(rows, (2, 0, 1, 3))
    for _ in range(level):
        fine = np.empty((CHARTS, 2 * points.shape[1] - 1, 2 * points.shape[2] - 1, 3))
        fine[:, ::2, ::2] = points
        fine[:, 1::2, ::2] = _unit(points[:, :-1] + points[:, 1:])
        fine[:, ::2, 1::2] = _unit(points[:, :, :-1] + points[:, :, 1:])
        fine[:, 1::2, 1::2] = _unit(points[:, 1:, :-1] + points[:, :-1, 1:])
        points = fine
    return points


class Grid:
    """`ring[v, k]` is v's neighbour k, of `sides[v]`. `back[v, k]` is v's number there."""

    def __init__(self, level: int) -> None:
        self.level, self.side = level, 2**level
        points = _closed_charts(level)
        owned = points[:, 1:, :-1].reshape(-1, 3)
        self.positions = np.concatenate([owned, points[:1, 0, 0], points[:1, -1, -1]])
        self.count = len(self.positions)
        self.charts = self._glued(points)
        self.corners = np.unique(self.charts[:, :: self.side, :: self.side])
        self.sides = np.full(self.count, 6)
        self.sides[self.corners] = 5
        self.ring = self._rings()
        self.back = np.stack(
            [self.place(self.ring[:, k], np.arange(self.count)) for k in range(6)], 1
        )

    def _glued(self, points: Array) -> Array:
        """Number the closed charts' points. Shared ones were computed alike, so they are equal."""
        numbers = np.full(points.shape[:3], -1)
        numbers[:, 1:, :-1] = np.arange(self.count - 2).reshape(CHARTS, self.side, -1)
        rim = [*numbers[:, -1, :-1].flat, *numbers[:, 1:, 0].flat, self.count - 2, self.count - 1]
        known = {tuple(self.positions[vertex]): vertex for vertex in rim}
        numbers[numbers < 0] = [known[tuple(point)] for point in points[numbers < 0]]
        return numbers

    @property
    def triangles(self) -> Array:
        """The faces, each anticlockwise."""
        c = self.charts
        upper = np.stack([c[:, :-1, :-1], c[:, 1:, :-1], c[:, :-1, 1:]], -1)
        lower = np.stack([c[:, 1:, :-1], c[:, 1:, 1:], c[:, :-1, 1:]], -1)
        return np.concatenate([upper, lower]).reshape(-1, 3)

    def _rings(self) -> Array:
        """Walk round each vertex, from triangle to triangle. A corner's sixth repeats its first."""
        faces = self.triangles
        keys = (faces * self.count + np.roll(faces, -1, 1)).ravel()
        order = keys.argsort()
        keys, following = keys[order], np.roll(faces, -2, 1).ravel()[order]
        poles = [self.charts[0, 1, 0], self.charts[0, -1, -2]]
        walk = [np.concatenate([self.charts[:, :-1, 1:].ravel(), poles])]
        for _ in range(5):
            walk.append(following[keys.searchsorted(np.arange(self.count) * self.count + walk[-1])])
        ring = np.stack(walk, 1).astype(np.int32)
        return np.where(self.sides[:, None] == 6, np.roll(ring, _INWARD, 1), ring)

    def place(self, vertices: Array, neighbours: Array) -> Array:
        """Return the number of each neighbour in a vertex's ring."""
        places: Array = (self.ring[vertices] == neighbours[..., None]).argmax(-1).astype(np.int8)
        return places

    @cached_property
    def coarse(self) -> Array:
        """The vertices of the level below, in its order."""
        return np.concatenate(
            [self.charts[:, 2::2, :-1:2].ravel(), [self.count - 2, self.count - 1]]
        )

    @cached_property
    def frames(self) -> Array:
        """[vertex, 2, 3]: the orthonormal tangents that best fit angles of 0 and 90 degrees."""
        angles = 2 * np.pi * np.arange(6) / self.sides[:, None]
        waves = np.stack([np.cos(angles), np.sin(angles)], 1) * (
            np.arange(6) < self.sides[:, None, None]
        )
        first, second = (waves @ self.positions[self.ring]).transpose(1, 0, 2)
        normals = self.positions
        # Turning the second back by a right angle treats both alike, so the fit is covariant.
        across = _unit(np.cross(normals, first + np.cross(second, normals)))
        return np.stack([np.cross(across, normals), across], 1)

    def moved(self, symmetry: Array) -> tuple[Array, Array]:
        """Return where a symmetry sends each vertex, and the number there of its neighbour 0."""
        if not self.level:
            images = (self.positions @ symmetry.T @ self.positions.T).argmax(1)
        else:
            below = grid(self.level - 1)
            coarse, turns = below.moved(symmetry)
            places = turns[:, None] + round(np.linalg.det(symmetry)) * np.arange(6)
            images = np.empty(self.count, np.int64)
            images[self.coarse] = moved = self.coarse[coarse]
            images[self.ring[self.coarse]] = self.ring[
                moved[:, None], places % below.sides[:, None]
            ]
        return images, self.place(images, images[self.ring[:, 0]])


grid = cache(Grid)


@cache
def symmetries(mirrors: bool) -> Array:
    """Return the 60 rotations, the identity first, and then with `mirrors` their negatives."""
    solid = grid(0)

    def basis(corner: int, neighbour: int) -> Array:
        a, b = solid.positions[[corner, solid.ring[corner, neighbour]]]
        across = _unit(np.cross(a, b))
        return np.stack([a, np.cross(across, a), across], 1)

    rotations = np.array([basis(*edge) @ basis(0, 0).T for edge in product(range(12), range(5))])
    return np.concatenate([rotations, -rotations]) if mirrors else rotations
