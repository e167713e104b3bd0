"""Say which symmetry forbids a block: a class's kernel between one summand and another.

`K a = b K` has a solution other than zero just if a and b share an eigenvalue. So one element often
forbids a block alone. Where none does, the two summands still share no irrep of the whole group.
"""

from collections.abc import Callable, Iterator, Sequence
from fractions import Fraction
from functools import reduce
from itertools import islice, product
from operator import mul
from typing import NamedTuple

import numpy as np

from ..algebra.exact import Matrix, block_diagonal, entries, expression, to_array
from ..algebra.groupoids import EdgeClass, Feature, Isomorphism
from ..algebra.representations import Representation
from ..naming import AXES_OF_SPACE, MOST_LISTED, Floats, cycles, element_name, products

Namer = Callable[[Matrix], str]


class Obstruction(NamedTuple):
    """The names of two summands, and why the only kernel between them is zero."""

    source: str
    target: str
    reason: str

    def __str__(self) -> str:
        return f"{self.source} to {self.target} is zero: {self.reason}."


def written(element: Matrix) -> str:
    """Write a matrix on one line, or a large permutation as cycles."""
    found, size = entries(element), element.shape[0]
    if size > AXES_OF_SPACE and len(found) == size and all(x == 1 for x in found.values()):
        return cycles({column: row for row, column in found}) or "()"
    rows = (
        " ".join(str(expression(found.get((i, j), 0))).replace(" ", "") for j in range(size))
        for i in range(size)
    )
    return f"[{'; '.join(rows)}]"


def described(element: Matrix) -> str:
    """Name an element, and write it out."""
    return f"{element_name(to_array(element))} {written(element)}"


def obstructions(
    edge_class: EdgeClass, source: Feature, target: Feature, basis: Matrix, name: Namer = described
) -> Iterator[Obstruction]:
    """Explain each pair of summands in which no kernel of the class's basis has an entry."""
    ins, outs = source.summands[edge_class.source], target.summands[edge_class.target]
    columns, rows = ([p for p in parts for _ in range(p.dimension)] for parts in (ins, outs))
    settled = {
        (columns[at % len(columns)].name, rows[at // len(columns)].name) for _, at in entries(basis)
    }
    for a, b in product(ins, outs):
        if (a.name, b.name) not in settled:
            settled.add((a.name, b.name))
            yield Obstruction(a.name, b.name, _reason(edge_class, a, b, name))


def _reason(edge_class: EdgeClass, a: Representation, b: Representation, name: Namer) -> str:
    generators = edge_class.automorphisms
    both = [to_array(block_diagonal([a.matrix(g.source), b.matrix(g.target)])) for g in generators]
    size = a.dimension
    for word, element in islice(products(both), 1, MOST_LISTED):
        before, after = _turns(element[:size, :size]), _turns(element[size:, size:])
        if not before & after:
            ends = zip(*(generators[number] for number in word), strict=True)
            culprit = edge_class.name_of(Isomorphism(*(reduce(mul, end) for end in ends)), name)
            return f"the {culprit} {_effect(before, a.name)} but {_effect(after, b.name)}"
    together = _joined([f"the {edge_class.name_of(g, name)}" for g in generators])
    return f"{a.name} and {b.name} share no irrep of the group that {together} generate"


def _turns(matrix: Floats) -> set[Fraction]:
    """Return the eigenvalues, as parts of a whole turn."""
    angles = abs(np.angle(np.linalg.eigvals(matrix))) / (2 * np.pi)
    return {Fraction(angle).limit_denominator(1000) for angle in angles.tolist()}


def _effect(turns: set[Fraction], summand: str) -> str:
    if turns == {0}:
        return f"leaves {summand} unchanged"
    if turns == {Fraction(1, 2)}:
        return f"changes the sign of {summand}"
    angles = _joined([f"{float(360 * turn):.4g}" for turn in sorted(turns)])
    return f"turns {'the parts of ' * (len(turns) > 1)}{summand} by {angles} degrees"


def _joined(words: Sequence[str]) -> str:
    return " and ".join(filter(None, [", ".join(words[:-1]), words[-1]]))
