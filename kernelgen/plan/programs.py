"""Rewrite a layer's kernels in the irrep basis, where they are block diagonal.

Let A run over a basis of the equivariant maps from the patch to an irrep, and B over one of the
maps from the target to that irrep. For an equivariant kernel K, each B K is again a combination
of the A. Its coefficients are the irrep's block, and they serve every component of the irrep.
Nothing here asks whether the irrep is of real, complex or quaternionic type.
"""

from collections import defaultdict
from collections.abc import Callable, Iterable, Iterator, Mapping
from typing import NamedTuple

from ..algebra.exact import Matrix, Number, entries, row_space, scaled, stack, to_float, unflatten
from ..algebra.groupoids import Feature, Star
from ..algebra.groups import FiniteGroup
from ..algebra.representations import Representation, equivariant_maps
from ..runtime.plan import Block, Butterfly, Program, Slot
from .numbers import dense, sparse
from .pieces import Piece, feature_pieces, patch_pieces

Kernel = Callable[[int, int, int], Mapping[int, Number]]
"""From (tap, target component, source component) to that entry as a combination of weights."""

Copies = Mapping[Representation, list[int]]
"""For each irrep, the components to which its block is applied."""


class _Map(NamedTuple):
    """An equivariant map from some coordinates to an irrep."""

    matrix: Matrix
    members: tuple[int, ...]


class _Side:
    """The patch or the target of a program, with its equivariant maps to every irrep."""

    def __init__(self, pieces: list[Piece], star: Star) -> None:
        self.pieces = pieces
        self.maps = {
            (piece, irrep): unflatten(
                equivariant_maps(piece.representation, irrep, star.group),
                piece.representation.dimension,
            )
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

    def analysis(self, piece: Piece, copies: Copies) -> Matrix:
        """Return the matrix from a piece's components to its coordinates in these irreps."""
        rows = (
            matrix[component, :]
            for irrep, components in copies.items()
            for component in components
            for matrix in self.maps[piece, irrep]
        )
        return stack(rows, piece.representation.dimension)

    def synthesis(self, piece: Piece, every_irrep: Copies) -> Matrix:
        """Return the inverse of `analysis`, transposed to have the same shape of rows."""
        return self.analysis(piece, every_irrep).inv().transpose().to_sparse()

    def normalise(self, piece: Piece, every_irrep: Copies) -> None:
        """Scale the maps so that the inverse's factors, such as 1/8, end up in the weights."""
        synthesis = self.synthesis(piece, every_irrep).to_dod()
        row = 0
        for irrep, components in every_irrep.items():
            maps = self.maps[piece, irrep]
            self.maps[piece, irrep] = [
                scaled(matrix, _largest(synthesis[row + index].values()))
                for index, matrix in enumerate(maps)
            ]
            row += len(maps) * len(components)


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
    shared = {
        irrep: components
        for irrep, components in every_irrep.items()
        if patch.all_maps(irrep) and centre.all_maps(irrep)
    }
    gather = [
        _butterfly(piece, patch.analysis(piece, shared), tuple(patch.slots(piece, shared)))
        for piece in patch.pieces
    ]
    scatter = []
    for piece in centre.pieces:
        centre.normalise(piece, every_irrep)
        slots = tuple(centre.slots(piece, shared))
        # With the shared irreps first, the first rows are the ones in use.
        synthesis = centre.synthesis(piece, shared | every_irrep)[: len(slots), :]
        scatter.append(_butterfly(piece, synthesis, slots))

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


def _butterfly(piece: Piece, matrix: Matrix, slots: tuple[Slot, ...]) -> Butterfly:
    return Butterfly(piece.representation.name, dense(matrix), slots, tuple(piece.uses))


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
