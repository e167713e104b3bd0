"""A report: plain data, and the ways to look at it."""

from abc import ABC, abstractmethod
from collections.abc import Callable, Sequence
from dataclasses import replace
from functools import cached_property
from typing import TYPE_CHECKING, Any

from rich.console import Console, ConsoleOptions, RenderResult

from ..errors import KernelgenError
from ..pipeline import Compilation
from ..runtime.plan import LayerPlan
from ..solver import Solution
from ..solver.obstructions import written
from ..solver.steerable import SteerableSolution
from ..spec.values import advice, quoted
from ..tables import plain_text
from . import page, terminal
from .adapters.geometry import Geometry
from .adapters.grid import Hexagonal, NoSpace, grid
from .adapters.icosahedral import Icosahedral
from .adapters.solutions import layer_view
from .adapters.steerable import Rings
from .symbolic import ClassKernel
from .view import LayerView, View

if TYPE_CHECKING:
    from matplotlib.figure import Figure

GEOMETRIES: dict[str, Callable[[Solution], Geometry]] = {
    **dict.fromkeys(("line", "square", "cubic"), grid),
    "hexagonal": Hexagonal,
    "group": NoSpace,
    "icosahedral": Icosahedral,
}


class Summary(ABC):
    """Prints as text. `to_dict()` is what `inspect --json` prints, and indexing looks into it."""

    @abstractmethod
    def to_dict(self) -> dict[str, Any]:
        """Return the report as plain data."""

    @abstractmethod
    def _describe(self) -> View: ...

    @cached_property
    def view(self) -> View:
        """What the page, the figure and the terminal show."""
        return self._describe()

    def choose(self, classes: Sequence[int | str]) -> None:
        """Draw these classes of each layer that has them, in the terminal and in figures."""
        layers = self.view.layers
        for wanted in classes:
            _class_number(max(layers, key=lambda layer: len(_matches(layer, wanted))), wanted)
        chosen = [
            replace(layer, stencil=(), featured=[n for c in classes for n in _matches(layer, c)])
            for layer in layers
        ]
        self.view = replace(self.view, layers=chosen)

    def kernel(self, layer: str, edge_class: int | str = 0) -> ClassKernel:
        """Return the kernel of a layer's class, which is given by its number or its name."""
        layers = {each.name: each for each in self.view.layers}
        if layer not in layers:
            raise KernelgenError(
                f"the report has no layer {quoted(layer)}. {advice(layer, layers)}"
            )
        return ClassKernel(self.view, layers[layer], _class_number(layers[layer], edge_class))

    def html(self) -> str:
        """Return the interactive page."""
        return page.html(self.view)

    def figure(self) -> "Figure":
        """Return a matplotlib figure of the classes and their kernels."""
        from .image import figure  # matplotlib is slow to import

        return figure(self.view)

    def image(self, file_format: str = "svg") -> bytes:
        """Return the figure as the content of an "svg", "png" or "pdf" file."""
        from .image import encoded

        return encoded(self.figure(), file_format)

    def __getitem__(self, key: str) -> Any:
        return self._data[key]

    @cached_property
    def _data(self) -> dict[str, Any]:
        return self.to_dict()

    def __rich_console__(self, console: Console, options: ConsoleOptions) -> RenderResult:
        return terminal.report(self.view, terminal.Screen(options.max_width, console.color_system))

    def __repr__(self) -> str:
        return plain_text(self, terminal.PIPED_WIDTH)

    def _repr_html_(self) -> str:
        return page.framed(self.view, 800)


def _matches(layer: LayerView, wanted: int | str) -> list[int]:
    names = [row[0] for row in layer.index.rows]
    numbers = [*map(str, range(len(names)))]
    return [keys.index(str(wanted)) for keys in (numbers, names) if str(wanted) in keys][:1]


def _class_number(layer: LayerView, wanted: int | str) -> int:
    if found := _matches(layer, wanted):
        return found[0]
    names = [str(row[0]) for row in layer.index.rows]
    hint = (
        f"Give a number below {len(names):,}, or a name such as {quoted(names[-1])}."
        if names
        else ""
    )
    raise KernelgenError(f"{layer.name} has no class {quoted(str(wanted))}. {hint}".strip())


class Report(Summary):
    """The report of a spec of convolutions."""

    def __init__(self, compilation: Compilation, layers: Sequence[str]) -> None:
        self._model = compilation.model
        self._layers = [
            (GEOMETRIES[self._model.kind](solution), plan)
            for solution, plan in zip(compilation.solutions, compilation.plans, strict=True)
            if plan.name in layers
        ]

    def to_dict(self) -> dict[str, Any]:
        """Return the report as plain data. A dimension counts weights for each pair of fields."""
        return {
            "name": self._model.name,
            "domain": self._model.domain,
            "group": self._model.group,
            "layers": {plan.name: _layer(geometry, plan) for geometry, plan in self._layers},
        }

    def _describe(self) -> View:
        model = self._model
        notes = [
            "Each class's kernel satisfies K rho_in(g) = rho_out(g) K for its automorphisms g.",
            "Weights are counted for one pair of fields; wN is layer.weight[out, in, N].",
        ]
        layers = [_view(*layer) for layer in self._layers]
        return View(model.name, f"{model.group} on the {model.domain} domain", notes, layers)


def _view(geometry: Geometry, plan: LayerPlan) -> LayerView:
    if isinstance(geometry.solution, SteerableSolution):
        return Rings(geometry.solution, plan).view()
    return layer_view(geometry, plan)


def _layer(geometry: Geometry, plan: LayerPlan) -> dict[str, Any]:
    solution, bases = geometry.solution, geometry.solution.bases
    rings = Rings(solution, plan).to_dict() if isinstance(solution, SteerableSolution) else {}
    return {
        "in": plan.source.name,
        "out": plan.target.name,
        "group": geometry.layer.group,
        "size": list(plan.stencil),
        "dimension": plan.dimension,
        "dense_dimension": sum(map(geometry.dense, bases)),
        "multiply_adds": plan.products,
        "dense_multiply_adds": plan.dense_products,
        "fingerprint": plan.fingerprint,
        "classes": class_data(geometry),
        "blocks": [block._asdict() for block in plan.forward.blocks],
    } | rings


def class_data(geometry: Geometry) -> list[dict[str, Any]]:
    """Return a layer's classes as plain data."""
    return [
        {
            "name": edge_class.name,
            "kind": edge_class.kind,
            "edges": geometry.edges(edge_class),
            "automorphisms": edge_class.order,
            "generators": [edge_class.name_of(g, written) for g in edge_class.automorphisms],
            "dimension": basis.shape[0],
            "dense_dimension": geometry.dense(edge_class),
        }
        for edge_class, basis in geometry.solution.bases.items()
    ]
