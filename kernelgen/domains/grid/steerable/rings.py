"""Radial profiles and their band limits. The defaults are part of the checkpoint format."""

from collections.abc import Mapping
from fractions import Fraction
from itertools import pairwise
from typing import NamedTuple

from ....spec import Value
from ....spec.numbers import exact_number

RING_KEYS = "rings", "widths", "frequencies"
MAX_RINGS = 16
MAX_FREQUENCY = {2: 32, 3: 8}

_HIGHEST_DEFAULT = {2: 8, 3: 4}
_NARROWEST = Fraction(1, 10)


class Ring(NamedTuple):
    """The profile `exp(-(|x| - radius)^2 / (2 width^2))`, with frequencies up to `band`.

    A width of 0 is the centre tap alone.
    """

    radius: Fraction
    width: Fraction
    band: int

    @property
    def name(self) -> str:
        """The radius, as reports give it."""
        return f"r={float(self.radius):g}"


def read_rings(settings: Mapping[str, Value], size: int, axes: int) -> tuple[Ring, ...]:
    """Read a layer's rings. By default there is one through each tap of an axis."""
    reach = Fraction(size - 1, 2)
    radii = [reach % 1 + step for step in range((size + 1) // 2)]
    if value := settings.get("rings"):
        if not value.is_list() or len(value.items()) > MAX_RINGS:
            value.fail(f"expected a list of radii such as [0, 1, 2]. The limit is {MAX_RINGS}.")
        radii = [_length(item, Fraction(0), Fraction(size, 2)) for item in value.items()]
        if any(inner >= outer for inner, outer in pairwise(radii)):
            value.fail("the radii must rise from each to the next.")
    rings = [_default(radius, reach, axes) for radius in radii]
    for number, item in _for_each(settings.get("widths"), rings):
        is_centre = not rings[number].radius and exact_number(item) == 0
        width = Fraction(0) if is_centre else _length(item, _NARROWEST, Fraction(size))
        rings[number] = rings[number]._replace(width=width)
    for number, item in _for_each(settings.get("frequencies"), rings):
        rings[number] = rings[number]._replace(band=item.integer(0, MAX_FREQUENCY[axes]))
    return tuple(rings)


def _default(radius: Fraction, reach: Fraction, axes: int) -> Ring:
    if not radius:
        return Ring(radius, Fraction(0), 0)
    if reach - radius < Fraction(1, 2):  # the stencil's border cuts it, so it is thin and plain
        return Ring(radius, Fraction(2, 5), min(int(2 * radius), 2))
    return Ring(radius, Fraction(3, 5), min(int(2 * radius) - (radius > 1), _HIGHEST_DEFAULT[axes]))


def _for_each(value: Value | None, rings: list[Ring]) -> list[tuple[int, Value]]:
    """Read an item for each ring, or one for all but the centre."""
    if value is None:
        return []
    if not value.is_list():
        return [(number, value) for number, ring in enumerate(rings) if ring.radius]
    if len(value.items()) != len(rings):
        radii = ", ".join(f"{float(ring.radius):g}" for ring in rings)
        value.fail(f"found a list of {len(value.items())}, expected one for each ring: {radii}.")
    return list(enumerate(value.items()))


def _length(item: Value, low: Fraction, high: Fraction) -> Fraction:
    number = exact_number(item)
    if not number.is_Rational or not low <= (length := Fraction(number.p, number.q)) <= high:
        item.fail(
            f"found {number}, expected a decimal or a fraction from {float(low):g} to "
            f"{float(high):g} pixels."
        )
    return length
