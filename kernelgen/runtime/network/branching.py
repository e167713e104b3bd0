"""The canonical change of basis from a feature to copies of a subgroup's feature.

Checkpoints depend on every choice here, and docs/networks.md states them.
"""

from collections.abc import Iterator, Sequence
from itertools import accumulate
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from ..plan import Feature, Summand
from .parts import Array, metric_root

_ZERO = 1e-8


class _Block(NamedTuple):
    """A summand at its place in a field, and the numbers of the subgroup's elements in it."""

    summand: Summand
    span: slice
    elements: Sequence[int]

    def matrices(self) -> Iterator[Array]:
        return (np.asarray(self.summand.matrices[g], float) for g in self.elements)


def change_of_basis(source: Feature, target: Feature) -> Array:
    """Return the matrix from one field of `source` to as many of `target` as it fills."""
    inside = _places(source, target)
    size, (copies, rest) = source.dimension, divmod(source.dimension, target.dimension)
    refusal = ValueError(
        f"under the subgroup, a field of {source.name!r} is no whole number of fields of "
        f"{target.name!r}. Restrict to a feature with the same irreps, in the same proportions."
    )
    if rest:
        raise refusal
    pairs = ((source.matrix(g), target.matrix(h)) for h, g in enumerate(inside))
    if all(_are_close(old, np.kron(np.eye(copies), new)) for old, new in pairs):
        return np.eye(size)
    old, new = (
        _blocks(source.summands, inside),
        _blocks(target.summands * copies, range(len(inside))),
    )
    if not _are_close(_characters(old), _characters(new)):
        raise refusal
    change = np.zeros((size, size))
    _pair_orbits(change, old, new)
    _pair_summands(change, old, new)
    if change.sum() < size:
        change += _isometry(old, new, change.sum(0) == 0, change.sum(1) == 0)
    whole = change.round()
    return np.where(abs(change - whole) < 1e-14, whole, change)


def _are_close(first: NDArray[Any], second: NDArray[Any]) -> bool:
    return first.shape == second.shape and bool(abs(first - second).max() < _ZERO)


def _places(source: Feature, target: Feature) -> list[int]:
    """Find the subgroup's elements among the group's."""
    whole, places = np.array(source.elements, float), []
    for element in np.array(target.elements, float):
        fits = element.shape == whole.shape[1:]
        found = np.flatnonzero(abs(whole - element).max((1, 2)) < _ZERO).tolist() if fits else []
        if not found:
            raise ValueError(
                f"Restrict expects the type of a subgroup, but its element {element.tolist()} is "
                f"none of the input's {len(whole)}."
            )
        places.append(found[0])
    return places


def _blocks(summands: Sequence[Summand], elements: Sequence[int]) -> list[_Block]:
    ends = accumulate(part.dimension for part in summands)
    return [
        _Block(part, slice(end - part.dimension, end), elements)
        for part, end in zip(summands, ends, strict=True)
    ]


def _characters(blocks: list[_Block]) -> Array:
    total: Array = np.sum([[matrix.trace() for matrix in b.matrices()] for b in blocks], 0)
    return total


def _images(blocks: list[_Block]) -> dict[int, NDArray[np.int64]]:
    """Return, for each component that is only permuted, where each element takes it."""
    return {
        block.span.start + component: block.span.start + images
        for block in blocks
        if block.summand.is_permutation
        for component, images in enumerate(np.array([m.argmax(0) for m in block.matrices()]).T)
    }


def _pair_orbits(change: Array, old: list[_Block], new: list[_Block]) -> None:
    """Give each new orbit's first component the first free old one with the same stabiliser."""
    free = _images(old)
    for row, rows in _images(new).items():
        if not change[row].any():
            fits = (c for c, images in free.items() if ((images == c) == (rows == row)).all())
            if (column := next(fits, None)) is not None:
                change[rows, free[column]] = 1
                for used in set(free[column].tolist()):
                    del free[used]


def _pair_summands(change: Array, old: list[_Block], new: list[_Block]) -> None:
    """Copy to each new summand that is still empty the first free one with the same matrices."""
    for block in new:
        for other in old:
            is_free = not (change[block.span].any() or change[:, other.span].any())
            if is_free and all(map(_are_close, block.matrices(), other.matrices())):
                change[block.span, other.span] = np.eye(block.summand.dimension)
                break


class _Side:
    """One feature in orthonormal coordinates, and the projection onto what is still free in it."""

    def __init__(self, blocks: list[_Block], is_free: NDArray[Any]) -> None:
        self.free, self.root = np.diag(is_free.astype(float)), np.eye(len(is_free))
        self._actions = []
        for block in blocks:
            if is_free[block.span].any():
                matrices = np.array(list(block.matrices()))
                if (root := metric_root(block.summand)) is not None:
                    self.root[block.span, block.span] = root
                    matrices = root @ matrices @ np.linalg.inv(root)
                self._actions.append((block.span, matrices))

    def orbits(self) -> Iterator[Array]:
        """Yield [component, element] for the free part of each axis that has one."""
        for vector in self.free[self.free.diagonal() > _ZERO]:
            orbit = np.zeros((len(vector), len(self._actions[0][1])))
            for span, matrices in self._actions:
                orbit[span] = (matrices @ vector[span]).T
            yield orbit / np.linalg.norm(vector)


def _isometry(
    old: list[_Block], new: list[_Block], columns: NDArray[Any], rows: NDArray[Any]
) -> Array:
    """Join what is left, by the orthogonal part of the mean of (g u)(g v)^T for axes u and v."""
    source, target = _Side(old, columns), _Side(new, rows)
    total = np.zeros_like(source.free)
    while (orbit := next(target.orbits(), None)) is not None:
        basis, small = np.linalg.qr(orbit)
        means = (small @ other.T / orbit.shape[1] for other in source.orbits())
        mean = next(mean for mean in means if np.linalg.norm(mean) > _ZERO)
        left, values, right = np.linalg.svd(mean, full_matrices=False)
        kept = values > values[0] * 1e-3  # weaker directions would carry their rounding errors
        left, right = basis @ left[:, kept], right[kept]
        total += left @ right
        target.free -= left @ left.T
        source.free -= right.T @ right
    change: Array = np.linalg.inv(target.root) @ total @ source.root
    return change
