"""Solve one class of edges, and carry its kernels to the other edges of the class."""

from collections.abc import Hashable, Iterator
from functools import cache
from itertools import accumulate

from ..algebra.exact import Matrix, Number, from_entries, frozen, identity, kronecker
from ..algebra.groupoids import Edge, EdgeClass, Feature, NodeClass
from ..algebra.intertwiners import intertwiners
from ..algebra.representations import Representation

Solved = dict[Hashable, Matrix]
"""Solutions by their constraints, so that equal problems are solved once."""


def solve_class(edge_class: EdgeClass, source: Feature, target: Feature, solved: Solved) -> Matrix:
    """Return a basis of the K with `K rho_in(s(g)) = rho_out(t(g)) K` for each automorphism g.

    Each row is a kernel K[out, in], row-major, and the rows are in reduced echelon form.
    That makes the basis unique: it is the checkpoint format.
    """
    width = source.at(edge_class.source).dimension
    height = target.at(edge_class.target).dimension
    kernels: list[dict[int, Number]] = []

    @cache  # a long sum repeats few summands
    def between(in_part: Representation, out_part: Representation) -> list[dict[int, Number]]:
        constraints = [
            (in_part.matrix(g.source), out_part.matrix(g.target)) for g in edge_class.automorphisms
        ]
        rows, columns = out_part.dimension, in_part.dimension
        key = rows, columns, tuple((frozen(a), frozen(b)) for a, b in constraints)
        if key not in solved:
            solved[key] = intertwiners(constraints, rows, columns)
        return list(solved[key].to_dod().values())

    for top, out_part in _placed(target.summands[edge_class.target]):
        for left, in_part in _placed(source.summands[edge_class.source]):
            columns = in_part.dimension
            kernels += [
                {(top + at // columns) * width + left + at % columns: x for at, x in row.items()}
                for row in between(in_part, out_part)
            ]
    # Pairs of summands share no entries, so sorting by pivot gives the whole's echelon form.
    kernels.sort(key=min)
    basis = {(i, at): x for i, kernel in enumerate(kernels) for at, x in kernel.items()}
    return from_entries(basis, len(kernels), height * width)


def transport(edge: Edge, source: Feature, target: Feature) -> Matrix:
    """Return the matrix that takes a flattened K to `rho_out(t(g)) K rho_in(s(g))^-1`."""
    undo_in = source.at(edge.edge_class.source).matrix(edge.transport.source.inv().to_sparse())
    turn_out = target.at(edge.edge_class.target).matrix(edge.transport.target)
    return kronecker(turn_out.transpose(), undo_in)


def invariants(summand: Representation, node: NodeClass) -> Matrix:
    """Return, as rows, a basis of the vectors that no automorphism moves: the possible biases."""
    constraints = [(identity(1), summand.matrix(g)) for g in node.automorphisms]
    return intertwiners(constraints, summand.dimension, 1)


def _placed(summands: tuple[Representation, ...]) -> Iterator[tuple[int, Representation]]:
    starts = accumulate((part.dimension for part in summands), initial=0)
    return zip(starts, summands, strict=False)
