"""The one linear solve behind kernels, biases, irreps and transforms."""

from collections.abc import Sequence

import numpy as np
from numpy.typing import NDArray

from .exact import (
    Matrix,
    entries,
    from_entries,
    images,
    null_space,
    unflatten,
)

Indices = NDArray[np.int64]


def intertwiners(constraints: Sequence[tuple[Matrix, Matrix]], rows: int, columns: int) -> Matrix:
    """Solve `K a = b K` for every pair (a, b) of constraints.

    The pairs may represent finite or infinitesimal generators: no group is ever listed.
    Each row of the result is one K, row-major, and the rows are in reduced echelon form.
    """
    moves, others = [], []
    for a, b in constraints:
        pair = np.array(images(a), np.int64), np.array(images(b), np.int64)
        if len(pair[0]) == columns and len(pair[1]) == rows:
            moves.append(pair)
        else:
            others.append((a, b))
    pattern = shared_entries(moves, rows, columns).ravel().tolist()
    ones = {(weight, entry): 1 for entry, weight in enumerate(pattern)}
    solutions = from_entries(ones, len(set(pattern)), rows * columns)
    # Sparse constraints go first, so that the dense ones meet few unknowns.
    for a, b in sorted(others, key=lambda pair: pair[0].nnz() * rows + pair[1].nnz() * columns):
        equations = _residuals(solutions, a, b).transpose()
        combinations = null_space(equations)
        if not (equations * combinations.transpose()).is_zero_matrix:
            raise ArithmeticError(f"a solution fails its constraint on substitution: {a}, {b}")
        solutions = combinations * solutions  # a product of reduced echelon forms is one again
    return from_entries(entries(solutions), *solutions.shape)


def _residuals(kernels: Matrix, a: Matrix, b: Matrix) -> Matrix:
    """Return `K a - b K` for each row K."""
    width = a.shape[0]
    a, b, kernels = a.unify(b, kernels)
    residuals = {
        (number, row * width + column): value
        for number, kernel in enumerate(unflatten(kernels, width))
        for (row, column), value in entries(kernel * a - b * kernel).items()
    }
    return from_entries(residuals, *kernels.shape)


def shared_entries(
    constraints: Sequence[tuple[Indices, Indices]], rows: int, columns: int
) -> Indices:
    """Solve the same for permutations, which move component j to `a[j]` and i to `b[i]`.

    Each equation then says that two entries are equal, and elimination merges them. The result
    gives for each entry of K the one solution that is 1 there. It is 0 in all the others.
    """
    places = np.arange(rows * columns).reshape(rows, columns)
    equations = [np.empty((2, 0), np.int64)]
    for a, b in constraints:
        moved_columns, moved_rows = (np.flatnonzero(g != np.arange(len(g))) for g in (a, b))
        for i, j in ((moved_rows, np.arange(columns)), (np.arange(rows), moved_columns)):
            both = places[i[:, None], j], places[b[i, None], a[j]]
            equations.append(np.reshape(both, (2, -1)))
    sides, least = np.concatenate(equations, 1), places.ravel()
    # This ends only when substitution satisfies every equation.
    while (unequal := (values := least[sides])[:, values[0] != values[1]]).size:
        np.minimum.at(least, unequal.max(0), unequal.min(0))
        while (least[least] != least).any():
            least = least[least]
    is_pivot = least == np.arange(len(least))
    pattern: Indices = (is_pivot.cumsum() - 1)[least]
    return pattern.reshape(rows, columns)
