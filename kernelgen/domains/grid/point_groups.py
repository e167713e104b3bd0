"""The ten subgroups of D4, and the names of their irreps. Both are part of the spec format."""

from ...algebra.exact import Matrix, from_rows
from ...algebra.groups import FiniteGroup
from ...algebra.representations import Representation

# Matrices act on (row, column) offsets.
_QUARTER_TURN = from_rows([[0, -1], [1, 0]])  # torch.rot90 on the last two axes
_HALF_TURN = from_rows([[-1, 0], [0, -1]])
_LEFT_RIGHT = from_rows([[1, 0], [0, -1]])
_UP_DOWN = from_rows([[-1, 0], [0, 1]])
_DIAGONAL = from_rows([[0, 1], [1, 0]])
_ANTIDIAGONAL = from_rows([[0, -1], [-1, 0]])

GENERATORS: dict[str, tuple[Matrix, ...]] = {
    "C1": (),
    "C2": (_HALF_TURN,),
    "C4": (_QUARTER_TURN,),
    "D1": (_LEFT_RIGHT,),
    "D1_updown": (_UP_DOWN,),
    "D1_diagonal": (_DIAGONAL,),
    "D1_antidiagonal": (_ANTIDIAGONAL,),
    "D2": (_HALF_TURN, _LEFT_RIGHT),
    "D2_diagonal": (_HALF_TURN, _DIAGONAL),
    "D4": (_QUARTER_TURN, _LEFT_RIGHT),
}


def irrep_name(irrep: Representation, group: FiniteGroup) -> str:
    """Return the Mulliken symbol of an irrep of a group in `GENERATORS`.

    E is two-dimensional. A keeps its sign under the generating rotation and B changes it;
    1 and 2 say the same of the generating mirror.
    """
    if irrep.dimension > 1:
        return "E"
    letter, digit = "A", ""
    for generator in group.generators:
        keeps_sign = irrep.matrix(generator).det() > 0
        if generator.det() > 0:
            letter = "A" if keeps_sign else "B"
        else:
            digit = "1" if keeps_sign else "2"
    return letter + digit
