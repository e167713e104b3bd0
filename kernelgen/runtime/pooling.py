"""Pooling over the group, which turns fields into invariant channels."""

import torch
from torch import Tensor

from .fields import FieldType, require_field_type
from .modules import TableModule, in_dtype
from .network.parts import Parts, one_of, require_permutations


class GroupPool(TableModule[Parts]):
    """Reduce each summand of each field to one trivial channel.

    Args:
        in_type: The input's field type, such as `conv.out_type`.
        reduce: "max" or "mean" for features that the group permutes, or "norm" for any.
    """

    def __init__(self, in_type: FieldType, reduce: str = "max") -> None:
        super().__init__()
        self.in_type = require_field_type(in_type, "GroupPool")
        self.reduce = one_of("reduce", reduce, ("max", "mean", "norm"))
        if reduce != "norm":
            require_permutations(in_type, reduce, "reduce='norm'")
        self.out_type = in_type.scalars(in_type.fields * len(in_type.feature.summands))
        self._refresh_tables()

    def forward(self, x: Tensor) -> Tensor:
        """Map [batch, channels, *space] to [batch, fields * summands, *space]."""
        parts = self._tables
        parts.check(x, "GroupPool", batched=False)
        return parts.masked(parts.pointwise(self._pool, x))

    def extra_repr(self) -> str:
        """Describe the types and settings."""
        return f"{self.in_type} -> {self.out_type}, reduce={self.reduce!r}"

    def _pool(self, x: Tensor, axis: int) -> Tensor:
        parts = self._tables
        pieces = parts.pieces(x, axis)
        if self.reduce == "norm":
            # At zero the root has no derivative. The gradient is zero there, as torch's norm's is.
            pairs = zip(parts.runs, pieces, strict=True)
            squares = parts.joined([run.squares(piece, axis, False) for run, piece in pairs], axis)
            least = torch.finfo(squares.dtype).tiny
            return in_dtype(squares.clamp_min(least).sqrt() - least**0.5, x.dtype)
        # amax shares the gradient among ties, so that it is equivariant too.
        reduce = torch.amax if self.reduce == "max" else torch.mean
        return parts.joined([reduce(piece, axis) for piece in pieces], axis)

    def _make_tables(self) -> Parts:
        return Parts(self.in_type)
