"""Read `features:`, where a spec names sums and products, or gives matrices of its own."""

from collections.abc import Iterator, Mapping
from typing import NamedTuple

from ..algebra.representations import Representation, broken_relations, generated
from ..spec import Value
from ..spec.document import identifier
from .numbers import Rows
from .symmetries import Symmetry, check_work, decimals_hint, read_matrices

MAX_FEATURES = 64

Defined = Mapping[str, Representation | Value]
"""By name: a representation, or an expression in the names before it."""


class _Written(NamedTuple):
    place: Value
    matrices: dict[str, Rows] | None


class OwnFeatures:
    """`letters` name the group's generators, for each of which a feature has one matrix.

    A continuous group has None, and takes only sums and products.
    """

    def __init__(self, value: Value | None, letters: list[str] | None) -> None:
        self._written: dict[str, _Written] = {}
        pairs = value.pairs("a mapping from names to features") if value else []
        if value and len(pairs) > MAX_FEATURES:
            value.fail(f"found {len(pairs)} features, over the limit of {MAX_FEATURES}.")
        for key, definition in pairs:
            name = identifier(key)
            if name.casefold() in map(str.casefold, self._written):
                key.fail(f"{name} differs only in letter case from an earlier feature.")
            if _is_expression(definition):
                self._written[name] = _Written(definition, None)
                continue
            if letters is None:
                definition.fail("a continuous group takes no matrices. Use sums and products.")
            if set(matrices := read_matrices(definition, letters)) != set(letters):
                found = ", ".join(matrices) if definition.is_mapping() else len(matrices)
                definition.fail(
                    f"expected one matrix for each generator ({', '.join(letters) or 'none'}), "
                    f"found {found}."
                )
            self._written[name] = _Written(definition, matrices)

    def matrices(self) -> Iterator[tuple[Value, Rows]]:
        """Yield what `Numbers` has to know."""
        for place, matrices in self._written.values():
            yield from ((place, rows) for rows in (matrices or {}).values())

    def defined(self, symmetry: Symmetry) -> dict[str, Representation | Value]:
        """Check the matrices against the group."""
        return {
            name: place if matrices is None else _checked(name, place, matrices, symmetry)
            for name, (place, matrices) in self._written.items()
        }


def _is_expression(value: Value) -> bool:
    """Tell `vector * vector` and `[trivial, vector]` from `[1, -1]` and from nested lists."""
    first = value if value.is_mapping() else value.items()[0]
    if first.is_list() or first.is_mapping():
        return False
    return any(map(str.isalpha, first.text("a feature, or a matrix for each generator")))


def _checked(name: str, place: Value, given: dict[str, Rows], symmetry: Symmetry) -> Representation:
    group = symmetry.group
    matrices = [symmetry.numbers.matrix(given[letter]) for letter in group.letters]
    check_work(place, len(group), matrices)
    for left, right in broken_relations(group, matrices):
        place.fail(
            f"these matrices are no representation: {group.spelled(left)} = "
            f"{group.spelled(right)} holds in {group.name}, but not for them."
            + decimals_hint(given.values())
        )
    return generated(name, matrices[0].shape[0], group, matrices)
