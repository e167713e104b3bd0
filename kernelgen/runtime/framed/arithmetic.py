"""What a package generates for a kernel: plain functions of two tuples of numbers."""

from typing import Any, NamedTuple


class Turns(NamedTuple):
    """One side's functions. `d` has the side's columns of the frames, `x` components, `u` slots.

    `into(d, x)` gives the slots, `back(d, u)` the components, and `slopes(u, x)` the columns.
    `mixed(w, u)` gives this side's slots from the weights and the other side's.
    """

    into: Any
    back: Any
    slopes: Any
    mixed: Any


class Arithmetic(NamedTuple):
    """`products(u, v)` gives each weight's derivative from the source's and the target's slots."""

    source: Turns
    target: Turns
    products: Any
