"""Name a package's distinct butterflies, and print their arithmetic."""

import re
from collections.abc import Callable
from dataclasses import dataclass, field

from ..plan import circuit
from ..plan.circuits import Sum
from ..runtime.plan import Butterfly, Matrix, Program


class Names:
    """Hands out distinct ASCII identifiers. Triton takes no others for a kernel."""

    def __init__(self) -> None:
        self._taken: set[str] = set()

    def new(self, *words: str) -> str:
        """Join words into a name that is not yet in use."""
        stem = re.sub(r"\W", "_", "_".join(words).lower(), flags=re.ASCII)
        if not stem[:1].isalpha():  # a class body would mangle a leading underscore
            stem = "layer_" + stem.lstrip("_")
        name, count = stem, 1
        while name in self._taken:
            count += 1
            name = f"{stem}_v{count}"
        self._taken.add(name)
        return name


@dataclass
class Function:
    """Straight-line code from the inputs x0, x1, ... to a list of expressions."""

    name: str
    summary: str
    inputs: list[str]
    shared: list[str]
    outputs: list[str]
    users: list[str] = field(default_factory=list)


class Library:
    """The butterflies of one back end. Equal matrices share a function."""

    def __init__(self, names: Names, constant: Callable[[float], str]) -> None:
        self._names, self._constant = names, constant
        self._functions: dict[tuple[Matrix, int], Function] = {}

    @property
    def functions(self) -> list[Function]:
        """Every function that has been asked for."""
        return list(self._functions.values())

    def to_irreps(self, butterfly: Butterfly, program: Program) -> str:
        """Return the name of the function that applies a butterfly."""
        inputs = len(butterfly.uses[0])
        name, summary = f"{butterfly.name}_to", "{members} to {irreps}"
        return self._define(butterfly.matrix, inputs, name, summary, butterfly, program)

    def from_irreps(self, butterfly: Butterfly, program: Program) -> str:
        """Return the name of the function that applies a butterfly's transpose."""
        columns = range(len(butterfly.uses[0]))
        matrix = tuple(tuple(row[column] for row in butterfly.matrix) for column in columns)
        name, summary = f"{butterfly.name}_from", "{irreps} to {members}"
        return self._define(matrix, len(butterfly.slots), name, summary, butterfly, program)

    def _define(
        self,
        matrix: Matrix,
        inputs: int,
        name: str,
        summary: str,
        butterfly: Butterfly,
        program: Program,
    ) -> str:
        if (matrix, inputs) not in self._functions:
            irreps = [program.blocks[slot.block].irrep for slot in butterfly.slots]
            kinds = list(dict.fromkeys(irreps)) or ["nothing"]
            steps = circuit(matrix)
            values = [f"x{i}" for i in range(inputs)] + [f"s{i}" for i in range(len(steps.shared))]
            sums = zip(values[inputs:], steps.shared, strict=True)
            self._functions[matrix, inputs] = Function(
                name=self._names.new(
                    name, *(["irreps"] if len(matrix) == inputs and len(kinds) > 1 else kinds)
                ),
                summary=summary.format(members=butterfly.name, irreps=" ".join(irreps or kinds))
                + f", in {steps.additions} additions",
                inputs=values[:inputs],
                shared=[f"{value} = {self._expression(terms, values)}" for value, terms in sums],
                outputs=[self._expression(terms, values) for terms in steps.outputs],
            )
        function = self._functions[matrix, inputs]
        if program.name not in function.users:
            function.users.append(program.name)
        return function.name

    def _expression(self, terms: Sum, values: list[str]) -> str:
        ordered = sorted(terms, key=lambda term: term[1] < 0)
        text = "" if ordered and ordered[0][1] > 0 else self._constant(0)
        for value, factor in ordered:
            scale = "" if abs(factor) == 1 else f"{self._constant(abs(factor))} * "
            sign = " - " if factor < 0 else " + " if text else ""
            text += sign + scale + values[value]
        return text
