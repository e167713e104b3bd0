"""Derive a finite group's irreducible representations over the field of its matrices."""

from collections.abc import Iterator
from itertools import chain, combinations

from .exact import Matrix, kronecker, null_space, row_space, trace, unflatten
from .groups import FiniteGroup
from .intertwiners import intertwiners
from .representations import Representation, generated, trivial

Matrices = list[Matrix]
"""A representation, as its matrices for the generators."""


def irreps(group: FiniteGroup) -> list[Representation]:
    """Return one irrep of each kind, the trivial one first.

    Every irrep lies in a tensor power of a faithful representation (Burnside), so multiplying
    the known ones by the parts of the group's own matrices and splitting reaches them all.
    """
    found = [trivial()]
    missing = len(group) - 1  # of the regular representation's components
    factors = list(_split(list(group.generators))) if missing else []
    characters = {_character(found[0], group)}
    for known in found:
        for factor in factors if missing > 0 else ():
            pairs = zip(group.generators, factor, strict=True)
            for part in _split([kronecker(known.matrix(g), matrix) for g, matrix in pairs]):
                irrep = generated("irrep", part[0].shape[0], group, part)
                if (traces := _character(irrep, group)) not in characters:
                    characters.add(traces)
                    found.append(irrep)
                    missing -= irrep.dimension**2 // len(_own_maps(part))
    return found


def _character(representation: Representation, group: FiniteGroup) -> tuple[object, ...]:
    """Return the trace of each class of conjugates, which identifies the representation."""
    table = group.table
    firsts = set(table[table, table.argmin(1)[:, None]].min(0).tolist())
    return tuple(trace(representation.matrix(group.elements[g])) for g in sorted(firsts))


def _split(whole: Matrices) -> Iterator[Matrices]:
    """Yield the irreducible parts: the kernel and image of a singular map are both invariant."""
    singular = next(_singular_maps(whole), None)
    if singular is None:
        yield whole
        return
    for span in (null_space(singular), singular.transpose()):
        basis, pivots = row_space(span)
        every = list(range(len(pivots)))
        # In reduced echelon form, a vector's coordinates are its entries at the pivots.
        yield from _split([(m * basis.transpose()).extract(list(pivots), every) for m in whole])


def _own_maps(whole: Matrices) -> list[Matrix]:
    size = whole[0].shape[0]
    return unflatten(intertwiners([(matrix, matrix) for matrix in whole], size, size), size)


def _singular_maps(whole: Matrices) -> Iterator[Matrix]:
    """Yield equivariant maps that are neither zero nor invertible. An irrep has none (Schur)."""
    maps = _own_maps(whole)
    for candidate in chain(maps, (a + b for a, b in combinations(maps, 2))):
        factor, _ = candidate.charpoly_factor_list()[0]
        singular = candidate.eval_poly(factor).to_sparse()
        if not singular.is_zero_matrix:
            yield singular
