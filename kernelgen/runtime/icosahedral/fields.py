"""Field types on the icosahedral grid, and how the solid's symmetries move them."""

from dataclasses import dataclass
from numbers import Integral
from typing import Any

import numpy as np
import torch
from torch import Tensor

from .. import fields
from .geometry import grid, level_of, symmetries
from .plan import CorneredFeature


@dataclass(frozen=True, repr=False)
class FieldType(fields.FieldType):
    """`fields` copies of a feature, each in its vertex's frame, as [batch, channels, vertices]."""

    feature: CorneredFeature

    @property
    def axes(self) -> tuple[str, ...]:
        """The name of the axis that follows the channels."""
        return ("vertices",)

    @property
    def elements(self) -> tuple[Tensor, ...]:
        """The 60 rotations of the icosahedron, or for D6 its 120 symmetries, as 3x3 matrices."""
        return torch.tensor(symmetries(len(self.feature.elements) > 6), device="cpu").unbind()

    def representation(self, element: Any) -> Tensor:
        """Return the float64 matrix on a flat vertex's field of r^k m^b, given as k + 6 b.

        A symmetry of the solid has no one matrix, since it turns each vertex's frame differently.
        """
        count = len(self.feature.elements)
        if not (isinstance(element, Integral) and 0 <= int(element) < count):
            raise ValueError(f"expected r^k m^b as k + 6 b, below {count}, got {element!r}")
        return torch.from_numpy(self.feature.matrices()[int(element)])

    def check(self, x: Tensor, user: str, batched: bool = True) -> None:
        """Refuse a tensor that is not of this type, or whose vertices are no level's."""
        super().check(x, user, batched)
        level_of(x.shape[-1], user)
        if not x.is_floating_point():
            raise TypeError(f"{user} expects floats, got {x.dtype}. Convert them with .float().")

    def transform(self, x: Tensor, element: Any) -> Tensor:
        """Move the vertices of `x` and mix its channels. `element` is a matrix or its index."""
        self.check(x, "transform", batched=False)
        symmetry, whole = (
            self.elements[self._index(element)].numpy(),
            grid(level_of(x.shape[-1], "")),
        )
        images, turns = whole.moved(symmetry)
        flat, corner = self.feature.matrices(), np.array(self.feature.corner, float)
        corner += np.eye(self.feature.dimension) - corner[0]  # what a corner lacks stays as it is
        changes = (
            turns + whole.sides * (np.linalg.det(symmetry) < 0) + len(flat) * (whole.sides == 5)
        )
        origins = images.argsort()
        matrices = torch.from_numpy(np.concatenate([flat, corner])[changes[origins]]).to(x)
        moved = x[..., torch.from_numpy(origins)].unflatten(
            -2, (self.fields, self.feature.dimension)
        )
        return torch.einsum("vij,...jv->...iv", matrices, moved).reshape(x.shape)
