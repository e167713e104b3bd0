"""Batch normalisation that commutes with the symmetry."""

import hashlib
from typing import NamedTuple

import torch
import torch.nn.functional as F
from torch import Tensor, nn

from .expansion import Expansion, field_expansion
from .fields import FieldType, require_field_type
from .modules import BasisModule, check_operand
from .moments import channel_affine, channel_moments
from .plan import Sparse


class _Groups(NamedTuple):
    """Orthogonal vectors in a field: combine them, or find a field's part along each."""

    expand: Expansion
    project: Expansion

    @staticmethod
    def of(vectors: Sparse, like: Tensor) -> "_Groups":
        squares = [0.0] * vectors.shape[1]
        for column, value in zip(vectors.columns, vectors.values, strict=True):
            squares[column] += value**2
        scaled = (x / squares[j] for j, x in zip(vectors.columns, vectors.values, strict=True))
        duals = vectors._replace(values=tuple(scaled)).transposed()
        return _Groups(field_expansion(vectors, like), field_expansion(duals, like))


class _Tables(NamedTuple):
    invariants: _Groups
    summands: _Groups
    is_one_permutation: bool


class BatchNorm(BasisModule[_Tables]):
    """Normalise each summand of each field as a whole.

    Only the invariant part of the mean is removed, and only an invariant bias is added. For
    regular fields this is the usual batch norm, with statistics shared over the group.

    Args:
        in_type: The input's field type, such as `conv.out_type`. The rest is as in `BatchNorm2d`.

    Attributes:
        weight, running_var: [fields, summands].
        bias, running_mean: [fields, invariants], or None if the feature has no invariants.
    """

    weight: nn.Parameter | None
    bias: nn.Parameter | None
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
        super().__init__()
        self.in_type = self.out_type = require_field_type(in_type, "BatchNorm")
        self.eps, self.momentum = eps, momentum
        self.affine, self.track_running_stats = affine, track_running_stats

        def per_field(count: int, wanted: bool) -> Tensor | None:
            shape = in_type.fields, count
            return torch.empty(shape, device=device, dtype=dtype) if wanted and count else None

        summands, invariants = len(in_type.feature.summands), in_type.feature.invariants().shape[1]
        for name, count in (("weight", summands), ("bias", invariants)):
            values = per_field(count, affine)
            self.register_parameter(name, None if values is None else nn.Parameter(values))
        self.register_buffer("running_mean", per_field(invariants, track_running_stats))
        self.register_buffer("running_var", per_field(summands, track_running_stats))
        batches = torch.empty((), dtype=torch.long, device=device)
        self.register_buffer("num_batches_tracked", batches if track_running_stats else None)
        self.reset_parameters()
        self._refresh_tables()

    def reset_running_stats(self) -> None:
        """Forget the statistics gathered so far."""
        _fill((self.running_mean, 0), (self.running_var, 1), (self.num_batches_tracked, 0))

    def reset_parameters(self) -> None:
        """Return to the initial state."""
        self.reset_running_stats()
        _fill((self.weight, 1), (self.bias, 0))

    def forward(self, x: Tensor) -> Tensor:
        """Normalise [batch, channels, *space]."""
        self.in_type.check(x, "BatchNorm")
        state = self.running_var if self.weight is None else self.weight
        # As in torch, a float32 norm takes half-precision inputs.
        if state is not None:
            narrow = state.dtype == torch.float32 and x.dtype in (torch.bfloat16, torch.float16)
            check_operand("BatchNorm", x, state.to(x.dtype) if narrow else state)
        measure = self.training or self.running_var is None
        if x.numel() == 0:
            measure = False
        elif measure and x.numel() == x.shape[1]:
            raise ValueError(
                f"BatchNorm expects over 1 value for each channel, got {list(x.shape)}"
            )
        momentum = self._next_momentum() if measure else 0.0

        fields = self.in_type.fields
        is_ordinary = self._tables.is_one_permutation and x.is_contiguous() and x.numel()
        if is_ordinary and not isinstance(momentum, Tensor):
            states = self.running_mean, self.running_var, self.weight, self.bias
            mean, variance, weight, bias = (s if s is None else s.view(-1) for s in states)
            grouped = x.view(x.shape[0], fields, -1)
            y = F.batch_norm(grouped, mean, variance, weight, bias, measure, momentum, self.eps)
            return y.view(x.shape)

        wide = torch.promote_types(x.dtype, torch.float32)
        mean, variance = self._measure(x, momentum) if measure else self._recall(x, wide)
        invariants, summands, _ = self._tables
        scale = (variance + self.eps).rsqrt()
        scale = summands.expand(scale if self.weight is None else scale * self.weight)
        shift = torch.zeros_like(scale) if mean is None else -invariants.expand(mean) * scale
        if self.bias is not None:
            shift = shift + invariants.expand(self.bias)
        return channel_affine(x, scale.flatten(), shift.flatten())

    def extra_repr(self) -> str:
        """Describe the type and settings."""
        return (
            f"{self.in_type}, eps={self.eps}, momentum={self.momentum}, affine={self.affine}, "
            f"track_running_stats={self.track_running_stats}"
        )

    def _next_momentum(self) -> float | Tensor:
        """Count the batch. A cumulative average's momentum stays a tensor, so that it compiles."""
        batches, variance = self.num_batches_tracked, self.running_var
        if batches is None or variance is None or not self.track_running_stats:
            return 0.0
        batches.add_(1)
        return 1 / batches.to(variance.dtype) if self.momentum is None else self.momentum

    def _recall(self, x: Tensor, dtype: torch.dtype) -> tuple[Tensor | None, Tensor]:
        mean, variance = self.running_mean, self.running_var
        if variance is None:  # an empty batch, and no history
            variance = x.new_ones(self.in_type.fields, len(self.in_type.feature.summands))
        return None if mean is None else mean.to(dtype), variance.to(dtype)

    def _measure(self, x: Tensor, momentum: float | Tensor) -> tuple[Tensor | None, Tensor]:
        """Return the batch's invariant mean and its variance about it, and record them."""
        invariants, summands, _ = self._tables
        parts = self.in_type.feature.summands
        means, variances = (m.view(self.in_type.fields, -1) for m in channel_moments(x))
        mean = invariants.project(means) if any(part.invariants for part in parts) else None
        offsets = means if mean is None else means - invariants.expand(mean)
        variance = summands.project(variances + offsets.square())
        with torch.no_grad():
            if self.running_mean is not None and mean is not None:
                self.running_mean.lerp_(mean.to(self.running_mean), momentum)
            if self.running_var is not None:
                nodes = x.numel() // x.shape[1]
                unbiased = [
                    variance[:, i] / (1 - len(part.invariants) / (nodes * part.dimension))
                    for i, part in enumerate(parts)
                ]
                self.running_var.lerp_(torch.stack(unbiased, 1).to(self.running_var), momentum)
        return mean, variance

    def _make_tables(self) -> _Tables:
        feature = self.in_type.feature
        state = next(iter([*self.parameters(), *self.buffers()]), None)
        # Statistics are at least float32, and a norm without state cannot know its dtype.
        narrow = state is not None and state.dtype != torch.float64
        like = torch.empty(
            self.in_type.fields,
            dtype=torch.float32 if narrow else torch.float64,
            device="cpu" if state is None else state.device,
        )
        owners = [i for i, part in enumerate(feature.summands) for _ in range(part.dimension)]
        shape = feature.dimension, len(feature.summands)
        membership = Sparse.of(((row, owner, 1) for row, owner in enumerate(owners)), shape)
        first, *others = feature.summands
        return _Tables(
            _Groups.of(feature.invariants(), like),
            _Groups.of(membership, like),
            is_one_permutation=not others and first.is_permutation and len(first.invariants) == 1,
        )

    def _fingerprint(self) -> str:
        """Hash what the parameters mean: each summand's size and invariant vectors."""
        lines = [
            " ".join([str(part.dimension), *(f"{x:.9f}" for row in part.invariants for x in row)])
            for part in self.in_type.feature.summands
        ]
        return hashlib.sha256("\n".join(lines).encode()).hexdigest()[:16]


def _fill(*pairs: tuple[Tensor | None, int]) -> None:
    for tensor, value in pairs:
        if tensor is not None:
            nn.init.constant_(tensor, value)
