"""Match a group's elements with escnn's, by what they do to space."""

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

    On a grid ours must be all of those that map pixels to pixels, such as C4 for escnn's C8.
    """
    ours, group = np.array(feature.elements, float), space.fibergroup
    elements = list(group.testing_elements())
    if space.dimensionality:
        matrices = np.array([space.basespace_action(g) for g in elements])
    else:
        matrices = np.array([_in_default_space(g) for g in elements])
    if matrices.shape[1:] != ours.shape[1:]:
        raise ValueError(
            f"escnn's {space.name} acts on {matrices.shape[1]} axes, but this package's group on "
            f"{ours.shape[1]}."
        )
    axes = tensor_axes(ours.shape[1])
    matrices = axes @ matrices @ axes.T
    if space.dimensionality:
        is_exact = np.abs(matrices - matrices.round()).max((1, 2)) < ROUNDING
        count = len(np.unique(matrices[is_exact].round().astype(int), axis=0))
        what = f"has {count} elements that map pixels to pixels"
    else:
        count, what = len(elements), f"has {len(elements)} elements"
    if count != len(ours):
        raise ValueError(
            f"escnn's {space.name} {what}, but this layer's group has {len(ours)}. "
            "Give the spec the same group."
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


def _in_default_space(element: Any) -> Array:
    """Place an element with no space as escnn's grids do, so that `Linear` can follow them."""
    group = element.group
    kind = type(group).__name__
    if kind == "Octahedral":
        return np.array(element.to("MAT"))
    if kind == "Icosahedral":  # which stands the other of the two ways along the axes
        return np.array(element.to("MAT"))[::-1, ::-1]
    if kind not in ("CyclicGroup", "DihedralGroup"):
        raise ValueError(
            f"with no space, only escnn's cyclic, dihedral, octahedral and icosahedral groups "
            f"can be matched, got {group.name}."
        )
    flip, angle = element.to("radians") if kind == "DihedralGroup" else (0, element.to("radians"))
    cos, sin = np.cos(angle), np.sin(angle)
    return np.array([[(-1) ** flip * cos, -sin], [(-1) ** flip * sin, cos]])
