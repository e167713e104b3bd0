"""Print the arithmetic of an edge's kernel. The text is the same for numba and for Triton."""

from collections.abc import Iterable, Sequence
from typing import NamedTuple

from ..runtime.framed.plan import Kernel, Side
from .butterflies import Names

Product = tuple[int, float, str]
"""The number of an output, and a factor and a product that it sums."""


class Function(NamedTuple):
    """Straight-line code from two tuples to one."""

    name: str
    summary: str
    arguments: str
    outputs: list[list[str]]


class EdgeLibrary:
    """The functions of a package's kernels. Equal ones are printed once."""

    def __init__(self, names: Names, zero: str) -> None:
        self._names, self._zero = names, zero
        self._functions: dict[str, Function] = {}

    @property
    def functions(self) -> list[Function]:
        """Every function that has been asked for."""
        return list(self._functions.values())

    def arithmetic(self, kernel: Kernel) -> tuple[list[str], list[str], str]:
        """Return the names of what `runtime.framed.arithmetic.Arithmetic` holds."""
        terms, name = kernel.terms, kernel.name
        adjoint = self._define(
            (name, "adjoint"),
            "The source's slots, from the weights and the target's",
            "w, u",
            ((t.source, t.value, f"w[{t.weight}] * u[{t.target}]") for t in terms),
        )
        message = self._define(
            (name, "message"),
            "The target's slots, from the weights and the source's",
            "w, u",
            ((t.target, t.value, f"w[{t.weight}] * u[{t.source}]") for t in terms),
        )
        products = self._define(
            (name, "products"),
            "The derivative by each weight, from the source's slots and the target's",
            "u, v",
            ((t.weight, t.value, f"u[{t.source}] * v[{t.target}]") for t in terms),
        )
        source, target = (self.turns(name, kernel.sides[end], end) for end in range(2))
        return [*source, adjoint], [*target, message], products

    def turns(self, kernel: str, side: Side, end: int) -> list[str]:
        """Return the names of a side's `into`, `back` and `slopes`."""
        words, feature = (
            (kernel, ("source", "target")[end]),
            " + ".join(i.name for i in side.irreps),
        )
        turns = [(slot, at, side.columns.index(column)) for slot, at, column in side.turns]
        into = ((slot, 1, f"d[{column}] * x[{at}]") for slot, at, column in turns)
        back = ((at, 1, f"d[{column}] * u[{slot}]") for slot, at, column in turns)
        slopes = ((column, 1, f"u[{slot}] * x[{at}]") for slot, at, column in turns)
        return [
            self._define((*words, "into"), f"Turn {feature} into an edge's frame", "d, x", into),
            self._define((*words, "back"), f"Turn {feature} back", "d, u", back, side.dimension),
            self._define(
                (*words, "slopes"), "The derivative by the frame's entries", "u, x", slopes
            ),
        ]

    def _define(
        self,
        words: Sequence[str],
        summary: str,
        arguments: str,
        products: Iterable[Product],
        least: int = 0,
    ) -> str:
        sums: dict[int, list[str]] = {}
        for output, factor, text in products:
            sums.setdefault(output, []).append(f"{'+' if factor > 0 else '-'} {text}")
        count = max(least, max(sums, default=-1) + 1)
        outputs = [
            sorted(sums.get(n, [f"+ {self._zero}"]), key=lambda t: t[0]) for n in range(count)
        ]
        for terms in outputs:
            terms[0] = terms[0].removeprefix("+ ").replace("- ", "-")
        key = repr((arguments, outputs))
        if key not in self._functions:
            self._functions[key] = Function(self._names.new(*words), summary, arguments, outputs)
        return self._functions[key].name
