"""Read a finite group, by name or from generators, and the features that a spec gives it."""

import re
from collections.abc import Iterable, Iterator, Mapping
from dataclasses import dataclass
from functools import cached_property
from itertools import chain
from string import ascii_lowercase

from ..algebra.exact import Matrix, degree
from ..algebra.groupoids import NodeClass
from ..algebra.groups import FiniteGroup, apparent_order
from ..algebra.irreps import irreps
from ..algebra.named_groups import POLYHEDRAL, NamedGroup, of_a_family
from ..algebra.named_irreps import named_irreps, with_names
from ..algebra.representations import Representation
from ..spec import Value
from ..spec.document import identifier
from ..spec.values import advice, quoted
from .numbers import Numbers, Rows, read_rows

MAX_ORDER = 1024
MAX_GENERATORS = 16
MAX_WORK = 2**23
"""Multiplications to list a group's matrices, each counted by the square of its field's degree."""

_MOST_FOR_IRREPS = 120


@dataclass(frozen=True)
class Groups:
    """The groups that a domain has names for. `families` holds letters of `of_a_family`."""

    table: Mapping[str, NamedGroup]
    families: str = ""

    def find(self, word: str) -> tuple[str, NamedGroup] | None:
        """Look a name up, in any letter case."""
        for name, named in self.table.items():
            if name.casefold() == word.casefold():
                return name, named
        member = of_a_family(word.upper()) if word[:1].upper() in self.families else None
        return member and (word.upper(), member)

    def read(self, value: Value) -> tuple[str, NamedGroup]:
        """Look a value up, or refuse it."""
        word = value.text("the name of a group")
        if found := self.find(word):
            return found
        options = [*self.table, *(f"{letter}n" for letter in self.families)]
        value.fail(f"unknown group {quoted(word)}. {advice(word, options)}")


ANY_GROUP = Groups(POLYHEDRAL, "CDSA")


@dataclass(frozen=True, eq=False)
class Symmetry:
    """A finite group, and what its features are made from.

    A layer's subgroup has the spec's group as its `whole`, whose generators all products name.
    """

    group: FiniteGroup
    named: NamedGroup | None
    groups: Groups
    numbers: Numbers
    whole: FiniteGroup | None = None

    @cached_property
    def node(self) -> NodeClass:
        """A node whose automorphisms are the group."""
        return NodeClass("node", self.group.generators)

    @property
    def names_irreps(self) -> bool:
        """Whether the irreps have fixed bases, and so can be features."""
        return self.named is not None and self.named.names_irreps

    @cached_property
    def irreps(self) -> tuple[Representation, ...]:
        """The irreps, or none if deriving them would take too long."""
        if self.named and self.names_irreps:
            labels = self.named.principal, self.named.numbering
            return tuple(named_irreps(self.group, *([*map(self.group.nearest, m)] for m in labels)))
        is_small = len(self.group) * degree(self.group.generators) <= _MOST_FOR_IRREPS
        return tuple(with_names(irreps(self.group), self.group)) if is_small else ()

    def restricted(self, value: Value) -> "Symmetry":
        """Return the symmetry of the subgroup that a value names, or gives by its generators."""
        text = value.text("a subgroup")
        found = self.groups.find(text)
        subgroup, whole = self.subgroup(value, text), self.whole or self.group
        return Symmetry(subgroup, found and found[1], self.groups, self.numbers, whole)

    def subgroup(self, value: Value, text: str) -> FiniteGroup:
        """Read a group's name, or products of the generators such as `r^2, r m`."""
        group, whole = self.group, self.whole or self.group
        if not (found := self.groups.find(text.strip())):
            if len(words := text.split(",")) > MAX_GENERATORS:
                value.fail(f"found {len(words)} generators, over the limit of {MAX_GENERATORS}.")
            members = [self.element(value, word) for word in words]
            name = ", ".join(whole.spelled(whole.word(whole.index(g))) for g in members)
            return FiniteGroup(members, group.dimension, f"<{name}>")
        name, named = found
        members = [group.nearest(rows) for rows in named.generators.values()]
        if named.dimension != group.dimension or any(member is None for member in members):
            value.fail(
                f"{name} is no subgroup of {group.name}, as the two lie in space. Give products "
                f"of the generators {', '.join(whole.letters)} instead."
            )
        return FiniteGroup(members, group.dimension, name, list(named.generators))

    def element(self, value: Value, word: str) -> Matrix:
        """Read a product of generators, such as `r^2 m`, `r^-1 * m` or `1`."""
        group, place = self.whole or self.group, 0
        for factor in re.split(r"[\s*]+", word.replace("**", "^").strip()):
            match = re.fullmatch(r"(\w+)(?:\^(-?[0-9]{1,4}))?", factor)
            if not match or match[1] not in (*group.letters, "1"):
                names = ", ".join(self.groups.table) or "none"
                value.fail(
                    f"found {quoted(word.strip())}, expected a product of the generators "
                    f"({', '.join(group.letters) or 'none'}) such as "
                    f"'{group.spelled([0, 0]) if group.letters else 1}'"
                    + f", or where a subgroup is due its name ({names})" * bool(self.groups.table)
                    + "."
                )
            if match[1] in group.letters:
                generator = group.index(group.generators[group.letters.index(match[1])])
                for _ in range(int(match[2] or 1) % len(group)):
                    place = group.table[place, generator]
        if group.elements[place] not in self.group:
            value.fail(f"{quoted(word.strip())} is not in {self.group.name}, the layer's group.")
        return group.elements[place]


