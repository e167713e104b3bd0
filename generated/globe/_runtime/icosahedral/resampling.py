"""Pooling to the level below, and upsampling to the one above. Neither has weights."""

from math import prod

import torch
from torch import Tensor, nn

from ..backends import is_transformed
from ..fields import require_field_type
from ..layouts import in_layout, is_channels_last
from .fields import FieldType
from .geometry import MAX_LEVEL, level_of
from .signals import added, padded_charts, patches, picked, signal
from .transport import Transport, transport, turned


class _Resampling(nn.Module):
    """Takes the input's field type, such as `conv.out_type`."""

    def __init__(self, in_type: FieldType) -> None:
        super().__init__()
        require_field_type(in_type, type(self).__name__)
        self.in_type = self.out_type = in_type

    def forward(self, x: Tensor) -> Tensor:
        """Map [..., channels, vertices] to the next level."""
        self.in_type.check(x, type(self).__name__, batched=False)
        y = self._resample(x.reshape(prod(x.shape[:-2]), *x.shape[-2:])[:, :, None])
        return y.view(*x.shape[:-1], y.shape[-1])

    def _resample(self, x: Tensor) -> Tensor:
        raise NotImplementedError

    def _tables(self, x: Tensor, level: int) -> Transport:
        return transport(self.in_type.feature, level, x.dtype, x.device)

    def extra_repr(self) -> str:
        """Describe the type."""
        return str(self.in_type)


class _Pool(_Resampling):
    def _resample(self, x: Tensor) -> Tensor:
        level = level_of(x.shape[3], type(self).__name__, 1, ", to have one below it")
        fine, coarse = self._tables(x, level), self._tables(x, level - 1)
        x, values = picked(x, fine.spokes.vertices)
        taps = patches(padded_charts(x, fine, False), coarse)
        ring = turned(fine.spokes.to_corner, values[12:][fine.spokes.ends]).unflatten(0, (12, 5))
        corners = self._reduce(torch.cat([turned(fine.live, values[:12])[:, None], ring], 1))
        y = self._reduce(torch.unflatten(taps, 1, (-1, x.shape[1])))
        y = y.index_copy(3, coarse.corners, corners.permute(1, 2, 0)[:, :, None].to(y.dtype))
        return y if is_transformed() else in_layout(y, is_channels_last(x))

    def _reduce(self, members: Tensor) -> Tensor:
        raise NotImplementedError


class AvgPool(_Pool):
    """Average each vertex of the level below with its ring, in its own frame."""

    def _reduce(self, members: Tensor) -> Tensor:
        return members.mean(1)


class MaxPool(_Pool):
    """Take the maximum over each vertex of the level below and its ring, for permuted features."""

    def __init__(self, in_type: FieldType) -> None:
        super().__init__(in_type)
        for summand in in_type.feature.summands:
            if not summand.is_permutation:
                raise ValueError(
                    f"the maximum of {summand.name!r} fields depends on the frame, since the group "
                    "changes their signs. Use AvgPool."
                )

    def _reduce(self, members: Tensor) -> Tensor:
        return members.amax(1)  # which shares the gradient among ties, so that it is equivariant


class Upsample(_Resampling):
    """Keep the vertices, and give each new one the mean of its edge's two ends, in its frame."""

    def _resample(self, x: Tensor) -> Tensor:
        level = level_of(x.shape[3], "Upsample")
        if level == MAX_LEVEL:
            raise ValueError(f"Upsample expects a level from 0 to {MAX_LEVEL - 1}, got {level}.")
        coarse, fine = self._tables(x, level), self._tables(x, level + 1)
        x, corners = picked(x, coarse.corners)
        closed = padded_charts(x, coarse, True)[:, :, :-1, 1:].permute(0, 2, 3, 1)
        own, above, after = closed[:, 1:, :-1], closed[:, :-1, :-1], closed[:, 1:, 1:]
        odd = torch.stack([above + own, own + closed[:, :-1, 1:]], 3) / 2
        even = torch.stack([own, (own + after) / 2], 3)
        charts = torch.stack([odd, even], 2).flatten(3, 4).flatten(1, 2).permute(0, 3, 1, 2)
        halves = turned(fine.spokes.from_corner, corners.repeat_interleave(5, 0)) / 2
        values = torch.cat([turned(fine.live, corners), fine.spokes.at_neighbours(halves)])
        return added(signal(charts, fine, is_channels_last(x)), fine.spokes.vertices, values)
