"""Batch normalisation that commutes with the symmetry."""

import torch
from torch import Tensor
from torch.backends import cudnn

from .backends import is_recorded
from .fields import FieldType
from .layouts import is_channels_last
from .modules import in_dtype
from .moments import channel_affine, channel_moments, without_filler
from .network.affine import AffineNorm, check_state, fill
from .network.parts import laid_out, widened
from .network.row_norm import States, row_norm, suits_row_norm

_MOST_TO_COPY = 2**15
"""Up to this many values, two changes of layout cost less than any other way."""


class BatchNorm(AffineNorm):
    """Normalise each summand of each field as a whole.

    Only the invariant part of the mean is removed, and only an invariant bias is added. For
    regular fields this is the usual batch norm, with statistics shared over the group.

    Args:
        in_type: The input's field type, such as `conv.out_type`. The rest is as in `BatchNorm2d`.

    Attributes:
        weight, running_var: [fields, summands].
        bias, running_mean: [fields, invariants], or None if the feature has no invariants.
    """

    running_mean: Tensor | None
    running_var: Tensor | None
    num_batches_tracked: Tensor | None

    def __init__(
        self,
        in_type: FieldType,
        eps: float = 1e-5,
        momentum: float | None = 0.1,
        affine: bool = True,
        track_running_stats: bool = True,
        device: torch.device | str | None = None,
        dtype: torch.dtype | None = None,
    ) -> None:
        super().__init__(in_type, eps, affine, affine, device, dtype)
        self.momentum, self.affine, self.track_running_stats = momentum, affine, track_running_stats
        variance, mean = self._blank(track_running_stats, track_running_stats, device, dtype)
        self.register_buffer("running_mean", mean)
        self.register_buffer("running_var", variance)
        batches = torch.empty((), dtype=torch.long, device=device)
        self.register_buffer("num_batches_tracked", batches if track_running_stats else None)
        self.reset_parameters()
        self._refresh_tables()

    def reset_running_stats(self) -> None:
        """Forget the statistics gathered so far."""
        fill((self.running_mean, 0), (self.running_var, 1), (self.num_batches_tracked, 0))

    def reset_parameters(self) -> None:
        """Return to the initial state."""
        self.reset_running_stats()
        super().reset_parameters()

    def forward(self, x: Tensor) -> Tensor:
        """Normalise [batch, channels, *space], or [..., channels] if there is no space."""
        parts = self._tables.parts
        parts.check(x, "BatchNorm")
        if parts.axes or x.dim() == 2:
            return self._normalise(x)
        return self._normalise(x.reshape(-1, parts.channels)).view(x.shape)

    def extra_repr(self) -> str:
        """Describe the type and settings."""
        return (
            f"{self.in_type}, eps={self.eps}, momentum={self.momentum}, affine={self.affine}, "
            f"track_running_stats={self.track_running_stats}"
        )

    def _normalise(self, x: Tensor) -> Tensor:
        tables, parts = self._tables, self._tables.parts
        history, weight, bias = self.running_var, self.weight, self.bias
        check_state("BatchNorm", x, history if weight is None else weight)
        values = x.numel() // parts.channels
        measure = bool(values > 0) and (self.training or history is None)
        if measure and values == 1:
            raise ValueError(
                f"BatchNorm expects over 1 value for each channel, got {list(x.shape)}"
            )
        momentum = self._next_momentum(history) if measure else 0.0

        is_ordinary = tables.is_one_orbit and not parts.is_masked and values > 0
        if is_ordinary and not isinstance(momentum, Tensor):
            states = self.running_mean, history, weight, bias
            is_last = x.dim() == 2 or is_channels_last(x)
            if not is_last or (not is_recorded() and x.numel() <= _MOST_TO_COPY):
                y = self._as_channels(x, states, measure, momentum)
                return laid_out(y, True) if is_last else y
            if measure and suits_row_norm(x):
                return row_norm(x, parts.fields, states, momentum, self.eps)
        if measure and tables.level is None:
            return self._rescale(x, momentum)

        if measure:
            x, mean, variance = self._measure(x, momentum)
        else:
            x, (mean, variance) = parts.masked(x), self._recall(x)
        scale = (variance + self.eps).rsqrt()
        scale = tables.summands(scale if weight is None else scale * weight)
        shift = torch.zeros_like(scale) if bias is None else tables.invariants(bias)
        if mean is not None:
            shift = torch.addcmul(shift, tables.invariants(mean), scale, value=-1)
        return parts.masked(channel_affine(x, scale.flatten(), shift.to(scale).flatten()))

    def _as_channels(self, x: Tensor, states: States, measure: bool, momentum: float) -> Tensor:
        """Run torch's norm with each field as one channel."""
        mean, var, weight, bias = [s if s is None else s.view(-1) for s in states]
        fields, eps = x.reshape(x.shape[0], self.in_type.fields, -1), self.eps
        y = torch.batch_norm(fields, weight, bias, mean, var, measure, momentum, eps, cudnn.enabled)
        return y.reshape(x.shape)

    def _next_momentum(self, variance: Tensor | None) -> float | Tensor:
        """Count the batch. A cumulative average's momentum stays a tensor, so that it compiles."""
        batches = self.num_batches_tracked
        if batches is None or variance is None or not self.track_running_stats:
            return 0.0
        batches.add_(1)
        return 1 / batches.to(variance.dtype) if self.momentum is None else self.momentum

    def _recall(self, x: Tensor) -> tuple[Tensor | None, Tensor]:
        mean, variance = self.running_mean, self.running_var
        if variance is None:  # an empty batch, and no history
            variance = x.new_ones(self.in_type.fields, len(self.in_type.feature.summands))
        dtype = torch.promote_types(x.dtype, torch.float32)
        return None if mean is None else in_dtype(mean, dtype), in_dtype(variance, dtype)

    def _measure(self, x: Tensor, momentum: float | Tensor) -> tuple[Tensor, Tensor | None, Tensor]:
        """Return `x` without what lies outside a hexagon, its invariant mean, and its variance."""
        tables, parts = self._tables, self._tables.parts
        if (support := self.in_type.support(x)) is not None:
            # A filler from the data leaves no large mean to cancel afterwards.
            middle = x.shape[-1] // 2
            x = torch.where(support, x, x[:1, :, middle, middle, None, None].detach())
        rigid = x if parts.is_orthogonal else parts.pointwise(parts.orthonormal, widened(x))
        moments = channel_moments(rigid)
        if support is not None:
            moments = without_filler(*moments, rigid[0, :, 0, 0].detach(), parts.share(x))
        means, variances = (m.view(parts.fields, -1) for m in moments)
        mean = tables.coefficients(means)
        offsets = means - tables.rigid_invariants(mean)
        variance = tables.averages(torch.addcmul(variances, offsets, offsets))
        self._record(x, mean, variance, momentum)
        return x, mean, variance

    def _rescale(self, x: Tensor, momentum: float | Tensor) -> Tensor:
        """Normalise a feature that has no invariants, and so no mean to remove."""
        tables, parts, weight = self._tables, self._tables.parts, self.weight
        y = parts.masked(widened(x))
        rigid = y if parts.is_orthogonal else parts.pointwise(parts.orthonormal, y)
        squares, others = rigid * rigid, (0, *range(2, x.dim()))
        count = x.numel() // parts.channels * parts.share(x)
        if len(parts.kind.feature.summands) > 1:
            variance = tables.averages(squares.sum(others).view(parts.fields, -1)) / count
        elif x.dim() > 2 and x.is_contiguous():  # where one sum is as quick
            sums = squares.reshape(x.shape[0], parts.fields, 1, -1).sum((0, 3))
            variance = sums / (count * parts.runs[0].size)
        else:
            variance = squares.sum(others).view(parts.fields, -1).mean(1, keepdim=True) / count
        self._record(x, None, variance, momentum)
        scale = (variance + self.eps).rsqrt()
        scale = tables.summands(scale if weight is None else scale * weight)
        return in_dtype(y * scale.view(-1, *[1] * parts.axes), x.dtype)

    def _record(
        self, x: Tensor, mean: Tensor | None, variance: Tensor, momentum: float | Tensor
    ) -> None:
        parts, history = self._tables.parts, self.running_var
        if history is None:
            return
        variance = variance.detach()
        if self.running_mean is not None and mean is not None:
            self.running_mean.lerp_(in_dtype(mean.detach(), history.dtype), momentum)
            shares = self._tables.invariant_shares.like(variance)
            variance = variance / (1 - shares / (x.numel() // parts.channels * parts.share(x)))
        history.lerp_(in_dtype(variance, history.dtype), momentum)
