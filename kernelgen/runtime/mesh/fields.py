"""Features of meshes, field by field, and how they follow a change of gauges."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import cache
from math import cos, sin
from numbers import Integral
from typing import Any, Self

import torch
from torch import Tensor

from .. import fields
from ..framed.frames import plane_frames
from ..framed.plan import Irrep, Side
from ..plan import Feature, Matrix, Summand
from .geometry import determinants

_SCALAR = Irrep("0", 0, False, 1)


@dataclass(frozen=True)
class Order(Summand):
    """A summand that knows its matrix for any element."""

    irrep: Irrep


def _matrices(irrep: Irrep, has_mirrors: bool) -> tuple[Matrix, ...]:
    """The identity, a turn by one radian, whose powers are dense, and perhaps the mirror."""
    c, s = cos(irrep.degree), sin(irrep.degree)
    plane = ((1, 0), (0, 1)), ((c, -s), (s, c)), ((1, 0), (0, -1))
    line = ((1,),), ((1,),), ((-1 if irrep.is_pseudo else 1,),)
    return (plane if irrep.degree else line)[: 2 + has_mirrors]


@cache
def feature_of(irreps: tuple[Irrep, ...], has_mirrors: bool) -> Feature:
    """Return a sum of irreps as norms and nonlinearities take it."""
    summands = (
        Order(i.name, _matrices(i, has_mirrors), () if i.degree or i.is_pseudo else ((1,),), i)
        for i in irreps
    )
    return Feature(_matrices(Irrep("1", 1, False, 2), has_mirrors), tuple(summands))


def turns_of(element: Any, has_mirrors: bool, count: int, like: Tensor) -> Tensor:
    """Read one change of gauge, or one for each of `count` vertices, as matrices [count, 2, 2]."""
    if isinstance(element, Integral):
        listed = feature_of((), has_mirrors).elements
        if not 0 <= int(element) < len(listed):
            raise ValueError(f"expected an index into .elements or a float angle, got {element}")
        element = listed[int(element)]
    dtype = torch.promote_types(like.dtype, torch.float32)
    g = torch.as_tensor(element, dtype=dtype, device=like.device)
    if g.shape not in ((), (count,), (2, 2), (count, 2, 2)):
        raise ValueError(
            f"expected an angle or a 2 x 2 matrix, or one for each of {count} vertices, got the "
            f"shape {list(g.shape)}"
        )
    if g.dim() < 2:
        angles = g.expand(count)
        return orthogonal(angles.cos(), angles.sin(), None)
    g = g.expand(count, 2, 2)
    first = g[:, :, 0] / g[:, :, 0].norm(dim=1, keepdim=True)
    exact = orthogonal(first[:, 0], first[:, 1], (determinants(g) < 0) & has_mirrors)
    if not (is_member := ((g - exact).abs() < 1e-4).all((1, 2))).all():
        vertex = int((~is_member).nonzero()[0, 0])
        raise ValueError(
            f"expected a matrix of {'O2' if has_mirrors else 'SO2'}, got {g[vertex].tolist()} at "
            f"vertex {vertex}"
        )
    return exact


def orthogonal(cos: Tensor, sin: Tensor, mirrored: Tensor | None) -> Tensor:
    """Return the matrices [..., 2, 2] that have this first column."""
    return plane_frames(1, cos, sin, mirrored)[:, 2:].reshape(-1, 2, 2)


@dataclass(frozen=True, repr=False)
class FieldType(fields.FieldType):
    """`fields` copies of a feature, as [..., vertices, channels].

    The products of its few `elements` come as close as one likes to any in the group.
    """

    @property
    def axes(self) -> tuple[str, ...]:
        """No axis follows the channels."""
        return ()

    @property
    def has_mirrors(self) -> bool:
        """Whether the group is O(2)."""
        return len(self.feature.elements) > 2

    def scalars(self, fields: int) -> Self:
        """Return the type of fields of order 0."""
        return replace(self, feature=feature_of((_SCALAR,), self.has_mirrors), fields=fields)

    def representation(self, element: Any) -> Tensor:
        """Return the float64 matrix by which an angle or a matrix acts on one field."""
        like = torch.empty(0, dtype=torch.float64, device="cpu")
        return torch.block_diag(*(block[0] for block in self._blocks(element, 1, like)))  # type: ignore[no-any-return]

    def transform(self, x: Tensor, element: Any) -> Tensor:
        """Return `x` in the gauges of `mesh.transform(element)`.

        `element` is an angle or a matrix, one of those for each vertex, or an index of `elements`.
        """
        self.check(x, "transform")
        blocks = self._blocks(element, x.shape[-2], x)
        parts = torch.unflatten(x, -1, (self.fields, -1)).split([b.shape[1] for b in blocks], -1)
        turned = [
            (part[..., None, :] * block[:, None]).sum(-1)
            for part, block in zip(parts, blocks, strict=True)
        ]
        return torch.cat(turned, -1).flatten(-2).to(x.dtype)

    def check(self, x: Tensor, user: str, batched: bool = True) -> None:
        """Refuse a tensor that is not of this type. Any axes may lead."""
        if not isinstance(x, Tensor):
            raise TypeError(f"{user} expects a torch.Tensor, got {type(x).__name__}")
        if x.dim() < 2 or x.shape[-1] != self.size:
            raise ValueError(
                f"{user} expects a shape [vertices, {self.size}] ({self} is {self.size} channels), "
                f"got {list(x.shape)}"
            )

    def _blocks(self, element: Any, count: int, like: Tensor) -> list[Tensor]:
        summands: Sequence[Any] = self.feature.summands
        side = Side(tuple(part.irrep for part in summands), (), 2)
        g = turns_of(element, self.has_mirrors, count, like)
        degree = max(irrep.degree for irrep in side.irreps)
        table = plane_frames(degree, g[:, 0, 0], g[:, 1, 0], determinants(g) < 0)
        return [
            table.narrow(1, side.column(i), i.size**2).reshape(-1, i.size, i.size)
            for i in side.irreps
        ]
