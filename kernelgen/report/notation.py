"""How weights, coefficients and the user's text are written, alike in every output."""

import colorsys
from decimal import Decimal
from typing import Any, NamedTuple

import sympy

from .view import ClassView, Combination, Saving

INK = "#14181f"
"""The colour of text on a weight's colour."""

PALETTE = [
    "#{:02x}{:02x}{:02x}".format(
        *(
            round(255 * channel)
            for channel in colorsys.hls_to_rgb(
                (0.58 + 0.381966 * n) % 1, (0.8, 0.72, 0.87)[n % 3], (0.8, 0.55)[n % 2]
            )
        )
    )
    for n in range(720)
]
"""Pale colours, a golden angle apart."""

_LONGEST_COEFFICIENT = 4


class Term(NamedTuple):
    """A weight, and what stands before its symbol: a sign and a factor, or less."""

    weight: int
    prefix: str

    def __str__(self) -> str:
        return f"{self.prefix}w{self.weight}"


class Notation:
    """Writes combinations. A long coefficient is named c1, c2, ..., and `legend` spells it out."""

    def __init__(self) -> None:
        self._constants: dict[str, str] = {}
        self._prefixes: dict[Any, str] = {1: "+"}

    def terms(self, combination: Combination) -> list[Term]:
        """Write an entry of a kernel."""
        return [
            Term(weight, self._prefix(value) if place else self._prefix(value).removeprefix("+"))
            for place, (weight, value) in enumerate(combination)
        ]

    def legend(self) -> list[str]:
        """Define the constants that were named so far."""
        return [f"{name} = {value}" for value, name in self._constants.items()]

    def _prefix(self, value: Any) -> str:
        if value not in self._prefixes:
            sign, size = ("+", value) if value > 0 else ("-", -value)
            factor = str(size)
            if len(factor) > _LONGEST_COEFFICIENT:
                factor = _shortest(size)
                factor = self._constants.setdefault(factor, f"c{len(self._constants) + 1}")
            self._prefixes[value] = sign + f"{factor}*" * (size != 1)
        return self._prefixes[value]


def _shortest(size: Any) -> str:
    """A sum of nested roots is often the root of something plain."""
    number = sympy.S(size)
    if number.is_Float:
        return f"{float(number):.4g}"
    forms = [number, sympy.sqrt(sympy.expand(number**2))] if number.has(sympy.Pow) else [number]
    return min(map(str, forms), key=len)


def colour(weight: int) -> str:
    """Return a weight's colour."""
    return PALETTE[weight % len(PALETTE)]


def visible(value: object) -> str:
    """Write a number for reading, or text with its control characters spelled out."""
    if isinstance(value, int):
        return f"{value:,}" if value < 10**12 else f"{Decimal(value):.4g}"
    text = f"{value:.3g}" if isinstance(value, float) else str(value)
    return text if text.isprintable() else "".join(map(_spelled, text))


def _spelled(character: str) -> str:
    return character if character.isprintable() else repr(character)[1:-1]


def shortened(text: str, length: int) -> str:
    """Cut text to a length."""
    return text if len(text) <= length else text[: length - 3] + "..."


def counted(count: int, noun: str) -> str:
    """Write "1 weight" or "2 weights"."""
    return f"{count:,} {noun}{'s' * (count != 1)}"


def facts(view: ClassView) -> str:
    """Sum up a class in a line."""
    group, weights = view.group, counted(len(view.kernel.weights), "weight")
    return f"{view.kind} class, group {group.name} of order {visible(group.order)}, {weights}"


def share(saving: Saving) -> str:
    """Compare a count with the dense one."""
    ratio = saving.actual / (saving.dense or 1)
    part = " (under 1%)" if 0 < ratio < 0.01 else f" ({ratio:.0%})" * bool(saving.dense)
    return f"{saving.actual:,}, against {saving.dense:,} dense{part}"
