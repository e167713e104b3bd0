"""The change of basis from an escnn field type's channels to ours.

It depends on the two types alone, so consecutive layers agree on it. Between permutation
representations it is a permutation, so pointwise functions commute with it.
"""

from collections import Counter
from collections.abc import Iterator
from typing import Any, NamedTuple

import numpy as np

from ..plan import Feature, Sparse
from .groups import ROUNDING, Array, matched_elements, tensor_axes

_MOST_MEANS = 500


class _Part(NamedTuple):
    """Components of a field that the group mixes only with each other."""

    name: str
    components: list[int]
    matrices: Array


class Basis(NamedTuple):
    """Our channels are `matrix` times escnn's, and make up this many `fields`."""

    fields: int
    matrix: Sparse
    inverse: Sparse


def change_of_basis(feature: Feature, escnn_type: Any) -> Basis:
    """Send escnn's nth part of each kind to our nth part of that kind."""
    feature = feature.whole() if hasattr(feature, "whole") else feature  # which is steerable
    elements = matched_elements(feature, escnn_type.gspace)
    kinds: list[list[_Part]] = []
    for part in _our_parts(feature):
        same = next((kind for kind in kinds if _intertwiner(kind[0], part) is not None), None)
        if same is None:
            kinds.append(same := [])
        same.append(part)

    def matched(part: _Part) -> tuple[_Part, int, list[tuple[Array, Array]]]:
        for number, kind in enumerate(kinds):
            maps = [m for ours in kind if (m := _intertwiner(ours, part)) is not None]
            if maps:
                return part, number, [(m, np.linalg.inv(m)) for m in maps]
        raise ValueError(
            f"escnn's {part.name} fields match no summand of the feature {feature.name!r}. "
            f"{_describe(part)} Give the spec a feature with each of escnn's kinds of field."
        )

    known: dict[int, list[tuple[_Part, int, list[tuple[Array, Array]]]]] = {}
    forward: list[tuple[int, int, float]] = []
    backward: list[tuple[int, int, float]] = []
    counts, start = Counter[int](), 0
    for field in escnn_type.representations:
        if id(field) not in known:
            matrices = np.array([field(g) for g in elements])
            known[id(field)] = [matched(part) for part in _parts(field.name, matrices)]
        for part, number, maps in known[id(field)]:
            copy, place = divmod(counts[number], len(maps))
            counts[number] += 1
            ours = [copy * feature.dimension + i for i in kinds[number][place].components]
            theirs = [start + i for i in part.components]
            forward += _entries(maps[place][0], ours, theirs)
            backward += _entries(maps[place][1], theirs, ours)
        start += field.size

    fields = start // feature.dimension
    if any(counts[number] != fields * len(kind) for number, kind in enumerate(kinds)):
        found, wanted = (
            " + ".join(f"{n} x {kind[0].name}" for n, kind in zip(numbers, kinds, strict=True))
            for numbers in ([counts[n] for n in range(len(kinds))], map(len, kinds))
        )
        raise ValueError(
            f"escnn's type holds {found}, which is no multiple of this feature's {wanted}. "
            "Give the spec a feature with escnn's proportions, such as '2 * trivial + regular'."
        )
    return Basis(fields, Sparse.of(forward, (start, start)), Sparse.of(backward, (start, start)))


def _our_parts(feature: Feature) -> Iterator[_Part]:
    start = 0
    for summand in feature.summands:
        matrices = np.array([summand.matrices[g] for g in range(len(feature.elements))], float)
        for part in _parts(summand.name, matrices):
            yield part._replace(components=[start + i for i in part.components])
        start += summand.dimension


def _parts(name: str, matrices: Array) -> Iterator[_Part]:
    """Split a field as far as its components allow: C8's regular is two of C4's."""
    touches = np.abs(matrices).max(0) > ROUNDING
    left = np.ones(len(touches), bool)
    while left.any():
        members = touches[left.argmax()]
        while (grown := touches[members].any(0)).sum() > members.sum():
            members = grown
        left &= ~members
        yield _Part(name, np.flatnonzero(members).tolist(), matrices[:, members][:, :, members])


def _is_permutation(part: _Part) -> bool:
    return bool(np.minimum(np.abs(part.matrices), np.abs(part.matrices - 1)).max() < ROUNDING)


def _intertwiner(ours: _Part, theirs: _Part) -> Array | None:
    """Return an invertible T with `ours(g) T = T theirs(g)`, if there is one of the right kind."""
    a, b, size = ours.matrices, theirs.matrices, len(ours.components)
    if a.shape != b.shape or _is_permutation(ours) != _is_permutation(theirs):
        return None
    if np.abs(np.einsum("gii->g", a - b)).max() > size * ROUNDING:
        return None
    if _is_permutation(ours):
        # Our first component goes to escnn's first that the same elements keep in place.
        fits = np.flatnonzero((np.einsum("gii->ig", b).round() == a[:, 0, 0]).all(1))
        return (a[:, :, 0].T @ b[:, :, fits[0]].round() > 0) * 1.0 if len(fits) else None
    # Any matrix averages to an intertwiner. The first two keep vectors and equal bases as they are.
    inverses = np.linalg.inv(b)
    for seed in (tensor_axes(size), np.eye(size), np.cos(np.arange(size**2) ** 2.0)):
        mean = _averaged(a, seed.reshape(size, size), inverses)
        left, stretches, right = np.linalg.svd(mean)
        if stretches.min() > 100 * ROUNDING:
            # Where it can, T keeps lengths, as norm nonlinearities need.
            nearest: Array = left @ right
            return nearest if np.abs(a @ nearest - nearest @ b).max() < ROUNDING else mean
    return None


def _averaged(left: Array, matrix: Array, right: Array) -> Array:
    """One mean is enough for a whole group. Over a sample of one, repeated means tend to that."""
    for _ in range(_MOST_MEANS):
        before, matrix = matrix, (left @ matrix @ right).mean(0)
        if np.abs(matrix - before).max() < 1e-14:
            break
    return matrix


def _describe(part: _Part) -> str:
    how = "permutes" if _is_permutation(part) else "does not just permute"
    return f"They hold a part of {len(part.components)} components, which the group {how}."


def _entries(matrix: Array, rows: list[int], columns: list[int]) -> list[tuple[int, int, float]]:
    places = np.argwhere(np.abs(matrix) > 1e-14).tolist()
    return [(rows[i], columns[j], float(matrix[i, j])) for i, j in places]
