"""A large summand's matrix for each element, made when it is asked for."""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import reduce
from typing import Any

import numpy as np
from numpy.typing import NDArray


@dataclass(frozen=True)
class Permutations(Sequence[Any]):
    """Element g moves component j to `images[g][j]`."""

    images: tuple[tuple[int, ...], ...]

    def __len__(self) -> int:
        return len(self.images)

    def __getitem__(self, element: Any) -> Any:
        return np.eye(len(self.images[0]))[:, self.images[element]]


@dataclass(frozen=True)
class Kronecker(Sequence[Any]):
    """The tensor product of several summands' matrices."""

    factors: tuple[Sequence[Any], ...]

    def __len__(self) -> int:
        return len(self.factors[0])

    def __getitem__(self, element: Any) -> Any:
        return reduce(np.kron, [np.array(factor[element], float) for factor in self.factors])


def size(matrices: Sequence[Any]) -> int:
    """Count the components without making a matrix."""
    if isinstance(matrices, Kronecker):
        return reduce(int.__mul__, [size(factor) for factor in matrices.factors])
    return len(matrices.images[0] if isinstance(matrices, Permutations) else matrices[0])


def are_permutations(matrices: Sequence[Any]) -> bool:
    """Tell whether the group only reorders the components."""
    return isinstance(matrices, Permutations) or all(
        np.isin(matrix, (0, 1)).all() for matrix in matrices
    )


def mean_square(matrices: Sequence[Any]) -> NDArray[np.float64] | None:
    """Return the mean of `M^T M`, or None if every M is orthogonal and that is the identity."""
    if isinstance(matrices, Permutations):
        return None
    if isinstance(matrices, Kronecker) and all(mean_square(m) is None for m in matrices.factors):
        return None
    mean: Any = sum(matrix.T @ matrix for matrix in map(np.array, matrices)) / len(matrices)
    return None if np.allclose(mean, np.eye(size(matrices)), rtol=0, atol=1e-14) else mean
