"""The features of Cn and Dn by frequency, and those of the continuous groups."""

import re
from collections.abc import Sequence
from dataclasses import replace
from typing import cast

from ....algebra.continuous import Rotations, Smooth, harmonic, smooth_product, smooth_sum
from ....algebra.exact import from_rows
from ....algebra.representations import Representation, generated
from ....spec import Value
from ....spec.values import quoted
from ...features import Features
from ...own_features import Defined
from ...symmetries import Symmetry

MAX_DEGREE = {2: 16, 3: 8}

_IRREP = re.compile(r"irrep\s*\(\s*(?:([01])\s*,\s*)?([0-9]{1,9})\s*\)", re.IGNORECASE)


class FiniteFeatures(Features):
    """Adds `irrep(k)` and `irrep(j, k)` to the features of Cn and Dn."""

    def _standard(self) -> list[Representation]:
        """Ek is frequency k in every group, so that a subgroup's Ek has the same matrices."""
        group = self.symmetry.group

        def turning(part: Representation) -> Representation:
            if group.dimension != 2 or not re.fullmatch(r"E[0-9]+", part.name):
                return part
            matrices = map(harmonic(2, int(part.name[1:])).matrix, group.generators)
            return generated(part.name, 2, group, list(matrices))

        return [turning(part) for part in super()._standard()]

    def _named(self, item: Value, word: str) -> tuple[str, list[Representation]]:
        group, match = self.symmetry.group, _IRREP.fullmatch(word)
        if not match or not re.fullmatch(r"[CD][0-9]+", group.name) or group.dimension != 2:
            return super()._named(item, word)
        turns, frequency = int(group.name[1:]), int(match[2])
        if 2 * frequency > turns:
            item.fail(f"found {quoted(word)}, but {group.name} has frequencies up to {turns // 2}.")
        is_pair = 2 * frequency % turns != 0
        flips = _flips(item, match, group.name, "m" in group.letters, is_pair)
        name = f"irrep({flips}, {frequency})" if "m" in group.letters else f"irrep({frequency})"
        if name not in self._made:
            signs = {"r": -1 if frequency else 1, "m": (-1) ** flips}
            matrices = [
                harmonic(2, frequency).matrix(g) if is_pair else from_rows([[signs[letter]]])
                for letter, g in zip(group.letters, group.generators, strict=True)
            ]
            self._made[name] = generated(name, 1 + is_pair, group, matrices)
        return name, [self._made[name]]


def _flips(item: Value, match: re.Match[str], group: str, has_mirrors: bool, is_pair: bool) -> int:
    """Read j in `irrep(j, k)`: whether a mirror acts. It does on any pair of components."""
    if match[1] and not has_mirrors:
        item.fail(f"{group} has no mirrors, so an irrep has one number: irrep({match[2]}).")
    if is_pair and match[1] == "0":
        item.fail(f"{group} has one irrep of frequency {match[2]}: irrep(1, {match[2]}).")
    return int(match[1] or is_pair)


class SmoothFeatures(Features):
    """The features of SO(2), O(2), SO(3) or O(3). `symmetry` is the part that the grid has."""

    def __init__(self, group: Rotations, symmetry: Symmetry, extra: Defined) -> None:
        self._group = group
        super().__init__(symmetry, extra)

    def _standard(self) -> list[Representation]:
        axes = self._group.dimension
        found = {"trivial": (0, False), "vector": (1, False), "pseudoscalar": (0, True)}
        return [replace(harmonic(axes, *kind), name=name) for name, kind in found.items()]

    def _sum(self, name: str, parts: Sequence[Representation]) -> Representation:
        return smooth_sum(name, cast(Sequence[Smooth], parts))

    def _tensor(self, name: str, factors: Sequence[Representation]) -> Representation:
        return smooth_product(name, cast(Sequence[Smooth], factors))

    def _named(self, item: Value, word: str) -> tuple[str, list[Representation]]:
        axes, group = self._group.dimension, self._group.name
        if word.casefold() in map(str.casefold, self._known):
            return super()._named(item, word)
        if not (irrep := self._irrep(item, word)):
            if re.match(r"regular|quotient", word, re.IGNORECASE):
                item.fail(
                    f"{group} is infinite, so {quoted(word)} would be too. Use a sum of irreps, "
                    f"such as 'irrep(0) + irrep(1) + irrep(2)', or a finite group."
                )
            item.match(word, "feature", [*self._known, "irrep(0)", "irrep(1)", "irrep(2)"])
        name, degree, is_pseudo = cast(tuple[str, int, bool], irrep)
        if degree > MAX_DEGREE[axes]:
            item.fail(f"found {quoted(word)}, over the limit of {MAX_DEGREE[axes]} for {group}.")
        if name not in self._made:
            self._made[name] = replace(harmonic(axes, degree, is_pseudo), name=name)
        return name, [self._made[name]]

    def _irrep(self, item: Value, word: str) -> tuple[str, int, bool] | None:
        """Read a name as escnn, e3nn or Mulliken would write it."""
        (axes, has_mirrors), group = self._group, self._group.name
        if match := _IRREP.fullmatch(word):
            degree = int(match[2])
            flips = _flips(item, match, group, has_mirrors, axes == 2 and degree > 0)
            flips = degree % 2 if axes == 3 and not match[1] else flips
            is_pseudo = flips != (degree % 2 if axes == 3 else degree > 0)
            return f"irrep({f'{flips}, ' * has_mirrors}{degree})", degree, is_pseudo
        if axes == 3 and (match := re.fullmatch(r"([0-9]{1,9})([eo])", word.lower())):
            return match[0], int(match[1]), "eo"[int(match[1]) % 2] != match[2]
        if axes == 2 and (match := re.fullmatch(r"E([1-9][0-9]{0,8})", word.upper())):
            return match[0], int(match[1]), False
        if axes == 2 and word.upper() in (("A1", "A2") if has_mirrors else ("A",)):
            return word.upper(), 0, word.upper() == "A2"
        return None
