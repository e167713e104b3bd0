"""Split a patch or a feature into small invariant pieces, and group the equal ones."""

from collections.abc import Hashable, Iterable, Iterator
from dataclasses import dataclass, field

from ..algebra.exact import Matrix, Number, from_entries, frozen
from ..algebra.groupoids import Feature, Star
from ..algebra.representations import Representation, tabulated


@dataclass(eq=False)
class Piece:
    """A small representation, and each list of coordinates on which the group acts by it."""

    representation: Representation
    uses: list[tuple[int, ...]] = field(default_factory=list)


def feature_pieces(feature: Feature, star: Star) -> list[Piece]:
    """Split the feature at a star's centre into its summands."""
    pieces: dict[Representation, Piece] = {}
    start = 0
    for summand in feature.summands[star.centre]:
        members = tuple(range(start, start + summand.dimension))
        pieces.setdefault(summand, Piece(summand)).uses.append(members)
        start += summand.dimension
    return list(pieces.values())


def patch_pieces(feature: Feature, star: Star) -> list[Piece]:
    """Split the patch: the feature at every tap, with coordinates `tap * dimension + component`.

    A stencil of any size has only a few kinds of piece, so its kernels stay short.
    """
    action = _PatchAction(feature, star)
    summands = [part for part in feature.summands[star.centre] for _ in range(part.dimension)]
    generators = [star.group.index(g) for g in star.group.generators]
    everything = range(len(star.group))
    pieces: dict[Hashable, Piece] = {}
    for members in action.orbits():
        key = len(members), tuple(map(frozen, action.restricted(members, generators)))
        if key not in pieces:
            summand = summands[members[0] % action.dimension]
            name = summand.name + (f"_{len(members)}" if len(members) != summand.dimension else "")
            matrices = list(action.restricted(members, everything))
            pieces[key] = Piece(tabulated(name, star.group, matrices))
        pieces[key].uses.append(members)
    return list(pieces.values())


class _PatchAction:
    """How a star's group moves the coordinates of a patch."""

    def __init__(self, feature: Feature, star: Star) -> None:
        self._star = star
        self._feature = feature.at(star.centre)
        self._columns: dict[Hashable, dict[int, dict[int, Number]]] = {}
        self.dimension = self._feature.dimension

    def image(self, element: int, coordinate: int) -> dict[int, Number]:
        """Return the vector that an element makes of a unit vector."""
        tap, component = divmod(coordinate, self.dimension)
        edge, far_end = self._star.moves[element][tap]
        # Stars share their matrices, so identity is a cheap and sufficient key.
        if id(far_end) not in self._columns:
            self._columns[id(far_end)] = self._feature.matrix(far_end).transpose().to_dod()
        column = self._columns[id(far_end)][component]
        return {edge * self.dimension + row: column[row] for row in sorted(column)}

    def orbits(self) -> Iterator[tuple[int, ...]]:
        """Yield invariant sets of coordinates, each in the order in which the group reaches them.

        Starting from the lowest component makes isomorphic orbits list alike.
        """
        seen: set[int] = set()
        size = len(self._star.edges) * self.dimension
        for start in sorted(range(size), key=lambda coordinate: coordinate % self.dimension):
            if start in seen:
                continue
            members = [start]
            seen.add(start)
            for member in members:
                for element in range(len(self._star.group)):
                    reached = [at for at in self.image(element, member) if at not in seen]
                    members += reached
                    seen.update(reached)
            yield tuple(members)

    def restricted(self, members: tuple[int, ...], elements: Iterable[int]) -> Iterator[Matrix]:
        """Yield each element's matrix on an invariant set of coordinates."""
        place = {member: index for index, member in enumerate(members)}
        for element in elements:
            entries = {
                (place[at], column): value
                for column, member in enumerate(members)
                for at, value in self.image(element, member).items()
            }
            yield from_entries(entries, len(members), len(members))
