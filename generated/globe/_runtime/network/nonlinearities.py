"""Nonlinearities and dropout for any feature. Each scales whole summands by invariants."""

from collections.abc import Callable
from dataclasses import replace
from itertools import groupby
from typing import NamedTuple

import numpy as np
import torch
import torch.nn.functional as F
from torch import Tensor, nn

from ..fields import FieldType, require_field_type
from ..modules import BasisModule, TableModule, in_dtype
from .affine import check_state, fill, summands_fingerprint
from .parts import Constant, Parts

Function = Callable[[Tensor], Tensor]


def _function(name: str, value: Function) -> Function:
    if isinstance(value, type) or not callable(value):
        raise TypeError(f"{name} must be a function or a module, such as F.elu, got {value!r}")
    return value


class _Span(NamedTuple):
    """Adjacent summands of one role and size. Spans of gates match those that they gate."""

    role: str
    copies: int
    size: int


def _roles(in_type: FieldType) -> list[str]:
    summands = in_type.feature.summands
    is_permutation = {part: part.is_permutation for part in set(summands)}
    roles = ["pointwise" if is_permutation[part] else "gated" for part in summands]
    scalars = [i for i, part in enumerate(summands) if is_permutation[part] and part.dimension == 1]
    needed = roles.count("gated")
    if not needed:
        raise ValueError(
            f"Gate has nothing to gate in {in_type}: the group only permutes its components, so "
            "any pointwise function keeps the symmetry, such as nn.ReLU()."
        )
    if len(scalars) < needed:
        raise ValueError(
            f"Gate needs a trivial summand for each of the {needed} that it gates, and {in_type} "
            f"has {len(scalars)}. Add {needed - len(scalars)} to the layer's `out` in the spec."
        )
    for index in scalars[-needed:]:
        roles[index] = "gate"
    return roles


class Gate(TableModule[tuple[Parts, list[_Span]]]):
    """Scale each summand that the group does not permute by a function of a scalar, its gate.

    In each field, the last trivial summands are the gates, in order. The output lacks them.

    Args:
        in_type: The input's field type, of a feature such as `trivial + trivial + vector`.
        activation: The pointwise function for the other summands.
        gate: The function of the gates.
    """

    def __init__(
        self, in_type: FieldType, activation: Function = F.silu, gate: Function = torch.sigmoid
    ) -> None:
        super().__init__()
        self.in_type = require_field_type(in_type, "Gate")
        self.activation, self.gate = _function("activation", activation), _function("gate", gate)
        kept = [role != "gate" for role in _roles(in_type)]
        self.out_type = replace(in_type, feature=in_type.feature.selected(kept))
        self._refresh_tables()

    def forward(self, x: Tensor) -> Tensor:
        """Map the fields of `in_type` to those of `out_type`."""
        parts, _ = self._tables
        parts.check(x, "Gate", batched=False)
        return parts.pointwise(self._gated, x)

    def extra_repr(self) -> str:
        """Describe the types."""
        return f"{self.in_type} -> {self.out_type}"

    def _gated(self, x: Tensor, axis: int) -> Tensor:
        parts, spans = self._tables
        widths = [span.copies * span.size for span in spans]
        pieces = torch.unflatten(x, axis, (parts.fields, -1)).split(widths, axis)
        pairs = list(zip(spans, pieces, strict=True))
        gates = self.gate(_cat([piece for span, piece in pairs if span.role == "gate"], axis))
        counts = [span.copies for span in spans if span.role == "gated"]
        shares = list(gates.split(counts, axis)) if len(counts) > 1 else [gates]
        results = []
        for (role, copies, size), piece in pairs:
            if role == "pointwise":
                results.append(self.activation(piece))
            elif role == "gated" and copies == 1:
                results.append(piece * shares.pop(0))
            elif role == "gated":
                each = torch.unflatten(piece, axis, (copies, size)) * shares.pop(0).unsqueeze(axis)
                results.append(each.flatten(axis - 1, axis))
        return _cat(results, axis).flatten(axis - 1, axis)

    def _make_tables(self) -> tuple[Parts, list[_Span]]:
        sizes = [part.dimension for part in self.in_type.feature.summands]
        runs = groupby(zip(_roles(self.in_type), sizes, strict=True))
        return Parts(self.in_type), [_Span(role, len(list(run)), n) for (role, n), run in runs]


