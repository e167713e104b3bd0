"""Rewrite a layer's kernels in the irrep basis, where they are block diagonal.

Let A run over a basis of the equivariant maps from the patch to an irrep, and B over one of the
maps from the target to that irrep. For an equivariant kernel K, each B K is again a combination
of the A. Its coefficients are the irrep's block, and they serve every component of the irrep.
Nothing here asks whether the irrep is of real, complex or quaternionic type.
"""

from collections import defaultdict
from collections.abc import Callable, Hashable, Iterable, Iterator, Mapping
from typing import NamedTuple
from weakref import WeakKeyDictionary

from ..algebra.exact import (
    Matrix,
    Number,
    entries,
    from_entries,
    frozen,
    row_space,
    scaled,
    stack,
    to_float,
    unflatten,
)
from ..algebra.groupoids import Feature, Star
from ..algebra.groups import FiniteGroup
from ..algebra.representations import Representation, dual, equivariant_maps
from ..runtime.plan import Block, Butterfly, Program, Slot
from .numbers import dense, sparse
from .pieces import Piece, feature_pieces, patch_pieces

Kernel = Callable[[int, int, int], Mapping[int, Number]]
"""From (tap, target component, source component) to that entry as a combination of weights."""

Copies = Mapping[Representation, list[int]]
"""For each irrep, the components to which its block is applied."""

_SOLVED: WeakKeyDictionary[FiniteGroup, dict[Hashable, list[Matrix]]] = WeakKeyDictionary()


class UnsplitIrrep(ArithmeticError):
    """What was derived as an irrep is a multiple of one, whose parts were not found."""


class _Map(NamedTuple):
    """An equivariant map from some coordinates to an irrep."""

    matrix: Matrix
    members: tuple[int, ...]


class _Side:
    """The patch or the target of a program, with its equivariant maps to every irrep."""

    def __init__(self, pieces: list[Piece], star: Star) -> None:
        self.pieces, self._group = pieces, star.group
        self.maps = {
            (piece, irrep): _maps(piece.representation, irrep, star.group)
            for piece in pieces
            for irrep in star.irreps
        }

    def all_maps(self, irrep: Representation) -> list[_Map]:
        """List the maps to an irrep in the order of its block's rows or columns."""
        return [
            _Map(matrix, members)
            for piece in self.pieces
            for members in piece.uses
            for matrix in self.maps[piece, irrep]
        ]

    def slots(self, piece: Piece, copies: Copies) -> Iterator[Slot]:
        """Yield a piece's coordinates in these irreps, in the order of `analysis`."""
        earlier = self.pieces[: self.pieces.index(piece)]
        for block, (irrep, components) in enumerate(copies.items()):
            first = sum(len(self.maps[other, irrep]) * len(other.uses) for other in earlier)
            count = len(self.maps[piece, irrep])
            for copy in range(len(components)):
                yield from (Slot(block, copy, first + index, count) for index in range(count))

    def analysis(self, piece: Piece, copies: Copies) -> list[Matrix]:
        """Return, irrep by irrep, the matrix from a piece's components to its coordinates."""
        size = piece.representation.dimension
        return [_rows(self.maps[piece, irrep], used, size) for irrep, used in copies.items()]

    def synthesis(self, piece: Piece, copies: Copies) -> list[Matrix]:
        """Return the inverse of `analysis`, transposed to have the same shape of rows.

        This rescales the maps, so that the inverse's factors, such as 1/8, end up in the weights.
        """
        size, parts = piece.representation.dimension, []
        for irrep, used in copies.items():
            if maps := self.maps[piece, irrep]:
                # The dual's maps span the vectors that the other irreps' coordinates do not see.
                span = _rows(_maps(dual(piece.representation), irrep, self._group), used, size)
                inverse = (span * _rows(maps, used, size).transpose()).inv().to_sparse() * span
                rows = inverse.to_dod()
                scales = [_largest(rows[index].values()) for index in range(len(maps))]
                self.maps[piece, irrep] = [*map(scaled, maps, scales)]
                undo = {(i, i): scales[i % len(maps)] ** -1 for i in range(len(rows))}
                parts.append(from_entries(undo, len(rows), len(rows)) * inverse)
        return parts

    def is_complete(self, every_irrep: Copies) -> bool:
        """Tell whether each piece has just as many coordinates as components."""
        return all(
            sum(len(self.maps[piece, irrep]) * len(used) for irrep, used in every_irrep.items())
            == piece.representation.dimension
            for piece in self.pieces
        )


