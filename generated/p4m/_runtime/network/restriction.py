"""Restriction to a subgroup."""

from dataclasses import replace
from typing import Any, NamedTuple

import numpy as np
import torch
from torch import Tensor

from ..backends import is_recorded, is_transformed
from ..fields import FieldType, require_field_type
from ..modules import TableModule
from .branching import change_of_basis
from .parts import Constant, Parts, is_hexagonal, is_spherical, mixed

_LEAST_TO_GATHER_BACK = 2**16


class _Reordered(torch.autograd.Function):
    """Autograd does not know that no index repeats, and would add the gradient to zeros."""

    @staticmethod
    def forward(ctx: Any, x: Tensor, axis: int, order: Tensor) -> Tensor:
        ctx.inverse = axis, order.argsort()
        return x.index_select(axis, order)

    @staticmethod
    def backward(ctx: Any, gradient: Tensor) -> tuple[Tensor, None, None]:
        return gradient.index_select(*ctx.inverse), None, None


class _Tables(NamedTuple):
    """Neither is needed if the channels stay as they are."""

    parts: Parts
    order: Constant | None = None
    matrix: Constant | None = None
    shape: tuple[int, int] | None = None  # of the runs of channels, if the order transposes each


class Restrict(TableModule[_Tables]):
    """Rewrite fields as those of a subgroup. `out_type.fields` says how many they become.

    Args:
        in_type: The input's field type, such as `conv.out_type`.
        like: A field type of the subgroup, with any number of fields. A layer or a layer's class
            stands for its input's type.
    """

    def __init__(self, in_type: FieldType, like: Any) -> None:
        super().__init__()
        self.in_type = require_field_type(in_type, "Restrict")
        if is_spherical(in_type):
            raise ValueError("Restrict does not take the icosahedral grid, whose corners differ.")
        if isinstance(like, type) and hasattr(like, "plan"):
            like = _smallest(like)
        like = require_field_type(getattr(like, "in_type", like), "Restrict's `like`")
        if like.axes != in_type.axes or is_hexagonal(like) != is_hexagonal(in_type):
            raise ValueError(f"Restrict expects `like` on the same kind of grid as {in_type}")
        space = {key: value for key, value in vars(in_type).items() if key == "periodic"}
        self.out_type = replace(like, fields=in_type.size // like.feature.dimension, **space)
        self._refresh_tables()

    def forward(self, x: Tensor) -> Tensor:
        """Map the fields of `in_type` to those of `out_type`, in as many channels."""
        parts, order, matrix, _ = self._tables
        parts.check(x, "Restrict", batched=False)
        if order is None and matrix is None:
            return x.view_as(x)
        return parts.pointwise(self._changed, x)

    def extra_repr(self) -> str:
        """Describe the types."""
        return f"{self.in_type} -> {self.out_type}"

    def _changed(self, x: Tensor, axis: int) -> Tensor:
        parts, order, matrix, shape = self._tables
        if shape and axis != -1:  # a strided copy beats any gather
            fields = torch.unflatten(x, axis, (-1, *shape))
            return fields.transpose(axis - 1, axis).flatten(axis - 2, axis)
        if order is not None:
            if axis == -1:  # where index_select copies one number at a time
                return x.gather(-1, order.like(x).expand(x.shape))
            if is_recorded() or is_transformed() or x.numel() < _LEAST_TO_GATHER_BACK:
                return x.index_select(axis, order.like(x))
            return _Reordered.apply(x, axis, order.like(x))  # type: ignore[no-untyped-call, no-any-return]
        assert matrix is not None
        fields = torch.unflatten(x, axis, (parts.fields, -1))
        return mixed(matrix, fields, axis).flatten(axis - 1, axis)

    def _make_tables(self) -> _Tables:
        parts = Parts(self.in_type)
        change = change_of_basis(*self.out_type.feature.beside(self.in_type.feature))
        identity, order = np.eye(len(change)), change.argmax(1)
        if np.array_equal(change, identity):
            return _Tables(parts)
        if np.array_equal(change, identity[order]):
            starts = np.arange(0, parts.channels, len(change))
            whole = Constant(np.add.outer(starts, order).ravel())
            return _Tables(parts, whole, shape=_transposed_shape(order))
        return _Tables(parts, matrix=Constant(change))


def _transposed_shape(order: np.ndarray) -> tuple[int, int] | None:
    size, columns = len(order), int(order[1])
    for rows in range(2, size + 1):
        if columns and size % (rows * columns) == 0:
            matrices = np.arange(size).reshape(-1, rows, columns)
            if np.array_equal(order, matrices.swapaxes(1, 2).ravel()):
                return rows, columns
    return None


def _smallest(layer: Any) -> Any:
    """Make a layer of one field, without drawing from the user's random numbers."""
    return layer(1, 1, device="meta", **({"padding": 0} if layer.plan.stencil else {}))
