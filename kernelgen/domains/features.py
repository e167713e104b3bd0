"""Read the features that a layer maps between."""

import re
from collections.abc import Callable, Collection, Iterator, Sequence
from math import prod

from ..algebra import representations
from ..algebra.groupoids import Feature
from ..algebra.representations import Representation
from ..spec import Value
from ..spec.values import quoted
from .own_features import Defined
from .symmetries import Symmetry

MAX_COMPONENTS = 1024
MAX_FACTORS = 12

_OUTSIDE_BRACKETS = r"(?![^()]*\))"
_TOO_LARGE = (
    "the feature has over {} components, which is the limit. "
    "Give the number of copies in Python instead: Layer(in_fields, out_fields)."
)


def summand_names(value: Value, known: Collection[str]) -> Iterator[str]:
    """Read a name, or a direct sum written as a list or with `+`."""
    for item, word in terms(value, list(known)[1]):
        yield item.match(word, "feature", known)


def terms(value: Value, example: str) -> Iterator[tuple[Value, str]]:
    """Yield the text of each term of a sum, with the item of the list that holds it."""
    for item in value.items():
        for word in item.text(f"a feature such as {example!r}, or a list of them").split("+"):
            yield item, word.strip()


def bounded_sum(
    value: Value, known: Collection[str], dimension: Callable[[str], int], most: int
) -> list[str]:
    """Read the summands' names, and refuse them as soon as they have over `most` components."""
    names = []
    components = 0
    for name in summand_names(value, known):
        names.append(name)
        components += dimension(name)
        if components > most:
            value.fail(_TOO_LARGE.format(most))
    return names


class Features:
    """The features of one finite group. `extra` has those that its domain or the spec adds."""

    def __init__(self, symmetry: Symmetry, extra: Defined) -> None:
        self.symmetry, self._extra = symmetry, extra
        self._known = {part.name: [part] for part in self._standard()}
        self._made: dict[str, Representation] = {}
        for name, definition in extra.items():
            # A spec's own name hides a standard one, so that later releases may add more.
            parts = self.summands(definition) if isinstance(definition, Value) else [definition]
            others = {k: v for k, v in self._known.items() if k.casefold() != name.casefold()}
            if len(others) < len(self._known):
                self._made.clear()  # products so far have the hidden one as a factor
            self._known = others | {name: parts}

    def _standard(self) -> list[Representation]:
        symmetry, group = self.symmetry, self.symmetry.group
        return [
            representations.trivial(),
            representations.regular(group),
            representations.vector(group.dimension),
            representations.pseudoscalar(group),
            *(symmetry.irreps if symmetry.names_irreps else ()),
        ]

    def _sum(self, name: str, parts: Sequence[Representation]) -> Representation:
        return representations.direct_sum(name, parts)

    def _tensor(self, name: str, factors: Sequence[Representation]) -> Representation:
        return representations.tensor_product(name, self.symmetry.group, factors)

    def own(self) -> dict[str, Representation]:
        """Return the extra features, each as one summand."""
        return {name: self._sum(name, self._known[name]) for name in self._extra}

    def restricted(self, value: Value) -> "Features":
        """Return the features of a subgroup. The spec's own keep their components."""
        return Features(self.symmetry.restricted(value), self.own())

    def read(self, value: Value) -> Feature:
        """Read a feature."""
        parts = self.summands(value)
        return Feature(" + ".join(part.name for part in parts), {self.symmetry.node: tuple(parts)})

    def summands(self, value: Value) -> list[Representation]:
        """Read a sum of products."""
        parts: list[Representation] = []
        components = 0
        for item, term in terms(value, "regular"):
            copies, found = self._product(item, term)
            components += copies * sum(part.dimension for part in found)
            if components > MAX_COMPONENTS:
                value.fail(_TOO_LARGE.format(MAX_COMPONENTS))
            parts += found * copies
        return parts

    def _product(self, item: Value, term: str) -> tuple[int, list[Representation]]:
        """Read `a * b^2`, and the number of copies if one leads it."""
        words = re.split(
            r"\*" + _OUTSIDE_BRACKETS, term.replace("**", "^"), maxsplit=MAX_FACTORS + 1
        )
        counted = len(words) > 1 and re.fullmatch(r"[1-9][0-9]{0,8}", words[0].strip())
        names = []
        for word in words[bool(counted) :]:
            power = re.fullmatch(r"(.*[^\s^])\s*\^\s*([1-9][0-9]?)", word.strip())
            names += [power[1]] * int(power[2]) if power else [word.strip()]
        if len(names) > MAX_FACTORS:
            item.fail(f"{quoted(term)} has over {MAX_FACTORS} factors, which is the limit.")
        copies, factors = int(counted[0]) if counted else 1, [self._named(item, n) for n in names]
        if len(factors) == 1:
            return copies, factors[0][1]
        name = " * ".join(name for name, _ in factors)
        if name not in self._made:
            sums = [self._sum(*factor) for factor in factors]
            if prod(part.dimension for part in sums) > MAX_COMPONENTS:
                item.fail(_TOO_LARGE.format(MAX_COMPONENTS))
            self._made[name] = self._tensor(name, sums)
        return copies, [self._made[name]]

    def _named(self, item: Value, word: str) -> tuple[str, list[Representation]]:
        if not (match := re.fullmatch(r"quotient\s*\((.*)\)", word, re.IGNORECASE)):
            name = item.match(word, "feature", [*self._known, "quotient(...)"])
            return name, self._known[name]
        subgroup = self.symmetry.subgroup(item, match[1])
        name = f"quotient({subgroup.name.strip('<>')})"
        if name not in self._made:
            self._made[name] = representations.quotient(name, self.symmetry.group, subgroup)
        return name, [self._made[name]]
