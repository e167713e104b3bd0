"""The one linear solve behind kernels, biases, irreps and transforms."""

from collections.abc import Sequence

from .exact import Matrix, identity, kronecker, null_space, stack, unflatten


def intertwiners(constraints: Sequence[tuple[Matrix, Matrix]], rows: int, columns: int) -> Matrix:
    """Solve `K a = b K` for every pair (a, b) of constraints.

    The pairs may represent finite or infinitesimal generators: no group is ever listed.
    Each row of the result is one K, row-major, and the rows are in reduced echelon form.
    """
    equations = (
        kronecker(identity(rows), a.transpose()) - kronecker(b, identity(columns))
        for a, b in constraints
    )
    solutions = null_space(stack(equations, rows * columns))
    for kernel in unflatten(solutions, columns):
        if any(kernel * a != b * kernel for a, b in constraints):
            raise ArithmeticError(f"a solution fails its constraint on substitution: {kernel}")
    return solutions