def _maps(source: Representation, irrep: Representation, group: FiniteGroup) -> list[Matrix]:
    """Solve once for both programs, both sides and every layer of a group."""
    solved = _SOLVED.setdefault(group, {})
    # The key holds no representation, which would keep its group alive.
    matrices = (frozen(part.matrix(g)) for part in (source, irrep) for g in group.generators)
    key = source.dimension, *matrices
    if key not in solved:
        solved[key] = unflatten(equivariant_maps(source, irrep, group), source.dimension)
    return solved[key]


def _rows(maps: list[Matrix], components: list[int], width: int) -> Matrix:
    rows = (matrix.to_dod()[component] for component in components for matrix in maps)
    found = {(i, j): value for i, row in enumerate(rows) for j, value in row.items()}
    return from_entries(found, len(maps) * len(components), width)


def _largest(values: Iterable[Number]) -> Number:
    """Return the greatest absolute value."""
    return max((x if to_float(x) > 0 else -x for x in values), key=to_float)


def plan_program(
    name: str, star: Star, source: Feature, target: Feature, kernel: Kernel, weights: int
) -> Program:
    """Plan the convolution from `source` at a star's taps to `target` at its centre."""
    patch = _Side(patch_pieces(source, star), star)
    centre = _Side(feature_pieces(target, star), star)
    every_irrep = {irrep: _independent_components(irrep, star.group) for irrep in star.irreps}
    if not (patch.is_complete(every_irrep) and centre.is_complete(every_irrep)):
        raise UnsplitIrrep
    shared = {
        irrep: components
        for irrep, components in every_irrep.items()
        if patch.all_maps(irrep) and centre.all_maps(irrep)
    }
    gather = [
        _butterfly(piece, patch.analysis(piece, shared), tuple(patch.slots(piece, shared)))
        for piece in patch.pieces
    ]
    scatter = [
        _butterfly(piece, centre.synthesis(piece, shared), tuple(centre.slots(piece, shared)))
        for piece in centre.pieces
    ]

    source_dimension = source.at(star.centre).dimension
    blocks = []
    coefficients: dict[tuple[int, int], Number] = {}
    count = 0
    for irrep, components in shared.items():
        rows, columns = patch.all_maps(irrep), centre.all_maps(irrep)
        blocks.append(Block(irrep.name, len(rows), len(columns), len(components)))
        for combination in _block_entries(rows, columns, kernel, source_dimension):
            coefficients |= {(count, weight): value for weight, value in combination.items()}
            count += 1
    return Program(
        name=name,
        taps=len(star.edges),
        source_dimension=source_dimension,
        target_dimension=target.at(star.centre).dimension,
        patch=tuple(butterfly for butterfly in gather if butterfly.slots),
        blocks=tuple(blocks),
        target=tuple(scatter),
        coefficients=sparse(coefficients, (count, weights)),
    )


def _butterfly(piece: Piece, parts: list[Matrix], slots: tuple[Slot, ...]) -> Butterfly:
    matrix = tuple(row for part in parts for row in dense(part))
    return Butterfly(piece.representation.name, matrix, slots, tuple(piece.uses))


def _independent_components(irrep: Representation, group: FiniteGroup) -> list[int]:
    """Choose components of an irrep from which its own equivariant maps give all the others.

    That is all of them for a real type, and half for a complex one, whose block is twice as wide.
    """
    maps = unflatten(equivariant_maps(irrep, irrep, group), irrep.dimension)
    reached = stack((m[i, :] for i in range(irrep.dimension) for m in maps), irrep.dimension)
    _, independent = row_space(reached.transpose())
    return sorted({row // len(maps) for row in independent})


def _block_entries(
    rows: list[_Map], columns: list[_Map], kernel: Kernel, source_dimension: int
) -> Iterator[Mapping[int, Number]]:
    """Yield each entry of a block, row-major, as a combination of weights."""
    outputs = [(column.matrix.to_dod(), column.members) for column in columns]
    for row in rows:
        # The maps A are in reduced echelon form: B K's entry at a pivot is that map's coefficient.
        component, member = min(entries(row.matrix))
        tap, source = divmod(row.members[member], source_dimension)
        for matrix, members in outputs:
            combination: dict[int, Number] = defaultdict(int)
            for at, factor in matrix[component].items():
                for weight, value in kernel(tap, members[at], source).items():
                    combination[weight] += factor * value
            yield combination
