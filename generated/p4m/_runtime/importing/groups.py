"""Match a group's elements with escnn's, by what they do to space."""

from collections.abc import Callable
from typing import Any

import numpy as np
from numpy.typing import NDArray

from ..plan import Feature

Array = NDArray[np.floating[Any]]

ROUNDING = 1e-6
"""escnn finds some of its matrices by numerical optimisation."""


def tensor_axes(axes: int) -> Array:
    """Return the matrix from escnn's (x, y, z) to a tensor's axes, which are (-z, -y, x)."""
    return np.diag([1.0] + [-1.0] * (axes - 1))[::-1]


def matched_elements(feature: Feature, space: Any) -> list[Any]:
    """Return escnn's element for each of ours.

    On a grid ours must have all of those that map pixels to pixels, such as C4 for escnn's C8.
    """
    ours, group = np.array(feature.elements, float), space.fibergroup
    elements = list(group.testing_elements())
    act = space.basespace_action if space.dimensionality else _in_default_space
    if (acted_on := len(act(elements[0]))) != ours.shape[1]:
        raise ValueError(
            f"escnn's {space.name} acts on {acted_on} axes, but this package's group on "
            f"{ours.shape[1]}."
        )
    axes = tensor_axes(acted_on)
    elements += [g for matrix in axes.T @ ours @ axes for g in _guesses(group, act, matrix)]
    matrices = axes @ np.array([act(g) for g in elements]) @ axes.T
    counts = [
        _count_exact(side) if space.dimensionality else len(side) for side in (matrices, ours)
    ]
    if counts[0] != counts[1]:
        which = " that map pixels to pixels" * bool(space.dimensionality)
        raise ValueError(
            f"escnn's {space.name} has {counts[0]} elements{which}, but this layer's group has "
            f"{counts[1]}. Give the spec the same group."
        )
    places = []
    for matrix in ours:
        distances = np.abs(matrices - matrix).max((1, 2))
        if distances.min() > ROUNDING:
            raise ValueError(
                f"escnn's {space.name} lacks this group's element {matrix.round(3).tolist()}, as "
                "it acts on the tensor's axes. Give the spec the same group, with the same "
                "mirrors and axes."
            )
        places.append(int(distances.argmin()))
    return [elements[place] for place in places]


def placed(escnn_type: Any, space: Any) -> Any:
    """Return a type that has no space as one on the gspace whose channels it follows."""
    if space is None:
        group = escnn_type.fibergroup
        if type(group).__name__ == "DihedralGroup" and not escnn_type.gspace.dimensionality:
            raise ValueError(
                f"with no space, {group.name} does not say where its mirrors lie. Pass space=, "
                "the gspace of the convolutions before it, or if there are none any of that group."
            )
        return escnn_type
    if getattr(space, "fibergroup", None) != escnn_type.fibergroup:
        raise ValueError(f"space must be a gspace of {escnn_type.fibergroup.name}, got {space!r}.")
    return space.type(*escnn_type.representations)


def _count_exact(matrices: Array) -> int:
    is_exact = np.abs(matrices - matrices.round()).max((1, 2)) < ROUNDING
    return len(np.unique(matrices[is_exact].round().astype(int), axis=0))


def _guesses(group: Any, act: Callable[[Any], Array], matrix: Array) -> list[Any]:
    """Return elements of a continuous group. If any acts by this matrix, one of these does."""
    kind, sign = type(group).__name__, round(np.linalg.det(matrix))
    if kind == "SO3":
        return [group.element(sign * matrix, "MAT")]
    if kind == "O3":
        return [group.element((int(sign < 0), sign * matrix), "MAT")]
    if kind not in ("SO2", "O2"):
        return []
    guesses = []
    for flip in range(1 + (kind == "O2")):
        turn = matrix @ act(group.element((flip, 0.0) if kind == "O2" else 0.0)).T
        angle = float(np.arctan2(turn[1, 0], turn[0, 0]))
        guesses += [group.element((flip, a) if kind == "O2" else a) for a in (angle, -angle)]
    return guesses


def _in_default_space(element: Any) -> Array:
    """Place an element with no space as escnn's grids do, so that `Linear` can follow them."""
    group = element.group
    kind = type(group).__name__
    if kind == "Octahedral":
        return np.array(element.to("MAT"))
    if kind == "Icosahedral":  # which stands the other of the two ways along the axes
        return np.array(element.to("MAT"))[::-1, ::-1]
    if kind != "CyclicGroup":
        raise ValueError(
            f"with no space, only escnn's cyclic, dihedral, octahedral and icosahedral groups "
            f"can be matched, got {group.name}."
        )
    cos, sin = np.cos(element.to("radians")), np.sin(element.to("radians"))
    return np.array([[cos, -sin], [sin, cos]])
