"""Pooling over the group, which turns fields into invariant channels."""

import torch
from torch import Tensor, nn

from .fields import FieldType, require_field_type

_REDUCTIONS = ("max", "mean", "norm")


class GroupPool(nn.Module):
    """Reduce each summand of each field to one trivial channel.

    Args:
        in_type: The input's field type, such as `conv.out_type`.
        reduce: "max" or "mean" for features that the group permutes, or "norm" for any.
    """

    def __init__(self, in_type: FieldType, reduce: str = "max") -> None:
        super().__init__()
        self.in_type = require_field_type(in_type, "GroupPool")
        if reduce not in _REDUCTIONS:
            raise ValueError(f"reduce must be one of {_REDUCTIONS}, got {reduce!r}")
        for summand in in_type.feature.summands:
            if reduce != "norm" and not summand.is_permutation:
                raise ValueError(
                    f"the {reduce} of the components of {summand.name!r} is not invariant, since "
                    "the group changes their signs. Use reduce='norm'."
                )
        self.reduce = reduce
        self.out_type = in_type.scalars(in_type.fields * len(in_type.feature.summands))

    def forward(self, x: Tensor) -> Tensor:
        """Map [batch, channels, *space] to [batch, fields * summands, *space]."""
        self.in_type.check(x, "GroupPool", batched=False)
        feature = self.in_type.feature
        axis = -1 - len(self.in_type.axes)
        fields = x.unflatten(axis, (self.in_type.fields, feature.dimension))
        parts = fields.split([summand.dimension for summand in feature.summands], axis)
        pooled = [self._reduce(part, axis) for part in parts]
        return pooled[0] if len(pooled) == 1 else torch.stack(pooled, axis).flatten(axis - 1, axis)

    def _reduce(self, x: Tensor, axis: int) -> Tensor:
        if self.reduce == "norm":
            norm: Tensor = torch.linalg.vector_norm(x, dim=axis)
            return norm
        # amax shares the gradient among ties, so that it is equivariant too.
        return x.amax(axis) if self.reduce == "max" else x.mean(axis)

    def extra_repr(self) -> str:
        """Describe the types and settings."""
        return f"{self.in_type} -> {self.out_type}, reduce={self.reduce!r}"
