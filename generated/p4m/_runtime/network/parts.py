"""The summands of a tensor's fields: how to reach them in either layout, and how long they are."""

from collections.abc import Callable, Sequence
from contextlib import AbstractContextManager, nullcontext
from itertools import groupby
from typing import Any, NamedTuple, TypeVar

import numpy as np
import torch
from numpy.typing import NDArray
from torch import Tensor

from ..backends import is_recorded, is_transformed
from ..fields import FieldType
from ..layouts import in_layout, is_channels_last
from ..modules import autocast_dtype
from ..plan import Summand

Array = NDArray[np.float64]
Item = TypeVar("Item")


class Constant:
    """An exact array, which is rounded once for each dtype and device that it meets."""

    def __init__(self, values: NDArray[Any]) -> None:
        self._exact = torch.from_numpy(np.array(values, order="C"))
        self._copies: dict[tuple[torch.device, torch.dtype], Tensor] = {}

    def like(self, x: Tensor) -> Tensor:
        """Return the array on the device of `x`, and in its dtype unless it holds indices."""
        key = x.device, x.dtype if self._exact.is_floating_point() else torch.long
        if is_recorded() or is_transformed():
            return self._exact.to(*key)
        if key not in self._copies:
            with torch.inference_mode(False):
                self._copies[key] = self._exact.to(*key)
        return self._copies[key]


def without_autocast(x: Tensor) -> AbstractContextManager[Any]:
    """Keep a product with constants in the precision of `x`."""
    return torch.autocast(x.device.type, enabled=False) if autocast_dtype(x) else nullcontext()


def widened(x: Tensor) -> Tensor:
    """Return half precision as float32, in which squares do not overflow."""
    return x.float() if x.dtype in (torch.float16, torch.bfloat16) else x


def laid_out(y: Tensor, channels_last: bool) -> Tensor:
    """As `in_layout`, except under `torch.func`, which knows no layouts."""
    return y if is_transformed() else in_layout(y, channels_last)


def mixed(matrix: Constant, x: Tensor, axis: int) -> Tensor:
    """Multiply by a square matrix along an axis, which counts from the end."""
    with without_autocast(x):
        if axis == -1:
            return x @ matrix.like(x).T
        return (matrix.like(x) @ x.flatten(axis + 1)).view(x.shape)


def metric_root(summand: Summand) -> Array | None:
    """Return the symmetric matrix that leads to orthonormal coordinates, or None if these are."""
    metric = summand.metric()
    if metric is None:
        return None
    values, vectors = np.linalg.eigh(metric)
    root: Array = vectors * np.sqrt(values) @ vectors.T
    return root


def require_permutations(in_type: FieldType, operation: str, cure: str) -> None:
    """Refuse a feature whose components cannot be taken one by one."""
    for summand in in_type.feature.summands:
        if not summand.is_permutation:
            raise ValueError(
                f"the {operation} of the components of {summand.name!r} breaks the symmetry, since "
                f"the group mixes them or changes their signs. Use {cure}."
            )


def one_of(name: str, value: Item, choices: Sequence[Item]) -> Item:
    """Return a setting, or refuse it."""
    if value not in choices:
        raise ValueError(f"{name} must be one of {tuple(choices)}, got {value!r}")
    return value


def is_hexagonal(kind: FieldType) -> bool:
    """Tell a hexagonal grid's type, from whichever package."""
    return hasattr(kind, "periodic")


def is_spherical(kind: FieldType) -> bool:
    """Tell the icosahedral grid's type, from whichever package."""
    return kind.axes == ("vertices",)


class Run(NamedTuple):
    """Equal summands in a row, which one operation serves."""

    copies: int
    size: int
    root: Constant | None

    def orthonormal(self, piece: Tensor, axis: int) -> Tensor:
        """Return the components in coordinates whose squares sum to an invariant."""
        return piece if self.root is None else mixed(self.root, piece, axis)

    def squares(self, piece: Tensor, axis: int, keepdim: bool) -> Tensor:
        """Return each summand's squared length, in float32 or wider."""
        rigid = self.orthonormal(widened(piece), axis)
        return (rigid * rigid).sum(axis, keepdim)


class Parts:
    """What a call needs to know of a field type. An `axis` is the channels', from the end."""

    def __init__(self, kind: FieldType) -> None:
        self.kind, self.fields, self.channels = kind, kind.fields, kind.size
        self.axes = len(kind.axes)
        summands = kind.feature.summands
        self.roots = {summand: metric_root(summand) for summand in set(summands)}
        self.runs = [
            Run(len(list(copies)), part.dimension, None if root is None else Constant(root))
            for part, copies in groupby(summands)
            for root in [self.roots[part]]
        ]
        self.is_orthogonal = all(run.root is None for run in self.runs)
        self.is_masked = is_hexagonal(kind) and not vars(kind)["periodic"]
        self._takes_any_size = not (is_hexagonal(kind) or is_spherical(kind))

    def check(self, x: Tensor, user: str, batched: bool = True) -> None:
        """As the type's own check, which takes as long as a small layer."""
        is_usual = self._takes_any_size and isinstance(x, Tensor) and x.dim() == self.axes + 2
        if not (is_usual and x.shape[1] == self.channels):
            self.kind.check(x, user, batched)

    def masked(self, x: Tensor) -> Tensor:
        """Return `x` with zeros for the pixels that do not count."""
        return self.kind.masked(x) if self.is_masked else x

    def share(self, x: Tensor) -> float:
        """Return the share of the pixels that count: for a hexagon, just over three quarters."""
        return 0.75 + 0.25 / x.shape[-1] ** 2 if self.is_masked else 1.0

    def pointwise(self, function: Callable[[Tensor, int], Tensor], x: Tensor) -> Tensor:
        """Call `function(x, axis)` with the axes in memory's order, which the result then keeps."""
        if self.axes > 1 and x.dim() == self.axes + 2 and is_channels_last(x):
            return function(x.movedim(1, -1), -1).movedim(-1, 1)
        return function(x, -1 - self.axes)

    def pieces(self, x: Tensor, axis: int) -> list[Tensor]:
        """Return a view for each run, with a summand's components on `axis`."""
        if len(self.runs) == 1:
            return [torch.unflatten(x, axis, (-1, self.runs[0].size))]
        widths = [run.copies * run.size for run in self.runs]
        pieces = torch.unflatten(x, axis, (self.fields, -1)).split(widths, axis)
        return [
            torch.unflatten(piece, axis, (run.copies, run.size))
            for piece, run in zip(pieces, self.runs, strict=True)
        ]

    def joined(self, pieces: list[Tensor], axis: int) -> Tensor:
        """Join the runs' results, in which `axis` has taken the place of the last two."""
        return pieces[0] if len(pieces) == 1 else torch.cat(pieces, axis).flatten(axis - 1, axis)

    def orthonormal(self, x: Tensor, axis: int) -> Tensor:
        """Return the channels in coordinates that the group turns rigidly."""
        if self.is_orthogonal:
            return x
        pairs = zip(self.runs, self.pieces(x, axis), strict=True)
        pieces = [run.orthonormal(piece, axis).flatten(axis - 1, axis) for run, piece in pairs]
        return self.joined(pieces, axis)
