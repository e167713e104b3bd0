"""Derive a finite group's irreducible representations over the exact field."""

from collections.abc import Iterator
from itertools import chain, combinations

from .exact import Matrix, kronecker, null_space, row_space, unflatten
from .groups import FiniteGroup
from .representations import Representation, equivariant_maps, tabulated, trivial


def irreps(group: FiniteGroup) -> list[Representation]:
    """Return one irrep of each kind, the trivial one first.

    Every irrep lies in a tensor power of a faithful representation (Burnside), so multiplying
    the known ones by the group's own matrices and splitting the products reaches them all.
    """
    found = [trivial()]
    characters = {character(found[0], group)}
    for known in found:
        product = [kronecker(known.matrix(g), g) for g in group.elements]
        for part in _split(tabulated("product", group, product), group):
            if (traces := character(part, group)) not in characters:
                characters.add(traces)
                found.append(part)
    return found


def character(representation: Representation, group: FiniteGroup) -> tuple[object, ...]:
    """Return the trace of each element's matrix, which identifies the representation."""
    return tuple(sum(representation.matrix(g).diagonal()) for g in group.elements)


def _split(whole: Representation, group: FiniteGroup) -> Iterator[Representation]:
    """Yield the irreducible parts: the kernel and image of a singular map are both invariant."""
    singular = next(_singular_maps(whole, group), None)
    if singular is None:
        yield whole
        return
    for span in (null_space(singular), singular.transpose()):
        basis, pivots = row_space(span)
        every = list(range(len(pivots)))
        # In reduced echelon form, a vector's coordinates are its entries at the pivots.
        restricted = [
            (whole.matrix(g) * basis.transpose()).extract(list(pivots), every)
            for g in group.elements
        ]
        yield from _split(tabulated("irrep", group, restricted), group)


def _singular_maps(whole: Representation, group: FiniteGroup) -> Iterator[Matrix]:
    """Yield equivariant maps that are neither zero nor invertible. An irrep has none (Schur)."""
    maps = unflatten(equivariant_maps(whole, whole, group), whole.dimension)
    for candidate in chain(maps, (a + b for a, b in combinations(maps, 2))):
        factor, _ = candidate.charpoly_factor_list()[0]
        singular = candidate.eval_poly(factor).to_sparse()
        if not singular.is_zero_matrix:
            yield singular