def _cat(pieces: list[Tensor], axis: int) -> Tensor:
    return pieces[0] if len(pieces) == 1 else torch.cat(pieces, axis)


class NormNonlinearity(BasisModule[Parts]):
    """Keep each summand's direction, and change its length to `activation(length + bias)`.

    Args:
        in_type: The input's field type, such as `conv.out_type`.
        bias: Whether to learn a bias [fields, summands], which starts at zero.
        eps: Shorter summands are scaled as one of this length is, which bounds the gradient.
    """

    bias: nn.Parameter | None

    def __init__(
        self,
        in_type: FieldType,
        activation: Function = F.relu,
        bias: bool = True,
        eps: float = 1e-4,
        device: torch.device | str | None = None,
        dtype: torch.dtype | None = None,
    ) -> None:
        super().__init__()
        self.in_type = self.out_type = require_field_type(in_type, "NormNonlinearity")
        if not eps > 0:
            raise ValueError(f"eps must be positive, got {eps}")
        self.activation, self.eps = _function("activation", activation), eps
        shape = in_type.fields, len(in_type.feature.summands)
        values = nn.Parameter(torch.empty(shape, device=device, dtype=dtype))
        self.register_parameter("bias", values if bias else None)
        self.reset_parameters()
        self._refresh_tables()

    def reset_parameters(self) -> None:
        """Return to the initial state."""
        fill((self.bias, 0))

    def forward(self, x: Tensor) -> Tensor:
        """Map fields to fields of the same type."""
        self._tables.check(x, "NormNonlinearity", batched=False)
        return self._tables.pointwise(self._rescaled, x)

    def extra_repr(self) -> str:
        """Describe the type and settings."""
        return f"{self.in_type}, bias={self.bias is not None}, eps={self.eps}"

    def _rescaled(self, x: Tensor, axis: int) -> Tensor:
        parts, bias = self._tables, self.bias
        check_state("NormNonlinearity", x, bias)
        results, start, tail = [], 0, (1,) * -axis
        for run, piece in zip(parts.runs, parts.pieces(x, axis), strict=True):
            lengths = run.squares(piece, axis, True).clamp_min(self.eps**2).sqrt()
            if bias is None:
                shifted = lengths.clone()  # which the activation may overwrite
            elif len(parts.runs) == 1:
                shifted = lengths + bias.view(-1, *tail)
            else:
                shifted = lengths + bias[:, start : start + run.copies].view(-1, run.copies, *tail)
            results.append((piece * (self.activation(shifted) / lengths)).flatten(axis - 1, axis))
            start += run.copies
        return in_dtype(parts.joined(results, axis), x.dtype)

    def _make_tables(self) -> Parts:
        return Parts(self.in_type)

    def _fingerprint(self) -> str:
        return summands_fingerprint(self.in_type)


class FieldDropout(TableModule[tuple[Parts, int, Constant]]):
    """In training, zero each summand of each field of a sample with probability `p`.

    As in `nn.Dropout2d`, all pixels share the draw, and the rest is scaled by 1 / (1 - p).
    """

    def __init__(self, in_type: FieldType, p: float = 0.5, inplace: bool = False) -> None:
        super().__init__()
        self.in_type = self.out_type = require_field_type(in_type, "FieldDropout")
        if not 0 <= p <= 1:
            raise ValueError(f"p must be between 0 and 1, got {p}")
        self.p, self.inplace = p, inplace
        self._refresh_tables()

    def forward(self, x: Tensor) -> Tensor:
        """Map fields to fields of the same type."""
        parts, summands, owners = self._tables
        parts.check(x, "FieldDropout", batched=False)
        if not self.training or self.p == 0:
            return x
        axis = -1 - parts.axes
        draws = x.new_empty(*x.shape[:axis], summands, *[1] * parts.axes).bernoulli_(1 - self.p)
        mask = (draws.div_(1 - self.p) if self.p < 1 else draws).index_select(axis, owners.like(x))
        return x.mul_(mask) if self.inplace else x * mask

    def extra_repr(self) -> str:
        """Describe the type and settings."""
        return f"{self.in_type}, p={self.p}, inplace={self.inplace}"

    def _make_tables(self) -> tuple[Parts, int, Constant]:
        sizes = [part.dimension for part in self.in_type.feature.summands] * self.in_type.fields
        return Parts(self.in_type), len(sizes), Constant(np.repeat(np.arange(len(sizes)), sizes))
