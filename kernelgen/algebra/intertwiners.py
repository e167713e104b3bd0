"""The one linear solve behind kernels, biases, irreps and transforms."""

from collections.abc import Sequence

import numpy as np
from numpy.typing import NDArray

from .exact import Matrix, entries, from_entries, identity, kronecker, null_space, stack, unflatten

Indices = NDArray[np.int64]


def intertwiners(constraints: Sequence[tuple[Matrix, Matrix]], rows: int, columns: int) -> Matrix:
    """Solve `K a = b K` for every pair (a, b) of constraints.

    The pairs may represent finite or infinitesimal generators: no group is ever listed.
    Each row of the result is one K, row-major, and the rows are in reduced echelon form.
    """
    moves = [(_permutation(a), _permutation(b)) for a, b in constraints]
    if all(len(a) == columns and len(b) == rows for a, b in moves):
        pattern = shared_entries(moves, rows, columns).ravel().tolist()
        ones = {(weight, entry): 1 for entry, weight in enumerate(pattern)}
        return from_entries(ones, len(set(pattern)), rows * columns)
    equations = (
        kronecker(identity(rows), a.transpose()) - kronecker(b, identity(columns))
        for a, b in constraints
    )
    solutions = null_space(stack(equations, rows * columns))
    for kernel in unflatten(solutions, columns):
        if not all((kernel * a - b * kernel).is_zero_matrix for a, b in constraints):
            raise ArithmeticError(f"a solution fails its constraint on substitution: {kernel}")
    return solutions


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


def _permutation(matrix: Matrix) -> Indices:
    """Return where a matrix moves each component, or nothing if it does more than move them."""
    found = entries(matrix)
    images = {column: row for (row, column), value in found.items() if value == 1}
    is_permutation = len(found) == len(set(images.values())) == matrix.shape[0]
    return np.array([row for _, row in sorted(images.items())] if is_permutation else [], np.int64)
