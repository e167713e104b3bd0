"""Norms that take their statistics from one sample: at each pixel, or over the whole image."""

from functools import partial
from math import prod

import torch
from torch import Tensor

from ..backends import is_recorded, is_transformed
from ..fields import FieldType
from ..layouts import is_channels_last
from ..modules import in_dtype, whole_number
from .affine import AffineNorm, check_state
from .parts import laid_out, widened

_MOST_TO_TRANSPOSE = 2**15
"""Past this many values, moving the channels last for torch's kernel costs more than it saves."""


class _SampleNorm(AffineNorm):
    """Some fields share one variance, and one mean along the sum of their invariant vectors."""

    def _by_channel(self, x: Tensor) -> tuple[Tensor | None, Tensor | None]:
        """Check the input, and return the scale and the shift as [fields, components]."""
        tables, weight, bias, name = self._tables, self.weight, self.bias, type(self).__name__
        tables.parts.check(x, name)
        check_state(name, x, weight)
        return (
            None if weight is None else tables.summands(weight),
            None if bias is None else tables.invariants(bias),
        )


def _affine(x: Tensor, scale: Tensor, shift: Tensor | None) -> Tensor:
    return x * scale if shift is None else torch.addcmul(shift, x, scale)


def _along(values: Tensor, axis: int) -> Tensor:
    """View a number for each channel so that it meets an axis."""
    return values.view(-1, *[1] * (-1 - axis))


def _for_kernel(x: Tensor, *states: Tensor | None) -> list[Tensor | None]:
    """Only the CPU's kernels take float32 states with half precision."""
    return [s if s is None else (s if x.is_cpu else in_dtype(s, x.dtype)).view(-1) for s in states]


class LayerNorm(_SampleNorm):
    """Normalise all the channels of each pixel, or of each row if there is no space.

    Args:
        in_type: The input's field type. The rest is as in `nn.LayerNorm`.
    """

    def __init__(
        self,
        in_type: FieldType,
        eps: float = 1e-5,
        elementwise_affine: bool = True,
        bias: bool = True,
        device: torch.device | str | None = None,
        dtype: torch.dtype | None = None,
    ) -> None:
        super().__init__(
            in_type, eps, elementwise_affine, elementwise_affine and bias, device, dtype
        )
        self.elementwise_affine = elementwise_affine
        self.reset_parameters()
        self._refresh_tables()

    def forward(self, x: Tensor) -> Tensor:
        """Normalise [batch, channels, *space], or [..., channels] if there is no space."""
        scale, shift = self._by_channel(x)
        parts = self._tables.parts
        normalise = partial(self._normalised, scale, shift)
        return parts.masked(parts.pointwise(normalise, parts.masked(x)))

    def _normalised(
        self, scale: Tensor | None, shift: Tensor | None, x: Tensor, axis: int
    ) -> Tensor:
        parts, level = self._tables.parts, self._tables.level
        is_permutation = self._tables.is_permutation
        if is_permutation and (axis == -1 or is_recorded() or x.numel() <= _MOST_TO_TRANSPOSE):
            weight, bias = _for_kernel(x, scale, shift)
            if axis == -1:
                return torch.layer_norm(x, [parts.channels], weight, bias, self.eps)
            y = torch.layer_norm(x.movedim(axis, -1), [parts.channels], weight, bias, self.eps)
            return y.movedim(-1, axis).contiguous()
        y = widened(x)
        if is_permutation:
            y = y - y.mean(axis, keepdim=True)
        elif level is not None:
            vector, dual = (_along(values.like(y), axis) for values in level)
            y = torch.addcmul(y, (y * dual).mean(axis, keepdim=True), vector, value=-1)
        rigid = parts.orthonormal(y, axis)
        y = y * ((rigid * rigid).mean(axis, keepdim=True) + self.eps).rsqrt()
        if scale is not None:
            y = _affine(y, _along(scale, axis), None if shift is None else _along(shift, axis))
        return in_dtype(y, x.dtype)

    def extra_repr(self) -> str:
        """Describe the type and settings."""
        return f"{self.in_type}, eps={self.eps}, elementwise_affine={self.elementwise_affine}"


class GroupNorm(_SampleNorm):
    """Normalise each of `num_groups` groups of whole fields over a sample's pixels.

    Args:
        in_type: The input's field type. The rest is as in `nn.GroupNorm`.
        num_groups: Divides the number of fields. One group for each makes an instance norm.
    """

    def __init__(
        self,
        in_type: FieldType,
        num_groups: int,
        eps: float = 1e-5,
        affine: bool = True,
        device: torch.device | str | None = None,
        dtype: torch.dtype | None = None,
    ) -> None:
        super().__init__(in_type, eps, affine, affine, device, dtype)
        self.num_groups, self.affine = whole_number("num_groups", num_groups, 1), affine
        if in_type.fields % num_groups:
            raise ValueError(
                f"a group holds whole fields, so num_groups must divide the {in_type.fields} "
                f"fields of {in_type}, got {num_groups}"
            )
        self.reset_parameters()
        self._refresh_tables()

    def forward(self, x: Tensor) -> Tensor:
        """Normalise [batch, channels, *space], or [..., channels] if there is no space."""
        scale, shift = self._by_channel(x)
        parts = self._tables.parts
        suits_torch = self._tables.is_permutation and not (parts.is_masked or is_transformed())
        if suits_torch and x.numel() > 0:
            weight, bias = _for_kernel(x, scale, shift)
            if not parts.axes:
                rows = x.reshape(-1, parts.channels)
                return torch.group_norm(rows, self.num_groups, weight, bias, self.eps).view(x.shape)
            y = torch.group_norm(x, self.num_groups, weight, bias, self.eps)
            return y if x.is_cpu else laid_out(y, is_channels_last(x))

        level, axis, y = self._tables.level, -1 - parts.axes, parts.masked(widened(x))
        shape = self.num_groups, -1, *[1] * parts.axes
        if level is not None:
            vector, dual = (values.like(y).view(shape) for values in level)
            mean = (self._over_space(y) * dual).mean(axis, keepdim=True)
            y = parts.masked(y - (mean * vector).flatten(axis - 1, axis))
        rigid = y if parts.is_orthogonal else parts.pointwise(parts.orthonormal, y)
        squares = self._over_space(rigid * rigid)
        factors = (squares.mean(axis, keepdim=True) + self.eps).rsqrt()
        factors = factors.expand_as(squares) if scale is None else factors * scale.view(shape)
        y = _affine(
            y, factors.flatten(axis - 1, axis), None if shift is None else _along(shift, axis)
        )
        return parts.masked(in_dtype(y, x.dtype))

    def _over_space(self, x: Tensor) -> Tensor:
        """Return each channel's mean, by groups. Unlike a group's, it is quick in either layout."""
        parts = self._tables.parts
        if parts.axes:
            count = prod(x.shape[2:]) * parts.share(x)  # a traced numel() is a constant
            x = x.sum(tuple(range(2, x.dim())), keepdim=True) / count
        return torch.unflatten(x, -1 - parts.axes, (self.num_groups, -1))

    def extra_repr(self) -> str:
        """Describe the type and settings."""
        return f"{self.in_type}, {self.num_groups}, eps={self.eps}, affine={self.affine}"
