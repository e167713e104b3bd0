"""From a groupoid and two features to the canonical exact basis of equivariant kernels."""

from .kernels import invariants, solve_class, transport
from .layers import Entry, Solution, solve

__all__ = ["Entry", "Solution", "invariants", "solve", "solve_class", "transport"]