@dataclass(frozen=True)
class Declaration:
    """A group as a spec gives it, before its numbers are in a field."""

    place: Value
    name: str
    named: NamedGroup | None
    generators: Mapping[str, Rows]
    groups: Groups

    def matrices(self) -> Iterator[tuple[Value, Rows]]:
        """Yield what `Numbers` has to know."""
        return ((self.place, rows) for rows in self.generators.values())

    def symmetry(self, numbers: Numbers) -> Symmetry:
        """List the group, or refuse it."""
        generators = [numbers.matrix(rows) for rows in self.generators.values()]
        for letter, generator in zip(self.generators, generators, strict=True):
            if generator.rank() < generator.shape[0]:
                self.place.fail(f"the generator {letter} has no inverse, so it is no symmetry.")
        order = apparent_order(generators, MAX_ORDER) if generators else 1
        if order > MAX_ORDER:
            self.place.fail(
                f"the group is infinite, or has over {MAX_ORDER:,} elements, which is the limit."
                + decimals_hint(self.generators.values())
            )
        check_work(self.place, order, generators)
        size = self.named.dimension if self.named else generators[0].shape[0]
        try:
            group = FiniteGroup(generators, size, self.name, list(self.generators), most=order)
        except OverflowError:
            self.place.fail(
                f"the group is infinite: its products come close to {order} matrices, but differ."
                + decimals_hint(self.generators.values())
            )
        return Symmetry(group, self.named, self.groups, numbers)


def declared(owner: Value, keys: Mapping[str, Value], groups: Groups, example: str) -> Declaration:
    """Read the key `group`, or the key `generators`."""
    if "group" in keys and "generators" in keys:
        keys["generators"].fail("found both 'group' and 'generators'. Keep one.")
    if "group" in keys:
        name, named = groups.read(keys["group"])
        return Declaration(keys["group"], name, named, named.generators, groups)
    if "generators" not in keys:
        found = ", ".join(keys) or "no keys"
        owner.fail(f"missing key 'group'; found {found}. Add, say, 'group: {example}'.")
    place = keys["generators"]
    return Declaration(place, "", None, read_matrices(place, ascii_lowercase), groups)


def read_matrices(value: Value, letters: Iterable[str]) -> dict[str, Rows]:
    """Read square matrices of one size: a mapping from names, or a list that takes `letters`."""
    if value.is_mapping():
        given = [(identifier(key), item) for key, item in value.pairs("matrices by name")]
    else:
        items = value.items()
        given = list(zip(chain(letters, map(str, range(len(items)))), items, strict=False))
    if not 1 <= len(given) <= MAX_GENERATORS:
        value.fail(f"found {len(given)} matrices, expected 1 to {MAX_GENERATORS}.")
    matrices = {letter: read_rows(item) for letter, item in given}
    sides = [len(rows) for rows in matrices.values()]
    for side, (_, item) in zip(sides, given, strict=True):
        if side != sides[0]:
            item.fail(f"found a matrix of {side} rows, but the first has {sides[0]}.")
    return matrices


def check_work(place: Value, order: int, generators: list[Matrix]) -> None:
    """Refuse matrices so large and dense that multiplying them for each element takes minutes."""
    if generators:
        side = generators[0].shape[0]
        fill = max(g.nnz() for g in generators)
        products = sum(g.nnz() for g in generators) * (1 if fill == side else side)
        if order * products * degree(generators) ** 2 > MAX_WORK:
            place.fail(
                f"listing {order} elements as these {side}x{side} matrices takes over "
                f"{MAX_WORK:,} exact products, which is the limit. Use smaller or sparser ones."
            )


def decimals_hint(matrices: Iterable[Rows]) -> str:
    """Explain the commonest cause of matrices that nearly fit, if they show signs of it."""
    entries = (entry for rows in matrices for row in rows for entry in row)
    if any(getattr(entry, "q", 1) >= 100 for entry in entries):
        return " A decimal is read as just what it spells: write sqrt(2)/2, and not 0.7071."
    return ""
