"""One class's kernel, to compute with and to show in a notebook."""

from dataclasses import replace
from typing import Any

import numpy as np
import sympy
from numpy.typing import NDArray
from rich.console import Console, ConsoleOptions, RenderResult

from ..tables import plain_text
from . import page, terminal
from .view import Kernel, LayerView, View

_MOST_TYPESET = 32


class ClassKernel:
    """K[out, in] of a class's representative. The symbol wN stands for weight number N.

    On graphs the layer adds the shared kernel to it. `shared=False` leaves that out.
    """

    def __init__(self, view: View, layer: LayerView, number: int) -> None:
        self._class = found = layer.classes[number]
        self.name, self.group, self.notes = found.name, found.group, list(found.notes)
        self.rows, self.columns = list(found.kernel.rows.labels), list(found.kernel.columns.labels)
        index = layer.index._replace(rows=[layer.index.rows[number]])
        alone = LayerView(layer.name, layer.summary, [found], index, [0])
        self._view = replace(view, notes=(), layers=[alone], tables=(), curves=())

    def weights(self, shared: bool = True) -> list[int]:
        """Return the numbers of the weights that occur, in order."""
        return self._kernel(shared).weights

    def matrix(self, shared: bool = True) -> Any:
        """Return the exact kernel as a sympy matrix."""
        kernel = self._kernel(shared)
        sums = [
            sympy.Add(*(value * sympy.Symbol(f"w{weight}") for weight, value in combination))
            for combination in kernel.combinations
        ]
        return sympy.Matrix(*kernel.cells.shape, [sums[number] for number in kernel.cells.flat])

    def latex(self, shared: bool = True) -> str:
        """Return the matrix as LaTeX."""
        return str(sympy.latex(self.matrix(shared)))

    def basis(self, shared: bool = True) -> NDArray[np.float64]:
        """Return [weight, out, in]: the matrix that each of `weights()` multiplies."""
        kernel = self._kernel(shared)
        places = {weight: place for place, weight in enumerate(kernel.weights)}
        coefficients = np.zeros((len(places), len(kernel.combinations)))
        for number, combination in enumerate(kernel.combinations):
            for weight, value in combination:
                coefficients[places[weight], number] = float(value)
        return coefficients[:, kernel.cells]

    def _kernel(self, shared: bool) -> Kernel:
        return self._class.applied if shared else self._class.kernel

    def __rich_console__(self, console: Console, options: ConsoleOptions) -> RenderResult:
        return terminal.class_pattern(
            self._class, terminal.Screen(options.max_width, console.color_system)
        )

    def __repr__(self) -> str:
        return plain_text(self, terminal.PIPED_WIDTH)

    def _repr_html_(self) -> str:
        return page.framed(self._view, 560)

    def _repr_latex_(self) -> str | None:
        return (
            f"$${self.latex()}$$" if max(self._class.kernel.cells.shape) <= _MOST_TYPESET else None
        )
