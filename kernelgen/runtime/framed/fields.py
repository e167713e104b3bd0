"""Features of points, laid out as in e3nn: summand by summand, each as [fields, components]."""

from collections.abc import Sequence
from dataclasses import dataclass
from math import cos, sin
from typing import Any

import torch
import torch.nn.functional as F
from torch import Tensor

from ..modules import whole_number
from .frames import frames_along, plane_frames
from .plan import Irrep, Side, Space


@dataclass(frozen=True)
class FieldType:
    """`fields[i]` copies of the irrep `summands[i]`, as [..., channels]."""

    space: Space
    summands: tuple[Irrep, ...]
    fields: tuple[int, ...]

    @staticmethod
    def of(space: Space, side: Side, name: str, fields: int | Sequence[int]) -> "FieldType":
        """Read one number of fields, or one for each summand."""
        counts = fields if isinstance(fields, Sequence) else [fields] * len(side.irreps)
        if isinstance(fields, str) or len(counts) != len(side.irreps):
            names = " + ".join(irrep.name for irrep in side.irreps)
            raise ValueError(
                f"{name} must be one number, or one for each of {names}, got {fields!r}"
            )
        return FieldType(space, side.irreps, tuple(whole_number(name, n, 1) for n in counts))

    def __repr__(self) -> str:
        return self.irreps

    @property
    def irreps(self) -> str:
        """The type as `e3nn.o3.Irreps` takes it."""
        return "+".join(
            f"{n}x{irrep.name}" for n, irrep in zip(self.fields, self.summands, strict=True)
        )

    @property
    def sizes(self) -> list[int]:
        """The number of channels of each summand."""
        return [n * irrep.size for n, irrep in zip(self.fields, self.summands, strict=True)]

    @property
    def size(self) -> int:
        """The number of channels."""
        return sum(self.sizes)

    @property
    def elements(self) -> tuple[Tensor, ...]:
        """A few float64 matrices, whose products come as close as one likes to any in the group."""
        axes, turns = self.space.axes, []
        for first in range(axes - 1):
            c, s = cos(1 + first), sin(1 + first)
            turns.append(torch.eye(axes, dtype=torch.float64, device="cpu"))
            turns[-1][first : first + 2, first : first + 2] = turns[-1].new_tensor(
                [[c, -s], [s, c]]
            )
        mirror = turns[0].new_tensor([1] * (axes - 1) + [-1]).diag()
        return (*turns, *[mirror] * self.space.has_mirrors)

    def split(self, x: Tensor) -> list[Tensor]:
        """Return each summand as [..., fields, components]."""
        parts = zip(x.split(self.sizes, -1), self.summands, strict=True)
        return [torch.unflatten(part, -1, (-1, irrep.size)) for part, irrep in parts]

    def stacked(self, parts: Sequence[Tensor], fields: int) -> Tensor:
        """Return summands [nodes, fields, components] as [nodes, all components, `fields`]."""
        padded = (
            p.mT if p.shape[1] == fields else F.pad(p.mT, [0, fields - p.shape[1]]) for p in parts
        )
        return torch.cat(list(padded), 1)

    def unstacked(self, x: Tensor) -> list[Tensor]:
        """Return each summand of [nodes, all components, fields] as [nodes, components, fields]."""
        return list(x.split([irrep.size for irrep in self.summands], 1))

    def joined(self, parts: Sequence[Tensor]) -> Tensor:
        """Return [nodes, channels] from each summand's [nodes, components, at least its fields]."""
        pairs = zip(parts, self.fields, strict=True)
        return torch.cat(
            [(p if p.shape[2] == n else p[..., :n]).mT.flatten(1) for p, n in pairs], 1
        )

    def representation(self, element: Any) -> list[Tensor]:
        """Return the float64 matrix by which any element of the group acts on each summand."""
        space, g = self.space, torch.as_tensor(element, dtype=torch.float64, device="cpu")
        one = torch.eye(space.axes, dtype=torch.float64, device="cpu")
        is_orthogonal = g.shape == one.shape and torch.allclose(g @ g.T, one, atol=1e-5)
        if not is_orthogonal or (g.det() < 0 and not space.has_mirrors):
            raise ValueError(f"expected a matrix of {space.group}, got {element!r}")
        sign, side = int(g.det().sign()), Side(self.summands, (), space.axes)
        if space.axes == 2:
            table = plane_frames(space.degree, g[:1, 0], g[1:, 0], g.det()[None] < 0)[0]
            return [_block(side, irrep, table) for irrep in self.summands]
        # A rotation is a turn about axis 1, and then the way back from the frame of that axis.
        (table,) = frames_along(space, sign * g[None, :, 1])
        rest = table[1:10].view(3, 3) @ (sign * g) if space.degree else one
        angle = torch.atan2(rest[0, 2], rest[0, 0])
        return [
            sign ** (irrep.degree + irrep.is_pseudo)
            * _block(side, irrep, table).T
            @ _about_axis(irrep, angle)
            for irrep in self.summands
        ]

    def transform(self, x: Tensor, element: Any) -> Tensor:
        """Mix the channels of `x` by a matrix of the group, or by an index into `elements`."""
        self.check(x, "transform")
        element = self.elements[element] if isinstance(element, int) else element
        parts = zip(self.split(x), self.representation(element), strict=True)
        return torch.cat([(part @ matrix.to(x).T).flatten(-2) for part, matrix in parts], -1)

    def check(self, x: Tensor, user: str) -> None:
        """Refuse a tensor that is not of this type."""
        if not isinstance(x, Tensor):
            raise TypeError(f"{user} expects a torch.Tensor, got {type(x).__name__}")
        if x.shape[-1:] != (self.size,):
            raise ValueError(
                f"{user} expects a shape [nodes, {self.size}] ({self} is {self.size} channels), "
                f"got {list(x.shape)}"
            )


def _block(side: Side, irrep: Irrep, table: Tensor) -> Tensor:
    return table[side.column(irrep) :][: irrep.size**2].view(irrep.size, -1)


def _about_axis(irrep: Irrep, angle: Tensor) -> Tensor:
    angles = torch.arange(irrep.degree, -irrep.degree - 1, -1, device="cpu") * angle
    return angles.cos().diag() + angles.sin().diag().flip(1)


def cat(tensors: Sequence[Tensor], types: Sequence[FieldType]) -> Tensor:
    """Join features of the same summands, so that their numbers of fields add up.

    `torch.cat` would put one's summands after the other's.
    """
    if len(tensors) != len(types) or len({kind.summands for kind in types}) != 1:
        raise ValueError(
            f"cat expects a type for each of its {len(tensors)} tensors, all with the same "
            f"summands, got {list(types)}"
        )
    for x, kind in zip(tensors, types, strict=True):
        kind.check(x, "cat")
    parts = (x.split(kind.sizes, -1) for x, kind in zip(tensors, types, strict=True))
    return torch.cat([part for summand in zip(*parts, strict=True) for part in summand], -1)
