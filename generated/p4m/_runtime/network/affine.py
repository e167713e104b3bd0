"""What the norms share: a scale for each summand, and a bias for each invariant vector."""

import hashlib
from typing import NamedTuple

import numpy as np
import torch
from torch import Tensor, nn

from ..expansion import Expansion, field_expansion
from ..fields import FieldType, require_field_type
from ..modules import BasisModule, check_operand
from ..plan import Sparse
from .parts import Array, Constant, Parts

_ROUNDING = 1e-14


class Tables(NamedTuple):
    """What a norm knows of its feature. The expansions map [fields, ...].

    Attributes:
        summands, invariants: Give the components, from a number for each of those.
        averages: Gives each summand's mean component.
        coefficients: Gives the part along each invariant vector, from orthonormal coordinates.
        rigid_invariants: As `invariants`, in orthonormal coordinates.
        level: For all channels, the sum of the invariant vectors if there are any, and weights
            whose mean with a field is its part along that.
        invariant_shares: How much of each summand is invariant.
    """

    parts: Parts
    summands: Expansion
    invariants: Expansion
    averages: Expansion
    coefficients: Expansion
    rigid_invariants: Expansion
    level: tuple[Constant, Constant] | None
    invariant_shares: Constant
    is_permutation: bool
    is_one_orbit: bool


class AffineNorm(BasisModule[Tables]):
    """A norm's parameters.

    Attributes:
        weight: [fields, summands].
        bias: [fields, invariants], or None if the feature has no invariants.
    """

    weight: nn.Parameter | None
    bias: nn.Parameter | None

    def __init__(
        self,
        in_type: FieldType,
        eps: float,
        has_weight: bool,
        has_bias: bool,
        device: torch.device | str | None,
        dtype: torch.dtype | None,
    ) -> None:
        super().__init__()
        self.in_type = self.out_type = require_field_type(in_type, type(self).__name__)
        self.eps = eps
        states = self._blank(has_weight, has_bias, device, dtype)
        for name, values in zip(("weight", "bias"), states, strict=True):
            self.register_parameter(name, None if values is None else nn.Parameter(values))

    def reset_parameters(self) -> None:
        """Return to the initial state."""
        fill((self.weight, 1), (self.bias, 0))

    def _blank(
        self,
        scales: bool,
        shifts: bool,
        device: torch.device | str | None,
        dtype: torch.dtype | None,
    ) -> list[Tensor | None]:
        """Return, where wanted, an empty tensor like the weight and one like the bias."""
        fields, feature = self.in_type.fields, self.in_type.feature
        counts = scales * len(feature.summands), shifts * feature.invariants().shape[1]
        return [torch.empty(fields, n, device=device, dtype=dtype) if n else None for n in counts]

    def _make_tables(self) -> Tables:
        feature, parts = self.in_type.feature, Parts(self.in_type)
        state = next(iter([*self.parameters(), *self.buffers()]), None)
        # Statistics are at least float32, and a norm without state cannot know its dtype.
        narrow = state is not None and state.dtype != torch.float64
        like = torch.empty(
            self.in_type.fields,
            dtype=torch.float32 if narrow else torch.float64,
            device="cpu" if state is None else state.device,
        )
        ones, rigid, levels, duals = [], [], [], []
        for part in feature.summands:
            vectors = np.array(part.invariants, float).reshape(-1, part.dimension).T
            root, level = parts.roots[part], vectors.sum(1)
            ones.append(np.ones((part.dimension, 1)))
            rigid.append(vectors if root is None else root @ vectors)
            levels.append(level)
            duals.append(level if root is None else root @ (root @ level))
        level, dual = (np.tile(np.concatenate(v), parts.fields) for v in (levels, duals))
        matrices = (
            _block_diagonal(ones),
            feature.invariants(),
            _block_diagonal([column.T / len(column) for column in ones]),
            _block_diagonal([np.linalg.pinv(vectors) for vectors in rigid]),
            _block_diagonal(rigid),
        )
        is_permutation = all(part.is_permutation for part in parts.roots)
        return Tables._make(
            [
                parts,
                *(field_expansion(matrix, like) for matrix in matrices),
                (Constant(level), Constant(dual / (dual * level).mean())) if level.any() else None,
                Constant(np.array([v.shape[1] / v.shape[0] for v in rigid])),
                is_permutation,
                is_permutation and matrices[1].shape[1] == 1,
            ]
        )

    def _fingerprint(self) -> str:
        return summands_fingerprint(self.in_type)


def summands_fingerprint(kind: FieldType) -> str:
    """Hash what the parameters mean: each summand's size and invariant vectors."""
    lines = [
        " ".join([str(part.dimension), *(f"{x:.9f}" for row in part.invariants for x in row)])
        for part in kind.feature.summands
    ]
    return hashlib.sha256("\n".join(lines).encode()).hexdigest()[:16]


def check_state(user: str, x: Tensor, state: Tensor | None) -> None:
    """Refuse an input unlike the state. As in torch, a float32 norm takes half precision."""
    if state is not None and (x.dtype != state.dtype or x.device != state.device):
        narrow = state.dtype == torch.float32 and x.dtype in (torch.bfloat16, torch.float16)
        check_operand(user, x, state.to(x.dtype) if narrow else state)


def fill(*pairs: tuple[Tensor | None, int]) -> None:
    """Set each tensor that exists to its value."""
    for tensor, value in pairs:
        if tensor is not None:
            nn.init.constant_(tensor, value)


def _block_diagonal(blocks: list[Array]) -> Sparse:
    entries: list[tuple[int, int, float]] = []
    top = left = 0
    for block in blocks:
        places = np.argwhere(abs(block) > _ROUNDING * abs(block).max(initial=0)).tolist()
        entries += [(top + i, left + j, float(block[i, j])) for i, j in places]
        top, left = top + block.shape[0], left + block.shape[1]
    return Sparse.of(entries, (top, left))
