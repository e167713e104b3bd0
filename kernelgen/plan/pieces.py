"""Split a patch or a feature into small invariant pieces, and group the equal ones."""

from collections.abc import Hashable, Iterable, Iterator
from dataclasses import dataclass, field, replace
from functools import partial

from ..algebra.exact import Matrix, Number, from_entries, frozen
from ..algebra.groupoids import Feature, Move, Star
from ..algebra.representations import Representation, remembered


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
    action, group = _PatchAction(feature, star), star.group
    summands = [part for part in feature.summands[star.centre] for _ in range(part.dimension)]
    pieces: dict[Hashable, Piece] = {}
    for members in action.orbits(range(len(group))):
        matrix = partial(action.restricted, members)
        key = len(members), tuple(frozen(matrix(g)) for g in action.generators)
        if key not in pieces:
            summand = summands[members[0] % action.dimension]
            name = summand.name + (f"_{len(members)}" if len(members) != summand.dimension else "")
            pieces[key] = Piece(remembered(name, len(members), group, matrix))
        pieces[key].uses.append(members)
    return list(pieces.values())


def orbit_pieces(feature: Feature, star: Star) -> list[Piece]:
    """Split one field as far as the group keeps its components apart."""
    moves = tuple((Move(0, g),) for g in star.group.elements)
    return patch_pieces(feature, replace(star, edges=star.edges[:1], moves=moves))


def widest_piece(feature: Feature, star: Star) -> int:
    """Count the coordinates of the patch's largest piece, from the generators alone."""
    return max(map(len, _PatchAction(feature, star).orbits(())))


class _PatchAction:
    """How a star's group moves the coordinates of a patch."""

    def __init__(self, feature: Feature, star: Star) -> None:
        self._star = star
        self._feature = feature.at(star.centre)
        self._columns: dict[Hashable, dict[int, dict[int, Number]]] = {}
        self.dimension = self._feature.dimension
        self.generators = [star.group.index(g) for g in star.group.generators]

    def image(self, element: int, coordinate: int) -> dict[int, Number]:
        """Return the vector that an element makes of a unit vector."""
        tap, component = divmod(coordinate, self.dimension)
        edge, far_end = self._star.moves[element][tap]
        # Stars share their matrices, so identity is a cheap and sufficient key.
        if id(far_end) not in self._columns:
            self._columns[id(far_end)] = self._feature.matrix(far_end).transpose().to_dod()
        column = self._columns[id(far_end)][component]
        return {edge * self.dimension + row: column[row] for row in sorted(column)}

    def orbits(self, first_steps: Iterable[int]) -> Iterator[tuple[int, ...]]:
        """Yield invariant sets of coordinates, each in the order in which it is reached.

        The elements `first_steps` act on a set's first member, and the generators on each. Starting
        from the lowest component makes isomorphic orbits list alike.
        """
        size = len(self._star.edges) * self.dimension
        links = [[at for g in self.generators for at in self.image(g, of)] for of in range(size)]
        # A triangular matrix joins two coordinates in one direction only.
        for coordinate, images in enumerate([*map(tuple, links)]):
            for image in images:
                links[image].append(coordinate)
        seen: set[int] = set()
        for start in sorted(range(size), key=lambda coordinate: coordinate % self.dimension):
            if start in seen:
                continue
            firsts = (at for element in first_steps for at in self.image(element, start))
            members = list(dict.fromkeys([start, *firsts]))
            seen.update(members)
            for member in members:
                reached = [at for at in dict.fromkeys(links[member]) if at not in seen]
                members += reached
                seen.update(reached)
            yield tuple(members)

    def restricted(self, members: tuple[int, ...], element: int) -> Matrix:
        """Return an element's matrix on an invariant set of coordinates."""
        place = {member: index for index, member in enumerate(members)}
        entries = {
            (place[at], column): value
            for column, member in enumerate(members)
            for at, value in self.image(element, member).items()
        }
        return from_entries(entries, len(members), len(members))
